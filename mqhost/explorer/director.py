"""One run of a test: the director answers the brokers' gate, and sets off each disturbance at its point.

It has an event loop in a thread of its own, beside the test. Each step is counted and compared with the point
in one turn of that loop, so exactly one step reaches a point, whichever broker it comes from.
"""

import asyncio
import os
import secrets
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mqhost.bus.bus import Bus
from mqhost.bus.messages.gate import AtGate, ResetBegins, SetGate, Summary, Verdict
from mqhost.bus.zeromq import ZeroMqTransport
from mqhost.clock import Clock
from mqhost.cluster.apps import find_apps
from mqhost.cluster.session import Session
from mqhost.errors import MqhostError
from mqhost.explorer import connections
from mqhost.explorer.kinds.base import Disturbance
from mqhost.explorer.stage import SECOND_MEMBER_ID, Held, Stage
from mqhost.explorer.trace import Owner, Step, Trace
from mqhost.real_time import real_seconds
from mqhost.tasks import Tasks

# A reply that has lost all its records waits this long. Else its client would ask again in a busy loop.
_EMPTY_FETCH_SECONDS = 0.02
_REPLAY_LIMIT_SECONDS = 45.0
_SETUP_SECONDS = 120.0


@dataclass(frozen=True)
class Clients:
    """How to tell the test's own clients from the app's."""

    ignored: Collection[str] = ()  # Ids that the user named.
    seems_the_tests: Callable[[str], bool] = lambda client_id: False
    only_apps: bool = False  # If mqhost runs any app as a process, all other clients seem the test's.


class _RealTimeLoop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return real_seconds()  # The test may have stopped `time.monotonic`.


class Director:
    def __init__(self, disturbances: Sequence[Disturbance], clients: Clients) -> None:
        self.disturbances = disturbances
        self.unreached_limit_seconds: float | None = None  # For a run with no limit, until it is disturbed.
        self._clients = clients
        self._counts_any_client = any(each.point.counts_any_client for each in disturbances)
        self._stages: list[Stage] = []
        self._apps_by_port: dict[int, int | None] = {}
        self._has_apps = False
        self._started_seconds: float | None = None
        self._strikes: list[asyncio.Task[None]] = []
        self._thread: threading.Thread | None = None

    @property
    def traces(self) -> list[Trace]:
        """One for each epoch."""
        return [stage.trace for stage in self._stages]

    @property
    def has_struck(self) -> bool:
        return all(each.struck and not each.obstacle for each in self.disturbances)

    def is_overdue(self, started_seconds: float, limit_seconds: float | None) -> bool:
        """With no limit, as in a replay, a run is taken to hang long after its disturbance has ended."""
        if self._started_seconds is None:  # The limit is the test's, and a cluster may have to start first.
            started_seconds += _SETUP_SECONDS
        else:
            started_seconds = self._started_seconds
        if limit_seconds is not None:
            return real_seconds() > started_seconds + limit_seconds
        ends = [each.ended_seconds for each in self.disturbances if each.ended_seconds]
        if not ends and self.unreached_limit_seconds is not None:
            return real_seconds() > started_seconds + self.unreached_limit_seconds
        return bool(ends) and real_seconds() > max(ends) + _REPLAY_LIMIT_SECONDS

    def start(self, session: Session) -> None:
        self._session = session
        self._stages = [Stage(session)]
        address = f"gate-{secrets.token_hex(4)}"  # A late message of the last run must not reach this one.
        serving = self._serve(session.location().runtime_dir, address, is_ready := Future[None]())
        self._thread = threading.Thread(target=_run, args=[serving], name="mqhost explorer", daemon=True)
        self._thread.start()
        is_ready.result()
        session.call(SetGate(address))
        self._started_seconds = real_seconds()

    def stop(self) -> None:
        """End any disturbance, and take the gate away."""
        thread, self._thread = self._thread, None
        if thread:
            self._loop.call_soon_threadsafe(self._must_stop.set)
            thread.join()
            for strike in self._strikes:
                strike.result()

    async def _serve(self, runtime_dir: str, address: str, is_ready: Future[None]) -> None:
        try:
            self._loop, self._must_stop = asyncio.get_running_loop(), asyncio.Event()
            transport = ZeroMqTransport(runtime_dir, address)
            bus = Bus(transport, Clock(), Tasks())
        except Exception as error:
            return is_ready.set_exception(error)
        bus.serve(AtGate, self._at_gate)
        bus.serve(ResetBegins, self._on_reset)
        is_ready.set_result(None)
        await self._must_stop.wait()
        await self._end_stage()
        with suppress(MqhostError):  # The test may have stopped the cluster.
            await self._stages[-1].call(SetGate(""))
        transport.close()
        with suppress(OSError):
            os.unlink(os.path.join(runtime_dir, address))

    async def _end_stage(self) -> None:
        stage = self._stages[-1]
        stage.ended_seconds = stage.ended_seconds or real_seconds()
        await asyncio.gather(*self._strikes, return_exceptions=True)

    async def _on_reset(self, call: ResetBegins) -> None:
        # A reset that follows another, or that only an idle app's joining precedes, starts no epoch.
        if self._stages[-1].trace.has_moved_records:
            await self._end_stage()
            self._stages.append(Stage(self._session))
        elif not any(each.struck and each.stage is self._stages[-1] for each in self.disturbances):
            self._stages[-1] = Stage(self._session)

    async def _at_gate(self, call: AtGate) -> Verdict:
        stage, summary = self._stages[-1], call.summary
        if stage.ended_seconds is not None or summary.client_id == SECOND_MEMBER_ID:
            return Verdict()
        app_id = None if summary.is_own else self._app_of(summary.client_port)
        held = Held(step := Step(summary, real_seconds(), self._owner_of(summary, app_id), app_id))
        stage.trace.notice_names(summary)
        active = self._active(stage)
        is_delivery = step.is_apps and step.is_reply("Fetch")
        if is_delivery:
            for disturbance in active:
                disturbance.limit(held)
        is_emptied = is_delivery and not any(entry.spans for entry in summary.entries)
        if not is_emptied:
            stage.trace.add(step)
        for disturbance in active:
            if disturbance.struck:
                await disturbance.watch(held)
            elif not held.verdict.done() and disturbance.is_due(step):
                disturbance.struck = step
                self._strikes.append(asyncio.create_task(_strike(disturbance, held)))
                return await held.verdict
        if is_emptied:
            await asyncio.sleep(_EMPTY_FETCH_SECONDS)
        held.release()
        return await held.verdict

    def _active(self, stage: Stage) -> list[Disturbance]:
        """This epoch's disturbances, up to the first that has yet to strike."""
        active = []
        for disturbance in self.disturbances:
            if disturbance.point.epoch == len(self._stages):
                disturbance.stage = stage
                active.append(disturbance)
            if not disturbance.struck:
                break
        return active

    def _owner_of(self, summary: Summary, app_id: int | None) -> Owner:
        clients = self._clients
        if summary.is_own or summary.client_id in clients.ignored:
            return "test"
        is_outside_apps = clients.only_apps and self._has_apps and app_id is None
        seems_the_tests = is_outside_apps or (app_id is None and clients.seems_the_tests(summary.client_id))
        return "test?" if seems_the_tests and not self._counts_any_client else "app"

    def _app_of(self, client_port: int) -> int | None:
        if client_port not in self._apps_by_port:
            pids = {app.id: pid for app in find_apps(self._session) if (pid := app.pid)}
            self._has_apps |= bool(pids)
            if pids and connections.CAN_TELL:
                self._apps_by_port[client_port] = connections.app_with_port(client_port, pids)
            else:
                self._apps_by_port[client_port] = next(iter(pids)) if len(pids) == 1 else None
        return self._apps_by_port[client_port]


def _run(serving: Any) -> None:
    with asyncio.Runner(loop_factory=_RealTimeLoop) as runner:
        runner.run(serving)


async def _strike(disturbance: Disturbance, held: Held) -> None:
    try:
        await disturbance.strike(held)
    except MqhostError as error:
        disturbance.obstacle = str(error)
    finally:
        disturbance.ended_seconds = real_seconds()
        held.release()
