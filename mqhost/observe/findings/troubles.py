"""When the cluster, or a test, was making life hard for clients.

A sound consumer reads a record again after it is evicted, and stops while its leader is down. So a rule
that looks for such behaviour first asks whether the cluster caused it.
"""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from mqhost.observe.events import Event

_AFTERMATH_MS = 1000  # A client hears of a disturbance at its next heartbeat or request.
_MAX_SPANS = 500
_OUTAGES = ("broker_stopped", "broker_killed", "broker_died", "broker_paused", "broker_isolated")
_RECOVERIES = ("broker_ready", "broker_resumed", "broker_healed", "broker_removed")
_DISTURBANCES = (
    "leader_changed",
    "member_evicted",
    "offsets_rewound",
    "producer_fenced",
    "rebalance_requested",
    "transaction_aborted",
)


class _Span(NamedTuple):
    start_ms: int
    end_ms: int
    event: Event


class Troubles:
    def __init__(
        self, events: Iterable[Event], now_ms: int, has_live_faults: bool, last_fault_hit_ms: int
    ) -> None:
        self._events = events  # Oldest first.
        self._now_ms = now_ms
        # A fault that has used up its hits does no more harm, though nobody has cleared it.
        self._faults_end_ms = now_ms if has_live_faults else last_fault_hit_ms

    def between(
        self, start_ms: int, end_ms: int, topic: str | None = None, group: str | None = None
    ) -> list[Event]:
        """The troubles of that time, without those that concerned only another topic or group."""
        first = bisect_left(self._spans, start_ms - _AFTERMATH_MS, key=attrgetter("end_ms"))
        return [
            span.event
            for span in self._spans[first:]
            if span.start_ms <= end_ms and _concerns(span.event, topic, group)
        ]

    def is_outage(self, time_ms: int) -> bool:
        """Whether a broker was away, or a fault was armed."""
        return any(each.kind in (*_OUTAGES, "fault_added") for each in self.between(time_ms, time_ms))

    def last_ms(self, topic: str | None = None, group: str | None = None) -> int:
        """When the latest trouble ended. Now if one goes on, and 0 if there was none."""
        return next((span.end_ms for span in reversed(self._spans) if _concerns(span.event, topic, group)), 0)

    @cached_property
    def rebalances_ms(self) -> dict[str | None, list[int]]:
        """When each group rebalanced, whoever caused it."""
        times: dict[str | None, list[int]] = {}
        for event in self._events:
            if event.kind == "group_rebalanced":
                times.setdefault(event.group, []).append(event.time_ms)
        return times

    @cached_property
    def _spans(self) -> list[_Span]:
        spans: list[_Span] = []
        outages: dict[int | None, Event] = {}
        first_fault: Event | None = None
        armed_faults = 0
        for event in self._events:
            if event.kind in _OUTAGES:
                outages.setdefault(event.broker, event)
            elif event.kind in _RECOVERIES and (outage := outages.pop(event.broker, None)):
                spans.append(_Span(outage.time_ms, event.time_ms, outage))
            elif event.kind == "fault_added":
                first_fault, armed_faults = first_fault or event, armed_faults + 1
            elif event.kind == "fault_cleared" and first_fault and not (armed_faults := armed_faults - 1):
                spans.append(_Span(first_fault.time_ms, event.time_ms, first_fault))
                first_fault = None
            elif event.kind == "producer_fenced" and event.cause.startswith("client "):
                continue  # The app did that itself, by starting again.
            # A failover moves thousands of leaders, and its outage stands for them all.
            elif event.kind in _DISTURBANCES and not (outages and event.kind == "leader_changed"):
                spans.append(_Span(event.time_ms, event.time_ms, event))
        spans += (_Span(outage.time_ms, self._now_ms, outage) for outage in outages.values())
        if first_fault:
            spans.append(
                _Span(first_fault.time_ms, max(first_fault.time_ms, self._faults_end_ms), first_fault)
            )
        # Of a burst, such as leaders moving back to a broker, one for each subject is enough.
        distinct = {(s.event.kind, s.event.topic, s.event.group, _moment(s)): s for s in spans}
        return sorted(distinct.values(), key=attrgetter("end_ms"))[-_MAX_SPANS:]


def _moment(span: _Span) -> int:
    return span.start_ms // 100 if span.event.kind == "leader_changed" else span.event.number


def _concerns(event: Event, topic: str | None, group: str | None) -> bool:
    # A new leader of an internal topic is a new coordinator, which concerns the readers of every topic.
    is_other_topic = topic and event.topic and event.topic != topic and not event.topic.startswith("__")
    return not is_other_topic and not (group and event.group and event.group != group)
