"""Rebalances, evictions and lost commits on demand. Each takes the steps that its real cause would."""

from collections.abc import Collection, Iterable
from typing import Any

from mqhost.coordinator.timers import Timer
from mqhost.groups.classic import rebalance as classic
from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.group import Group
from mqhost.groups.modern.group import ModernGroup
from mqhost.observe.events import EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue
from mqhost.text import counted, did_you_mean

_COMMIT_VERSION = 4
_LISTED_PARTITIONS = 4  # In an event.
_SETTLING_MS = 5000  # Some clients never ask for offsets, or do not say which member asks.
_BARRED_MS = 45_000  # A default session. A client that has not come back by then is gone.


def rebalance(group: Group[Any], cause: str) -> None:
    """As when other members join, and leave again before they have read anything."""
    if not group.members:
        raise ApiError(
            ErrorCode.INVALID_REQUEST,
            f"Group '{group.id}' has no members to rebalance. Wait until a consumer has joined.",
        )
    group.emit(EventKind.REBALANCE_REQUESTED, "must rebalance", cause)
    if isinstance(group, ClassicGroup):
        classic.request_rebalance(group, cause)
    elif isinstance(group, ModernGroup):
        group.raise_epoch(cause)
        if group.COMMITS_OFFSETS:  # A new epoch alone would call none of an app's listeners.
            group.must_revoke_all = set(group.members)


def evict(group: Group[Any], names: Collection[str], cause: str) -> list[str]:
    """End the sessions of the members with these member, instance or client ids, or else of all."""
    known = [(m, {m.member_id, m.instance_id or m.member_id, m.client_id}) for m in group.member_summaries()]
    for name in names:
        if not any(name in own for _, own in known):
            every_name = [each for _, own in known for each in sorted(own)]
            advice = did_you_mean(name, every_name, "`mqhost group describe` lists its members.")
            raise ApiError(
                ErrorCode.UNKNOWN_MEMBER_ID, f"Group '{group.id}' has no member '{name}'. {advice}"
            )
    chosen = [member for member, own in known if not names or not own.isdisjoint(names)]
    for member in chosen:
        what = f"evicted member {member.member_id} (client {member.client_id!r})"
        group.emit(EventKind.MEMBER_EVICTED, what, cause)
    member_ids = [member.member_id for member in chosen]
    consequence = "a member was evicted" if len(chosen) == 1 else f"{len(chosen)} members were evicted"
    if chosen and isinstance(group, ClassicGroup):
        for member_id in member_ids:
            classic.remove_member(group, group.members[member_id])
        classic.request_rebalance(group, consequence)
    elif chosen and isinstance(group, ModernGroup):
        group.remove_members(member_ids, consequence)
    return member_ids


def evict_if_settled(group: Group[Any], member_ids: Collection[str], cause: str) -> list[str]:
    """Spare a member that was just given partitions, and has yet to ask for their offsets.

    Java's consumer of the new protocol throws from `poll` if that request is refused. No session runs out
    so soon after a heartbeat, so a correct app need not survive it.
    """

    def is_settled(member_id: str) -> bool:
        if group.TYPE not in ("consumer", "streams") or member_id not in group.members:
            return True
        since_ms = group.members[member_id].needs_offsets_since_ms
        return since_ms is None or group.store.now.liveness_ms - since_ms >= _SETTLING_MS

    settled = [member_id for member_id in member_ids if is_settled(member_id)]
    return evict(group, settled, cause) if settled else []


def commits(group: Group[Any]) -> list[tuple[str, int, int]]:
    if not group.COMMITS_OFFSETS:
        message = f"Group '{group.id}' is a {group.TYPE} group, which has no committed offsets to move back."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    committed = group.store.offsets.committed(group.id)
    return sorted(
        (*key, commit.value.offset) for key, commit in committed.items() if commit.value.offset >= 0
    )


def rewind(group: Group[Any], offsets: Iterable[tuple[str, int, int]], cause: str) -> list[str]:
    """Move committed offsets back, and evict every member in the same decision.

    A rebalance would not do. A member may commit its position as it rejoins, which undoes the move, and a
    cooperative member keeps its position. An evicted member's commits are refused, and it must ask for
    the group's offsets when it comes back.
    """
    store, moves = group.store, []
    committed = store.offsets.committed(group.id)
    for topic, partition, offset in offsets:
        commit, known = committed.get((topic, partition)), store.image.topics.get(topic)
        if known and (commit is None or offset < commit.value.offset):
            moves.append(f"{topic}-{partition}{f' from {commit.value.offset}' if commit else ''} to {offset}")
            # No leader epoch is stored, as the old offset's may be the wrong one for the new offset.
            metadata = commit.value.metadata if commit else ""
            value = OffsetCommitValue(
                offset=offset,
                leader_epoch=-1,
                metadata=metadata,
                commit_timestamp=store.now.kafka_ms,
                topic_id=known.id,
            )
            store.write(
                OffsetCommitKey(group=group.id, topic=topic, partition=partition), value, _COMMIT_VERSION
            )
    if moves:
        more = len(moves) - _LISTED_PARTITIONS
        listed = ", ".join(moves[:_LISTED_PARTITIONS])
        listed += f" and in {counted(more, 'more partition')}" if more > 0 else ""
        group.emit(EventKind.OFFSETS_REWOUND, f"went back in {listed}", cause)
    elif not group.members:
        message = f"Group '{group.id}' has no members, and has committed no record that could come again."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    if evicted := evict(group, (), cause):
        _bar_until_rejoined(group)
    return evicted


def _bar_until_rejoined(group: Group[Any]) -> None:
    """Refuse former members' commits until someone joins, as Kafka does if another member is back first.

    Anyone may commit for an empty group. After an eviction, aiokafka and the Java client of the new
    protocol do so with their old positions, which would undo the rewind. They are told by their connections,
    since an admin client, or a consumer that assigns itself, may well have the same client id.
    """

    def lift() -> None:
        group.barred_epoch = None

    group.barred_epoch = group.epoch
    group.schedule(Timer("bar on commits", group.id), _BARRED_MS, lift)
