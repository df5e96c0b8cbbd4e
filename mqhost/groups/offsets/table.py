"""The committed offsets of every group, and the offsets that wait for a transaction to end.

A committed offset is the next record that a group wants to read. It is stored as a record whose key is
the group, topic and partition, so compaction keeps only the latest. An offset that is committed inside
a transaction is *pending* until that transaction's marker arrives:

    offset 7   producer 3 commits 100 in a transaction     committed: none   pending: 100
    offset 8   an operator commits 50                      committed: 50     pending: 100
    offset 9   producer 3's commit marker                  committed: 50

Invariant: of two commits, the one whose record is later in the log wins, whenever the marker comes.
Compaction will remove the record at 7, so letting 100 win would give another answer after a restart.
"""

from collections.abc import Mapping

from mqhost.coordinator.records import decode_value
from mqhost.metadata.nodes import TopicPartition
from mqhost.protocol.messages.group_records import OffsetCommitValue
from mqhost.records.batch import NO_PRODUCER_ID


class Commit:
    """Most commits in a log are overwritten further on, so a value is decoded only when it is read."""

    __slots__ = ("_value", "order")

    def __init__(self, value: OffsetCommitValue | bytes, order: int) -> None:
        self._value = value
        self.order = order  # Grows with its record's place in the log.

    @property
    def value(self) -> OffsetCommitValue:
        if isinstance(self._value, bytes):
            self._value = decode_value(OffsetCommitValue, self._value)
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
