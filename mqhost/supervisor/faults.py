"""The faults that are armed, and what became of those that were.

Each broker matches requests against the faults, and then asks here whether a match counts as a hit.
Counting in one place makes `after`, `times` and `seed` exact across all brokers.
"""

import asyncio
import random
from collections import Counter
from contextlib import suppress

from mqhost.bus.bus import Bus
from mqhost.bus.messages.faults import (
    KINDS,
    AddFault,
    ArmedFault,
    ClaimHits,
    ClearFaults,
    FaultList,
    GetFaultHits,
    GetUnhitFaults,
    NearMiss,
    SetFaults,
)
from mqhost.bus.messages.gate import ResetBegins, SetGate
from mqhost.clock import Clock
from mqhost.controller.history import History
from mqhost.errors import MqhostError
from mqhost.faults import FetchFault, RequestFault
from mqhost.observe.events import Event, EventKind
from mqhost.observe.findings.fault_spans import FaultSpans
from mqhost.observe.findings.faults import NearestRequest, UnhitFault, fault_never_hit, is_overdue
from mqhost.observe.snapshot import Finding
from mqhost.supervisor.brokers import Brokers
from mqhost.tasks import Tasks

_RECORDED_HITS = 10  # Of each fault. The rest are only counted, or they would push every other event out.
_END_DISTURBANCE_MS = 30_000
_MOST_UNHIT = 100  # Past this, the oldest is forgotten.


class Faults:
    def __init__(
        self, history: History, brokers: Brokers, bus: Bus, tasks: Tasks, chance: random.Random, clock: Clock
    ) -> None:
        self._bus = bus
        self._gate_address = ""
        self._now_ms = clock.liveness.now_ms
        self._wall_ms = clock.wall_ms
        self._history = history
        self._brokers = brokers
        self._tasks = tasks
        self._random = chance
        self._version = 0
        self._armed: dict[int, ArmedFault] = {}
        self._dice: dict[int, random.Random] = {}
        self._final_hits: dict[int, int] = {}  # Of those that were cleared.
        self._matches: Counter[int] = Counter()  # The requests that passed each armed fault's filters.
        self._unhit: dict[int, UnhitFault] = {}
        self.spans = FaultSpans()

    async def clear(self, call: ClearFaults) -> int:
        cleared = [armed for armed in self._armed.values() if call.ids is None or armed.id in call.ids]
        for armed in cleared:
            self._final_hits[armed.id] = self._armed.pop(armed.id).hits
            self._dice.pop(armed.id, None)
            del self._matches[armed.id]
            self.spans.on_cleared(armed.id, self._wall_ms())
            if armed.id in self._unhit:
                self._unhit[armed.id].is_cleared = True
            self._record(EventKind.FAULT_CLEARED, armed, "was cleared")
        if cleared:
            await self._announce()
        return len(cleared)

    async def add(self, call: AddFault) -> ArmedFault:
        arguments = call.fault.arguments
        if arguments.get("broker") is not None:
            self._brokers.find(arguments["broker"])
        armed = ArmedFault(len(self._armed) + len(self._final_hits) + 1, call.fault)
        if arguments.get("rate") is not None:
            if arguments["seed"] is None:  # Chosen here, so that events show how to repeat the run.
                arguments["seed"] = self._random.randrange(1_000_000)
            self._dice[armed.id] = random.Random(arguments["seed"])
        self._armed[armed.id] = armed
        fault = armed.fault.load()
        self.spans.on_armed(armed.id, fault, self._wall_ms())
        if call.must_hit and isinstance(fault, RequestFault | FetchFault):  # The others count no hits.
            self._unhit[armed.id] = UnhitFault(armed.id, repr(fault), arguments, self._now_ms())
            if len(self._unhit) > _MOST_UNHIT:
                del self._unhit[next(iter(self._unhit))]
        self._record(EventKind.FAULT_ADDED, armed, f"was armed: {fault}")
        await self._announce()
        return armed

    def claim(self, call: ClaimHits) -> list[int]:
        """Delays add up. Of the others only the oldest hits, as a request can end in only one way."""
        granted, has_ending = [], False
        for armed in (self._armed[id] for id in call.ids if id in self._armed):
            self._matches[armed.id] += 1
            if armed.id in self._unhit:
                self._unhit[armed.id].matches += 1
            if self._matches[armed.id] <= (armed.fault.arguments.get("after") or 0):
                continue
            is_ending = armed.fault.ends_request
            if armed.is_spent or (is_ending and has_ending):
                continue
            if armed.id in self._dice and self._dice[armed.id].random() >= armed.fault.arguments["rate"]:
                continue
            granted.append(armed.id)
            has_ending |= is_ending
            armed.hits += 1
            if issubclass(KINDS[armed.fault.kind], RequestFault):
                self.spans.on_request_hit(armed.id, call.api, self._wall_ms())
            self._unhit.pop(armed.id, None)
            if armed.hits <= _RECORDED_HITS:
                request = f"{call.api} of client {call.client_id!r} on broker {call.broker_id}"
                self._record(
                    EventKind.FAULT_HIT, armed, f"({armed.fault.kind}) hit {request}", call.broker_id
                )
            if armed.is_spent:
                self._tasks.spawn(self._announce())  # So that brokers stop asking.
        return granted

    def on_near_miss(self, call: NearMiss) -> None:
        unhit = self._unhit.get(call.id)
        if unhit and (unhit.nearest is None or call.distance < unhit.nearest.distance):
            unhit.nearest = NearestRequest(
                call.distance, call.broker_id, call.api, call.client_id, call.misses
            )

    def findings(self) -> tuple[Finding, ...]:
        now_ms = self._now_ms()
        return tuple(fault_never_hit(each) for each in self._unhit.values() if is_overdue(each, now_ms))

    def unhit(self, call: GetUnhitFaults) -> list[tuple[int, Finding]]:
        return [(each.id, fault_never_hit(each)) for each in self._unhit.values()]

    def forget_past(self) -> None:
        self.spans.forget_past()
        self._unhit.clear()

    def hits(self, call: GetFaultHits) -> int:
        return self._armed[call.id].hits if call.id in self._armed else self._final_hits.get(call.id, 0)

    def current(self) -> FaultList:
        return FaultList(self._version, list(self._armed.values()), self._gate_address)

    async def set_gate(self, call: SetGate) -> None:
        self._bus.forget(self._gate_address)
        self._gate_address = call.address
        await self._announce()

    async def tell_gate_of_reset(self) -> None:
        if self._gate_address:
            with suppress(MqhostError):
                await self._bus.call(self._gate_address, ResetBegins(), _END_DISTURBANCE_MS)

    async def _announce(self) -> None:
        self._version += 1
        call = SetFaults(self.current())
        # A broker that misses this is down or starting, and asks for the list before it serves clients.
        await asyncio.gather(*(broker.tell(call) for broker in self._brokers if broker.child))

    def _record(self, kind: EventKind, armed: ArmedFault, text: str, broker_id: int | None = None) -> None:
        self._history.record(Event(kind, f"Fault {armed.id} {text}", broker=broker_id))
