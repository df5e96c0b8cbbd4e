"""Admitting a member to a consumer group or changing its subscription, whichever protocol it speaks."""

import base64

from mqhost.coordinator.timers import Timer
from mqhost.groups.consumer import patterns
from mqhost.groups.consumer.member import JOINING_EPOCH, Member, MemberMetadata
from mqhost.groups.consumer.membership import ConsumerMembership
from mqhost.groups.group import Client


def new_member_id(group: ConsumerMembership) -> str:
    return base64.urlsafe_b64encode(group.store.random.randbytes(16)).rstrip(b"=").decode()


def take_over(group: ConsumerMembership, predecessor: Member, member_id: str) -> Member:
    """A restarted static member gets its predecessor's partitions, and nobody else is disturbed."""
    partitions = group.target_of(predecessor.id)
    current = predecessor.current._replace(epoch=JOINING_EPOCH, previous_epoch=JOINING_EPOCH)
    group.erase_member(predecessor.id)
    group.write_member(member_id, predecessor.metadata, partitions, current)
    return group.members[member_id]


def update_metadata(
    group: ConsumerMembership, member: Member, metadata: MemberMetadata, client: Client
) -> Member:
    """Store what a member says of itself, which admits it if it is new, and review the group's epoch."""
    before, is_new = member.metadata, member.id not in group.members
    cause = ""
    if is_new or metadata != before:
        assignor = group.assignor
        group.store.write(group.metadata_key(member.id), metadata)
        has_changed = metadata.subscribed_topic_names != before.subscribed_topic_names
        if (pattern := metadata.subscribed_topic_regex) != before.subscribed_topic_regex:
            has_changed |= before.subscribed_topic_regex in group.pattern_topics
            patterns.forget_if_unused(group, before.subscribed_topic_regex)
            if pattern and pattern not in group.pattern_topics:
                group.must_review_topics = True  # The epoch rises only if the new pattern matches a topic.
            else:
                has_changed = True
        if has_changed:
            cause = "a member's subscription changed"
        elif assignor != group.assignor:
            cause = f"its members now prefer the {group.assignor} assignor"
    epoch = group.epoch
    _review_epoch(group, client, cause)
    if is_new and group.epoch > epoch:
        group.rebalance_cause = f"a member joined (client {metadata.client_id!r})"
    return group.members[member.id]


def _review_epoch(group: ConsumerMembership, client: Client, cause: str = "") -> None:
    """Raise the epoch, once, if there is a cause or if the group's topics have changed."""
    if group.must_review_topics:
        if patterns.match_new_topics(group):
            group.must_review_topics = False
            if patterns.store_matches(group, client):
                cause = cause or "the topics that match a member's pattern changed"
        else:  # Match the rest later. With a delay of 0, the timer would fire within this same decision.
            rest = Timer("patterns", group.id)
            group.schedule(rest, 1, lambda: _review_epoch(group, client))
        if not cause and group.hash_topics() != group.topics_hash:
            cause = "one of its topics was created, deleted or given more partitions"
    if cause:
        group.raise_epoch(cause)
