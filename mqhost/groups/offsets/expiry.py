"""Forgetting offsets that are too old or whose topic is gone, and groups that have nothing left."""

from collections.abc import Collection

from mqhost.config.broker import BrokerConfig
from mqhost.config.setting import MINUTE_MS
from mqhost.config.short_timers import grace_ms
from mqhost.groups.group import Group
from mqhost.groups.offsets.requests import erase_offset
from mqhost.groups.timers import Timer
from mqhost.groups.turn import Turn
from mqhost.observe.events import EventKind
from mqhost.protocol.messages.group_records import OffsetCommitValue
from mqhost.protocol.schema import NO_UUID

_EXPIRY = Timer("offset expiry")
_SWEEP = Timer("sweep of unused groups")
# Kafka's own pace. Any faster, and a group that never committed would vanish as its app looks for it.
_SWEEP_INTERVAL_MS = 10 * MINUTE_MS


def delay_first_check(turn: Turn) -> None:
    """Offsets may have expired while the cluster was down. On Kafka, their consumers have time to return."""
    wait_ms = grace_ms(turn.config, BrokerConfig.offsets_retention_check_interval_ms, _retention_ms(turn))
    if turn.groups and wait_ms:
        turn.schedule(_EXPIRY, wait_ms, _expire_offsets)


def keep_checking(turn: Turn) -> None:
    """A partition without groups has no timers."""
    if not turn.groups:
        return
    interval_ms = turn.config.offsets_retention_check_interval_ms
    if _EXPIRY not in turn.timers:
        turn.schedule(_EXPIRY, interval_ms, _expire_offsets)
    if _SWEEP not in turn.timers:
        turn.schedule(_SWEEP, max(interval_ms, min(_SWEEP_INTERVAL_MS, _retention_ms(turn))), _sweep_groups)


def forget_deleted_topics(turn: Turn, names: Collection[str] = ()) -> None:
    """Offsets know their topic's id, but for those of old clients, which go by the `names` just deleted."""
    for group_id in turn.groups:
        for partition, commit in turn.offsets.committed_or_pending(group_id).items():
            if commit.value.topic_id == NO_UUID:
                is_gone = partition[0] in names or partition[0] not in turn.image.topics
            else:
                is_gone = commit.value.topic_id not in turn.image.topics_by_id
            if not is_gone:
                continue
            if turn.is_full:
                rest = Timer("deleted topics", " ".join(names))
                turn.schedule(rest, 0, lambda turn: forget_deleted_topics(turn, names))
                return
            erase_offset(turn, group_id, partition)


def _retention_ms(turn: Turn) -> int:
    return turn.config.offsets_retention_minutes * MINUTE_MS


def _expire_offsets(turn: Turn) -> None:
    for group in list(turn.groups.values()):
        expired = [
            partition
            for partition, commit in turn.offsets.committed(group.id).items()
            if _has_expired(turn, group, commit.value)
            and not group.is_subscribed_to(partition[0])
            and not turn.offsets.is_pending(group.id, partition)
        ]
        for partition in expired:
            if turn.is_full:
                turn.schedule(_EXPIRY, 0, _expire_offsets)
                return
            erase_offset(turn, group.id, partition)
        if expired:
            turn.emit(
                EventKind.OFFSETS_EXPIRED, group.id, "lost committed offsets", "their retention time passed"
            )
            _delete_if_unused(turn, group)


def _has_expired(turn: Turn, group: Group, offset: OffsetCommitValue) -> bool:
    start_ms = group.retention_start_ms(offset.commit_timestamp)
    if start_ms is None:
        return False
    has_own_retention = offset.expire_timestamp != -1
    return turn.now.wall_ms >= (
        offset.expire_timestamp if has_own_retention else start_ms + _retention_ms(turn)
    )


def _sweep_groups(turn: Turn) -> None:
    for group in list(turn.groups.values()):
        if turn.is_full:
            turn.schedule(_SWEEP, 0, _sweep_groups)
            return
        _delete_if_unused(turn, group)


def _delete_if_unused(turn: Turn, group: Group) -> None:
    if group.is_empty and not turn.offsets.committed_or_pending(group.id):
        turn.erase(group)
        turn.emit(EventKind.GROUP_DELETED, group.id, "was deleted", "it had neither members nor offsets")
