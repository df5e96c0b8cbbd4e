"""When faults were doing harm, and of what sort.

A request fault does harm only as it hits. One that is armed and idle explains nothing that an app does, so
it must not hide the app's bugs. Any other fault does harm for as long as it is armed.
"""

from collections import deque
from dataclasses import dataclass, replace
from enum import StrEnum

from mqhost.faults import Delay, Fault, HoldPartition, RequestFault, SmallFetches

AFTERMATH_MS = 1000  # A client hears of a disturbance at its next heartbeat or request.
_MAX_SPANS = 500
_UNTIL_CLEARED_MS = 2**62


class Harm(StrEnum):
    SMALL_FETCHES = "small fetches"
    FETCH_HIT = "fetch hit"
    HELD_PARTITION = "held partition"
    FAILED_WORK = "failed work"  # A write, a commit or any other request may have failed, or taken too long.


@dataclass(slots=True)
class FaultSpan:
    fault_id: int
    harm: Harm
    start_ms: int
    end_ms: int


class FaultSpans:
    def __init__(self) -> None:
        self._spans: deque[FaultSpan] = deque(maxlen=_MAX_SPANS)  # Those that have ended.
        self._current: dict[tuple[int, Harm], FaultSpan] = {}  # The latest of each armed fault.
        self._delays_ms: dict[int, int] = {}

    def on_armed(self, fault_id: int, fault: Fault, now_ms: int) -> None:
        if isinstance(fault, Delay):
            self._delays_ms[fault_id] = round(fault.seconds * 1000)
        elif not isinstance(fault, RequestFault):
            harms = {SmallFetches: Harm.SMALL_FETCHES, HoldPartition: Harm.HELD_PARTITION}
            harm = harms.get(type(fault), Harm.FAILED_WORK)
            self._current[fault_id, harm] = FaultSpan(fault_id, harm, now_ms, _UNTIL_CLEARED_MS)

    def on_request_hit(self, fault_id: int, api: str, now_ms: int) -> None:
        """Hits that follow each other closely make one span."""
        harm = Harm.FETCH_HIT if api == "Fetch" else Harm.FAILED_WORK
        span = self._current.get((fault_id, harm))
        if span is None or now_ms > span.end_ms + AFTERMATH_MS:
            if span:
                self._spans.append(span)
            span = self._current[fault_id, harm] = FaultSpan(fault_id, harm, now_ms, now_ms)
        span.end_ms = now_ms + self._delays_ms.get(fault_id, 0)

    def on_cleared(self, fault_id: int, now_ms: int) -> None:
        self._delays_ms.pop(fault_id, None)
        for harm in Harm:
            if span := self._current.pop((fault_id, harm), None):
                self._spans.append(_until(span, now_ms))

    def forget_past(self) -> None:
        self._spans.clear()

    def until(self, now_ms: int) -> list[FaultSpan]:
        return [*self._spans, *(_until(span, now_ms) for span in self._current.values())]


def _until(span: FaultSpan, now_ms: int) -> FaultSpan:
    return replace(span, end_ms=min(span.end_ms, now_ms))
