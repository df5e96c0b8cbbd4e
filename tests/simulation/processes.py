"""Brokers and the controller, wired by the same functions as the real processes, over simulated seams."""

import asyncio
import errno
import random
import re
import signal
from contextlib import suppress
from typing import NamedTuple

import orjson

from mqhost.bus.bus import CONTROLLER
from mqhost.bus.calls import loader
from mqhost.bus.locator import Location
from mqhost.bus.messages.supervisor import BrokerLaunch
from mqhost.config.listeners import Listener
from mqhost.errors import MqhostError
from mqhost.security.login import Login
from mqhost.server.context import Context
from mqhost.server.registry import CloseConnection
from mqhost.server.wiring import wire_broker
from mqhost.supervisor.cluster_plan import plan_cluster
from mqhost.supervisor.ports import Ports
from mqhost.supervisor.seams import Seams
from mqhost.supervisor.wiring import wire
from tests.simulation.network import BusTransport, LinkTransport, Network
from tests.simulation.world import Process, SimulatedClock
from tests.support.memory_files import Crash, MemoryFiles

STORAGE_DIR = "/simulated"


class Disk(MemoryFiles):
    """A crash in the middle of a write takes the writing process with it."""

    owner = None

    def _step(self):
        try:
            super()._step()
        except Crash:
            self.owner.kill()
            raise


class _EveryDisk:
    """Finds a path's disk by the broker's directory in it."""

    def __init__(self, disks):
        self._disks = disks

    def __getattr__(self, name):
        def call(path, *arguments):
            return getattr(self._disks[int(re.search(r"broker-(\d+)", path)[1])], name)(path, *arguments)

        return call


class _Port(NamedTuple):
    """In place of a `Reservation`."""

    listener: Listener

    def share(self, is_shared):
        pass

    def release(self):
        pass


class MemoryStore:
    def __init__(self):
        self.full = False
        self._version, self._nodes = 0, {}

    def load(self):
        return self._version, {path: orjson.loads(node) for path, node in sorted(self._nodes.items())}

    def save(self, version, changes):
        if self.full:
            raise MqhostError("The controller's disk is full.")
        self._version = version
        for path, node in changes.items():
            if node is None:
                self._nodes.pop(path, None)
            else:
                self._nodes[path] = orjson.dumps(node)


class BrokerProcess(Process):
    """One incarnation of a broker. To the supervisor it is a `Child`."""

    pid = 0

    def __init__(self, network, disk, launch):
        super().__init__(network.world, launch.broker_id)
        self.address = launch.address
        self.server = self.broker = None
        self._launch = launch
        self.is_listening = False
        self.ended = asyncio.get_running_loop().create_future()
        self._network = network
        self._disk = disk
        self._clock = SimulatedClock(self.world)
        self._bus_transport = BusTransport(network, self, self.address)
        self._running = None
        self._status = -signal.SIGKILL
        self.on_death.append(lambda: self.ended.set_result(self._status))
        disk.owner = self
        self.create_task(self._live())

    def signal(self, *numbers):
        for number in numbers:
            if number == signal.SIGSTOP:
                self.pause()
            elif number == signal.SIGCONT:
                self.resume()
            elif number == signal.SIGTERM and self._running:
                self.call_soon(self._running.cancel)
            else:
                self.kill()

    def unwind(self):
        self._disk.steps_until_crash = 0
        super().unwind()
        self._disk.kill()
        self.is_listening = False

    def accept(self):
        return Context(self.broker, "PLAINTEXT", "127.0.0.1", Login())

    async def serve(self, frame, context):
        """The reply's frame, or nothing if there is none."""
        chunks = []
        with suppress(CloseConnection):
            await self.server.dispatcher.dispatch(context, memoryview(bytearray(frame)), chunks.extend)
        return b"".join(chunks)

    async def _live(self):
        chance = random.Random(self.world.random.random())
        links = LinkTransport(self._network, self)
        self.server = wire_broker(self._launch, self._clock, chance, self._bus_transport, self._disk, links)
        self.broker = self.server.broker
        try:
            await self.server.start(())
            self.is_listening = True
            self._running = self.create_task(self.broker.run())
            with suppress(asyncio.CancelledError):
                await self._running
            self.is_listening = False
            await self.server.stop()
            self._status = 0
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            self._status = 1
        self.kill()


class ControllerProcess(Process):
    """One run of the cluster. It stands in for the forkserver too."""

    def __init__(self, world, store, disks, ring_bytes, on_fork):
        super().__init__(world, CONTROLLER)
        self.network = Network(world, ring_bytes)
        self.brokers = {}  # The latest incarnation of each.
        self._disks = disks
        self._on_fork = on_fork
        parts = wire(
            Seams(
                store=store,
                transport=BusTransport(self.network, self),
                clock=SimulatedClock(world),
                random=random.Random(world.random.random()),
                files=_EveryDisk(disks),
                forkserver=self,
                location=Location(0, "", STORAGE_DIR, STORAGE_DIR),
                storage_inode=0,
                durable=True,
                detach=lambda: None,
            )
        )
        self.controller, self.lifecycle, self.actions = parts.controller, parts.lifecycle, parts.actions
        self._supervised = parts.brokers
        self.on_death.append(self._end_brokers)
        self._ticking = self.create_task(parts.run(lambda: None))

    async def start(self, spec):
        plan = plan_cluster(spec, self.controller.image)
        ports = {b: Ports(list(map(_Port, plan.listeners(b)))) for b in plan.broker_ids}
        await self.lifecycle.start(plan, ports)

    async def stop(self):
        self._ticking.cancel()
        await self._supervised.close(flush=True)
        self.kill()

    async def fork(self, request):
        launch = loader(BrokerLaunch)(orjson.loads(request))
        await asyncio.sleep(self.network.delay_ms() / 1000)
        broker_id = launch.broker_id
        process = BrokerProcess(self.network, self._disks[broker_id], launch)
        self.brokers[broker_id] = process
        self._on_fork(process)
        return process

    def _end_brokers(self):
        for process in self.brokers.values():
            process.kill()
