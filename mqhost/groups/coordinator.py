"""One broker's group coordinator: it runs each request on the partition that holds its group."""

from collections.abc import Callable
from typing import TypeVar, cast

from mqhost.coordinator.runtime import CoordinatorRuntime
from mqhost.coordinator.shard import Producer, Shard
from mqhost.environment import Environment
from mqhost.groups.admin import list_groups
from mqhost.groups.machine import GroupMachine
from mqhost.groups.summary import summarize
from mqhost.groups.turn import Turn
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import OFFSETS_TOPIC
from mqhost.observe.snapshot import GroupInfo
from mqhost.protocol.messages.list_groups import ListedGroup
from mqhost.replication.manager import ReplicaManager
from mqhost.security.acls import ACLS

T = TypeVar("T")


class GroupCoordinator:
    def __init__(self, environment: Environment, replicas: ReplicaManager) -> None:
        self._environment = environment
        self.runtime: CoordinatorRuntime[GroupMachine] = CoordinatorRuntime(
            environment, replicas, OFFSETS_TOPIC, lambda shard: GroupMachine(environment)
        )

    def apply(self, delta: Delta) -> None:
        self.runtime.apply(delta)
        if delta.resized_topics or delta.deleted_topics or delta.touches(ACLS):
            for shard in self.runtime.shards.values():
                shard.run_in_background(lambda machine, now: machine.on_metadata(now, delta))

    async def run(self, group_id: str, action: Callable[[Turn], T], transaction: Producer | None = None) -> T:
        return await _run(self.runtime.shard_for(group_id), action, transaction)

    async def run_or_park(self, group_id: str, action: Callable[[Turn, int], T | None]) -> T:
        """The action gets a ticket. If it returns None, some decision will reply to that ticket."""
        shard = self.runtime.shard_for(group_id)
        ticket, parked = shard.park()
        try:
            reply = await _run(shard, lambda turn: action(turn, ticket))
            return cast(T, await parked) if reply is None else reply
        finally:
            if not parked.cancel() and not parked.cancelled():
                parked.exception()  # Else asyncio would report it as lost.

    async def list_groups(self) -> list[ListedGroup]:
        by_shard = await self.runtime.ask_each(lambda shard: _run(shard, list_groups))
        return [group for groups in by_shard for group in groups]

    def summaries(self) -> list[GroupInfo]:
        summaries = []
        for shard in self.runtime.shards.values():
            if shard.is_loaded:
                shard.catch_up()
                store, image = shard.state.store, self._environment.image
                summaries += [summarize(group, store.offsets, image) for group in store.groups.values()]
        return summaries

    def member_count(self, group_id: str) -> int:
        shard = self.runtime.shards.get(self.runtime.partition_for(group_id))
        group = shard.state.store.groups.get(group_id) if shard else None
        return len(group.members) if group else 0


async def _run(
    shard: Shard[GroupMachine], action: Callable[[Turn], T], transaction: Producer | None = None
) -> T:
    return await shard.run(lambda machine, now: machine.decide(now, action), transaction)
