"""The members of a share group, the partitions that have a state, and the records that store both.

As in a consumer group, each member has three records: its metadata, its target and its current assignment.
One more record lists the partitions by how far their state in __share_group_state has got.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mqhost.groups.group import GroupStore
from mqhost.groups.modern import member_timers
from mqhost.groups.modern.group import ModernGroup
from mqhost.groups.modern.partitions import Partition, by_topic, flatten
from mqhost.groups.share.assignor import Assignment, assign
from mqhost.protocol.messages import share_group_records as stored
from mqhost.protocol.schema import Message

MemberMetadata = stored.ShareGroupMemberMetadataValue


@dataclass(slots=True)
class Member:
    id: str
    metadata: MemberMetadata = field(default_factory=lambda: MemberMetadata(rack_id=None))
    epoch: int = 0
    previous_epoch: int = -1
    assigned: frozenset[Partition] = frozenset()


class ShareMembership(ModernGroup[Member, Partition]):
    """The data of a `ShareGroup`."""

    protocol_type = "share"

    def __init__(self, store: GroupStore, group_id: str) -> None:
        super().__init__(store, group_id)
        self.initializing: frozenset[Partition] = frozenset()  # These may have a state.
        self.initialized: frozenset[Partition] = frozenset()
        self.deleting: frozenset[bytes] = frozenset()  # Topics whose state may not be gone yet.

    @property
    def topics(self) -> set[str]:
        return {name for member in self.members.values() for name in member.metadata.subscribed_topic_names}

    def topic_ids_of(self, member: Member) -> set[bytes]:
        topics = self.store.image.topics
        return {topics[name].id for name in member.metadata.subscribed_topic_names if name in topics}

    def is_subscribed_to(self, topic: str) -> bool:
        return topic in self.topics

    # The target assignment

    @property
    def assignor(self) -> str:
        return self.store.config.group_share_assignors[0]

    @property
    def assignment_interval_ms(self) -> int:
        return self.settings.share_assignment_interval_ms

    def assign(self) -> Assignment:
        subscriptions = {member.id: self.topic_ids_of(member) for member in self.members.values()}
        return assign(subscriptions, by_topic(self.initialized), self.targets)

    def has_reached_target(self, member: Member) -> bool:
        return member.epoch == self.assignment_epoch

    def resume(self) -> None:
        self.on_topics_changed()
        for member_id in self.members:
            self.extend_session(member_id)

    def extend_session(self, member_id: str) -> None:
        member_timers.extend_session(self, member_id, self.settings.share_session_timeout_ms)

    def on_topics_changed(self) -> None:
        super().on_topics_changed()
        self.write_partitions(self.initializing, self.initialized, self.deleting)

    # Records

    def write_epoch(self, epoch: int) -> None:
        value = stored.ShareGroupMetadataValue(epoch=epoch, metadata_hash=self.hash_topics())
        self.store.write(stored.ShareGroupMetadataKey(group_id=self.id), value)

    def write_assignment_epoch(self, assigned_at_ms: int = 0) -> None:
        value = stored.ShareGroupTargetAssignmentMetadataValue(
            assignment_epoch=self.epoch, assignment_timestamp=assigned_at_ms
        )
        self.store.write(stored.ShareGroupTargetAssignmentMetadataKey(group_id=self.id), value)

    def write_metadata(self, member_id: str, metadata: MemberMetadata) -> None:
        self.store.write(stored.ShareGroupMemberMetadataKey(group_id=self.id, member_id=member_id), metadata)

    def write_target(self, member_id: str, partitions: Iterable[Partition]) -> None:
        topics = [stored.TopicPartition(topic_id=t, partitions=p) for t, p in by_topic(partitions).items()]
        key = stored.ShareGroupTargetAssignmentMemberKey(group_id=self.id, member_id=member_id)
        self.store.write(key, stored.ShareGroupTargetAssignmentMemberValue(topic_partitions=topics))

    def write_current(self, member: Member, epoch: int, partitions: Iterable[Partition]) -> None:
        topics = [stored.TopicPartitions(topic_id=t, partitions=p) for t, p in by_topic(partitions).items()]
        value = stored.ShareGroupCurrentMemberAssignmentValue(
            member_epoch=epoch,
            previous_member_epoch=member.previous_epoch if epoch == member.epoch else member.epoch,
            assigned_partitions=topics,
        )
        self.store.write(
            stored.ShareGroupCurrentMemberAssignmentKey(group_id=self.id, member_id=member.id), value
        )

    def write_partitions(
        self,
        initializing: frozenset[Partition],
        initialized: frozenset[Partition],
        deleting: frozenset[bytes],
    ) -> None:
        """Topics that are gone are left out. The share coordinators delete their state by themselves."""
        known = self.store.image.topics_by_id
        initializing = frozenset(each for each in initializing if each[0] in known)
        initialized = frozenset(each for each in initialized if each[0] in known)
        deleting = frozenset(topic_id for topic_id in deleting if topic_id in known)
        if (initializing, initialized, deleting) == (self.initializing, self.initialized, self.deleting):
            return

        def listed(partitions: Iterable[Partition]) -> list[stored.TopicPartitionsInfo]:
            return [
                stored.TopicPartitionsInfo(topic_id=t, topic_name=known[t].name, partitions=indexes)
                for t, indexes in by_topic(partitions).items()
            ]

        value = stored.ShareGroupStatePartitionMetadataValue(
            initializing_topics=listed(initializing),
            initialized_topics=listed(initialized),
            deleting_topics=[
                stored.TopicInfo(topic_id=t, topic_name=known[t].name) for t in sorted(deleting)
            ],
        )
        self.store.write(stored.ShareGroupStatePartitionMetadataKey(group_id=self.id), value)

    def record_keys(self) -> list[Message]:
        return [
            *(key for member_id in self.members for key in self.member_keys(member_id)),
            stored.ShareGroupTargetAssignmentMetadataKey(group_id=self.id),
            stored.ShareGroupStatePartitionMetadataKey(group_id=self.id),
            stored.ShareGroupMetadataKey(group_id=self.id),
        ]

    def member_keys(self, member_id: str) -> list[Message]:
        return [
            stored.ShareGroupCurrentMemberAssignmentKey(group_id=self.id, member_id=member_id),
            stored.ShareGroupTargetAssignmentMemberKey(group_id=self.id, member_id=member_id),
            stored.ShareGroupMemberMetadataKey(group_id=self.id, member_id=member_id),
        ]

    def apply(self, key: Message, value: Message | None) -> None:
        match key, value:
            case _, stored.ShareGroupMetadataValue():
                self.epoch, self.topics_hash = value.epoch, value.metadata_hash
            case _, stored.ShareGroupTargetAssignmentMetadataValue():
                self.assignment_epoch = value.assignment_epoch
                self.assigned_at_ms = value.assignment_timestamp
            case _, stored.ShareGroupStatePartitionMetadataValue():
                self.initializing = flatten(value.initializing_topics)
                self.initialized = flatten(value.initialized_topics)
                self.deleting = frozenset(topic.topic_id for topic in value.deleting_topics)
            case stored.ShareGroupMemberMetadataKey(), MemberMetadata():
                self.members.setdefault(key.member_id, Member(key.member_id)).metadata = value
            case stored.ShareGroupMemberMetadataKey(), None:
                self.members.pop(key.member_id, None)
            case (
                stored.ShareGroupCurrentMemberAssignmentKey(),
                stored.ShareGroupCurrentMemberAssignmentValue(),
            ):
                member = self.members.setdefault(key.member_id, Member(key.member_id))
                member.epoch, member.previous_epoch = value.member_epoch, value.previous_member_epoch
                member.assigned = flatten(value.assigned_partitions)
            case stored.ShareGroupTargetAssignmentMemberKey(), stored.ShareGroupTargetAssignmentMemberValue():
                self.targets[key.member_id] = flatten(value.topic_partitions)
            case stored.ShareGroupTargetAssignmentMemberKey(), None:
                self.targets.pop(key.member_id, None)
