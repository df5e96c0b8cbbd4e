"""The requests under /subjects and /compatibility."""

import re
from collections.abc import Sequence
from functools import partial

from mqhost.observe.events import Event, EventKind
from mqhost.schema_registry import deletion, registration
from mqhost.schema_registry.documents import Document
from mqhost.schema_registry.errors import Code, Refusal, no_schema, no_subject, no_version, quoted
from mqhost.schema_registry.parsing import in_thread
from mqhost.schema_registry.rest.replies import bare_text, entry
from mqhost.schema_registry.rest.request import Request
from mqhost.schema_registry.subjects import EVERY_CONTEXT
from mqhost.schema_registry.submissions import Candidate
from mqhost.schema_registry.versions import LATEST, Version

_EVENT_CAUSE_CHARACTERS = 500
_DESCRIPTION = re.compile(r"description:'(.*?)'(?:, additionalInfo:'.*')?\}$", re.DOTALL)


async def register(request: Request) -> Document:
    subject = request.subject
    try:
        version = await registration.register(request.store, subject, request.submission())
    except Refusal as refusal:
        text = f"A schema for subject {quoted(subject)} was refused"
        request.registry.report(Event(EventKind.SCHEMA_REFUSED, text, _cause(refusal)))
        raise
    return await entry(request, version, "subject", "ts", "deleted")


def _cause(refusal: Refusal) -> str:
    cause = refusal.message
    if isinstance(refusal, registration.Incompatible):
        faults = [found[1] for message in refusal.messages if (found := _DESCRIPTION.search(message))]
        cause = f"it is incompatible with an earlier version: {'; '.join(faults)}"
    return cause[:_EVENT_CAUSE_CHARACTERS].rstrip(".")


async def look_up(request: Request) -> Document:
    subject, submission, deleted = request.subject, request.submission(), request.flag("deleted")
    for name in request.state.namesakes(subject):
        if name != subject and name not in request.state.by_subject:
            continue
        try:
            candidate = Candidate(request.state, name, submission)
            version = await in_thread(partial(candidate.look_up, deleted=deleted))
        except Refusal:
            if name == subject:
                raise
            continue  # Its references need not exist in another context.
        if version:
            return await entry(request, version, "ts", *["deleted"] * (not version.is_deleted))
    raise no_schema() if request.state.versions(subject, deleted=deleted) else no_subject(subject)


async def check_compatibility(request: Request) -> Document:
    state, subject, submission = request.state, request.subject, request.submission()
    earlier = state.versions(subject)
    if "version" in request.parts:
        version = state.find(subject, request.version)
        if version is None and request.version != LATEST:
            raise no_version(request.version)
        earlier = [version] if version else []
    is_verbose = request.flag("verbose")
    try:
        messages = await in_thread(partial(Candidate(state, subject, submission).incompatibilities, earlier))
    except Refusal as refusal:
        if not (is_verbose and refusal.code == Code.INVALID_SCHEMA):
            raise
        messages = [refusal.message]
    return {"is_compatible": not messages, **({"messages": messages} if is_verbose else {})}


async def list_subjects(request: Request) -> Sequence[str]:
    state = request.state
    names = state.subjects(request.subject_flag("subjectPrefix", EVERY_CONTEXT))
    is_shown = partial(_is_shown, request)
    return request.page([name for name in names if is_shown(is_deleted=not state.versions(name))])


async def list_versions(request: Request) -> Sequence[int]:
    subject = request.subject
    versions = request.state.versions(subject, deleted=request.flag("deleted") or request.flag("deletedOnly"))
    if not versions:
        raise no_subject(subject)
    return request.page([each.number for each in versions if _is_shown(request, is_deleted=each.is_deleted)])


def _is_shown(request: Request, *, is_deleted: bool) -> bool:
    return is_deleted if request.flag("deletedOnly") else request.flag("deleted") or not is_deleted


async def get_version(request: Request) -> Document:
    return await entry(request, _named_version(request, deleted=request.flag("deleted")))


async def get_text(request: Request) -> bytes:
    return await bare_text(request, _named_version(request, deleted=request.flag("deleted")))


async def list_referrers(request: Request) -> Sequence[int]:
    version = _named_version(request, deleted=True)
    referrers = request.state.referrers.get((version.subject, version.number), [])
    return request.page(sorted({each.id for each in referrers if not each.is_deleted}))


def _named_version(request: Request, *, deleted: bool) -> Version:
    state, subject, number = request.state, request.subject, request.version
    found = (state.find(name, number, deleted=deleted) for name in state.namesakes(subject))
    return next(filter(None, found), None) or state.require(subject, number, deleted=deleted)


async def find_by_metadata(request: Request) -> Document:
    wanted = set(zip(request.query.get("key", []), request.query.get("value", []), strict=False))
    versions = request.state.versions(request.subject, deleted=request.flag("deleted"))
    for version in reversed(versions):
        if version.content.metadata and wanted <= set(version.content.metadata.properties):
            return await entry(request, version)
    raise no_schema() if versions else no_subject(request.subject)


async def delete_subject(request: Request) -> list[int]:
    store, subject, permanent = request.store, request.subject, request.flag("permanent")
    return await store.write(
        lambda state: deletion.delete_subject(state, subject, store.topic_id, permanent=permanent)
    )


async def delete_version(request: Request) -> int:
    store, subject, permanent = request.store, request.subject, request.flag("permanent")
    return await store.write(
        lambda state: deletion.delete_version(
            state, subject, request.version, store.topic_id, permanent=permanent
        )
    )
