"""Things that a test makes happen to groups, transactions and leaders.

The supervisor finds the broker that is in charge, asks it, and follows if that role moves meanwhile. A call
returns once the new state is committed. It never waits for a client to notice: a test may poll its consumer
on the very thread that made the call.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

from mqhost.bus.calls import Call, NoReplyError
from mqhost.bus.messages import disturbances as calls
from mqhost.bus.messages.disturbances import Disturbed, DisturbGroup, DisturbTransaction, PartitionOffset
from mqhost.clock import Clock
from mqhost.controller.controller import Controller
from mqhost.controller.decision import Decision
from mqhost.controller.partition_changes import change_partition, listed
from mqhost.coordinator.partitioning import partition_for
from mqhost.errors import MqhostError
from mqhost.metadata.nodes import NO_LEADER, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, TopicPartition
from mqhost.observe.snapshot import TransactionInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.supervisor.brokers import Brokers
from mqhost.text import did_you_mean

R = TypeVar("R")

_PATIENCE_MS = 12_000  # Long enough for a silent broker to be fenced and replaced.
_REPLY_TIMEOUT_MS = 15_000
_RETRY_MS = 20
_UNSETTLED = (
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)


class Disturbances:
    def __init__(self, controller: Controller, brokers: Brokers, clock: Clock) -> None:
        self._controller = controller
        self._brokers = brokers
        self._clock = clock

    # Groups

    async def rebalance(self, call: calls.RebalanceGroup) -> None:
        self._record(await self._ask_group(DisturbGroup(call.group, "rebalance", call.cause)))

    async def evict(self, call: calls.EvictMembers) -> list[str]:
        done = await self._ask_group(
            DisturbGroup(
                call.group,
                "evict_if_settled" if call.only_settled else "evict",
                call.cause,
                tuple(call.members),
            )
        )
        self._record(done)
        return done.evicted

    async def redeliver(self, call: calls.Redeliver) -> list[PartitionOffset]:
        # First, so that a partition that gets its first commit meanwhile is in both lists, not in neither.
        uncommitted = await self._first_offsets(call.group)
        commits: list[PartitionOffset] = await self._ask_group(calls.GetCommits(call.group))
        commits = [each for each in commits if self._controller.image.partition(each.topic, each.partition)]
        starts = await asyncio.gather(
            *(self._ask_leader(each[:2], calls.StepBack(each, call.count), "records") for each in commits)
        )
        offsets = [
            each._replace(offset=start)
            for each, start in zip(commits, starts, strict=True)
            if start < each.offset
        ]
        committed = {each[:2] for each in commits}
        offsets = sorted(offsets + [each for each in uncommitted if each[:2] not in committed])
        self._record(
            await self._ask_group(DisturbGroup(call.group, "rewind", call.cause, (), tuple(offsets)))
        )
        return offsets

    async def _first_offsets(self, group: str) -> list[PartitionOffset]:
        """Where members began, in partitions with no commit yet. With auto.offset.reset=latest, an evicted
        member would otherwise come back at the end, and get nothing again.
        """
        readers = await self._ask_group(calls.GetUncommittedReaders(group))
        firsts = await asyncio.gather(
            *(self._ask_leader(each[1:], calls.GetFirstOffset(each), "records") for each in readers)
        )
        return [
            PartitionOffset(each.topic, each.partition, first)
            for each, first in zip(readers, firsts, strict=True)
            if first is not None
        ]

    async def _ask_group(self, call: Call[R]) -> R:
        group: str = vars(call)["group"]  # Every call to a group's coordinator has this field.
        try:
            return await self._ask_leader(self._partition_of(OFFSETS_TOPIC, group), call, f"group '{group}'")
        except ApiError as error:
            if error.code is not ErrorCode.GROUP_ID_NOT_FOUND:
                raise MqhostError(error.message or error.code.name) from None
        known = await self._ask_all(calls.ListGroupIds())
        advice = did_you_mean(group, known, "Wait until a consumer has joined it.")
        raise MqhostError(f"There is no group '{group}'. {advice}")

    # Transactions

    async def abort(self, call: calls.AbortTransaction) -> None:
        await self._disturb_transaction(DisturbTransaction(call.transactional_id, "abort", call.cause))

    async def fence(self, call: calls.FenceProducer) -> None:
        await self._disturb_transaction(DisturbTransaction(call.transactional_id, "fence", call.cause))

    async def transactions(self, call: calls.ListTransactions) -> list[TransactionInfo]:
        return sorted(await self._ask_all(call), key=lambda each: each.transactional_id)

    async def _disturb_transaction(self, call: DisturbTransaction) -> None:
        name = call.transactional_id
        key = self._partition_of(TRANSACTIONS_TOPIC, name)
        try:
            return self._record(await self._ask_leader(key, call, f"transactional id '{name}'"))
        except ApiError as error:
            if error.code is not ErrorCode.TRANSACTIONAL_ID_NOT_FOUND:
                raise MqhostError(error.message or error.code.name) from None
        known = [each.transactional_id for each in await self._ask_all(calls.ListTransactions())]
        advice = did_you_mean(name, known, "Wait until a producer has initialised its transactions.")
        raise MqhostError(f"There is no transactional id '{name}'. {advice}")

    # Leaders

    async def move_leaders(self, call: calls.MoveLeaders) -> list[int]:
        self._controller.require_running()
        reachable = {broker.id for broker in self._brokers if broker.is_serving}
        return await self._controller.decide(_move_leaders, call, reachable)

    async def move_coordinator(self, call: calls.MoveCoordinator) -> int:
        key = self._partition_of(OFFSETS_TOPIC if call.of == "group" else TRANSACTIONS_TOPIC, call.key)
        (leader,) = await self.move_leaders(calls.MoveLeaders([key], call.cause))
        return leader

    # Reaching brokers

    def _partition_of(self, topic: str, key: str) -> TopicPartition:
        if topic not in self._controller.image.topics:
            raise MqhostError(f"There is no coordinator, as the cluster has no topic {topic}.")
        return topic, partition_for(key, len(self._controller.image.topics[topic].partitions))

    async def _ask_leader(self, key: TopicPartition, call: Call[R], subject: str) -> R:
        deadline_ms = self._clock.liveness.now_ms() + _PATIENCE_MS
        while True:
            state = self._controller.image.partition(*key)
            broker = self._brokers.by_id.get(state.leader) if state else None
            if broker is None:
                problem = "has no leader"
            elif broker.state != "up":
                problem = f"is led by broker {broker.id}, which is {broker.state}"
            else:
                try:
                    return await broker.ask(call, _REPLY_TIMEOUT_MS)
                except NoReplyError:
                    problem = f"is led by broker {broker.id}, which did not answer"
                except ApiError as error:
                    if error.code not in _UNSETTLED:
                        raise
                    problem = f"is not ready ({error.code.name})"
            if self._clock.liveness.now_ms() > deadline_ms:
                raise MqhostError(
                    f"Cannot reach {subject}: {key[0]}-{key[1]} {problem}. Mend the brokers first."
                )
            await self._clock.liveness.sleep(_RETRY_MS)

    async def _ask_all(self, call: Call[list[R]]) -> list[R]:
        """What the brokers that are up know together."""
        found: list[R] = []
        for broker in self._brokers:
            if broker.state == "up":
                with suppress(ApiError, NoReplyError):  # It is loading a coordinator, or has just ended.
                    found += await broker.ask(call)
        return found

    def _record(self, done: Disturbed) -> None:
        for event in done.events:
            self._controller.history.record(event)


def _move_leaders(decision: Decision, call: calls.MoveLeaders, reachable: set[int]) -> list[int]:
    leaders = []
    for key in call.partitions:
        state, name = decision.partition(key), f"{key[0]}-{key[1]}"
        if state is None:
            raise MqhostError(f"There is no partition {name}.")
        if state.leader == NO_LEADER:
            raise MqhostError(f"{name} has no leader. Start one of its brokers: {listed(state.replicas)}.")
        able = [
            each for each in _after(state.leader, state.replicas) if each in state.isr and each in reachable
        ]
        if call.to is not None and call.to not in (state.leader, *able):
            raise MqhostError(
                f"Broker {call.to} cannot lead {name}: it must be up, and in the ISR {listed(state.isr)}."
            )
        if call.to is None and not able:
            why = (
                "it has only one replica"
                if len(state.replicas) == 1
                else "no other replica is up and in sync"
            )
            raise MqhostError(f"Cannot move the leader of {name}: {why}.")
        leaders.append(able[0] if call.to is None else call.to)
        change_partition(decision, key, state._replace(leader=leaders[-1]), call.cause)
    return leaders


def _after(leader: int, replicas: tuple[int, ...]) -> Iterable[int]:
    """The other replicas in a ring, so that repeated moves visit each."""
    place = replicas.index(leader)
    return replicas[place + 1 :] + replicas[:place]
