"""A consumer group, and how each of its records changes it.

Three epochs chase each other. The group's rises when members or topics change. The assignment's
catches up when a new target is computed, and each member's when it has moved to its part of that.

Compaction keeps only the last record of each key, so the records may be replayed in any order.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from enum import StrEnum
from typing import TypeVar

from mqhost.groups.consumer.member import Member, Partition, Profile, Progress, flatten
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE
from mqhost.groups.group import Committer, Group
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import group_records as stored
from mqhost.protocol.schema import Message

K = TypeVar("K", bound=Hashable)

FIRST_EPOCH = 1
_MEMBER_EPOCH_COMMIT_VERSION = 9


class State(StrEnum):
    """It follows from the epochs, and no request is answered differently for it."""

    EMPTY = "Empty"
    ASSIGNING = "Assigning"
    RECONCILING = "Reconciling"
    STABLE = "Stable"


class ConsumerGroup(Group):
    TYPE = "consumer"
    protocol_type = CONSUMER_PROTOCOL_TYPE

    def __init__(self, group_id: str) -> None:
        self.id = group_id
        self.epoch = self.assignment_epoch = FIRST_EPOCH
        self.topics_hash = 0  # Of the subscribed topics as they were when the epoch last rose.
        self.assigned_at_ms = 0
        self.members: dict[str, Member] = {}
        self.targets: dict[str, frozenset[Partition]] = {}
        self.pattern_topics: dict[str, frozenset[str]] = {}

        # Tallies of the above, so that a heartbeat need not look at other members.
        self.static_members: dict[str, str] = {}
        self.held: Counter[Partition] = Counter()
        self.named_topics: Counter[str] = Counter()
        self.patterns: Counter[str] = Counter()
        self.classic_protocols: Counter[str] = Counter()
        self.classic_member_count = 0
        self._assignor_votes: Counter[str] = Counter()

        # Not stored.
        self.is_stale = True  # Topics or ACLs may have changed since it last looked.
        self.verdicts: dict[str, dict[str, bool]] = {}  # Whether a pattern matches a topic's name.
        self.rebalance_cause = "its members or topics changed"

    @property
    def state(self) -> State:
        if not self.members:
            return State.EMPTY
        if self.assignment_epoch < self.epoch:
            return State.ASSIGNING
        is_done = all(member.progress.has_reached(self.epoch) for member in self.members.values())
        return State.STABLE if is_done else State.RECONCILING

    @property
    def is_empty(self) -> bool:
        return not self.members

    @property
    def topics(self) -> set[str]:
        return set(self.named_topics).union(*self.pattern_topics.values())

    def topics_of(self, member: Member) -> frozenset[str]:
        matched = self.pattern_topics.get(member.profile.subscribed_topic_regex or "", frozenset())
        return matched.union(member.profile.subscribed_topic_names)

    def target_of(self, member: Member) -> frozenset[Partition]:
        return self.targets.get(member.id, frozenset())

    def assignor(self, default: str) -> str:
        """The one that most members ask for."""
        return max(sorted(self._assignor_votes), key=self._assignor_votes.__getitem__, default=default)

    def static_member(self, instance_id: str | None) -> Member | None:
        return self.members[self.static_members[instance_id]] if instance_id in self.static_members else None

    def find_member(self, member_id: str, instance_id: str | None = None) -> Member:
        if instance_id is not None:
            owner_id = self.static_members.get(instance_id)
            if owner_id is None:
                raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, f"No member has the instance id {instance_id}.")
            if owner_id != member_id:
                message = f"Member {owner_id} has taken over the instance id {instance_id}."
                raise ApiError(ErrorCode.FENCED_INSTANCE_ID, message)
        if member_id not in self.members:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, f"Group {self.id} has no member {member_id}.")
        return self.members[member_id]

    def check_commit(self, committer: Committer, partitions: Iterable[Partition]) -> None:
        if (committer.epoch < 0 and self.is_empty) or (committer.is_anonymous and committer.is_transactional):
            return
        member = self.find_member(committer.member_id)
        is_too_old = committer.version < _MEMBER_EPOCH_COMMIT_VERSION and not committer.is_transactional
        if is_too_old and not member.is_classic:
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
        if committer.epoch == member.progress.epoch:
            return
        # A commit may cross with the heartbeat that raises the epoch. That is harmless for a partition
        # that no other member has had since.
        held = member.progress.held
        if committer.epoch > member.progress.epoch or not all(
            partition in held and held[partition] <= committer.epoch for partition in partitions
        ):
            raise _wrong_epoch(member)

    def check_fetch(self, member_id: str | None, member_epoch: int) -> None:
        if member_id is not None or member_epoch >= 0:
            member = self.find_member(member_id or "")
            if member_epoch != member.progress.epoch:
                raise _wrong_epoch(member)

    def is_subscribed_to(self, topic: str) -> bool:
        return topic in self.named_topics or any(topic in topics for topics in self.pattern_topics.values())

    def retention_start_ms(self, commit_ms: int) -> int:
        return commit_ms

    def record_keys(self) -> list[Message]:
        return [
            *(key for member_id in self.members for key in self.member_keys(member_id)),
            *(self.pattern_key(pattern) for pattern in self.pattern_topics),
            stored.ConsumerGroupTargetAssignmentMetadataKey(group_id=self.id),
            stored.ConsumerGroupMetadataKey(group_id=self.id),
        ]

    def member_keys(self, member_id: str) -> list[Message]:
        return [self.progress_key(member_id), self.target_key(member_id), self.profile_key(member_id)]

    def profile_key(self, member_id: str) -> Message:
        return stored.ConsumerGroupMemberMetadataKey(group_id=self.id, member_id=member_id)

    def target_key(self, member_id: str) -> Message:
        return stored.ConsumerGroupTargetAssignmentMemberKey(group_id=self.id, member_id=member_id)

    def progress_key(self, member_id: str) -> Message:
        return stored.ConsumerGroupCurrentMemberAssignmentKey(group_id=self.id, member_id=member_id)

    def pattern_key(self, pattern: str) -> Message:
        return stored.ConsumerGroupRegularExpressionKey(group_id=self.id, regular_expression=pattern)

    def replay(self, key: Message, value: Message | None) -> None:
        match key, value:
            case _, stored.ConsumerGroupMetadataValue():
                self.epoch, self.topics_hash = value.epoch, value.metadata_hash
            case _, stored.ConsumerGroupTargetAssignmentMetadataValue():
                self.assignment_epoch = value.assignment_epoch
                self.assigned_at_ms = value.assignment_timestamp
            case stored.ConsumerGroupMemberMetadataKey(), Profile():
                member = self._member(key.member_id)
                self._tally(member, -1)
                member.profile = value
                self._tally(member, +1)
            case stored.ConsumerGroupMemberMetadataKey(), None if key.member_id in self.members:
                self._set_progress(self.members[key.member_id], Progress())
                self._tally(self.members.pop(key.member_id), -1)
            case (
                stored.ConsumerGroupCurrentMemberAssignmentKey(),
                stored.ConsumerGroupCurrentMemberAssignmentValue(),
            ):
                self._set_progress(self._member(key.member_id), Progress.from_record(value))
            case stored.ConsumerGroupCurrentMemberAssignmentKey(), None if key.member_id in self.members:
                self._set_progress(self.members[key.member_id], Progress())
            case (
                stored.ConsumerGroupTargetAssignmentMemberKey(),
                stored.ConsumerGroupTargetAssignmentMemberValue(),
            ):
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

    def _set_progress(self, member: Member, progress: Progress) -> None:
        _count(self.held, member.progress.held, -1)
        _count(self.held, progress.held, +1)
        member.progress = progress

    def _tally(self, member: Member, step: int) -> None:
        profile = member.profile
        _count(self.named_topics, profile.subscribed_topic_names, step)
        _count(self.patterns, filter(None, [profile.subscribed_topic_regex]), step)
        _count(self._assignor_votes, filter(None, [profile.server_assignor]), step)
        _count(self.classic_protocols, member.protocols, step)
        self.classic_member_count += step * member.is_classic
        if profile.instance_id is not None:
            if step > 0:
                self.static_members[profile.instance_id] = member.id
            elif self.static_members.get(profile.instance_id) == member.id:
                del self.static_members[profile.instance_id]


def find_consumer_group(groups: Mapping[str, Group], group_id: str) -> ConsumerGroup:
    group = groups.get(group_id)
    if not isinstance(group, ConsumerGroup):
        problem = "is not a consumer group" if group else "not found"
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} {problem}.")
    return group


def _count(counter: Counter[K], keys: Iterable[K], step: int) -> None:
    """Keep no zeros, so that `in` means "at least one"."""
    for key in keys:
        counter[key] += step
        if not counter[key]:
            del counter[key]


def _wrong_epoch(member: Member) -> ApiError:
    return ApiError(ErrorCode.ILLEGAL_GENERATION if member.is_classic else ErrorCode.STALE_MEMBER_EPOCH)
