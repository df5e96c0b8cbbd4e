"""A broker's side of the disturbances that `supervisor/disturbances.py` directs."""

from dataclasses import replace

from mqhost.broker.broker import Broker
from mqhost.bus.messages.disturbances import (
    Disturbed,
    DisturbGroup,
    DisturbTransaction,
    GetCommits,
    GetUncommittedReaders,
    ListGroupIds,
    ListTransactions,
    PartitionOffset,
    PartitionReader,
    StepBack,
)
from mqhost.coordinator.state_machine import StateMachine
from mqhost.disk.last_records import start_of_last_records
from mqhost.groups import disturbances as on_groups
from mqhost.groups.group import GroupStore
from mqhost.observe.events import Event
from mqhost.observe.snapshot import TransactionInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.transactions import disturbances as on_transactions
from mqhost.transactions.state_machine import TransactionStateMachine
from mqhost.transactions.transaction import ENDING

_MARKER_CHECK_MS = 2
_MARKER_PATIENCE_MS = 10_000


class BrokerDisturbances:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def disturb_group(self, call: DisturbGroup) -> Disturbed:
        def decide(store: GroupStore) -> Disturbed:
            group, evicted = store.group(call.group), []
            match call.action:
                case "rebalance":
                    on_groups.rebalance(group, call.cause)
                case "evict":
                    evicted = on_groups.evict(group, call.members, call.cause)
                case "evict_if_settled":
                    evicted = on_groups.evict_if_settled(group, call.members, call.cause)
                case "rewind":
                    evicted = on_groups.rewind(group, call.offsets, call.cause)
            return Disturbed(self._take_events(store), evicted)

        shard = self._broker.groups.runtime.shard_for(call.group)
        shard.check_writable()
        return await shard.run(decide)

    async def commits(self, call: GetCommits) -> list[PartitionOffset]:
        found = await self._broker.groups.run(
            call.group, lambda store: on_groups.commits(store.group(call.group))
        )
        return [PartitionOffset(*each) for each in found]

    async def uncommitted_readers(self, call: GetUncommittedReaders) -> list[PartitionReader]:
        def find(store: GroupStore) -> list[PartitionReader]:
            return [
                PartitionReader(member.client_id, *key)
                for member in store.group(call.group).member_summaries()
                for key in member.assignment
                if key not in store.offsets.committed(call.group) and store.image.partition(*key)
            ]

        return await self._broker.groups.run(call.group, find)

    async def group_ids(self, call: ListGroupIds) -> list[str]:
        return [group.group_id for group in await self._broker.groups.list_groups()]

    async def step_back(self, call: StepBack) -> int:
        replica = self._broker.replicas.find_leader(call.end.topic, call.end.partition)
        try:
            return await start_of_last_records(replica.log, call.end.offset, call.count)
        except OSError as error:
            raise self._broker.replicas.alarm.refusal(replica.key, error, "read") from None

    async def disturb_transaction(self, call: DisturbTransaction) -> Disturbed:
        """Reply only when the markers are written, so that `read_committed` consumers have moved on."""
        step = on_transactions.abort if call.action == "abort" else on_transactions.fence
        shard = self._broker.transactions.runtime.shard_for(call.transactional_id)
        events: list[Event] = []

        def decide(machine: TransactionStateMachine) -> bool:
            is_done = step(machine, call.transactional_id, call.cause)
            events.extend(self._take_events(machine))
            return is_done

        is_done = False
        while not is_done:
            shard.check_writable()
            is_done = await shard.run(decide)
            await self._wait_for_markers(call.transactional_id, events)
        return Disturbed(events)

    async def _wait_for_markers(self, transactional_id: str, events: list[Event]) -> None:
        environment, transactions = self._broker.environment, self._broker.transactions
        deadline_ms = environment.clock.liveness.now_ms() + _MARKER_PATIENCE_MS
        while True:
            try:
                current = await transactions.describe(transactional_id)
            except ApiError:  # The outcome is stored, so the next coordinator writes the markers.
                return
            if current is None or current.state not in ENDING:
                return
            if environment.clock.liveness.now_ms() > deadline_ms:
                for event in events:
                    environment.emit(event)
                raise ApiError(
                    ErrorCode.CONCURRENT_TRANSACTIONS,
                    f"Transaction '{transactional_id}' is in {current.state.word}, but its markers are not "
                    "written yet. They will be once its partitions have leaders and enough replicas.",
                )
            await environment.clock.liveness.sleep(_MARKER_CHECK_MS)

    async def transactions(self, call: ListTransactions) -> list[TransactionInfo]:
        return [
            TransactionInfo(
                transactional_id,
                each.state.word,
                *each.producer,
                each.started_ms,
                each.timeout_ms,
                each.partitions,
                self._broker.environment.broker_id,
            )
            for transactional_id, each in (await self._broker.transactions.list_transactions()).items()
        ]

    def _take_events(self, machine: StateMachine) -> list[Event]:
        events, machine.decision.events = machine.decision.events, []
        return [replace(event, broker=self._broker.environment.broker_id) for event in events]
