"""The parts of the controller process, how they are joined, and which of them answers each call.

`controller_proc.py` passes real seams and the simulation passes simulated ones, so both run this wiring.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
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
from mqhost.controller.controller import Controller, Store
from mqhost.controller.draft import Draft
from mqhost.controller.losses import Losses
from mqhost.controller.service import ControllerService, write_nodes
from mqhost.disk.files import Files
from mqhost.supervisor.failures import Failures
from mqhost.supervisor.faults import Faults
from mqhost.supervisor.forkserver import Forkserver
from mqhost.supervisor.lifecycle import Lifecycle
from mqhost.supervisor.new_ports import PortMover
from mqhost.supervisor.observer import Observer
from mqhost.supervisor.processes import Supervisor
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
    service: ControllerService
    supervisor: Supervisor
    lifecycle: Lifecycle
    failures: Failures


def wire(seams: Seams) -> Parts:
    tasks = Tasks()
    bus = Bus(seams.transport, seams.clock, tasks)
    controller = Controller(seams.store, bus, seams.clock, tasks, seams.random)
    service = ControllerService(controller, Losses(seams.files, seams.location.storage_dir))
    supervisor = Supervisor(
        service, seams.forkserver, seams.location, storage_inode=seams.storage_inode, durable=seams.durable
    )
    lifecycle = Lifecycle(service, supervisor)
    failures, faults = Failures(service, supervisor), Faults(controller, supervisor)
    observer = Observer(controller, supervisor, seams.location.data_dir)
    resetter = Resetter(controller, supervisor, lifecycle, failures, faults, observer)
    sessions = service.sessions

    def decided_by(rule: Callable[[Draft, Any], object], *, wait: bool = True) -> Callable[[Any], object]:
        return lambda call: controller.decide(lambda draft: rule(draft, call), wait_for_brokers=wait)

    routes: dict[type[Call[Any]], Callable[[Any], object]] = {
        # What Kafka's controller answers.
        RegisterBroker: sessions.register,
        BrokerHeartbeat: sessions.heartbeat,
        GetMetadataVersions: sessions.metadata_versions,
        GetFullCopy: lambda call: controller.full_copy(),
        AlterIsr: decided_by(isr.alter_isr, wait=False),
        GiveUpReplica: decided_by(damaged_replicas.give_up_replica),
        ElectLeaders: service.leadership.elect,
        CreateTopics: decided_by(
            lambda draft, call: topics.TopicChanges(draft, seams.random).create_topics(call)
        ),
        CreatePartitions: decided_by(
            lambda draft, call: topics.TopicChanges(draft, seams.random).create_partitions(call)
        ),
        DeleteTopics: service.delete_topics,
        Reassign: decided_by(reassignments.reassign),
        WriteNodes: decided_by(write_nodes),
        # Running the cluster.
        ApplySpec: lambda call: lifecycle.apply(call.spec),
        AddBroker: lifecycle.add_broker,
        RemoveBroker: lambda call: lifecycle.remove_broker(call.broker_id),
        BalancePartitions: lifecycle.balance,
        RunCleanup: lifecycle.run_cleanup,
        Reset: resetter.on_reset,
        MoveToNewPorts: PortMover(controller, supervisor).move,
        Detach: lambda call: seams.detach(),
        # Breaking it.
        ActOnBroker: failures.act,
        SetControllerPaused: failures.set_controller_paused,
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
    return Parts(controller, service, supervisor, lifecycle, failures)
