"""How a version appears in replies."""

from mqhost.schema_registry.documents import Document
from mqhost.schema_registry.parsing import formatted
from mqhost.schema_registry.rest.request import Request
from mqhost.schema_registry.versions import Version


async def entry(request: Request, version: Version, *left_out: str) -> Document:
    whole = {
        "subject": version.subject,
        "version": version.number,
        "id": version.id,
        "guid": version.content.guid(),
        **version.content.to_document(),
        "schema": await formatted(request.state, version, request.text("format")),
        "ts": version.time_ms,
        "deleted": version.is_deleted,
    }
    for name in left_out:
        del whole[name]
    return whole


async def bare_text(request: Request, version: Version) -> bytes:
    return (await formatted(request.state, version, request.text("format"))).encode()
