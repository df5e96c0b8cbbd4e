"""Advancing Kafka time: `supervisor/time_advance.py` explains the order of these calls."""

from mqhost.bus.calls import ControlCall
from mqhost.clock import Progress, Step

MAX_AHEAD_MS = 36_500 * 86_400_000  # A hundred years.


class AdvanceTime(ControlCall[int]):
    """To the supervisor. The reply is how far Kafka time is now ahead of real time, in milliseconds."""

    by_ms: int
    force: bool = False  # Without it, the call is refused if the cluster holds what earlier runs stored.


class BeginJump(ControlCall[None]):
    """A broker holds clients' writes back, and moves its clock only by `TakeStep`, until `EndJump`."""


class TakeStep(ControlCall[Progress]):
    """A broker moves its clock, and answers once what fell due is committed."""

    metadata_version: int  # The one that has the jump.
    step: Step


class EndJump(ControlCall[None]):
    pass
