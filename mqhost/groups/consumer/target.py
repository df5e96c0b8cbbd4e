"""The group's epoch and its target assignment: where every partition should end up."""

import hashlib
from collections.abc import Iterable

from mqhost.config.group import GroupConfig
from mqhost.groups.consumer import patterns
from mqhost.groups.consumer.assignors import ASSIGNORS, Subscriber
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.member import Member, Partition, by_topic
from mqhost.groups.consumer.patterns import MayDescribe
from mqhost.groups.timers import Timer
from mqhost.groups.turn import Turn
from mqhost.metadata.nodes import GROUP_CONFIGS
from mqhost.observe.events import EventKind
from mqhost.protocol.messages import group_records as stored


def settings_of(turn: Turn, group: ConsumerGroup) -> GroupConfig:
    return turn.config.group_config(turn.image.settings(GROUP_CONFIGS + group.id))


def assignor_of(turn: Turn, group: ConsumerGroup) -> str:
    return group.assignor(default=turn.config.group_consumer_assignors[0])


def topic_ids_of(turn: Turn, group: ConsumerGroup, member: Member) -> set[bytes]:
    topics = turn.image.topics
    return {topics[name].id for name in group.topics_of(member) if name in topics}


def store_epoch(turn: Turn, group: ConsumerGroup, epoch: int) -> None:
    value = stored.ConsumerGroupMetadataValue(epoch=epoch, metadata_hash=_hash_topics(turn, group))
    turn.write(stored.ConsumerGroupMetadataKey(group_id=group.id), value)


def store_assignment_epoch(turn: Turn, group: ConsumerGroup, assigned_at_ms: int = 0) -> None:
    """With no time, the next assignment need not wait for consumer.assignment.interval.ms."""
    value = stored.ConsumerGroupTargetAssignmentMetadataValue(
        assignment_epoch=group.epoch, assignment_timestamp=assigned_at_ms
    )
    turn.write(stored.ConsumerGroupTargetAssignmentMetadataKey(group_id=group.id), value)


def store_target(turn: Turn, group: ConsumerGroup, member_id: str, partitions: Iterable[Partition]) -> None:
    topics = [stored.TopicPartition(topic_id=t, partitions=p) for t, p in by_topic(partitions).items()]
    value = stored.ConsumerGroupTargetAssignmentMemberValue(topic_partitions=topics)
    turn.write(group.target_key(member_id), value)


def raise_epoch(turn: Turn, group: ConsumerGroup, cause: str) -> None:
    group.rebalance_cause = cause
    store_epoch(turn, group, group.epoch + 1)


def review_epoch(turn: Turn, group: ConsumerGroup, may_describe: MayDescribe, cause: str = "") -> None:
    """Raise the epoch, once, if there is a cause or if the group's topics have changed."""
    if group.is_stale:
        if patterns.match_new_topics(turn, group):
            group.is_stale = False
            if patterns.store_matches(turn, group, may_describe):
                cause = cause or "the topics that match a member's pattern changed"
        else:
            rest = Timer("patterns", group.id)
            turn.schedule_for(group, rest, 0, lambda turn: review_epoch(turn, group, may_describe))
        if not cause and _hash_topics(turn, group) != group.topics_hash:
            cause = "one of its topics was created, deleted or given more partitions"
    if cause:
        raise_epoch(turn, group, cause)


def update_target(turn: Turn, group: ConsumerGroup) -> None:
    """Catch up with the group's epoch. Changes that come close together share one assignment."""
    if group.assignment_epoch >= group.epoch:
        return
    # A wall clock that was set back must not hold the group up.
    if (
        0
        <= turn.now.wall_ms - group.assigned_at_ms
        < settings_of(turn, group).consumer_assignment_interval_ms
    ):
        return
    subscribers = [
        Subscriber(m.id, m.profile.instance_id, topic_ids_of(turn, group, m), group.target_of(m))
        for m in group.members.values()
    ]
    topics = (turn.image.topics[name] for name in group.topics if name in turn.image.topics)
    assignment = ASSIGNORS[assignor_of(turn, group)](subscribers, {t.id: len(t.partitions) for t in topics})
    for member_id, partitions in assignment.items():
        if frozenset(partitions) != group.targets.get(member_id):
            store_target(turn, group, member_id, partitions)
    store_assignment_epoch(turn, group, turn.now.wall_ms)
    turn.emit(EventKind.GROUP_REBALANCED, group.id, "rebalanced", group.rebalance_cause)


def _hash_topics(turn: Turn, group: ConsumerGroup) -> int:
    topics = (turn.image.topics[name] for name in group.topics if name in turn.image.topics)
    shapes = b"".join(sorted(topic.id + len(topic.partitions).to_bytes(4) for topic in topics))
    return int.from_bytes(hashlib.blake2b(shapes, digest_size=8).digest(), signed=True) if shapes else 0
