"""The groups and offsets of one partition of __consumer_offsets, and how each record changes them."""

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.group import Group
from mqhost.groups.offsets.table import OffsetTable
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.records import NO_PRODUCER_ID
from mqhost.protocol.schema import Message


class GroupStore:
    def __init__(self) -> None:
        self.groups: dict[str, Group] = {}
        self.offsets = OffsetTable()

    def replay(self, key: Message, value: Message | None, producer_id: int = NO_PRODUCER_ID) -> None:
        match key, value:
            case stored.OffsetCommitKey(), stored.OffsetCommitValue():
                if key.group not in self.groups:  # One that only keeps offsets has no record of its own.
                    self.groups[key.group] = ClassicGroup(key.group)
                self.offsets.put(key.group, (key.topic, key.partition), value, producer_id)
            case stored.OffsetCommitKey(), None:
                self.offsets.delete(key.group, (key.topic, key.partition))
            case stored.GroupMetadataKey(), stored.GroupMetadataValue():
                group = self.groups.get(key.group)
                # A live group that this record describes also knows who is waiting for a reply.
                if not (isinstance(group, ClassicGroup) and group.to_record() == value):
                    self.groups[key.group] = ClassicGroup.from_record(key.group, value)
            case stored.GroupMetadataKey(), None:
                self.groups.pop(key.group, None)
