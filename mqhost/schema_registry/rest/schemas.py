"""The requests under /schemas, which find a schema by its id or GUID, whatever its subject."""

from collections.abc import Sequence

from mqhost.schema_registry import subjects
from mqhost.schema_registry.documents import Document
from mqhost.schema_registry.errors import no_schema, quoted
from mqhost.schema_registry.formats import SCHEMA_TYPES
from mqhost.schema_registry.rest.replies import bare_text, entry
from mqhost.schema_registry.rest.request import Request
from mqhost.schema_registry.versions import Version

_DEFAULT_LIMIT = 1000


async def get_by_id(request: Request) -> Document:
    version = _best_holder(request)
    reply = await entry(request, version, "id")
    if request.flag("fetchMaxId"):
        reply["maxId"] = request.store.ids.highest(version.context)
    return reply


async def get_text(request: Request) -> bytes:
    return await bare_text(request, _best_holder(request))


async def list_subjects(request: Request) -> Sequence[str]:
    return request.page(sorted({version.subject for version in _shown_holders(request)}))


async def list_versions(request: Request) -> Sequence[Document]:
    pairs = sorted((version.subject, version.number) for version in _shown_holders(request))
    return request.page([{"subject": subject, "version": number} for subject, number in pairs])


def _holders(request: Request) -> list[Version]:
    """The versions that hold the id. The `subject` flag only chooses the context, so it need not hold it."""
    state, schema_id, subject = request.state, request.schema_id, request.subject_flag("subject")
    holders = state.by_id.get((subjects.context_of(subject), schema_id), [])
    if subject and not any(version.subject == subject for version in holders):
        for name in state.namesakes(subject):
            elsewhere = state.by_id.get((subjects.context_of(name), schema_id), [])
            if any(version.subject == name for version in elsewhere):
                return elsewhere
    if not holders:
        raise no_schema(schema_id)
    return holders


def _best_holder(request: Request) -> Version:
    subject = request.subject_flag("subject")
    return min(_holders(request), key=lambda version: (version.subject != subject, version.is_deleted))


def _shown_holders(request: Request) -> list[Version]:
    return [version for version in _holders(request) if request.flag("deleted") or not version.is_deleted]


async def get_by_guid(request: Request) -> Document:
    version = min(_guid_holders(request), key=lambda version: version.is_deleted)
    return await entry(request, version, "subject", "version", "id")


async def list_ids_of_guid(request: Request) -> Sequence[Document]:
    pairs = sorted({(version.context, version.id) for version in _guid_holders(request)})
    return request.page([{"context": context, "id": schema_id} for context, schema_id in pairs])


def _guid_holders(request: Request) -> list[Version]:
    guid = request.parts["guid"]
    if guid.lower() not in request.state.by_guid:
        raise no_schema(quoted(guid))
    return request.state.by_guid[guid.lower()]


async def list_schemas(request: Request) -> list[Document]:
    state, deleted, latest_only = request.state, request.flag("deleted"), request.flag("latestOnly")
    found: list[Version] = []
    for subject in state.subjects(request.subject_flag("subjectPrefix")):
        versions = state.versions(subject, deleted=deleted)
        found += versions[-1:] if latest_only else versions
    return [await entry(request, version) for version in request.page(found, _DEFAULT_LIMIT)]


async def list_types(request: Request) -> Sequence[str]:
    return SCHEMA_TYPES
