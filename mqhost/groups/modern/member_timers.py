"""What a member of a modern group must do in time, or be removed from the group."""

from enum import StrEnum
from typing import Any

from mqhost.coordinator.timers import Timer
from mqhost.groups.group import duration
from mqhost.groups.modern.group import ModernGroup


class Timeout(StrEnum):
    """Each value says, for an event, what the member failed to do."""

    SESSION = "send a heartbeat"
    REVOKE = "give up its partitions"
    REJOIN = "rejoin"  # This and the next apply to members that speak the classic protocol.
    SYNC = "ask for its assignment"


def extend_session(group: ModernGroup[Any, Any], member_id: str, timeout_ms: int) -> None:
    cause = f"a member missed its {duration(timeout_ms)} session timeout"
    timer = Timer(Timeout.SESSION, group.id, member_id)
    group.schedule(timer, timeout_ms, lambda: group.remove_members([member_id], cause))


def start(group: ModernGroup[Any, Any], member_id: str, timeout: Timeout, timeout_ms: int) -> None:
    """A timeout that is already running is not extended."""
    if (timer := Timer(timeout, group.id, member_id)) not in group.store.liveness_timers:
        cause = f"a member did not {timeout} within {duration(timeout_ms)}"
        group.schedule(timer, timeout_ms, lambda: group.remove_members([member_id], cause))


def cancel(group: ModernGroup[Any, Any], member_id: str, *timeouts: Timeout) -> None:
    for timeout in timeouts:
        group.store.liveness_timers.cancel(Timer(timeout, group.id, member_id))
