"""What a member of a modern group must do in time, or be removed from the group."""

from collections.abc import Callable, Collection
from enum import StrEnum
from typing import Any

from mqhost.coordinator.timers import Timer
from mqhost.groups.group import Group, duration


class Timeout(StrEnum):
    """Each value says, for an event, what the member failed to do."""

    SESSION = "send a heartbeat"
    REVOKE = "give up its partitions"
    REJOIN = "rejoin"  # This and the next apply to members that speak the classic protocol.
    SYNC = "ask for its assignment"


class MemberTimers:
    def __init__(self, group: Group[Any], remove_members: Callable[[Collection[str], str], None]) -> None:
        self._group = group
        self._remove_members = remove_members

    def extend_session(self, member_id: str, timeout_ms: int) -> None:
        cause = f"a member missed its {duration(timeout_ms)} session timeout"
        self._remove_after(Timer(Timeout.SESSION, self._group.id, member_id), timeout_ms, cause)

    def start(self, member_id: str, timeout: Timeout, timeout_ms: int) -> None:
        """A timeout that is already running is not extended."""
        if (timer := Timer(timeout, self._group.id, member_id)) not in self._group.store.liveness_timers:
            self._remove_after(timer, timeout_ms, f"a member did not {timeout} within {duration(timeout_ms)}")

    def cancel(self, member_id: str, *timeouts: Timeout) -> None:
        for timeout in timeouts:
            self._group.store.liveness_timers.cancel(Timer(timeout, self._group.id, member_id))

    def _remove_after(self, timer: Timer, timeout_ms: int, cause: str) -> None:
        self._group.schedule(timer, timeout_ms, lambda: self._remove_members([timer.member_id], cause))
