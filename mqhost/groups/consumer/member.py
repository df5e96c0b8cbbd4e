"""A member of a consumer group: what it asked for, and how far it is on the way to its target."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from mqhost.groups.modern.partitions import Partition, by_topic
from mqhost.protocol.messages import group_records as stored

PartitionEpochs = Mapping[Partition, int]  # The epoch in which the member got each (KIP-1251).
MemberMetadata = stored.ConsumerGroupMemberMetadataValue
CurrentRecord = stored.ConsumerGroupCurrentMemberAssignmentValue

_NOTHING: PartitionEpochs = {}

JOINING_EPOCH = 0
LEAVING_EPOCH = -1
STATIC_LEAVING_EPOCH = -2  # A static member has stopped. Its partitions wait for its successor.


class MemberState(IntEnum):
    """The numbers are stored."""

    STABLE = 0
    UNREVOKED_PARTITIONS = 1  # It must give partitions up, and keeps its epoch until it confirms.
    UNRELEASED_PARTITIONS = 2  # It has the target's epoch, but others still hold some of its target.


class CurrentAssignment(NamedTuple):
    epoch: int = JOINING_EPOCH
    previous_epoch: int = -1
    state: MemberState = MemberState.STABLE
    assigned: PartitionEpochs = _NOTHING
    revoking: PartitionEpochs = _NOTHING

    @classmethod
    def from_record(cls, record: CurrentRecord) -> "CurrentAssignment":
        return cls(
            record.member_epoch,
            record.previous_member_epoch,
            MemberState(record.state),
            _read_epochs(record.assigned_partitions),
            _read_epochs(record.partitions_pending_revocation),
        )

    def to_record(self) -> CurrentRecord:
        return CurrentRecord(
            member_epoch=self.epoch,
            previous_member_epoch=self.previous_epoch,
            state=self.state,
            assigned_partitions=_write_epochs(self.assigned),
            partitions_pending_revocation=_write_epochs(self.revoking),
        )

    @property
    def held(self) -> PartitionEpochs:
        """The partitions that no other member may be given yet."""
        return {**self.assigned, **self.revoking}

    @property
    def is_revoking(self) -> bool:
        return self.state is MemberState.UNREVOKED_PARTITIONS

    def has_reached(self, epoch: int) -> bool:
        return self.state is MemberState.STABLE and self.epoch == epoch


@dataclass(slots=True)
class Member:
    id: str
    metadata: MemberMetadata = field(
        default_factory=lambda: MemberMetadata(instance_id=None, rack_id=None, server_assignor=None)
    )
    current: CurrentAssignment = field(default_factory=CurrentAssignment)
    # From when it is given a partition until it asks for offsets. Not stored: see `disturbances.py`.
    needs_offsets_since_ms: int | None = field(default=None, compare=False)

    @property
    def is_classic(self) -> bool:
        """It speaks JoinGroup and SyncGroup, in a group that is migrating."""
        return self.metadata.classic_member_metadata is not None

    @property
    def protocols(self) -> dict[str, bytes]:
        classic = self.metadata.classic_member_metadata
        return {each.name: bytes(each.metadata) for each in classic.supported_protocols} if classic else {}


def _read_epochs(topics: list[stored.TopicPartitions]) -> PartitionEpochs:
    return {
        (topic.topic_id, index): epoch
        for topic in topics
        for index, epoch in zip(topic.partitions, topic.assignment_epochs or (), strict=True)
    }


def _write_epochs(epochs: PartitionEpochs) -> list[stored.TopicPartitions]:
    return [
        stored.TopicPartitions(
            topic_id=topic_id,
            partitions=indexes,
            assignment_epochs=[epochs[topic_id, index] for index in indexes],
        )
        for topic_id, indexes in by_topic(epochs).items()
    ]
