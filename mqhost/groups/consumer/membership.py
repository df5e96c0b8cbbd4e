"""The members of a consumer group, and the records that store them.

Each member has three records: its metadata (what it asked for), its target, and its current assignment.
So a heartbeat writes only what changed. Compaction keeps the last record of each key, which means that
the records must give the same group in whichever order they are replayed.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

from mqhost.groups.consumer.assignors import ASSIGNORS, Assignment, Subscriber
from mqhost.groups.consumer.member import CurrentAssignment, CurrentRecord, Member, MemberMetadata
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE
from mqhost.groups.group import Group, GroupStore
from mqhost.groups.modern import member_timers
from mqhost.groups.modern.group import ModernGroup
from mqhost.groups.modern.member_timers import Timeout
from mqhost.groups.modern.partitions import Partition, by_topic, flatten
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.schema import Message

K = TypeVar("K", bound=Hashable)
TargetRecord = stored.ConsumerGroupTargetAssignmentMemberValue


class ConsumerMembership(ModernGroup[Member, Partition]):
    """The data of a `ConsumerGroup`, on which the other modules of this package work."""

    protocol_type = CONSUMER_PROTOCOL_TYPE

    def __init__(self, store: GroupStore, group_id: str) -> None:
        super().__init__(store, group_id)
        self.pattern_topics: dict[str, frozenset[str]] = {}  # The topics that each pattern stands for.
        self.matches_by_name: dict[str, dict[str, bool]] = {}  # By pattern. A cache, which is not stored.

        # Tallies over all members, so that a heartbeat need not look at other members.
        self.held: Counter[Partition] = Counter()
        self.named_topics: Counter[str] = Counter()
        self.patterns: Counter[str] = Counter()
        self.classic_protocols: Counter[str] = Counter()
        self.classic_member_count = 0
        self._assignor_votes: Counter[str] = Counter()

    @property
    def topics(self) -> set[str]:
        return set(self.named_topics).union(*self.pattern_topics.values())

    def topics_of(self, member: Member) -> frozenset[str]:
        matched = self.pattern_topics.get(member.metadata.subscribed_topic_regex or "", frozenset())
        return matched.union(member.metadata.subscribed_topic_names)

    def topic_ids_of(self, member: Member) -> set[bytes]:
        topics = self.store.image.topics
        return {topics[name].id for name in self.topics_of(member) if name in topics}

    def static_member(self, instance_id: str | None) -> Member | None:
        return self.members[self.static_members[instance_id]] if instance_id in self.static_members else None

    def is_subscribed_to(self, topic: str) -> bool:
        return topic in self.named_topics or any(topic in topics for topics in self.pattern_topics.values())

    # The target assignment

    @property
    def assignor(self) -> str:
        """The assignor that most members ask for, or else the broker's first."""
        default = self.store.config.group_consumer_assignors[0]
        return max(sorted(self._assignor_votes), key=self._assignor_votes.__getitem__, default=default)

    @property
    def assignment_interval_ms(self) -> int:
        return self.settings.consumer_assignment_interval_ms

    def assign(self) -> Assignment:
        subscribers = [
            Subscriber(m.id, m.metadata.instance_id, self.topic_ids_of(m), self.target_of(m.id))
            for m in self.members.values()
        ]
        return ASSIGNORS[self.assignor](subscribers, self.partition_counts())

    def has_reached_target(self, member: Member) -> bool:
        return member.current.has_reached(self.assignment_epoch)

    # Timeouts

    def resume(self) -> None:
        for member in self.members.values():
            self.extend_session(member)
            self._restart_revocation_timeout(member)

    def extend_session(self, member: Member) -> None:
        classic = member.metadata.classic_member_metadata
        timeout_ms = classic.session_timeout_ms if classic else self.settings.consumer_session_timeout_ms
        member_timers.extend_session(self, member.id, timeout_ms)

    def start_timeout(self, member: Member, timeout: Timeout) -> None:
        member_timers.start(self, member.id, timeout, member.metadata.rebalance_timeout_ms)

    def _restart_revocation_timeout(self, member: Member) -> None:
        member_timers.cancel(self, member.id, Timeout.REVOKE)
        if member.current.revoking and not member.is_classic:
            self.start_timeout(member, Timeout.REVOKE)

    # Records

    def write_epoch(self, epoch: int) -> None:
        value = stored.ConsumerGroupMetadataValue(epoch=epoch, metadata_hash=self.hash_topics())
        self.store.write(stored.ConsumerGroupMetadataKey(group_id=self.id), value)

    def write_assignment_epoch(self, assigned_at_ms: int = 0) -> None:
        value = stored.ConsumerGroupTargetAssignmentMetadataValue(
            assignment_epoch=self.epoch, assignment_timestamp=assigned_at_ms
        )
        self.store.write(stored.ConsumerGroupTargetAssignmentMetadataKey(group_id=self.id), value)

    def write_target(self, member_id: str, partitions: Iterable[Partition]) -> None:
        topics = [stored.TopicPartition(topic_id=t, partitions=p) for t, p in by_topic(partitions).items()]
        self.store.write(self.target_key(member_id), TargetRecord(topic_partitions=topics))

    def write_member(
        self,
        member_id: str,
        metadata: MemberMetadata,
        target: Iterable[Partition],
        current: CurrentAssignment,
    ) -> None:
        self.store.write(self.metadata_key(member_id), metadata)
        self.write_target(member_id, target)
        self.store.write(self.current_key(member_id), current.to_record())

    def write_current(self, member: Member, current: CurrentAssignment) -> None:
        if current != member.current:
            self.store.write(self.current_key(member.id), current.to_record())
            self._restart_revocation_timeout(member)

    def erase_member(self, member_id: str) -> None:
        member_timers.cancel(self, member_id, *Timeout)
        for key in self.member_keys(member_id):
            self.store.write(key, None)

    def record_keys(self) -> list[Message]:
        return [
            *(key for member_id in self.members for key in self.member_keys(member_id)),
            *(self.pattern_key(pattern) for pattern in self.pattern_topics),
            stored.ConsumerGroupTargetAssignmentMetadataKey(group_id=self.id),
            stored.ConsumerGroupMetadataKey(group_id=self.id),
        ]

    def member_keys(self, member_id: str) -> list[Message]:
        return [self.current_key(member_id), self.target_key(member_id), self.metadata_key(member_id)]

    def metadata_key(self, member_id: str) -> Message:
        return stored.ConsumerGroupMemberMetadataKey(group_id=self.id, member_id=member_id)

    def target_key(self, member_id: str) -> Message:
        return stored.ConsumerGroupTargetAssignmentMemberKey(group_id=self.id, member_id=member_id)

    def current_key(self, member_id: str) -> Message:
        return stored.ConsumerGroupCurrentMemberAssignmentKey(group_id=self.id, member_id=member_id)

    def pattern_key(self, pattern: str) -> Message:
        return stored.ConsumerGroupRegularExpressionKey(group_id=self.id, regular_expression=pattern)

    def apply(self, key: Message, value: Message | None) -> None:
        match key, value:
            case _, stored.ConsumerGroupMetadataValue():
                self.epoch, self.topics_hash = value.epoch, value.metadata_hash
            case _, stored.ConsumerGroupTargetAssignmentMetadataValue():
                self.assignment_epoch = value.assignment_epoch
                self.assigned_at_ms = value.assignment_timestamp
            case stored.ConsumerGroupMemberMetadataKey(), MemberMetadata():
                member = self._member(key.member_id)
                self._tally(member, -1)
                member.metadata = value
                self._tally(member, +1)
            case stored.ConsumerGroupMemberMetadataKey(), None if key.member_id in self.members:
                self._set_current(self.members[key.member_id], CurrentAssignment())
                self._tally(self.members.pop(key.member_id), -1)
            case stored.ConsumerGroupCurrentMemberAssignmentKey(), CurrentRecord():
                self._set_current(self._member(key.member_id), CurrentAssignment.from_record(value))
            case stored.ConsumerGroupCurrentMemberAssignmentKey(), None if key.member_id in self.members:
                self._set_current(self.members[key.member_id], CurrentAssignment())
            case stored.ConsumerGroupTargetAssignmentMemberKey(), TargetRecord():
                self.targets[key.member_id] = flatten(value.topic_partitions)
            case stored.ConsumerGroupTargetAssignmentMemberKey(), None:
                self.targets.pop(key.member_id, None)
            case stored.ConsumerGroupRegularExpressionKey(), stored.ConsumerGroupRegularExpressionValue():
                self.pattern_topics[key.regular_expression] = frozenset(value.topics)
            case stored.ConsumerGroupRegularExpressionKey(), None:
                self.pattern_topics.pop(key.regular_expression, None)

    def _member(self, member_id: str) -> Member:
        if member_id not in self.members:
            self.members[member_id] = Member(member_id)
        return self.members[member_id]

    def _set_current(self, member: Member, current: CurrentAssignment) -> None:
        _count(self.held, member.current.held, -1)
        _count(self.held, current.held, +1)
        member.current = current

    def _tally(self, member: Member, step: int) -> None:
        metadata = member.metadata
        _count(self.named_topics, metadata.subscribed_topic_names, step)
        _count(self.patterns, filter(None, [metadata.subscribed_topic_regex]), step)
        _count(self._assignor_votes, filter(None, [metadata.server_assignor]), step)
        _count(self.classic_protocols, member.protocols, step)
        self.classic_member_count += step * member.is_classic
        if metadata.instance_id is not None:
            if step > 0:
                self.static_members[metadata.instance_id] = member.id
            elif self.static_members.get(metadata.instance_id) == member.id:
                del self.static_members[metadata.instance_id]


def check_room(group: Group[Any], member_id: str, instance_id: str | None) -> None:
    limit = group.store.config.group_consumer_max_size
    is_known = member_id in group.members or instance_id in group.static_members
    if len(group.members) >= limit and not is_known:
        message = f"The group is full: group.consumer.max.size is {limit}."
        raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)


def _count(counter: Counter[K], keys: Iterable[K], step: int) -> None:
    """Keep no zeros, so that `in` means "at least one"."""
    for key in keys:
        counter[key] += step
        if not counter[key]:
            del counter[key]
