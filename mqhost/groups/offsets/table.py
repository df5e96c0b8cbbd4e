"""The committed offsets of every group, and those that wait for a transaction to end.

Invariant: an offset is replaced only by one whose record is later in the log. Compaction keeps the
last record, so a transaction that commits late must not overwrite what was written after it.
"""

from collections.abc import Mapping

from mqhost.groups.records import decode_offset
from mqhost.metadata.nodes import TopicPartition
from mqhost.protocol.messages.group_records import OffsetCommitValue
from mqhost.records.batch import NO_PRODUCER_ID


class Commit:
    """Most of those in a log are overwritten further on, so one is decoded only when it is read."""

    __slots__ = ("_value", "order")

    def __init__(self, value: OffsetCommitValue | bytes, order: int) -> None:
        self._value = value
        self.order = order  # Grows with its record's place in the log.

    @property
    def value(self) -> OffsetCommitValue:
        if isinstance(self._value, bytes):
            self._value = decode_offset(self._value)
        return self._value


Commits = dict[TopicPartition, Commit]


class OffsetTable:
    def __init__(self) -> None:
        self._committed: dict[str, Commits] = {}
        self._pending: dict[str, dict[int, Commits]] = {}  # By group, then producer id.
        self._groups_by_producer: dict[int, list[str]] = {}
        self._records_seen = 0

    def committed(self, group_id: str) -> Mapping[TopicPartition, Commit]:
        return self._committed.get(group_id, {})

    def is_pending(self, group_id: str, partition: TopicPartition) -> bool:
        return any(partition in commits for commits in self._pending.get(group_id, {}).values())

    def committed_or_pending(self, group_id: str) -> Commits:
        found: Commits = {}
        for commits in self._pending.get(group_id, {}).values():
            found |= commits
        return found | self._committed.get(group_id, {})

    def put(
        self, group_id: str, partition: TopicPartition, value: OffsetCommitValue | bytes, producer_id: int
    ) -> None:
        self._records_seen += 1
        if producer_id == NO_PRODUCER_ID:
            commits = self._committed.setdefault(group_id, {})
        else:
            by_producer = self._pending.setdefault(group_id, {})
            if producer_id not in by_producer:
                self._groups_by_producer.setdefault(producer_id, []).append(group_id)
            commits = by_producer.setdefault(producer_id, {})
        commits[partition] = Commit(value, self._records_seen)

    def delete(self, group_id: str, partition: TopicPartition) -> None:
        for commits in self._pending.get(group_id, {}).values():
            commits.pop(partition, None)
        committed = self._committed.get(group_id, {})
        if committed.pop(partition, None) and not committed:
            del self._committed[group_id]

    def end_transaction(self, producer_id: int, *, committed: bool) -> None:
        for group_id in self._groups_by_producer.pop(producer_id, ()):
            commits = self._pending[group_id].pop(producer_id)
            if not self._pending[group_id]:
                del self._pending[group_id]
            if committed and commits:
                current = self._committed.setdefault(group_id, {})
                for partition, commit in commits.items():
                    if partition not in current or current[partition].order < commit.order:
                        current[partition] = commit
