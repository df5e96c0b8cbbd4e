"""When the cluster, or a test, was making life hard for clients.

A sound consumer reads a record again after it is evicted, and stops while its leader is down. So a rule
that looks for such behaviour first asks whether the cluster caused it.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from mqhost.observe.events import Event
from mqhost.observe.findings.fault_spans import AFTERMATH_MS, FaultSpan, Harm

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
    kind: str  # That of the event which began it, or a fault's `Harm`.
    topic: str | None = None
    group: str | None = None

    def concerns(self, topic: str | None, group: str | None) -> bool:
        # A new leader of an internal topic is a new coordinator, which concerns the readers of every topic.
        is_other_topic = topic and self.topic and self.topic != topic and not self.topic.startswith("__")
        return not is_other_topic and not (group and self.group and self.group != group)


class Troubles:
    def __init__(self, events: Iterable[Event], fault_spans: Iterable[FaultSpan], now_ms: int) -> None:
        self._events = events  # Oldest first.
        self._fault_spans = fault_spans
        self._now_ms = now_ms

    def between(
        self, start_ms: int, end_ms: int, topic: str | None = None, group: str | None = None
    ) -> list[str]:
        """The kinds of trouble at that time, without those that concerned only another topic or group."""
        first = bisect_left(self._spans, start_ms - AFTERMATH_MS, key=attrgetter("end_ms"))
        spans = self._spans[first:]
        return [span.kind for span in spans if span.start_ms <= end_ms and span.concerns(topic, group)]

    def is_outage(self, time_ms: int) -> bool:
        """Whether a broker was away, or a fault was failing a producer's kind of requests."""
        return any(kind in (*_OUTAGES, Harm.FAILED_WORK) for kind in self.between(time_ms, time_ms))

    def last_ms(
        self, topic: str | None = None, group: str | None = None, ignoring: Collection[str] = ()
    ) -> int:
        """When the latest trouble ended. Now if one goes on, and 0 if there was none."""
        spans = (span for span in reversed(self._spans) if span.kind not in ignoring)
        return next((span.end_ms for span in spans if span.concerns(topic, group)), 0)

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
        spans = [_Span(each.start_ms, each.end_ms, each.harm) for each in self._fault_spans]
        outages: dict[int | None, Event] = {}
        leader_moves: set[tuple[str | None, int]] = set()
        for event in self._events:
            if event.kind in _OUTAGES:
                outages.setdefault(event.broker, event)
            elif event.kind in _RECOVERIES and (outage := outages.pop(event.broker, None)):
                spans.append(_Span(outage.time_ms, event.time_ms, outage.kind))
            elif event.kind == "producer_fenced" and event.cause.startswith("client "):
                continue  # The app did that itself, by starting again.
            elif event.kind in _DISTURBANCES:
                if event.kind == "leader_changed":
                    # A failover moves thousands of leaders, and its outage stands for them all. Of any other
                    # burst, such as leaders moving back to a broker, one for each topic is enough.
                    if outages or (move := (event.topic, event.time_ms // 100)) in leader_moves:
                        continue
                    leader_moves.add(move)
                spans.append(_Span(event.time_ms, event.time_ms, event.kind, event.topic, event.group))
        spans += (_Span(outage.time_ms, self._now_ms, outage.kind) for outage in outages.values())
        return sorted(spans, key=attrgetter("end_ms"))[-_MAX_SPANS:]
