"""A member of a consumer group: what it asked for, and how far it is on the way to its target."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Protocol

from mqhost.metadata.image import MetadataImage
from mqhost.protocol.messages import group_records as stored

Partition = tuple[bytes, int]  # By topic id, so that a topic made anew is another topic.
Holdings = Mapping[Partition, int]  # With the epoch in which the member was given each (KIP-1251).
Profile = stored.ConsumerGroupMemberMetadataValue

_NOTHING: Holdings = {}

JOINING_EPOCH = 0
LEAVING_EPOCH = -1
AWAY_EPOCH = -2  # A static member has stopped, and its partitions wait for its successor.


class Phase(IntEnum):
    """The numbers are stored."""

    STABLE = 0
    REVOKING = 1  # It must give partitions up, and keeps its epoch until it says that it has.
    WAITING = 2  # It has the target's epoch, but others still hold some of its partitions.


class Progress(NamedTuple):
    epoch: int = JOINING_EPOCH
    previous_epoch: int = -1
    phase: Phase = Phase.STABLE
    assigned: Holdings = _NOTHING
    revoking: Holdings = _NOTHING

    @classmethod
    def from_record(cls, record: stored.ConsumerGroupCurrentMemberAssignmentValue) -> "Progress":
        return cls(
            record.member_epoch,
            record.previous_member_epoch,
            Phase(record.state),
            _read_holdings(record.assigned_partitions),
            _read_holdings(record.partitions_pending_revocation),
        )

    def to_record(self) -> stored.ConsumerGroupCurrentMemberAssignmentValue:
        return stored.ConsumerGroupCurrentMemberAssignmentValue(
            member_epoch=self.epoch,
            previous_member_epoch=self.previous_epoch,
            state=self.phase,
            assigned_partitions=_write_holdings(self.assigned),
            partitions_pending_revocation=_write_holdings(self.revoking),
        )

    @property
    def held(self) -> Holdings:
        """All that no other member may be given."""
        return {**self.assigned, **self.revoking}

    def has_reached(self, epoch: int) -> bool:
        return self.phase is Phase.STABLE and self.epoch == epoch


@dataclass(slots=True)
class Member:
    id: str
    profile: Profile = field(
        default_factory=lambda: Profile(instance_id=None, rack_id=None, server_assignor=None)
    )
    progress: Progress = field(default_factory=Progress)

    @property
    def is_classic(self) -> bool:
        """It speaks JoinGroup and SyncGroup, in a group that is migrating."""
        return self.profile.classic_member_metadata is not None

    @property
    def protocols(self) -> dict[str, bytes]:
        classic = self.profile.classic_member_metadata
        return {each.name: bytes(each.metadata) for each in classic.supported_protocols} if classic else {}


class _OfTopic(Protocol):
    topic_id: bytes
    partitions: list[int]


class _OfNamedTopic(Protocol):
    topic: str
    partitions: list[int]


def flatten(topics: Iterable[_OfTopic]) -> frozenset[Partition]:
    return frozenset((topic.topic_id, index) for topic in topics for index in topic.partitions)


def by_topic(partitions: Iterable[Partition]) -> dict[bytes, list[int]]:
    topics: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(partitions):
        topics.setdefault(topic_id, []).append(index)
    return topics


def by_name(image: MetadataImage, partitions: Iterable[Partition]) -> dict[str, list[int]]:
    """Without the topics that are gone."""
    known = image.topics_by_id
    return {known[t].name: indexes for t, indexes in by_topic(partitions).items() if t in known}


def with_ids(image: MetadataImage, topics: Iterable[_OfNamedTopic]) -> set[Partition]:
    known = image.topics
    return {(known[t.topic].id, index) for t in topics if t.topic in known for index in t.partitions}


def _read_holdings(topics: list[stored.TopicPartitions]) -> Holdings:
    return {
        (topic.topic_id, index): epoch
        for topic in topics
        for index, epoch in zip(topic.partitions, topic.assignment_epochs or (), strict=True)
    }


def _write_holdings(holdings: Holdings) -> list[stored.TopicPartitions]:
    return [
        stored.TopicPartitions(
            topic_id=topic_id,
            partitions=indexes,
            assignment_epochs=[holdings[topic_id, index] for index in indexes],
        )
        for topic_id, indexes in by_topic(holdings).items()
    ]
