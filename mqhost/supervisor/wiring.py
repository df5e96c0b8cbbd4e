"""The parts of the controller process, how they are joined, and which of them answers each call.

`controller_proc.py` passes real seams and the simulation passes simulated ones, so both run this wiring.
"""

import random
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from mqhost.bus.bus import Bus, Transport
from mqhost.bus.calls import Call
from mqhost.bus.locator import Location
from mqhost.bus.messages.controller import (
    AlterIsr,
    BrokerHeartbeat,
    CreatePartitions,
    CreateTopics,
    DeleteTopics,
    ElectLeaders,
    GetFullCopy,
    GetMetadataVersions,
    GiveUpReplica,
    Outcome,
    Reassign,
    RecordEvent,
    RegisterBroker,
    WriteNodes,
)
from mqhost.bus.messages.faults import AddFault, ClaimHits, ClearFaults, GetFaultHits, GetFaults
from mqhost.bus.messages.observer import ForgetObservations, GetSnapshot, GetSnapshotUpdate, RecordsFlowing
from mqhost.bus.messages.supervisor import (
    ActOnBroker,
    AddBroker,
    ApplySpec,
    BalancePartitions,
    Detach,
    GetEvents,
    MoveToNewPorts,
    RemoveBroker,
    Reset,
    RunCleanup,
    SetControllerPaused,
)
from mqhost.bus.messages.trace import ReadTrace
from mqhost.clock import Clock
from mqhost.controller import damaged_replicas, isr, reassignments, topics
from mqhost.controller.broker_registration import BrokerSessions
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision, write_nodes
from mqhost.controller.lost_offsets import describe_loss
from mqhost.controller.preferred_leaders import PreferredLeaders
from mqhost.controller.store import Store
from mqhost.controller.unclean_recovery import UncleanRecovery
from mqhost.disk.files import Files
from mqhost.errors import MqhostError
from mqhost.supervisor.baseline import Baseline
from mqhost.supervisor.broker_actions import BrokerActions
from mqhost.supervisor.brokers import BrokerHost, Brokers
from mqhost.supervisor.earlier_runs import EarlierRuns
from mqhost.supervisor.faults import Faults
from mqhost.supervisor.forkserver import Forkserver
from mqhost.supervisor.lifecycle import Lifecycle
from mqhost.supervisor.new_ports import PortMover
from mqhost.supervisor.observer import Observer
from mqhost.supervisor.reset import Resetter
from mqhost.tasks import Tasks


@dataclass(frozen=True, kw_only=True)
class Seams:
    """Everything by which the controller process touches the machine."""

    store: Store
    transport: Transport
    clock: Clock
    random: random.Random
    files: Files
    forkserver: Forkserver
    location: Location
    storage_inode: int
    durable: bool
    detach: Callable[[], None]


@dataclass(frozen=True)
class Parts:
    controller: Controller
    brokers: Brokers
    lifecycle: Lifecycle
    actions: BrokerActions
    # Ticks until it is cancelled. It calls its argument on each tick, even while the controller is paused.
    run: Callable[[Callable[[], None]], Coroutine[Any, Any, None]]


def wire(seams: Seams) -> Parts:
    clock, tasks, location = seams.clock, Tasks(), seams.location
    bus = Bus(seams.transport, clock, tasks)

    controller = Controller(seams.store, bus, clock, tasks, seams.random)
    sessions = BrokerSessions(controller, bus, clock, tasks)
    recovery = UncleanRecovery(controller, tasks, partial(describe_loss, seams.files, location.storage_dir))
    preferred_leaders = PreferredLeaders(controller, clock)

    brokers = Brokers(
        BrokerHost(
            controller,
            sessions,
            bus,
            clock,
            tasks,
            seams.random,
            seams.forkserver,
            location,
            seams.storage_inode,
            seams.durable,
        )
    )
    baseline, earlier_runs = Baseline(controller.image), EarlierRuns(controller)
    lifecycle = Lifecycle(
        controller, sessions, recovery, brokers, baseline, earlier_runs, clock, location.storage_dir
    )
    actions = BrokerActions(controller, recovery, brokers)
    faults = Faults(controller.history, brokers, tasks, seams.random)
    observer = Observer(controller, brokers, bus, clock, tasks, location.data_dir)
    resetter = Resetter(controller, brokers, lifecycle, actions, faults, observer, baseline, earlier_runs)

    async def tick() -> None:
        with suppress(MqhostError):  # The store is failing, which is an event already.
            await sessions.expire()
            recovery.start_attempt()
            await preferred_leaders.on_tick()

    async def run(on_tick: Callable[[], None]) -> None:
        while True:
            interval_ms = min(controller.config.broker_heartbeat_interval_ms, 500)
            clock.longest_gap_ms = 2 * interval_ms
            await clock.liveness.sleep_until_tick(interval_ms)
            on_tick()
            if not controller.is_paused:
                tasks.spawn(tick())

    async def delete_topics(call: DeleteTopics) -> list[Outcome]:
        outcomes = await controller.decide(lambda decision: topics.delete_topics(decision, call))
        await controller.decide(
            topics.create_internal_topics
        )  # Kafka lets them be deleted, and remakes them.
        return outcomes

    def decided_by(rule: Callable[[Decision, Any], object], *, wait: bool = True) -> Callable[[Any], object]:
        return lambda call: controller.decide(lambda decision: rule(decision, call), wait_for_brokers=wait)

    routes: dict[type[Call[Any]], Callable[[Any], object]] = {
        # What Kafka's controller answers.
        RegisterBroker: sessions.register,
        BrokerHeartbeat: sessions.heartbeat,
        GetMetadataVersions: sessions.metadata_versions,
        GetFullCopy: lambda call: controller.full_copy(),
        AlterIsr: decided_by(isr.alter_isr, wait=False),
        GiveUpReplica: decided_by(damaged_replicas.give_up_replica),
        ElectLeaders: lambda call: recovery.force(call) if call.unclean else preferred_leaders.elect(call),
        CreateTopics: decided_by(topics.create_topics),
        CreatePartitions: decided_by(topics.create_partitions),
        DeleteTopics: delete_topics,
        Reassign: decided_by(reassignments.reassign),
        WriteNodes: decided_by(write_nodes),
        # Running the cluster.
        ApplySpec: lambda call: lifecycle.apply(call.spec),
        AddBroker: lambda call: lifecycle.add_broker(),
        RemoveBroker: lambda call: lifecycle.remove_broker(call.broker_id),
        BalancePartitions: lambda call: preferred_leaders.balance(),
        RunCleanup: lifecycle.run_cleanup,
        Reset: resetter.on_reset,
        MoveToNewPorts: PortMover(controller, brokers).move,
        Detach: lambda call: seams.detach(),
        # Breaking it.
        ActOnBroker: lambda call: actions.act(call.broker_id, call.action),
        SetControllerPaused: lambda call: actions.set_controller_paused(call.paused),
        AddFault: faults.add,
        ClearFaults: faults.clear,
        ClaimHits: faults.claim,
        GetFaults: lambda call: faults.current(),
        GetFaultHits: faults.hits,
        # Watching it.
        RecordEvent: lambda call: controller.history.record(call.event),
        GetEvents: lambda call: controller.history.after(call.after_number, call.wait_ms),
        GetSnapshot: observer.get_snapshot,
        GetSnapshotUpdate: observer.get_update,
        RecordsFlowing: observer.on_records_flowing,
        ForgetObservations: lambda call: observer.forget(),
        ReadTrace: observer.read_trace,
    }
    for kind, handler in routes.items():
        bus.serve(kind, handler)
    return Parts(controller, brokers, lifecycle, actions, run)
