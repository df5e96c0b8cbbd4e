"""Members coming, changing and going, whichever protocol they speak."""

import base64
from collections.abc import Collection

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer import patterns, target
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.member import JOINING_EPOCH, Member, Profile, Progress
from mqhost.groups.consumer.migration import downgrade, may_downgrade
from mqhost.groups.consumer.patterns import MayDescribe
from mqhost.groups.consumer.reconcile import Owned, next_progress
from mqhost.groups.timers import Timer
from mqhost.groups.turn import Turn, duration
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode

# What a member can be removed for not doing in time.
_HEARTBEAT, _REVOKE, REJOIN, SYNC = _DUTIES = ("heartbeat", "revoke", "rejoin", "sync")


def resume(turn: Turn, group: ConsumerGroup) -> None:
    """Take over a stored group. Its members get fresh timeouts."""
    for member in group.members.values():
        extend_session(turn, group, member)
        _watch_revocation(turn, group, member)


def new_member_id(turn: Turn) -> str:
    return base64.urlsafe_b64encode(turn.random.randbytes(16)).rstrip(b"=").decode()


def check_room(
    turn: Turn, group: ConsumerGroup | ClassicGroup, member_id: str, instance_id: str | None
) -> None:
    limit = turn.config.group_consumer_max_size
    if (
        len(group.members) >= limit
        and member_id not in group.members
        and instance_id not in group.static_members
    ):
        message = f"The group is full: group.consumer.max.size is {limit}."
        raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)


def take_over(turn: Turn, group: ConsumerGroup, predecessor: Member, member_id: str) -> Member:
    """A restarted static member gets its predecessor's partitions, and nobody else is disturbed."""
    partitions = group.target_of(predecessor)
    progress = predecessor.progress._replace(epoch=JOINING_EPOCH, previous_epoch=JOINING_EPOCH)
    _erase(turn, group, predecessor)
    turn.write(group.profile_key(member_id), predecessor.profile)
    target.store_target(turn, group, member_id, partitions)
    turn.write(group.progress_key(member_id), progress.to_record())
    return group.members[member_id]


def update_profile(
    turn: Turn, group: ConsumerGroup, member: Member, profile: Profile, may_describe: MayDescribe
) -> Member:
    """Store what a member says of itself, which admits it if it is new, and review the group's epoch."""
    before, is_new = member.profile, member.id not in group.members
    cause = ""
    if is_new or profile != before:
        assignor = target.assignor_of(turn, group)
        turn.write(group.profile_key(member.id), profile)
        has_changed = profile.subscribed_topic_names != before.subscribed_topic_names
        if (pattern := profile.subscribed_topic_regex) != before.subscribed_topic_regex:
            has_changed |= before.subscribed_topic_regex in group.pattern_topics
            patterns.forget_if_unused(turn, group, before.subscribed_topic_regex)
            if pattern and pattern not in group.pattern_topics:
                group.is_stale = True  # It matters only if it turns out to match something.
            else:
                has_changed = True
        if has_changed:
            cause = "a member's subscription changed"
        elif assignor != target.assignor_of(turn, group):
            cause = f"its members now prefer the {target.assignor_of(turn, group)} assignor"
    epoch = group.epoch
    target.review_epoch(turn, group, may_describe, cause)
    if is_new and group.epoch > epoch:
        group.rebalance_cause = f"a member joined (client {profile.client_id!r})"
    return group.members[member.id]


def reconcile(turn: Turn, group: ConsumerGroup, member: Member, owned: Owned) -> None:
    advance(
        turn, group, member, next_progress(group, member, target.topic_ids_of(turn, group, member), owned)
    )


def advance(turn: Turn, group: ConsumerGroup, member: Member, progress: Progress) -> None:
    if progress != member.progress:
        turn.write(group.progress_key(member.id), progress.to_record())
        _watch_revocation(turn, group, member)


def remove(turn: Turn, group: ConsumerGroup, members: Collection[Member], cause: str) -> None:
    for member in members:
        _erase(turn, group, member)
        patterns.forget_if_unused(turn, group, member.profile.subscribed_topic_regex)
    if may_downgrade(turn, group):
        downgrade(turn, group, group.epoch, cause)
        return
    target.raise_epoch(turn, group, cause)
    if group.is_empty:
        target.store_assignment_epoch(turn, group)
        turn.emit(EventKind.GROUP_REBALANCED, group.id, "became empty", cause)


def extend_session(turn: Turn, group: ConsumerGroup, member: Member) -> None:
    if classic := member.profile.classic_member_metadata:
        timeout_ms = classic.session_timeout_ms
    else:
        timeout_ms = target.settings_of(turn, group).consumer_session_timeout_ms
    cause = f"a member missed its {duration(timeout_ms)} session timeout"
    _remove_after(turn, group, member, _HEARTBEAT, timeout_ms, cause)


def demand(turn: Turn, group: ConsumerGroup, member: Member, duty: str, what: str) -> None:
    """Give a member its rebalance timeout to do something. Asking again does not extend it."""
    if Timer(duty, group.id, member.id) not in turn.timers:
        timeout_ms = member.profile.rebalance_timeout_ms
        cause = f"a member did not {what} within {duration(timeout_ms)}"
        _remove_after(turn, group, member, duty, timeout_ms, cause)


def discharge(turn: Turn, group: ConsumerGroup, member: Member, duty: str) -> None:
    turn.timers.cancel(Timer(duty, group.id, member.id))


def _watch_revocation(turn: Turn, group: ConsumerGroup, member: Member) -> None:
    discharge(turn, group, member, _REVOKE)
    if member.progress.revoking and not member.is_classic:
        demand(turn, group, member, _REVOKE, "give up its partitions")


def _remove_after(
    turn: Turn, group: ConsumerGroup, member: Member, duty: str, timeout_ms: int, cause: str
) -> None:
    timer = Timer(duty, group.id, member.id)
    turn.schedule_for(group, timer, timeout_ms, lambda turn: remove(turn, group, [member], cause))


def _erase(turn: Turn, group: ConsumerGroup, member: Member) -> None:
    for duty in _DUTIES:
        discharge(turn, group, member, duty)
    for key in group.member_keys(member.id):
        turn.write(key, None)
