"""Which id a new schema gets: never one that a client may remember as another schema's.

Clients cache the schema of an id for ever. `_schemas` forgets ids, when compaction removes a deleted schema
and when a reset makes the topic anew. If the registry then counted from what is left, id 7 could come to mean
another schema, and a client that cached it would decode garbage without any error.

So each id is also noted in a file that a reset leaves alone, with a fingerprint of its schema:

    test 1 registers A and B     ids 1 and 2
    reset                        the topic is empty, and the file still has both
    test 2 registers C and A     C gets 3, one above the highest ever. A gets 1 again

That is also why a declared schema has the same id after each reset. One exception follows Confluent: an id
that ended in a hard delete is not given back, until a reset.

An import names its own id, and is refused if another schema had that id before a reset. An id can still come
to have two schemas: by an import after its hard delete, or by records that others write to `_schemas`. Nobody
knows which of the two a client remembers, so such an id is never chosen again.
"""

import os
from collections.abc import Container, Iterable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import orjson

from mqhost.schema_registry.documents import MAX_INTEGER
from mqhost.schema_registry.errors import Code, Refusal


class Note(NamedTuple):
    """One line of the file. This is stored, so no field may be moved or renamed."""

    context: str
    id: int
    fingerprint: str = ""  # Of the schema that has the id.
    ended_in: str = ""  # Instead: the id of the topic in which the schema was hard-deleted.


class IssuedIds:
    def __init__(self, path: str, *, durable: bool) -> None:
        self._durable = durable
        self._notes: set[Note] = set()
        self._highest: dict[str, int] = {}
        self._by_fingerprint: dict[tuple[str, str], list[int]] = {}
        self._by_id: dict[tuple[str, int], list[str]] = {}  # Fingerprints, by context and id.
        self._file = open(path, "a+b", buffering=0)  # noqa: SIM115 - open for as long as the process runs.
        self._read_bytes = 0
        self.read_new_notes()

    def read_new_notes(self) -> None:
        """The clusters of one pytest run share a file, and take turns with it."""
        self._file.seek(self._read_bytes)
        for line in self._file.readall().splitlines():
            with suppress(orjson.JSONDecodeError, TypeError):  # Cut short by a crash, so never acted on.
                self._remember(Note(*orjson.loads(line)))
        self._read_bytes = self._file.tell()

    def highest(self, context: str) -> int:
        return self._highest.get(context, 0)

    def choose(self, context: str, fingerprint: str, topic_id: str, held: Container[tuple[str, int]]) -> int:
        """The id for a schema that no version holds. `held` has the contexts and ids that versions do."""
        for earlier in self._by_fingerprint.get((context, fingerprint), ()):
            is_free = (context, earlier) not in held and not self._has_ended(context, earlier, topic_id)
            if is_free and self._by_id[context, earlier] == [fingerprint]:
                return earlier
        if self.highest(context) < MAX_INTEGER:
            return self.highest(context) + 1
        used = {note.id for note in self._notes if note.context == context}  # An import took the last id.
        return next(free for free in count(1) if free not in used)

    def check_import(self, context: str, schema_id: int, fingerprint: str, topic_id: str) -> None:
        """Refuse an id that no version holds, if it was another schema's before a reset."""
        had_another = any(each != fingerprint for each in self._by_id.get((context, schema_id), ()))
        if had_another and not self._has_ended(context, schema_id, topic_id):
            raise Refusal(
                Code.NOT_PERMITTED,
                f"Id {schema_id} was another schema's before a reset, and clients may still decode with that "
                f"one. Import with an id above {self.highest(context)}, or into a new cluster.",
            )

    def add(self, notes: Iterable[Note]) -> None:
        """Store the notes that are new. This blocks, and raises OSError if they may not be on disk."""
        if new := [note for note in dict.fromkeys(notes) if note not in self._notes]:
            # Each line begins with its newline, so that a line that was cut short cannot spoil the next.
            unwritten = b"".join(b"\n" + orjson.dumps(tuple(note)) for note in new)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            if self._durable:
                os.fsync(self._file.fileno())
            for note in new:
                self._remember(note)

    def close(self) -> None:
        self._file.close()

    def _has_ended(self, context: str, schema_id: int, topic_id: str) -> bool:
        return Note(context, schema_id, ended_in=topic_id) in self._notes

    def _remember(self, note: Note) -> None:
        if note in self._notes:
            return
        self._notes.add(note)
        self._highest[note.context] = max(note.id, self.highest(note.context))
        if note.fingerprint:
            self._by_fingerprint.setdefault((note.context, note.fingerprint), []).append(note.id)
            self._by_id.setdefault((note.context, note.id), []).append(note.fingerprint)
