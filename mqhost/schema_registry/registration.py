"""Registering a schema: giving it a version in its subject, and an id.

    subject a registers X     a version 1, id 1
    subject b registers X     b version 1, id 1     An id names a content, in whichever subject.
    subject a registers Y     a version 2, id 2     Only if Y is compatible with X, at a's level.
    subject a registers X     a version 1, id 1     A repeat changes nothing, and is not checked.

The check may be slow, so it runs before the turn to write is taken. If the subject has changed by the time
of that turn, the check is run again.
"""

from functools import partial

from mqhost.schema_registry import subjects
from mqhost.schema_registry.documents import MAX_INTEGER
from mqhost.schema_registry.errors import Code, Refusal, quoted
from mqhost.schema_registry.parsing import in_thread
from mqhost.schema_registry.settings import require_writable
from mqhost.schema_registry.store import records
from mqhost.schema_registry.store.state import IMPORT
from mqhost.schema_registry.store.store import Store
from mqhost.schema_registry.submissions import Candidate, Submission
from mqhost.schema_registry.versions import Content, Version


class Incompatible(Refusal):
    def __init__(self, subject: str, messages: list[str]) -> None:
        # Some tools look for Confluent's opening words.
        opening = f'Schema being registered is incompatible with an earlier schema for subject "{subject}"'
        super().__init__(Code.INCOMPATIBLE, f"{opening}, details: [{', '.join(messages)}]")
        self.messages = messages


async def register(store: Store, subject: str, submission: Submission) -> Version:
    subjects.check_name(subject)
    while True:
        await store.loaded()
        candidate = Candidate(store.state, subject, submission)
        outcome = await in_thread(partial(_examine, candidate, subject, submission))
        if isinstance(outcome, Version):
            return outcome
        async with store.writing():
            if Candidate(store.state, subject, submission).basis != candidate.basis:
                continue
            number = _choose_number(candidate, subject, submission)
            version = Version(subject, number, 0, outcome)
            version.id = _choose_id(store, version, submission)
            # As in Confluent's registry, the new version replaces a soft-deleted one of the same schema.
            # But a version that others refer to stays: their ids still resolve, and need it to decode.
            replaced = [
                records.version_tombstone(each)
                for each in candidate.versions
                if each.is_deleted and each.id == version.id and each.number < number
                if (subject, each.number) not in store.state.referrers
            ]
            if await store.commit([records.version_record(version), *replaced], [store.note_of(version)]):
                return version


def _examine(candidate: Candidate, subject: str, submission: Submission) -> Version | Content:
    """The version of which the submission is a repeat, or else the content to store."""
    is_import = candidate.mode == IMPORT
    if submission.id is not None and not is_import:
        raise Refusal(
            Code.NOT_PERMITTED, f"Subject {quoted(subject)} is not in import mode: leave out the id."
        )
    to_store = candidate.content if is_import else candidate.content_to_store
    # Without a schema, the submission stands for the latest version, and must not find an older one.
    for content in dict.fromkeys([candidate.content, to_store] if submission.text else [to_store]):
        for version in candidate.registered_as(content):
            if submission.id in (None, version.id) and submission.version in (None, version.number):
                return version
    require_writable(candidate.mode, subject)
    if is_import and submission.id is None:
        raise Refusal(Code.NOT_PERMITTED, f"Subject {quoted(subject)} is in import mode: give an id.")
    if not is_import and (messages := candidate.incompatibilities(candidate.live)):
        raise Incompatible(subject, messages)
    return to_store


def _choose_number(candidate: Candidate, subject: str, submission: Submission) -> int:
    following = candidate.versions[-1].number + 1 if candidate.versions else 1
    number = submission.version or following
    if number > MAX_INTEGER:
        raise Refusal(Code.INVALID_VERSION, f"Subject {quoted(subject)} has no version number left.")
    if candidate.mode != IMPORT and number != following:
        raise Refusal(Code.INVALID_SCHEMA, f"Version is not one more than previous version: use {following}.")
    if any(each.number == number and each.id != submission.id for each in candidate.versions):
        raise Refusal(Code.NOT_PERMITTED, f"Version {number} of {quoted(subject)} holds another schema.")
    return number


def _choose_id(store: Store, version: Version, submission: Submission) -> int:
    state, context = store.state, version.context
    fingerprint = store.note_of(version).fingerprint
    if submission.id is not None:
        present = state.by_id.get((context, submission.id), ())
        if any(each.content != version.content for each in present):
            raise Refusal(
                Code.NOT_PERMITTED, f"Overwrite new schema with id {submission.id} is not permitted."
            )
        if not present:
            store.ids.check_import(context, submission.id, fingerprint, store.topic_id)
        return submission.id
    if holders := state.holders(context, version.content):
        return holders[0].id
    return store.ids.choose(context, fingerprint, store.topic_id, state.by_id)
