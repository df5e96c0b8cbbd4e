"""The request faults that are armed.

Each broker matches requests against the faults, and then asks here whether a match counts as a hit.
Counting in one place makes `times` and `seed` exact across all brokers.
"""

import asyncio
import random

from mqhost.bus.messages.faults import (
    AddFault,
    ArmedFault,
    ClaimHits,
    ClearFaults,
    FaultList,
    GetFaultHits,
    SetFaults,
)
from mqhost.controller.history import History
from mqhost.observe.events import Event, EventKind
from mqhost.supervisor.brokers import Brokers
from mqhost.tasks import Tasks

_RECORDED_HITS = 10  # Of each fault. The rest are only counted, or they would push every other event out.


class Faults:
    def __init__(self, history: History, brokers: Brokers, tasks: Tasks, chance: random.Random) -> None:
        self._history = history
        self._brokers = brokers
        self._tasks = tasks
        self._random = chance
        self._version = 0
        self._armed: dict[int, ArmedFault] = {}
        self._dice: dict[int, random.Random] = {}
        self._final_hits: dict[int, int] = {}  # Of those that were cleared.

    async def clear(self, call: ClearFaults) -> int:
        cleared = [armed for armed in self._armed.values() if call.ids is None or armed.id in call.ids]
        for armed in cleared:
            self._final_hits[armed.id] = self._armed.pop(armed.id).hits
            self._dice.pop(armed.id, None)
            self._record(EventKind.FAULT_CLEARED, armed, "was cleared")
        if cleared:
            await self._announce()
        return len(cleared)

    async def add(self, call: AddFault) -> ArmedFault:
        arguments = call.fault.arguments
        if arguments["broker"] is not None:
            self._brokers.find(arguments["broker"])
        armed = ArmedFault(len(self._armed) + len(self._final_hits) + 1, call.fault)
        if arguments.get("rate") is not None:
            if arguments["seed"] is None:  # Chosen here, so that events show how to repeat the run.
                arguments["seed"] = self._random.randrange(1_000_000)
            self._dice[armed.id] = random.Random(arguments["seed"])
        self._armed[armed.id] = armed
        self._record(EventKind.FAULT_ADDED, armed, f"was armed: {armed.fault.load()}")
        await self._announce()
        return armed

    def claim(self, call: ClaimHits) -> list[int]:
        """Delays add up. Of the others only the oldest hits, as a request can end in only one way."""
        granted, has_ending = [], False
        for armed in (self._armed[id] for id in call.ids if id in self._armed):
            is_ending = armed.fault.ends_request
            if armed.is_spent or (is_ending and has_ending):
                continue
            if armed.id in self._dice and self._dice[armed.id].random() >= armed.fault.arguments["rate"]:
                continue
            granted.append(armed.id)
            has_ending |= is_ending
            armed.hits += 1
            if armed.hits <= _RECORDED_HITS:
                request = f"{call.api} of client {call.client_id!r} on broker {call.broker_id}"
                self._record(
                    EventKind.FAULT_HIT, armed, f"({armed.fault.kind}) hit {request}", call.broker_id
                )
            if armed.is_spent:
                self._tasks.spawn(self._announce())  # So that brokers stop asking.
        return granted

    def hits(self, call: GetFaultHits) -> int:
        return self._armed[call.id].hits if call.id in self._armed else self._final_hits.get(call.id, 0)

    def current(self) -> FaultList:
        return FaultList(self._version, list(self._armed.values()))

    async def _announce(self) -> None:
        self._version += 1
        call = SetFaults(self.current())
        # A broker that misses this is down or starting, and asks for the list before it serves clients.
        await asyncio.gather(*(broker.tell(call) for broker in self._brokers if broker.child))

    def _record(self, kind: EventKind, armed: ArmedFault, text: str, broker_id: int | None = None) -> None:
        self._history.record(Event(kind, f"Fault {armed.id} {text}", broker=broker_id))
