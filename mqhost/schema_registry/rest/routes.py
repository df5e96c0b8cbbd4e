"""Every request that the registry answers, and the handler of each."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from mqhost.schema_registry.documents import Document
from mqhost.schema_registry.errors import Code, Refusal
from mqhost.schema_registry.rest import schemas, settings, subjects
from mqhost.schema_registry.rest.request import Request
from mqhost.schema_registry.subjects import DEFAULT_CONTEXT

# It returns what is to be sent as JSON, or bytes to send as they are.
Handler = Callable[[Request], Awaitable[object]]

_MODELLED_VERSION = "8.3.1"


async def _root(request: Request) -> Document:
    return {}


async def _list_contexts(request: Request) -> Sequence[str]:
    return request.page(request.state.contexts())


async def _list_associations(request: Request) -> list[Document]:
    """Serializers ask this first, and on an empty answer name the subject after the topic."""
    return []


async def _cluster_ids(request: Request) -> Document:
    clusters = {"kafka-cluster": request.registry.cluster_id, "schema-registry-cluster": "schema-registry"}
    return {"scope": {"path": [], "clusters": clusters}, "id": ""}


async def _version(request: Request) -> Document:
    return {"version": _MODELLED_VERSION, "commitId": "mqhost"}


_CONFIG: dict[str, Handler] = {
    "GET": settings.get_config,
    "PUT": settings.put_config,
    "DELETE": settings.delete_config,
}
_MODE: dict[str, Handler] = {
    "GET": settings.get_mode,
    "PUT": settings.put_mode,
    "DELETE": settings.delete_mode,
}
_ROUTES: dict[str, dict[str, Handler]] = {
    "schemas/ids/{id}": {"GET": schemas.get_by_id},
    "schemas/ids/{id}/schema": {"GET": schemas.get_text},
    "schemas/ids/{id}/subjects": {"GET": schemas.list_subjects},
    "schemas/ids/{id}/versions": {"GET": schemas.list_versions},
    "schemas/guids/{guid}": {"GET": schemas.get_by_guid},
    "schemas/guids/{guid}/ids": {"GET": schemas.list_ids_of_guid},
    "schemas/types": {"GET": schemas.list_types},
    "schemas": {"GET": schemas.list_schemas},
    "subjects": {"GET": subjects.list_subjects},
    "subjects/{subject}": {"POST": subjects.look_up, "DELETE": subjects.delete_subject},
    "subjects/{subject}/metadata": {"GET": subjects.find_by_metadata},
    "subjects/{subject}/versions": {"GET": subjects.list_versions, "POST": subjects.register},
    "subjects/{subject}/versions/{version}": {"GET": subjects.get_version, "DELETE": subjects.delete_version},
    "subjects/{subject}/versions/{version}/schema": {"GET": subjects.get_text},
    "subjects/{subject}/versions/{version}/referencedby": {"GET": subjects.list_referrers},
    "compatibility/subjects/{subject}/versions": {"POST": subjects.check_compatibility},
    "compatibility/subjects/{subject}/versions/{version}": {"POST": subjects.check_compatibility},
    "config": _CONFIG,
    "config/{subject}": _CONFIG,
    "mode": _MODE,
    "mode/{subject}": _MODE,
    "contexts": {"GET": _list_contexts},
    "associations/resources/{namespace}/{resource}": {"GET": _list_associations},
    "v1/metadata/id": {"GET": _cluster_ids},
    "v1/metadata/version": {"GET": _version},
    "": {"GET": _root, "POST": _root},
}
_PATTERNS = [(path.split("/") if path else [], handlers) for path, handlers in _ROUTES.items()]


class Route(NamedTuple):
    handler: Handler
    context: str
    parts: dict[str, str]


def find_route(method: str, raw_path: bytes) -> Route:
    # Split first and decode afterwards: a Protobuf subject such as google/type/date.proto holds %2F.
    segments = [unquote(segment) for segment in raw_path.split(b"/") if segment]
    if segments[:2] == ["apis", "ccompat"]:  # Apicurio has this API under /apis/ccompat/v7, or v6 or v8.
        segments = segments[3:]
    context = DEFAULT_CONTEXT
    if len(segments) >= 2 and segments[0] == "contexts":
        context, segments = "." + segments[1].strip(":").removeprefix("."), segments[2:]
    for pattern, handlers in _PATTERNS:
        if len(pattern) == len(segments):
            pairs = list(zip(pattern, segments, strict=True))
            if all(wanted == given or wanted[0] == "{" for wanted, given in pairs):
                handler = handlers.get("GET" if method == "HEAD" else method)
                if handler is None:
                    raise Refusal(Code.METHOD_NOT_ALLOWED, "HTTP 405 Method Not Allowed")
                return Route(handler, context, {name[1:-1]: given for name, given in pairs if name[0] == "{"})
    raise Refusal(Code.NOT_FOUND, "HTTP 404 Not Found")
