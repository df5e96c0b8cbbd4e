"""One broker's copy of the armed faults.

It switches the wrappers around this broker's disk and links. `server/request_faults.py` applies the rest.
"""

import asyncio
from contextlib import suppress
from math import ceil, inf

from mqhost.broker.late_requests import LateRequests
from mqhost.bus.bus import CONTROLLER
from mqhost.bus.messages.faults import ClaimHits, FaultList, GetFaults, NearMiss
from mqhost.disk.full_disk import FillableFiles
from mqhost.environment import Environment
from mqhost.errors import MqhostError
from mqhost.faults import DiskFull, FetchFault, RequestFault, SlowReplica
from mqhost.replication.links.slow import SlowTransport


class ArmedFaults:
    def __init__(self, environment: Environment, files: FillableFiles, links: SlowTransport) -> None:
        self.watching: dict[int, RequestFault | FetchFault] = {}  # Those that may still hit, oldest first.
        self.on_fetches: dict[int, FetchFault] = {}
        # For each fault that is not known to have hit, the distance of the nearest request so far.
        self.nearest: dict[int, float] = {}
        self.late = LateRequests(environment.tasks)
        self.gate_address = ""
        self._environment = environment
        self._files = files
        self._links = links
        self._version = 0
        self._cleared: dict[int, asyncio.Event] = {}  # By the id of every armed fault, spent or not.

    async def fetch(self) -> None:
        """Ask for the faults that were armed before this broker started."""
        bus = self._environment.bus
        while True:
            with suppress(MqhostError):
                return self.replace(await bus.call(CONTROLLER, GetFaults(), self._timeout_ms))

    async def claim_hits(self, ids: list[int], api: str, client_id: str) -> list[int]:
        """Which of these faults hit a request. The supervisor decides, so `times` holds across brokers."""
        call = ClaimHits(ids, self._environment.broker_id, api, client_id)
        with suppress(MqhostError):  # If the supervisor does not answer, serve the client unharmed.
            return await self._environment.bus.call(CONTROLLER, call, self._timeout_ms)
        return []

    def count_hits(self, ids: list[int], api: str, client_id: str) -> None:
        """For faults that hit whatever matches, so that the request need not wait for a decision."""
        self._environment.bus.send(CONTROLLER, ClaimHits(ids, self._environment.broker_id, api, client_id))

    def report(self, miss: NearMiss) -> None:
        self.nearest[miss.id] = miss.distance
        self._environment.bus.send(CONTROLLER, miss)

    async def wait_unless_cleared(self, fault_id: int, seconds: float) -> None:
        if fault_id in self._cleared:
            with suppress(TimeoutError):
                async with self._environment.clock.liveness.timeout(seconds * 1000):
                    await self._cleared[fault_id].wait()

    @property
    def _timeout_ms(self) -> int:
        return self._environment.config.broker_session_timeout_ms

    def replace(self, armed: FaultList) -> None:
        if armed.version <= self._version:
            return
        self._version = armed.version
        if self.gate_address not in ("", armed.gate_address):
            self._environment.bus.forget(self.gate_address)  # Lets go of the requests that wait there.
        self.gate_address = armed.gate_address
        earlier = self._cleared
        self._cleared = {each.id: earlier.pop(each.id, asyncio.Event()) for each in armed.faults}
        for cleared in earlier.values():
            cleared.set()
        live = {each.id: each.fault.load() for each in armed.faults if not each.is_spent}
        # Also those for another broker, since a request that comes here instead explains why they miss.
        self.watching = {id: f for id, f in live.items() if isinstance(f, RequestFault | FetchFault)}
        self.on_fetches = {id: fault for id, fault in live.items() if isinstance(fault, FetchFault)}
        self.nearest = {each.id: self.nearest.get(each.id, inf) for each in armed.faults if not each.hits}
        own = [f for f in live.values() if getattr(f, "broker", None) == self._environment.broker_id]
        self._files.set_full(any(isinstance(fault, DiskFull) for fault in own))
        self._links.set_delay(
            ceil(1000 * sum(fault.seconds for fault in own if isinstance(fault, SlowReplica)))
        )
