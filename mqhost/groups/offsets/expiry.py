"""Forgetting offsets that are too old or whose topic is gone, and groups that have nothing left.

An offset expires `offsets.retention.minutes` after its group stopped using it (KIP-211). For a classic
group that has emptied, that time counts from when the last member left; otherwise from the commit.

Invariant: an offset never expires while its group subscribes to the topic, or while a transaction is
about to replace it.
"""

from collections.abc import Callable, Collection
from typing import Any

from mqhost.config.broker import BrokerConfig
from mqhost.config.setting import MINUTE_MS
from mqhost.config.short_timers import grace_ms
from mqhost.coordinator.timers import Timer
from mqhost.groups.group import Group, GroupStore
from mqhost.groups.offsets.requests import erase_offset
from mqhost.observe.events import EventKind
from mqhost.protocol.messages.group_records import OffsetCommitValue
from mqhost.protocol.schema import NO_UUID

_EXPIRY = Timer("offset expiry")
_SWEEP = Timer("sweep of unused groups")
RECURRING_CHECKS = (_EXPIRY, _SWEEP)
# As slow as Kafka's. A faster sweep would delete a group that never committed while a test still expects it.
_SWEEP_INTERVAL_MS = 10 * MINUTE_MS


def delay_first_check(store: GroupStore) -> None:
    """Offsets may have expired while the cluster was down. On Kafka, their consumers have time to return."""
    wait_ms = grace_ms(store.config, BrokerConfig.offsets_retention_check_interval_ms, _retention_ms(store))
    if store.groups and wait_ms:
        _schedule(store, _EXPIRY, wait_ms, _expire_offsets)


def keep_checking(store: GroupStore) -> None:
    """Start the periodic checks, unless they are running. A partition without groups needs none."""
    if not store.groups:
        return
    interval_ms = store.config.offsets_retention_check_interval_ms
    if _EXPIRY not in store.kafka_timers:
        _schedule(store, _EXPIRY, interval_ms, _expire_offsets)
    if _SWEEP not in store.kafka_timers:
        sweep_ms = max(interval_ms, min(_SWEEP_INTERVAL_MS, _retention_ms(store)))
        _schedule(store, _SWEEP, sweep_ms, _sweep_groups)


def forget_deleted_topics(store: GroupStore, names: Collection[str] = ()) -> None:
    """Most offsets record their topic's id. Those without one are matched to the `names` just deleted."""
    for group_id in store.groups:
        for partition, commit in store.offsets.committed_or_pending(group_id).items():
            if commit.value.topic_id == NO_UUID:
                is_gone = partition[0] in names or partition[0] not in store.image.topics
            else:
                is_gone = commit.value.topic_id not in store.image.topics_by_id
            if not is_gone:
                continue
            if store.is_full:
                rest = Timer("deleted topics", " ".join(names))
                _schedule(store, rest, 0, lambda store: forget_deleted_topics(store, names))
                return
            erase_offset(store, group_id, partition)


def _schedule(store: GroupStore, timer: Timer, delay_ms: int, action: Callable[[GroupStore], None]) -> None:
    store.kafka_timers.schedule(timer, store.now.kafka_ms + delay_ms, lambda: action(store))


def _retention_ms(store: GroupStore) -> int:
    return store.config.offsets_retention_minutes * MINUTE_MS


def _expire_offsets(store: GroupStore) -> None:
    for group in list(store.groups.values()):
        expired = [
            partition
            for partition, commit in store.offsets.committed(group.id).items()
            if _has_expired(group, commit.value)
            and not _is_in_use(group, partition[0])
            and not store.offsets.is_pending(group.id, partition)
        ]
        for partition in expired:
            if store.is_full:
                _schedule(store, _EXPIRY, 0, _expire_offsets)
                return
            erase_offset(store, group.id, partition)
        if expired:
            group.emit(EventKind.OFFSETS_EXPIRED, "lost committed offsets", "their retention time passed")
            _delete_if_unused(group)


def _is_in_use(group: Group[Any], topic: str) -> bool:
    """An old offset outlives its subscription by a grace, as on Kafka a restarting consumer finds it."""
    store = group.store
    if group.is_subscribed_to(topic):
        wait_ms = grace_ms(
            store.config, BrokerConfig.offsets_retention_check_interval_ms, _retention_ms(store)
        )
        group.offsets_kept_until_ms[topic] = store.now.kafka_ms + wait_ms
        return True
    return store.now.kafka_ms < group.offsets_kept_until_ms.get(topic, 0)


def _has_expired(group: Group[Any], offset: OffsetCommitValue) -> bool:
    start_ms = group.retention_start_ms(offset.commit_timestamp)
    if start_ms is None:
        return False
    if offset.expire_timestamp != -1:  # An old client chose a retention time of its own.
        return group.store.now.kafka_ms >= offset.expire_timestamp
    return group.store.now.kafka_ms >= start_ms + _retention_ms(group.store)


def _sweep_groups(store: GroupStore) -> None:
    for group in list(store.groups.values()):
        if store.is_full:
            _schedule(store, _SWEEP, 0, _sweep_groups)
            return
        _delete_if_unused(group)


def _delete_if_unused(group: Group[Any]) -> None:
    if group.is_empty and group.COMMITS_OFFSETS and not group.store.offsets.committed_or_pending(group.id):
        group.delete()
        group.emit(EventKind.GROUP_DELETED, "was deleted", "it had neither members nor offsets")
