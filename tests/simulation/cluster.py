"""A simulated cluster, with a verb for each fault. A verb starts something; time moves only when asked."""

import logging
import traceback
from collections import defaultdict
from contextlib import suppress

from mqhost.bus.bus import CONTROLLER, Bus
from mqhost.bus.messages.controller import (
    CreateTopics,
    DeleteTopics,
    ElectLeaders,
    NewTopic,
    Reassign,
    Reassignment,
    WriteNodes,
)
from mqhost.bus.messages.time import AdvanceTime
from mqhost.config.cluster import ClusterSpec
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.protocol import codec
from mqhost.protocol.framing import body_position
from mqhost.tasks import Tasks
from tests.simulation.checker import Checker
from tests.simulation.network import BusTransport
from tests.simulation.processes import STORAGE_DIR, ControllerProcess, Disk, MemoryStore
from tests.simulation.world import Process, SimulatedClock, Violation, World
from tools.wire import request_header

HEARTBEAT_MS, SESSION_MS, LAG_MS = 400, 1500, 1000
PATIENCE_MS = 40_000  # Above the longest back-off before a restart.
_RESPONSE_HEAD_BYTES = 8  # A size and a correlation id.
_SETTINGS = {
    "broker.heartbeat.interval.ms": HEARTBEAT_MS,
    "broker.session.timeout.ms": SESSION_MS,
    "replica.lag.time.max.ms": LAG_MS,
    "auto.leader.rebalance.enable": "false",
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}


def _as_text(settings):
    return {name: str(value) for name, value in settings.items()}


def _decode(layout, version, frame):
    view = memoryview(frame)
    return codec.decode(layout, version, view, body_position(view, _RESPONSE_HEAD_BYTES, layout, version))


class _FailOnError(logging.Handler):
    """The bus and the dispatcher log a handler's exception and carry on."""

    def __init__(self, world):
        super().__init__(logging.ERROR)
        self._world = world

    def emit(self, record):
        self._world.fail(f"{record.getMessage()}\n{traceback.format_exc()}")


class Connection:
    """To one incarnation of a broker. Send a request only once the last is answered, or else close it."""

    def __init__(self, cluster, broker_id):
        self.broker_id = broker_id
        self.process = process = cluster.process(broker_id)
        self._context = process.accept() if process and process.is_listening else None
        self._cluster = cluster
        self._is_closed = self._is_serving = False
        self._last_arrival_ms = 0

    @property
    def is_open(self):
        return self._context is not None and not self._is_closed and self.process.is_listening

    def send(self, action):
        network = self._cluster.network
        arrival_ms = network.departure_ms("outside", self.broker_id) + network.delay_ms()
        self._last_arrival_ms = max(self._last_arrival_ms, arrival_ms)
        self._cluster.world.schedule(self._last_arrival_ms, self.process, action)

    async def serve(self, frame, is_last):
        self._is_serving = True
        response = await self.process.serve(frame, self._context) if self.process.is_listening else b""
        self._is_serving = False
        if is_last or self._context.has_hung_up:
            self._hang_up()
        return response

    def close(self):
        if self.is_open:
            self._is_closed = True
            self.send(self._hang_up)

    def _hang_up(self):
        self._context.hang_up()
        if not self._is_serving:
            self._context.close()


class SimulatedCluster:
    def __init__(self, seed=0, *, brokers=3, settings=None, timings="fast", ring_bytes=4096):
        self.world = World(seed)
        self.checker = Checker(self.world)
        self.broker_ids = list(range(1, brokers + 1))
        self.store = MemoryStore()
        self.disks = defaultdict(Disk)
        self.events = []
        self.outside = Process(self.world, "outside")  # Clients and the operator run here.
        self.spec = ClusterSpec(brokers, config=_as_text(_SETTINGS | (settings or {})), timings=timings)
        self._ring_bytes = ring_bytes
        self._log_handler = _FailOnError(self.world)

    def __enter__(self):
        logging.getLogger().addHandler(self._log_handler)
        return self

    def __exit__(self, *exception):
        self.world.close()
        logging.getLogger().removeHandler(self._log_handler)

    # Time

    def advance(self, ms):
        self.world.run_until(lambda: False, ms)

    def until(self, condition, within_ms=PATIENCE_MS):
        if not self.world.run_until(condition, within_ms):
            raise Violation(f"no progress in {within_ms} ms: {dict(self.image.partitions())}")

    def wait(self, task):
        self.until(task.done)
        return task.result()

    # Looking

    @property
    def image(self):
        return self.run.controller.image

    @property
    def network(self):
        return self.run.network

    def process(self, broker_id):
        process = self.run.brokers.get(broker_id)
        return process if process and not process.is_dead else None

    def replica(self, broker_id, key):
        process = self.process(broker_id)
        return process.broker.replicas.replicas.get(key) if process and process.broker else None

    def is_out_of_date(self, broker_id, key):
        """Whether the partition has had an election that this replica has not heard of."""
        replica, state = self.replica(broker_id, key), self.image.partition(*key)
        return bool(replica and state) and replica.state.leader_epoch < state.leader_epoch

    def events_of(self, kind):
        return [event for event in self.events if event.kind == kind]

    # The whole cluster

    def up(self):
        self.world.note("the cluster starts")
        self.run = ControllerProcess(
            self.world, self.store, self.disks, self._ring_bytes, self.checker.watch_broker
        )
        self.checker.watch_controller(self.run.controller)
        self.run.controller.history.record = self._record
        self._bus = Bus(
            BusTransport(self.network, self.outside, "outside"), SimulatedClock(self.world), Tasks()
        )
        return self.run.create_task(self.run.start(self.spec))

    def down(self):
        self.world.note("the cluster stops")
        self.run.create_task(self.run.stop())

    def crash_all(self):
        self.world.note("every process is killed")
        self.run.kill()

    def _record(self, event):
        self.events.append(event)
        self.world.note(f"  {event}" + f" (broker {event.broker})" * bool(event.broker and event.topic))

    # Faults

    def act(self, action, broker_id):
        """One of `mqhost broker`'s: stop, kill, start, pause, resume, isolate or heal."""
        self.world.note(f"{action} broker {broker_id}")
        return self._supervise(self.run.actions.act, broker_id, action)

    def pause_controller(self, paused=True):
        return self._supervise(self.run.actions.set_controller_paused, paused)

    def crash(self, broker_id):
        """It dies unasked, so the supervisor starts it again."""
        if process := self.process(broker_id):
            self.world.note(f"broker {broker_id} crashes")
            process.kill()

    def cut_power(self, broker_id, chance=None):
        self.crash(broker_id)
        self.world.note(f"broker {broker_id} loses power")
        self.disks[broker_id].power_cut(chance)
        self.checker.on_damage(broker_id)

    def lose_directory(self, broker_id):
        self.crash(broker_id)
        self.world.note(f"broker {broker_id} loses its directory")
        self.disks[broker_id].remove(STORAGE_DIR)
        self.checker.on_damage(broker_id)

    def stall(self, sender, receiver, duration_ms):
        self.world.note(f"messages from {sender} to {receiver} stall for {duration_ms} ms")
        self.network.stall(sender, receiver, duration_ms)

    def _supervise(self, action, *arguments):
        async def supervise():
            with suppress(MqhostError):  # As when a broker that is down is told to pause.
                await action(*arguments)

        return self.run.create_task(supervise())

    # Administration. Each task's result is None if the controller did not answer.

    def create_topic(self, name, assignments, settings=None):
        topic = NewTopic(name, assignments=list(enumerate(assignments)), settings=_as_text(settings or {}))
        return self._ask(CreateTopics([topic], "the simulation asked"))

    def delete_topic(self, topic_id):
        return self._ask(DeleteTopics([topic_id], "the simulation asked"))

    def alter_topic(self, name, settings):
        self.world.note(f"alter {name}: {settings}")
        path = nodes.TOPIC_CONFIGS + name
        return self._ask(WriteNodes({path: self.image.settings(path) | _as_text(settings)}))

    def configure_group(self, name, settings):
        return self._ask(WriteNodes({nodes.GROUP_CONFIGS + name: _as_text(settings)}))

    def move(self, key, replicas):
        """None cancels the move that is under way."""
        self.world.note(f"move {key[0]}-{key[1]} to {replicas}")
        return self._ask(Reassign([Reassignment(*key, replicas)], "the simulation asked"))

    def elect(self, keys, *, unclean=False):
        return self._ask(ElectLeaders(keys, unclean, "the simulation asked"))

    def advance_time(self, by_ms):
        self.world.note(f"advance time by {by_ms} ms")
        return self._ask(AdvanceTime(by_ms, force=True))

    def _ask(self, call):
        async def ask():
            with suppress(MqhostError):
                return await self._bus.call(CONTROLLER, call, 4 * SESSION_MS)

        return self.outside.create_task(ask())

    # Clients

    def request(self, broker_id, request, version, timeout_ms, connection=None):
        """A future for the response, or for None if the connection fails or the time runs out.

        Unless it is given one, the request has a connection of its own.
        """
        is_last, connection = connection is None, connection or Connection(self, broker_id)
        world, reply, process = self.world, self.outside.create_future(), connection.process

        header = request_header(
            request.API_KEY, version, 0, "simulated", version in request.FLEXIBLE_VERSIONS
        )
        frame = header + codec.encode(request, version)

        def settle(response=b""):
            if not reply.done():
                timer.cancel()
                reply.set_result(_decode(request.RESPONSE, version, response) if response else None)

        def send_back(response=b""):
            world.schedule(world.now_ms + self.network.delay_ms(), self.outside, settle, response)

        async def serve():
            response = await connection.serve(frame, is_last)
            if not process.is_dead:
                process.on_death.remove(send_back)
                send_back(response)

        timer = self.outside.call_later(timeout_ms / 1000, settle)
        if connection.is_open:
            process.on_death.append(send_back)
            connection.send(lambda: process.create_task(serve()))
        else:
            send_back()
        return reply
