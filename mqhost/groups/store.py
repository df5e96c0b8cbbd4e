"""The groups and offsets of one partition of __consumer_offsets, and how each record changes them."""

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.group import Group
from mqhost.groups.offsets.table import OffsetTable
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.schema import Message
from mqhost.records.batch import NO_PRODUCER_ID


class GroupStore:
    def __init__(self) -> None:
        self.groups: dict[str, Group] = {}
        self.offsets = OffsetTable()

    def replay(self, key: Message, value: Message | None, producer_id: int = NO_PRODUCER_ID) -> None:
        match key, value:
            case stored.OffsetCommitKey(), stored.OffsetCommitValue():
                self.replay_offset(key, value, producer_id)
            case stored.OffsetCommitKey(), None:
                self.offsets.delete(key.group, (key.topic, key.partition))
            case stored.GroupMetadataKey(), stored.GroupMetadataValue():
                group = self.groups.get(key.group)
                # A live group that this record describes also knows who is waiting for a reply.
                if not (isinstance(group, ClassicGroup) and group.to_record() == value):
                    self.groups[key.group] = ClassicGroup.from_record(key.group, value)
            case stored.GroupMetadataKey(), None:
                if isinstance(self.groups.get(key.group), ClassicGroup):
                    del self.groups[key.group]
            case _:
                self._replay_consumer_group(vars(key)["group_id"], key, value)

    def replay_offset(
        self, key: stored.OffsetCommitKey, value: stored.OffsetCommitValue | bytes, producer_id: int
    ) -> None:
        if key.group not in self.groups:  # One that only keeps offsets has no record of its own.
            self.groups[key.group] = ClassicGroup(key.group)
        self.offsets.put(key.group, (key.topic, key.partition), value, producer_id)

    def _replay_consumer_group(self, group_id: str, key: Message, value: Message | None) -> None:
        group = self.groups.get(group_id)
        if not isinstance(group, ConsumerGroup):
            if value is None:  # Compaction has already removed what it deletes.
                return
            group = self.groups[group_id] = ConsumerGroup(group_id)
        if isinstance(key, stored.ConsumerGroupMetadataKey) and value is None:
            del self.groups[group_id]
        else:
            group.replay(key, value)
