"""The parts of the controller process, how they are joined, and which of them answers each call.

`run.py` passes real seams and the simulation passes simulated ones, so both run this wiring.
"""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from mqhost.bus.bus import Bus
from mqhost.bus.calls import Call
from mqhost.bus.messages import controller as to_controller
from mqhost.bus.messages import disturbances as disturbing
from mqhost.bus.messages import supervisor as to_supervisor
from mqhost.bus.messages.faults import (
    AddFault,
    ClaimHits,
    ClearFaults,
    GetFaultHits,
    GetFaults,
    GetUnhitFaults,
    NearMiss,
)
from mqhost.bus.messages.gate import SetGate
from mqhost.bus.messages.observer import ForgetObservations, GetSnapshot, GetSnapshotUpdate, RecordsFlowing
from mqhost.bus.messages.schema_registry import GetCredentials, LocateSchemas, RegistryListens
from mqhost.bus.messages.time import AdvanceTime
from mqhost.bus.messages.trace import ReadTrace
from mqhost.controller import damaged_replicas, isr, reassignments, topics
from mqhost.controller.broker_registration import BrokerSessions
from mqhost.controller.controller import Controller
from mqhost.controller.decision import write_nodes
from mqhost.controller.lost_offsets import describe_loss
from mqhost.controller.preferred_leaders import PreferredLeaders
from mqhost.controller.unclean_recovery import UncleanRecovery
from mqhost.errors import MqhostError
from mqhost.supervisor.baseline import Baseline
from mqhost.supervisor.broker_actions import BrokerActions
from mqhost.supervisor.brokers import BrokerHost, Brokers
from mqhost.supervisor.disturbances import Disturbances
from mqhost.supervisor.earlier_runs import EarlierRuns
from mqhost.supervisor.faults import Faults
from mqhost.supervisor.lifecycle import Lifecycle
from mqhost.supervisor.mutation_quota import MutationQuota
from mqhost.supervisor.new_ports import PortMover
from mqhost.supervisor.observer import Observer
from mqhost.supervisor.reset import Resetter
from mqhost.supervisor.schema_registry import SchemaRegistry
from mqhost.supervisor.seams import Seams
from mqhost.supervisor.time_advance import TimeAdvancer
from mqhost.tasks import Tasks


@dataclass(frozen=True)
class Parts:
    controller: Controller
    brokers: Brokers
    registry: SchemaRegistry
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
    preferred = PreferredLeaders(controller, clock)

    host = BrokerHost(controller, sessions, bus, tasks, seams)
    brokers = Brokers(host)
    registry = SchemaRegistry(brokers, host)
    baseline, earlier_runs = Baseline(controller.image), EarlierRuns(controller)
    lifecycle = Lifecycle(
        controller, sessions, recovery, brokers, registry, baseline, earlier_runs, clock, location.storage_dir
    )
    actions = BrokerActions(controller, recovery, brokers)
    faults = Faults(controller.history, brokers, bus, tasks, seams.random, seams.clock)
    disturbances = Disturbances(controller, brokers, clock)
    observer = Observer(controller, brokers, registry, faults, tasks, seams)
    resetter = Resetter(
        controller, brokers, registry, lifecycle, actions, faults, observer, baseline, earlier_runs
    )
    advancer = TimeAdvancer(controller, brokers, lifecycle, observer, earlier_runs, clock, tasks)

    async def tick() -> None:
        with suppress(MqhostError):  # The store is failing, which is an event already.
            await sessions.expire()
            recovery.start_attempt()
            await preferred.on_tick()

    async def run(on_tick: Callable[[], None]) -> None:
        while True:
            interval_ms = min(controller.config.broker_heartbeat_interval_ms, 500)
            clock.longest_gap_ms = 2 * interval_ms
            await clock.liveness.sleep_until_tick(interval_ms)
            on_tick()
            if not controller.is_paused:
                tasks.spawn(tick())

    routes: dict[type[Call[Any]], Callable[[Any], object]] = {
        # What Kafka's controller answers.
        to_controller.RegisterBroker: sessions.register,
        to_controller.BrokerHeartbeat: sessions.heartbeat,
        to_controller.GetMetadataVersions: sessions.metadata_versions,
        to_controller.GetFullCopy: lambda call: controller.full_copy(),
        to_controller.AlterIsr: lambda call: controller.decide(isr.alter_isr, call, wait_for_brokers=False),
        to_controller.GiveUpReplica: lambda call: controller.decide(damaged_replicas.give_up_replica, call),
        to_controller.ElectLeaders: lambda call: (recovery if call.unclean else preferred).elect(call),
        to_controller.CreateTopics: partial(topics.create_in_batches, controller),
        to_controller.CreatePartitions: lambda call: controller.decide(topics.create_partitions, call),
        to_controller.DeleteTopics: partial(topics.delete_and_restore_internal, controller),
        to_controller.ChargeMutations: MutationQuota(controller, clock).charge,
        to_controller.Reassign: lambda call: controller.decide(reassignments.reassign, call),
        to_controller.WriteNodes: lambda call: controller.decide(write_nodes, call),
        # Running the cluster.
        to_supervisor.ApplySpec: lambda call: lifecycle.apply(call.spec),
        to_supervisor.AddBroker: lambda call: lifecycle.add_broker(),
        to_supervisor.RemoveBroker: lambda call: lifecycle.remove_broker(call.broker_id),
        to_supervisor.BalancePartitions: lambda call: preferred.balance(),
        to_supervisor.RunCleanup: lifecycle.run_cleanup,
        to_supervisor.Reset: resetter.on_reset,
        AdvanceTime: advancer.advance,
        to_supervisor.MoveToNewPorts: PortMover(controller, brokers, registry).move,
        to_supervisor.Detach: lambda call: seams.detach(),
        # What the Schema Registry asks.
        RegistryListens: registry.on_listening,
        LocateSchemas: registry.locate,
        GetCredentials: registry.credentials,
        # Breaking it.
        to_supervisor.ActOnBroker: lambda call: actions.act(call.broker_id, call.action),
        to_supervisor.SetControllerPaused: lambda call: actions.set_controller_paused(call.paused),
        AddFault: faults.add,
        ClearFaults: faults.clear,
        ClaimHits: faults.claim,
        GetFaults: lambda call: faults.current(),
        GetFaultHits: faults.hits,
        SetGate: faults.set_gate,
        GetUnhitFaults: faults.unhit,
        NearMiss: faults.on_near_miss,
        disturbing.RebalanceGroup: disturbances.rebalance,
        disturbing.EvictMembers: disturbances.evict,
        disturbing.Redeliver: disturbances.redeliver,
        disturbing.AbortTransaction: disturbances.abort,
        disturbing.FenceProducer: disturbances.fence,
        disturbing.MoveLeaders: disturbances.move_leaders,
        disturbing.MoveCoordinator: disturbances.move_coordinator,
        # Watching it.
        disturbing.ListTransactions: disturbances.transactions,
        to_controller.RecordEvent: lambda call: controller.history.record(call.event),
        to_supervisor.GetEvents: lambda call: controller.history.after(call.after_number, call.wait_ms),
        GetSnapshot: observer.get_snapshot,
        GetSnapshotUpdate: observer.get_update,
        RecordsFlowing: observer.on_records_flowing,
        ForgetObservations: lambda call: observer.forget(),
        ReadTrace: observer.read_trace,
    }
    for kind, handler in routes.items():
        bus.serve(kind, handler)
    return Parts(controller, brokers, registry, lifecycle, actions, run)
