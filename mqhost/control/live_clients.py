"""Readying a cluster for the next test under consumers that stay connected, as in a cached Spring context.

A reset would take offsets back to 0 behind their backs. So the logs are trimmed instead, and offsets go on.

A trim alone is not enough. Say a consumer is at offset 3 when its partition is trimmed to 5. Its next fetch
is out of range, and with auto.offset.reset=latest it jumps to the end, past what the next test has written by
then. So each group first gets time to finish. One that does not is evicted, moved to 5, and awaited.
"""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

from mqhost.client import direct
from mqhost.client.admin import Admin
from mqhost.client.errors import ClientError
from mqhost.client.groups import Groups
from mqhost.cluster.handle import Cluster
from mqhost.config.listeners import OWNER_LISTENER
from mqhost.errors import MqhostError, WaitTimeoutError
from mqhost.metadata.nodes import SCHEMAS_TOPIC
from mqhost.observe.events import EventKind
from mqhost.observe.reports import CLEARING_CLIENT_ID
from mqhost.observe.snapshot import GroupInfo, Snapshot
from mqhost.real_time import real_seconds
from mqhost.security.client_settings import owner_settings

# Longer than the default intervals of clients' commits and heartbeats, which are 5 s and 3 s.
_PATIENCE_SECONDS = 6.0
_TRANSACTION_PATIENCE_SECONDS = 1.0
_MOVE_ATTEMPTS = 3


def heal(cluster: Cluster) -> None:
    cluster.clear_faults()
    overview = cluster._session.overview()
    if overview.controller.paused:
        cluster.resume_controller()
    for state, cure in (("paused", "resume"), ("isolated", "heal"), ("down", "start")):
        for broker in overview.brokers:
            if broker.state == state:
                getattr(cluster.broker(broker.id), cure)()
                overview = cluster._session.overview()  # A broker can be both paused and isolated.
    cluster.wait_until_healthy()


def settle(cluster: Cluster, after_event: int) -> Snapshot:
    """Let groups rebalance. `after_event` is the number of the last event before the test that has ended."""
    # An evicted consumer reads on until it finds out, and would get the next test's first records twice.
    events = cluster._session.events(after_event)
    evicted = {event.group for event in events if event.kind is EventKind.MEMBER_EVICTED and event.group}
    return _await(cluster, lambda seen: _has_settled(seen, evicted), _PATIENCE_SECONDS)


def clear_records(cluster: Cluster, snapshot: Snapshot, *, spared_topics: Collection[str]) -> None:
    if _is_all_read(snapshot):
        with suppress(ClientError):  # A topic is compacted, or a leader has moved. The long way sees to both.
            return _trim_as_seen(cluster, snapshot, spared_topics)
    if _open_transactions(snapshot):
        snapshot = _await(cluster, lambda seen: not _open_transactions(seen), _TRANSACTION_PATIENCE_SECONDS)
        for transactional_id in _open_transactions(snapshot):  # It would hold up read_committed consumers.
            with suppress(MqhostError):  # It has just ended by itself.
                cluster.abort_transaction(transactional_id)
    stuck = let_groups_finish(cluster, snapshot)
    with Admin(cluster._session.owner_settings()) as admin:
        admin.clear_records(spared_topics)
        moving = [each for each in cluster.snapshot().groups if each.name in stuck or not each.members]
        moved = {group.name for group in moving if _move_past_trim(admin, group) and group.members}
    if moved:
        _await(cluster, lambda seen: _has_settled(seen, moved), _PATIENCE_SECONDS)


def _is_all_read(snapshot: Snapshot) -> bool:
    """Nobody has to be waited for or moved, as after most tests."""
    is_stale = any(each.stale for each in snapshot.groups) or any(each.stale for each in snapshot.partitions)
    if snapshot.transactions or is_stale:
        return False
    return all(
        offset.lag == 0 and (group.members or offset.committed_offset == offset.end_offset)
        for group in snapshot.groups
        for offset in group.offsets
    )


def _trim_as_seen(cluster: Cluster, snapshot: Snapshot, spared_topics: Collection[str]) -> None:
    """The snapshot names each leader and offset, which an admin client would take twice as long to learn."""
    ends: dict[tuple[int, str], dict[int, int]] = {}
    for topic in snapshot.topics:
        if not topic.internal and topic.name not in (SCHEMAS_TOPIC, *spared_topics):
            for each in topic.partitions:
                if each.leader is not None and each.start_offset < each.high_watermark:
                    ends.setdefault((each.leader, topic.name), {})[each.partition] = each.high_watermark
    if not ends:
        return
    image = cluster._session.image()
    settings = owner_settings(image) | {"client.id": CLEARING_CLIENT_ID}
    addresses = {
        broker.id: image.brokers[broker.id].listeners.get(OWNER_LISTENER, (broker.host, broker.port))
        for broker in snapshot.brokers
    }
    for (leader, name), offsets in ends.items():
        direct.delete_records(settings, addresses[leader], name, offsets, _PATIENCE_SECONDS)


def _await(cluster: Cluster, holds: Callable[[Snapshot], bool], seconds: float) -> Snapshot:
    """Time running out is no error: the consumer that we wait for may have ended with the last test."""
    deadline = real_seconds() + seconds
    while not holds(snapshot := cluster.snapshot()) and real_seconds() < deadline:
        time.sleep(0.02)
    return snapshot


def _has_settled(snapshot: Snapshot, returning: Collection[str]) -> bool:
    return all(
        group.state == "Stable" or (not group.members and group.name not in returning)
        for group in snapshot.groups
    )


def _open_transactions(snapshot: Snapshot) -> list[str]:
    return [each.transactional_id for each in snapshot.transactions if each.state == "Ongoing"]


def let_groups_finish(cluster: Cluster, snapshot: Snapshot) -> set[str]:
    """Returns the groups that did not. Repeats until nothing moves, as one group may feed another."""
    deadline = real_seconds() + _PATIENCE_SECONDS
    seen: object = None
    while True:
        # Lag stays above 0 behind a transaction's marker, so only a group's wait can tell that it is done.
        lagging = {group.name: group.offsets for group in snapshot.groups if group.members and group.lag}
        if not lagging or lagging == seen:
            return set()
        seen, stuck = lagging, set()
        for name in lagging:
            try:
                cluster.wait_until_consumed(name, timeout=max(0, deadline - real_seconds()))
            except WaitTimeoutError:
                stuck.add(name)
        if stuck or real_seconds() > deadline:
            return stuck
        snapshot = cluster.snapshot()


def _move_past_trim(admin: Admin, group: GroupInfo) -> bool:
    """False if the group was not behind the trim, or needs no moving."""
    if group.type == "share" and group.members:
        # Its leaders skip what was trimmed. A move would fence them, so that the next test's first
        # acknowledgement failed and its records came twice.
        return False
    committed = {
        (each.topic, each.partition): each.committed_offset or 0
        for each in group.offsets
        if (each.committed_offset or 0) < (each.end_offset or 0)
    }
    starts = {key: span.start for key, span in admin.spans(committed).items() if committed[key] < span.start}
    groups = Groups(admin)
    for _ in range(_MOVE_ATTEMPTS if starts else 0):
        try:
            groups.evict(group.name)
            groups.seek(group.name, starts)
            break
        except ClientError as error:
            if error.code not in ("NON_EMPTY_GROUP", "UNKNOWN_MEMBER_ID"):  # A member was back already.
                raise
    return bool(starts)
