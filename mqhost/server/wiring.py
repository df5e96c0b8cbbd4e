"""One whole broker, put together from its seams: time, chance, the bus, the disk and the links.

`broker_proc.py` passes the real ones, and the simulation passes its own. All else is the same code.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from mqhost.broker.broker import Broker
from mqhost.broker.disturbances import BrokerDisturbances
from mqhost.broker.faults import ArmedFaults
from mqhost.bus.bus import Bus, Transport
from mqhost.bus.messages import disturbances as disturbing
from mqhost.bus.messages.broker import (
    CatchUp,
    CheckReplica,
    ConfirmPartition,
    GetLogEnds,
    MetadataChanged,
    WriteMarkers,
)
from mqhost.bus.messages.broker_control import (
    DropConnections,
    FindRecord,
    GetReport,
    HoldsGroups,
    ListenAnew,
    SetIsolated,
)
from mqhost.bus.messages.faults import SetFaults
from mqhost.bus.messages.observer import ForgetObservations
from mqhost.bus.messages.share import AppendDeadLetters, GetHighWatermarks, UseShareState
from mqhost.bus.messages.supervisor import BrokerLaunch, RunCleanup
from mqhost.bus.messages.time import BeginJump, EndJump, TakeStep
from mqhost.bus.messages.trace import ReadTrace
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.config.listeners import Listener
from mqhost.disk.files import Files
from mqhost.disk.full_disk import FillableFiles
from mqhost.environment import Environment
from mqhost.metadata.nodes import Endpoint
from mqhost.replication.links.protocol import LinkTransport
from mqhost.replication.links.slow import SlowTransport
from mqhost.server.connection import Connections
from mqhost.server.dispatcher import Dispatcher
from mqhost.server.monitoring.monitor import Monitor
from mqhost.server.socket_server import SocketServer
from mqhost.tasks import Tasks


@dataclass
class BrokerServer:
    """Call `start`, run `broker.run` until it is cancelled, then call `stop`."""

    broker: Broker
    faults: ArmedFaults
    dispatcher: Dispatcher  # Takes frames from anywhere, so it needs no socket.
    sockets: SocketServer

    async def start(self, listeners: Sequence[Listener]) -> None:
        await self.broker.join(
            {each.name: Endpoint(each.advertised_host, each.advertised_port) for each in listeners}
        )
        # After recovery, which a DiskFull must not fail, and before any client could slip past a fault.
        await self.faults.fetch()
        await self.sockets.listen(listeners)

    async def stop(self) -> None:
        await self.sockets.listen(())
        await self.broker.close()


def wire_broker(
    launch: BrokerLaunch,
    clock: Clock,
    chance: random.Random,
    bus_transport: Transport,
    files: Files,
    links: LinkTransport,
) -> BrokerServer:
    tasks = Tasks()
    bus = Bus(bus_transport, clock, tasks)
    environment = Environment(launch.broker_id, clock, tasks, chance, bus, BrokerConfig.resolve())
    files = FillableFiles(files)
    links = SlowTransport(links, clock.liveness)
    broker = Broker(
        environment,
        files,
        links,
        address=launch.address,
        storage_dir=launch.storage_dir,
        durable=launch.durable,
    )
    faults = ArmedFaults(environment, files, links)
    disturbances = BrokerDisturbances(broker)
    monitor = Monitor(broker)
    dispatcher = Dispatcher(faults, monitor)
    connections = Connections(broker, dispatcher, faults.late)
    sockets = SocketServer(connections)

    def set_faults(call: SetFaults) -> None:
        earlier = faults.on_fetches
        faults.replace(call.armed)
        # A waiting fetch would slip past a new limit, or sleep on though its partition is no longer held.
        if faults.on_fetches != earlier:
            connections.end_long_polls()

    async def drop_connections(call: DropConnections) -> None:
        await connections.drop_all()
        if broker.quotas:  # A reset keeps the quotas that the cluster started with, but no debts.
            broker.quotas.forget_usage()

    # The table of routes: every call that a broker answers on the bus.
    # From the controller:
    bus.serve(MetadataChanged, broker.session.on_metadata_changed)
    bus.serve(CatchUp, lambda call: broker.session.catch_up(call.version))
    bus.serve(GetLogEnds, broker.log_ends)
    # From other brokers:
    bus.serve(CheckReplica, broker.replicas.mender.check_replica)
    bus.serve(WriteMarkers, broker.transactions.marker_writer.write)
    bus.serve(ConfirmPartition, broker.transactions.confirm_partition)
    bus.serve(UseShareState, lambda call: broker.share.coordinator.use_state(call))
    bus.serve(GetHighWatermarks, lambda call: broker.share.high_watermarks(call))
    bus.serve(AppendDeadLetters, lambda call: broker.share.dead_letters.append(call))
    # From the supervisor:
    bus.serve(RunCleanup, broker.run_cleanup)
    bus.serve(BeginJump, lambda call: broker.time.begin_jump())
    bus.serve(TakeStep, broker.time.take_step)
    bus.serve(EndJump, lambda call: broker.time.end_jump())
    bus.serve(SetIsolated, broker.set_isolated)
    bus.serve(SetFaults, set_faults)
    bus.serve(DropConnections, drop_connections)
    bus.serve(HoldsGroups, lambda call: broker.groups.holds_groups())
    bus.serve(ListenAnew, lambda call: sockets.listen(call.listeners))
    bus.serve(disturbing.DisturbGroup, disturbances.disturb_group)
    bus.serve(disturbing.DisturbTransaction, disturbances.disturb_transaction)
    bus.serve(disturbing.GetCommits, disturbances.commits)
    bus.serve(disturbing.GetUncommittedReaders, disturbances.uncommitted_readers)
    bus.serve(disturbing.GetFirstOffset, monitor.first_offset)
    bus.serve(disturbing.StepBack, disturbances.step_back)
    bus.serve(disturbing.ListGroupIds, disturbances.group_ids)
    bus.serve(disturbing.ListTransactions, disturbances.transactions)
    bus.serve(GetReport, monitor.report)
    bus.serve(FindRecord, monitor.find_record)
    bus.serve(ReadTrace, monitor.tracer.read)
    bus.serve(ForgetObservations, lambda call: monitor.forget())
    return BrokerServer(broker, faults, dispatcher, sockets)
