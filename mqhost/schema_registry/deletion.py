"""Deleting versions and subjects, in two steps.

A *soft* delete hides a version from lists, from `latest` and from compatibility checks. Its id still
resolves, so records that were written with it can still be read. A *hard* delete, with `permanent=true`,
needs a soft one first, and removes the version. An id ends with the last version that holds it.
"""

from collections.abc import Sequence

from mqhost.schema_registry.errors import Code, Refusal, no_subject, quoted
from mqhost.schema_registry.settings import require_writable
from mqhost.schema_registry.store import records
from mqhost.schema_registry.store.ids import Note
from mqhost.schema_registry.store.state import State
from mqhost.schema_registry.store.store import Change
from mqhost.schema_registry.versions import Version


def delete_version(state: State, subject: str, number: int, topic_id: str, *, permanent: bool) -> Change[int]:
    version = state.require(subject, number, deleted=True)
    named = f"Subject {quoted(subject)} Version {version.number}"
    if version.is_deleted and not permanent:
        raise Refusal(
            Code.VERSION_SOFT_DELETED, f"{named} was soft deleted. Set permanent=true to delete it."
        )
    require_writable(state.mode_in_force(subject), subject)
    _require_unreferenced(state, [version], permanent)
    if not permanent:
        return Change(version.number, [records.version_record(version, deleted=True)])
    if not version.is_deleted:
        raise Refusal(
            Code.VERSION_NOT_SOFT_DELETED, f"{named} was not deleted first before being permanently deleted."
        )
    return Change(version.number, *_remove(state, subject, [version], topic_id))


def delete_subject(state: State, subject: str, topic_id: str, *, permanent: bool) -> Change[list[int]]:
    every, live = state.versions(subject, deleted=True), state.versions(subject)
    named = f"Subject {quoted(subject)}"
    if not every:
        raise no_subject(subject)
    if not live and not permanent:
        raise Refusal(
            Code.SUBJECT_SOFT_DELETED, f"{named} was soft deleted. Set permanent=true to delete it."
        )
    require_writable(state.mode_in_force(subject), subject)
    doomed = every if permanent else live
    _require_unreferenced(state, doomed, permanent)
    numbers = [version.number for version in doomed]
    if not permanent:
        return Change(numbers, [records.subject_deletion(subject, every[-1].number)])
    if live:
        raise Refusal(
            Code.SUBJECT_NOT_SOFT_DELETED, f"{named} was not deleted first before being permanently deleted."
        )
    return Change(numbers, *_remove(state, subject, every, topic_id))


def _require_unreferenced(state: State, versions: Sequence[Version], permanent: bool) -> None:
    """A soft-deleted referrer can still be read by its id, so it stands in the way of a hard delete."""
    for version in versions:
        for referrer in state.referrers.get((version.subject, version.number), ()):
            if not referrer.is_deleted or (permanent and referrer not in versions):
                raise Refusal(
                    Code.STILL_REFERENCED,
                    f"One or more references exist to version {version.number} of {quoted(version.subject)}, "
                    f"such as from version {referrer.number} of {quoted(referrer.subject)}.",
                )


def _remove(
    state: State, subject: str, versions: Sequence[Version], topic_id: str
) -> tuple[list[records.KeyValue], list[Note]]:
    tombstones = list(map(records.version_tombstone, versions))
    if len(versions) == len(state.by_subject[subject]):  # The subject's settings go with its last version.
        tombstones += [records.config_record(subject, None)] * (subject in state.configs)
        tombstones += [records.mode_record(subject, None)] * (subject in state.modes)
    return tombstones, [Note(version.context, version.id, ended_in=topic_id) for version in versions]
