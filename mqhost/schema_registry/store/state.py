"""All that the registry knows, indexed for its requests.

Invariant: only `records.replay` changes it. So a request, a restart and a real registry that is given the
exported topic all arrive at the same state.
"""

from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

from mqhost.schema_registry import subjects
from mqhost.schema_registry.config import Config
from mqhost.schema_registry.errors import no_subject, no_version
from mqhost.schema_registry.versions import LATEST, Content, Version

K = TypeVar("K")
T = TypeVar("T")

READWRITE, READONLY, READONLY_OVERRIDE, IMPORT = MODES = (
    "READWRITE",
    "READONLY",
    "READONLY_OVERRIDE",
    "IMPORT",
)


class State:
    def __init__(self, default_level: str) -> None:
        self.default_level = (
            default_level  # A setting of the cluster, and the one thing that is not replayed.
        )
        self.by_subject: dict[str, dict[int, Version]] = {}
        # In these three, each list has the versions in the order of their registration.
        self.by_id: dict[tuple[str, int], list[Version]] = {}  # By context and id.
        self.by_guid: dict[str, list[Version]] = {}
        self.referrers: dict[tuple[str, int], list[Version]] = {}  # By the subject and number referred to.
        self._version_counts: Counter[str] = Counter()  # By context.
        # By subject or context.
        self.configs: dict[str, Config] = {}
        self.modes: dict[str, str] = {}

    def put(self, version: Version) -> None:
        present = self.get(version.subject, version.number)
        if present and (present.id, present.content) == (version.id, version.content):
            present.is_deleted = version.is_deleted
            return
        self.remove(version.subject, version.number)
        self.by_subject.setdefault(version.subject, {})[version.number] = version
        self._version_counts[version.context] += 1
        self.by_id.setdefault((version.context, version.id), []).append(version)
        self.by_guid.setdefault(version.content.guid(), []).append(version)
        for key in version.referenced():
            self.referrers.setdefault(key, []).append(version)

    def remove(self, subject: str, number: int) -> None:
        if version := self.by_subject.get(subject, {}).pop(number, None):
            if not self.by_subject[subject]:
                del self.by_subject[subject]
            self._version_counts[version.context] -= 1
            _unlist(self.by_id, (version.context, version.id), version)
            _unlist(self.by_guid, version.content.guid(), version)
            for key in version.referenced():
                _unlist(self.referrers, key, version)

    def get(self, subject: str, number: int) -> Version | None:
        """Live or soft-deleted."""
        return self.by_subject.get(subject, {}).get(number)

    def versions(self, subject: str, *, deleted: bool = False) -> list[Version]:
        """Oldest first. With `deleted`, the soft-deleted ones too."""
        numbered = sorted(self.by_subject.get(subject, {}).items())
        return [version for _, version in numbered if deleted or not version.is_deleted]

    def find(self, subject: str, number: int, *, deleted: bool = False) -> Version | None:
        """`LATEST` is always a live version."""
        if number == LATEST:
            return next(reversed(self.versions(subject)), None)
        version = self.get(subject, number)
        return version if version and (deleted or not version.is_deleted) else None

    def require(self, subject: str, number: int, *, deleted: bool = False) -> Version:
        if version := self.find(subject, number, deleted=deleted):
            return version
        raise no_version(number) if self.versions(subject, deleted=deleted) else no_subject(subject)

    def holders(self, context: str, content: Content) -> list[Version]:
        alike = self.by_guid.get(content.guid(), [])
        return [version for version in alike if version.content == content and version.context == context]

    def subjects(self, prefix: str) -> list[str]:
        return sorted(subject for subject in self.by_subject if subjects.has_prefix(subject, prefix))

    def contexts(self) -> list[str]:
        return sorted(
            {subjects.DEFAULT_CONTEXT, *(name for name, count in self._version_counts.items() if count)}
        )

    def namesakes(self, subject: str) -> Iterator[str]:
        """Where a read looks for a subject: as named, and then, if it names no context, in each other one."""
        yield subject
        if subjects.context_of(subject) == subjects.DEFAULT_CONTEXT:
            for context in self.contexts():
                if context != subjects.DEFAULT_CONTEXT:
                    yield subjects.join(context, subject)

    def config_in_force(self, subject: str) -> Config:
        return (_in_force(self.configs, subject) or Config()).with_level(self.default_level)

    def mode_in_force(self, subject: str) -> str:
        if any(self.modes.get(scope) == READONLY_OVERRIDE for scope in _scopes(subject)):
            return READONLY_OVERRIDE
        return _in_force(self.modes, subject) or READWRITE


def _scopes(subject: str) -> tuple[str, ...]:
    return subject, subjects.join(subjects.context_of(subject), ""), subjects.GLOBAL_SCOPE


def _in_force(settings: dict[str, T], subject: str) -> T | None:
    return next((settings[scope] for scope in _scopes(subject) if scope in settings), None)


def _unlist(index: dict[K, list[Version]], key: K, version: Version) -> None:
    index[key].remove(version)
    if not index[key]:
        del index[key]
