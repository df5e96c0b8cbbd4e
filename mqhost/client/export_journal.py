"""What an export remembers: which source offset each target offset came from.

Invariant: an entry is acknowledged before any record that it plans is sent, and those records are
written in order without gaps. So a target partition's end offset says exactly how far the copy got,
whatever compaction or retention has done since on either side. Transactions would also give that, but
the aborted records of a killed run would reach consumers that read uncommitted, as Java's do by default.

An entry is a JSON record in a topic of the target:

    {"source": ID, "target": ID, "topic": NAME, "partition": 0, "at": 5, "runs": [[7, 2], [12, 1]]}

It says that target offsets 5, 6 and 7 are to hold source offsets 7, 8 and 12. It also confirms all that
lies before `at`, and withdraws earlier plans from there on.

A second kind of entry notes the settings of a target topic that a run is about to change for a while, so
that the next run can put them back if this one is killed. Null is "not set on the topic". Once they are
back, an entry with none follows:

    {"target": ID, "restore": {"message.timestamp.type": null}}
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import orjson

from mqhost.client.errors import ClientError
from mqhost.client.records import NewRecord, Record

JOURNAL_TOPIC = "_mqhost_export"


class Copy(NamedTuple):
    """One partition's copy. Topic ids tell it from a copy of, or into, an earlier topic of that name."""

    source: str
    target: str
    topic: str
    partition: int


class _Run(NamedTuple):
    target: int
    source: int
    length: int


class OffsetMap:
    """Pairs of target and source offsets, both rising, kept as runs."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self.confirmed_end = 0

    @property
    def target_end(self) -> int:
        return max(self.confirmed_end, self._runs[-1].target + self._runs[-1].length if self._runs else 0)

    @property
    def source_end(self) -> int:
        return self._runs[-1].source + self._runs[-1].length if self._runs else 0

    def plan(self, at: int, runs: Iterable[Sequence[int]] = ()) -> None:
        while self._runs and self._runs[-1].target >= at:
            self._runs.pop()
        if self._runs and self._runs[-1].target + self._runs[-1].length > at:
            self._runs[-1] = self._runs[-1]._replace(length=at - self._runs[-1].target)
        self.confirmed_end = at
        for source, length in runs:
            self._runs.append(_Run(at, source, length))
            at += length

    def to_target(self, source_offset: int) -> int:
        """Where the first copied record at or after this source offset lies, or else the end."""
        index = bisect_right(self._runs, source_offset, key=lambda run: run.source + run.length)
        if index == len(self._runs):
            return self.target_end
        return self._runs[index].target + max(0, source_offset - self._runs[index].source)

    def to_source(self, target_offset: int) -> int:
        run = self._runs[bisect_right(self._runs, target_offset, key=lambda run: run.target) - 1]
        return run.source + target_offset - run.target


def runs_of(offsets: Iterable[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for offset in offsets:
        if runs and sum(runs[-1]) == offset:
            runs[-1][1] += 1
        else:
            runs.append([offset, 1])
    return runs


def entry(copy: Copy, at: int, runs: list[list[int]]) -> NewRecord:
    return NewRecord(orjson.dumps({**copy._asdict(), "at": at, "runs": runs}), partition=0)


def restore_entry(target_id: str, settings: Mapping[str, str | None]) -> NewRecord:
    return NewRecord(orjson.dumps({"target": target_id, "restore": settings}), partition=0)


class Journal(NamedTuple):
    offsets: defaultdict[Copy, OffsetMap]
    settings_to_restore: dict[str, dict[str, str | None]]  # By the target topic's id.


def replay(entries: Iterable[Record]) -> Journal:
    journal = Journal(defaultdict(OffsetMap), {})
    for record in entries:
        try:
            fields = orjson.loads(record.value or b"")
            if "restore" in fields:
                journal.settings_to_restore[fields["target"]] = dict(fields["restore"])
            else:
                copy = Copy(*(fields[name] for name in Copy._fields))
                journal.offsets[copy].plan(fields["at"], fields["runs"])
        except (ValueError, TypeError, KeyError):
            raise ClientError(
                f"Offset {record.offset} of the target's topic {JOURNAL_TOPIC} was not written by an export. "
                "Delete that topic and the exported ones, and start again."
            ) from None
    return journal
