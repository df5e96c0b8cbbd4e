"""A broker's session with the controller: registration, heartbeats and metadata changes (KIP-631).

A broker registers and gets a broker epoch, and a full copy of the metadata. It starts *fenced*: it leads
nothing, and no client is told of it. Each heartbeat reports the metadata version that it has applied, and the
controller unfences it once that is recent enough. If heartbeats stop, the controller fences it again.

The controller numbers its changes, and any of them may be lost on the way. From version 7:

    change 8 arrives    It is applied.
    change 10 arrives   9 is missing, so the broker asks for a full copy, and applies the difference.
    nothing arrives     The next heartbeat reports an old version, and the controller tells it to catch up.

Invariant: the image is always one that the controller really had, and its version never goes back.

The replicas follow a large change over many turns of the event loop. Until they have, this broker neither
confirms the change nor reports its version, so it is not unfenced before it can serve.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from mqhost.bus.bus import CONTROLLER
from mqhost.bus.calls import Call
from mqhost.bus.messages.broker import MetadataChanged
from mqhost.bus.messages.controller import BrokerHeartbeat, FullCopy, GetFullCopy, RegisterBroker
from mqhost.config.broker import BrokerConfig
from mqhost.config.short_timers import saved_wait_ms
from mqhost.environment import Environment
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import Changes

R = TypeVar("R")

_REGISTRATION_RETRY_MS = 200


class ControllerSession:
    def __init__(
        self,
        environment: Environment,
        apply: Callable[[Delta], asyncio.Task[None] | None],
        coordinators_loaded: Callable[[], Awaitable[None]],
    ) -> None:
        self._environment = environment
        self._image = environment.image
        self._on_delta = apply
        self._coordinators_loaded = coordinators_loaded
        self._registered = asyncio.Event()
        self._copying = asyncio.Lock()
        self._last_heartbeat_ms: int | None = None
        self._has_ended = False
        self._last_awake_ms = environment.clock.wall_ms()
        self._check_after_pause: asyncio.Task[None] | None = None
        self._unfinished: dict[asyncio.Task[None], range] = {}  # Large changes, with their versions.

    async def register(self, call: RegisterBroker) -> None:
        while True:
            with suppress(MqhostError):
                copy = await self._ask(call)
                break
            await self._environment.clock.liveness.sleep(_REGISTRATION_RETRY_MS)
        self._environment.broker_epoch = copy.nodes[f"{nodes.BROKERS}{call.broker_id}"]["epoch"]
        self._apply_copy(copy)
        await self._finish_all()
        self._registered.set()

    def on_tick(self) -> None:
        self.check_after_pause()
        environment, now_ms = self._environment, self._environment.clock.liveness.now_ms()
        # A little early, or a tick that comes a millisecond too soon would double the interval.
        interval_ms = environment.config.broker_heartbeat_interval_ms * 3 // 4
        if self._last_heartbeat_ms is None or now_ms - self._last_heartbeat_ms >= interval_ms:
            self._last_heartbeat_ms = now_ms
            environment.bus.send(CONTROLLER, self._next_heartbeat())

    def check_after_pause(self) -> asyncio.Task[None] | None:
        """If this process has just woken from a pause, return a heartbeat that shows if it still leads.

        Under fast timings a pause of 5 s gets a leader replaced, where Kafka would wait for 9 s. On waking,
        the old leader would acknowledge the acks=1 writes in its sockets and then truncate them. A short
        timer may lose nothing that Kafka keeps, so after such a pause those writes wait for this check.
        """
        config, now_ms = self._environment.config, self._environment.clock.wall_ms()
        pause_ms, self._last_awake_ms = now_ms - self._last_awake_ms, now_ms
        timeout_ms = config.broker_session_timeout_ms
        if pause_ms > timeout_ms // 2:
            saved_ms = saved_wait_ms(config, BrokerConfig.broker_session_timeout_ms)
            if saved_ms > 0 and pause_ms < timeout_ms + saved_ms:
                self._check_after_pause = self._environment.tasks.spawn(self.heartbeat())
        if self._check_after_pause and self._check_after_pause.done():
            self._check_after_pause = None
        return self._check_after_pause

    def end(self) -> None:
        self._has_ended = True

    async def heartbeat(self) -> None:
        """Send a heartbeat now, and return once this broker has the controller's latest metadata."""
        # A broker that is still starting, or is stopping, serves no clients and must not be unfenced.
        if self._last_heartbeat_ms is not None and not self._has_ended:
            with suppress(MqhostError):  # The controller is paused or out of reach. Clients are still served.
                await self._finish_all()
                await self.catch_up(await self._ask(self._next_heartbeat()))
                await self._finish_all()

    def _next_heartbeat(self) -> BrokerHeartbeat:
        environment = self._environment
        version = min((each.start - 1 for each in self._unfinished.values()), default=self._image.version)
        return BrokerHeartbeat(environment.broker_id, environment.broker_epoch, version)

    async def _finish_all(self) -> None:
        for task in list(self._unfinished):
            await asyncio.shield(task)

    async def on_metadata_changed(self, call: MetadataChanged) -> None:
        await self._registered.wait()
        if call.version == self._image.version + 1:
            self._apply(call.version, call.changes)
        await self.catch_up(call.version)
        for task, versions in list(self._unfinished.items()):
            if call.version in versions:
                await asyncio.shield(task)
        # An internal topic may have moved here. Confirm only once its coordinator can answer clients.
        if any(path.startswith(nodes.TOPICS + "__") for path in call.changes):
            await self._coordinators_loaded()

    async def catch_up(self, version: int) -> None:
        if self._image.version < version:
            async with self._copying:
                if self._image.version < version and not self._has_ended:
                    self._apply_copy(await self._ask(GetFullCopy()))

    def _apply_copy(self, copy: FullCopy) -> None:
        if copy.version > self._image.version:
            self._apply(copy.version, self._image.changes_to(copy.nodes))

    def _apply(self, version: int, changes: Changes) -> None:
        if self._has_ended:
            return
        versions = range(self._image.version + 1, version + 1)
        if rest := self._on_delta(self._image.apply(version, changes)):
            self._unfinished[rest] = versions
            rest.add_done_callback(self._unfinished.pop)
        own = self._image.brokers.get(self._environment.broker_id)
        if own and own.fenced and not own.shutting_down and f"{nodes.BROKERS}{own.id}" in changes:
            self._environment.tasks.spawn(self.heartbeat())  # We were fenced but are alive: ask to return.

    async def _ask(self, call: Call[R]) -> R:
        environment = self._environment
        return await environment.bus.call(CONTROLLER, call, environment.config.broker_session_timeout_ms)
