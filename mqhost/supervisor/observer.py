"""Answers those who watch the cluster, by asking the brokers when somebody looks.

It waits only briefly for a broker, and not at all for one that is paused or already late, so no
process can freeze a screen. An idle cluster that nobody watches does nothing here.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from os import getpid
from typing import TypeVar

from mqhost.bus.calls import Call
from mqhost.bus.messages.broker_control import FindRecord, GetReport
from mqhost.bus.messages.observer import (
    ForgetObservations,
    GetSnapshot,
    GetSnapshotUpdate,
    RecordsFlowing,
    SnapshotUpdate,
)
from mqhost.bus.messages.trace import ReadTrace, TracePage
from mqhost.controller.controller import Controller
from mqhost.errors import MqhostError
from mqhost.metadata import nodes, time_jumps
from mqhost.observe.findings.doctor import Doctor
from mqhost.observe.findings.facts import Place
from mqhost.observe.messages import error_name
from mqhost.observe.reports import ApiCounter
from mqhost.observe.snapshot import (
    NO_TRAFFIC,
    BrokerInfo,
    ControllerInfo,
    Finding,
    ListenerInfo,
    RequestCounts,
    Snapshot,
)
from mqhost.observe.snapshot_builder import SnapshotBuilder
from mqhost.supervisor.brokers import Brokers, SupervisedBroker
from mqhost.supervisor.faults import Faults
from mqhost.supervisor.schema_registry import SchemaRegistry
from mqhost.supervisor.seams import Seams
from mqhost.tasks import Tasks

R = TypeVar("R")

_SAMPLE_INTERVAL_MS = 1000
_WATCHER_PATIENCE_MS = 100  # A screen asks again soon, so it need not wait for a slow report.
_NEWS_PATIENCE_MS = 20  # Still less while brokers are busy with what it ought to be showing.
_LATE_AFTER_MS = 1000
_GIVE_UP_AFTER_MS = 10_000
_SNAPSHOT_EVENTS = 200


@dataclass
class _Source:
    """One incarnation of a broker, and the reports that it owes."""

    broker: SupervisedBroker
    address: str
    last_number: int = 0
    asked_ms: list[int] = field(default_factory=list)


class Observer:
    def __init__(
        self,
        controller: Controller,
        brokers: Brokers,
        registry: SchemaRegistry,
        faults: Faults,
        tasks: Tasks,
        seams: Seams,
    ) -> None:
        self._controller = controller
        self._brokers = brokers
        self._registry = registry
        self._faults = faults
        self._data_dir = seams.location.data_dir
        self._clock = seams.clock
        self._tasks = tasks
        self._builder = SnapshotBuilder(controller.image)
        self._building = asyncio.Lock()
        self._doctor = Doctor()
        self._sources: dict[int, _Source] = {}
        self._sampled_ms = self._clock.liveness.now_ms()
        self._sampled_wall_ms = self._clock.wall_ms()
        self._findings: tuple[Finding, ...] = ()
        self._requests: tuple[RequestCounts, ...] = ()

    async def get_snapshot(self, call: GetSnapshot) -> Snapshot:
        if call.brief:
            return self._outline()
        await self._refresh(_LATE_AFTER_MS, thorough=True)
        await self._diagnose(_LATE_AFTER_MS)
        return self._snapshot()

    async def get_update(self, call: GetSnapshotUpdate) -> SnapshotUpdate:
        history = self._controller.history
        has_news = await history.after(call.after_event, call.wait_ms)
        is_first = not call.after_revision
        patience_ms = _NEWS_PATIENCE_MS if has_news and not is_first else _WATCHER_PATIENCE_MS
        if await self._refresh(patience_ms, thorough=is_first):
            await self._diagnose(patience_ms)
        events = await history.after(call.after_event, 0)
        builder, whole = self._builder, self._snapshot()
        changes = replace(
            whole,
            topics=tuple(builder.topics_changed_after(call.after_revision)),
            groups=tuple(builder.groups_changed_after(call.after_revision)),
            events=tuple(events),
        )
        partition_counts = {topic.name: len(topic.partitions) for topic in whole.topics}
        return SnapshotUpdate(builder.revision, changes, partition_counts, list(builder.groups))

    async def on_records_flowing(self, call: RecordsFlowing) -> None:
        if self._is_sample_due() and await self._refresh(_LATE_AFTER_MS, thorough=True):
            await self._diagnose(_LATE_AFTER_MS)

    def _is_sample_due(self) -> bool:
        return self._clock.liveness.now_ms() - self._sampled_ms >= _SAMPLE_INTERVAL_MS

    async def _refresh(self, patience_ms: int, *, thorough: bool) -> bool:
        """Bring the snapshot up to date, and say whether brokers were asked about everything."""
        if sampling := self._is_sample_due():
            self._sampled_ms = self._clock.liveness.now_ms()
        asking = [
            self._tasks.spawn(self._ask_for_report(source, thorough or sampling))
            for source in self._responsive_sources()
        ]
        if asking:
            with suppress(TimeoutError):
                async with self._clock.liveness.timeout(patience_ms):
                    await asyncio.wait(asking)
        for broker_id in self._builder.brokers.keys() - {s.broker.id for s in self._responsive_sources()}:
            self._builder.set_stale(broker_id, True)
        if sampling:
            earlier_ms, self._sampled_wall_ms = self._sampled_wall_ms, self._clock.wall_ms()
            self._builder.sample_rates(self._sampled_wall_ms - earlier_ms)
        async with self._building:  # Callers read the result before their next `await`.
            await self._builder.update()
        if sampling:
            self._doctor.sample_lag(self._sampled_wall_ms, self._builder.groups.values())
        return thorough or sampling

    def _responsive_sources(self) -> Iterator[_Source]:
        """The brokers that can be expected to answer."""
        for broker in self._brokers:
            if broker.state in ("up", "isolated"):
                source = self._sources.get(broker.id)
                if source is None or source.address != broker.address:
                    source = self._sources[broker.id] = _Source(broker, broker.address)
                if not source.asked_ms or self._clock.liveness.now_ms() - source.asked_ms[0] < _LATE_AFTER_MS:
                    yield source

    async def _ask_for_report(self, source: _Source, thorough: bool) -> None:
        source.asked_ms.append(asked_ms := self._clock.liveness.now_ms())
        report = await self._ask(source, GetReport(source.last_number, thorough), _GIVE_UP_AFTER_MS)
        source.asked_ms.remove(asked_ms)
        if report is None:
            self._builder.set_stale(source.broker.id, True)
        elif source is self._sources[source.broker.id]:
            source.last_number = report.number
            self._builder.take(source.broker.id, report)

    async def _ask(self, source: _Source, call: Call[R], timeout_ms: int) -> R | None:
        if source.address == source.broker.address:  # Else that incarnation has ended.
            with suppress(MqhostError):
                return await source.broker.ask(call, timeout_ms)
        return None

    async def forget(self) -> None:
        call = ForgetObservations()
        await asyncio.gather(*(self._ask(s, call, _LATE_AFTER_MS) for s in self._responsive_sources()))
        self._doctor = Doctor()
        self._faults.forget_past()
        for view in self._builder.brokers.values():
            view.forget_clients()

    async def read_trace(self, call: ReadTrace) -> TracePage:
        wanted = call.filter.brokers
        sources = [s for s in self._responsive_sources() if not wanted or s.broker.id in wanted]
        answers = await asyncio.gather(*(self._ask(source, call, _LATE_AFTER_MS) for source in sources))
        pages = [page for page in answers if page]
        requests = sorted((request for page in pages for request in page.requests), key=lambda r: r.time_ms)
        return TracePage(requests, sum(page.dropped for page in pages), any(page.lapsed for page in pages))

    async def _diagnose(self, patience_ms: int) -> None:
        """A rule that names a record needs a second run, once the record's leader has looked it up."""
        self._run_rules()
        if wanted := self._doctor.wanted_records:
            await asyncio.gather(*(self._find_record(*each, patience_ms) for each in wanted.items()))
            async with self._building:
                self._run_rules()

    async def _find_record(self, place: Place, high_watermark: int, patience_ms: int) -> None:
        state = self._controller.image.partition(place.topic, place.partition)
        for source in [
            each for each in self._responsive_sources() if state and each.broker.id == state.leader
        ]:
            with suppress(MqhostError):
                record = await source.broker.ask(FindRecord(place), patience_ms)
                self._doctor.take_record(place, high_watermark, record)

    def _run_rules(self) -> None:
        views = [self._builder.broker(broker.id) for broker in self._brokers]
        self._requests = _request_counts([counter for view in views for counter in view.counters])
        self._findings = self._doctor.examine(
            self._snapshot(),
            [view.evidence for view in views],
            self._max_message_bytes,
            self._controller.history.events,
            self._faults.spans.until(self._clock.wall_ms()),
        )

    def _max_message_bytes(self, topic: str) -> int:
        config = self._controller.config.topic_config(
            self._controller.image.settings(nodes.TOPIC_CONFIGS + topic)
        )
        return min(config.max_message_bytes, config.segment_bytes)

    def _snapshot(self) -> Snapshot:
        builder = self._builder
        return replace(
            self._outline(),
            topics=tuple(builder.topics[name] for name in sorted(builder.topics)),
            groups=tuple(builder.groups.values()),
            transactions=builder.transactions(),
            requests=self._requests,
            events=tuple(islice(reversed(self._controller.history.events), _SNAPSHOT_EVENTS))[::-1],
            findings=self._faults.findings() + self._findings,
        )

    def _outline(self) -> Snapshot:
        return Snapshot(
            cluster_id=self._controller.image.cluster_id,
            bootstrap_servers=",".join(broker.ports.listeners[0].address for broker in self._brokers),
            data_dir=self._data_dir,
            controller=ControllerInfo(getpid(), self._controller.is_paused),
            brokers=tuple(map(self._broker_info, self._brokers)),
            time_ms=self._clock.wall_ms(),
            time_ahead_ms=time_jumps.ahead_ms(self._controller.image.nodes),
            schema_registry=self._registry.process.info() if self._registry.process else None,
        )

    def _broker_info(self, broker: SupervisedBroker) -> BrokerInfo:
        view = self._builder.broker(broker.id)
        listeners = tuple(
            ListenerInfo(each.name, each.security_protocol, each.advertised_host, each.advertised_port)
            for each in broker.ports.listeners
        )
        is_running = broker.child is not None
        return BrokerInfo(
            broker.id,
            listeners[0].host,
            listeners[0].port,
            broker.child.pid if broker.child else None,
            broker.state,
            listeners,
            fenced=broker.is_fenced,
            rates=view.rates if is_running else NO_TRAFFIC,
            requests_per_second=view.requests_per_second if is_running else None,
            memory_bytes=view.memory_bytes if is_running else None,
            ring_fill=view.ring_fill if is_running else {},
            stale=view.stale,
            rack=self._controller.image.rack_of(broker.id),
        )


def _request_counts(counters: list[ApiCounter]) -> tuple[RequestCounts, ...]:
    alike: dict[tuple[str, str], list[ApiCounter]] = {}
    for counter in counters:
        alike.setdefault((counter.client_id, counter.api), []).append(counter)
    return tuple(
        RequestCounts(
            *key,
            requests=(requests := sum(counter.requests for counter in each)),
            errors=sum(counter.errors for counter in each),
            request_bytes=sum(counter.request_bytes for counter in each),
            response_bytes=sum(counter.response_bytes for counter in each),
            mean_latency_ms=sum(counter.elapsed_ns for counter in each) / requests / 1e6,
            last_error=next((error_name(c.last_error_code) for c in each if c.errors), None),
        )
        for key, each in sorted(alike.items())
    )
