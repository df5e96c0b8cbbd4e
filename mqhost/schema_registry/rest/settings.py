"""The requests under /config and /mode."""

from mqhost.schema_registry import settings
from mqhost.schema_registry.config import Config
from mqhost.schema_registry.documents import Document, text_in
from mqhost.schema_registry.rest.request import Request

_LEVEL_IN_PUT = "compatibility"  # Every other request calls it compatibilityLevel.


async def get_config(request: Request) -> Document:
    return settings.get_config(
        request.state, request.scope, inherited=_wants_inherited(request)
    ).to_document()


async def put_config(request: Request) -> Document:
    given = Config.from_document(request.document(), _LEVEL_IN_PUT)
    merged = await request.store.write(lambda state: settings.update_config(state, request.scope, given))
    return merged.to_document(_LEVEL_IN_PUT)


async def delete_config(request: Request) -> Document:
    return (
        await request.store.write(lambda state: settings.delete_config(state, request.scope))
    ).to_document()


async def get_mode(request: Request) -> Document:
    return {"mode": settings.get_mode(request.state, request.scope, inherited=_wants_inherited(request))}


async def put_mode(request: Request) -> Document:
    mode, force = (text_in(request.document(), "mode") or "").upper(), request.flag("force")
    return {
        "mode": await request.store.write(
            lambda state: settings.set_mode(state, request.scope, mode, force=force)
        )
    }


async def delete_mode(request: Request) -> Document:
    return {"mode": await request.store.write(lambda state: settings.delete_mode(state, request.scope))}


def _wants_inherited(request: Request) -> bool:
    """A client whose base URL is a context asks /config as a health check, which must not fail."""
    return request.flag("defaultToGlobal") or "subject" not in request.parts
