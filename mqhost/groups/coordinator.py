"""One broker's group coordinator: it runs each request on the partition that holds its group."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from mqhost.coordinator.runtime import CoordinatorRuntime
from mqhost.coordinator.shard import Producer
from mqhost.environment import Environment
from mqhost.groups.group import Group
from mqhost.groups.state_machine import GroupStateMachine
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import OFFSETS_TOPIC
from mqhost.observe.snapshot import GroupInfo, GroupOffset
from mqhost.protocol.messages.list_groups import ListedGroup
from mqhost.replication.manager import ReplicaManager
from mqhost.security.acls import ACLS

T = TypeVar("T")


class GroupCoordinator:
    def __init__(self, environment: Environment, replicas: ReplicaManager) -> None:
        self.runtime = CoordinatorRuntime(
            environment, replicas, OFFSETS_TOPIC, lambda shard: GroupStateMachine(environment)
        )

    def apply(self, delta: Delta) -> None:
        self.runtime.apply(delta)
        if delta.resized_topics or delta.deleted_topics or delta.touches(ACLS):
            for shard in self.runtime.shards.values():
                shard.run_in_background(lambda machine: machine.on_topics_changed(delta))

    async def run(
        self, group_id: str, action: Callable[[GroupStateMachine], T], transaction: Producer | None = None
    ) -> T:
        return await self.runtime.shard_for(group_id).run(action, transaction)

    async def run_or_park(self, group_id: str, action: Callable[[GroupStateMachine, int], T | None]) -> T:
        """For a request that may wait for other members. If the action returns None, a decision
        answers the request later, by the ticket that the action was given.
        """
        shard = self.runtime.shard_for(group_id)
        ticket, parked = shard.park()
        try:
            reply = await shard.run(lambda machine: action(machine, ticket))
            return cast(T, await parked) if reply is None else reply
        finally:
            if not parked.cancel() and not parked.cancelled():
                parked.exception()  # Otherwise asyncio logs an exception that nobody retrieved.

    async def list_groups(self) -> list[ListedGroup]:
        by_shard = await self.runtime.run_on_every_shard(GroupStateMachine.list_groups)
        return [group for groups in by_shard for group in groups]

    def holds_groups(self) -> bool:
        return any(shard.state.groups for shard in self.runtime.shards.values())

    def summaries(self) -> list[GroupInfo]:
        for shard in self.runtime.loaded_shards():
            shard.catch_up()  # Otherwise the offsets of a committed transaction would not show yet.
        return [
            _summary(group) for shard in self.runtime.loaded_shards() for group in shard.state.groups.values()
        ]

    def type_of(self, group_id: str) -> str | None:
        group = self.runtime.shard_for(group_id).state.groups.get(group_id)
        return group.TYPE if group else None

    def find(self, group_id: str) -> Group[Any] | None:
        """None also if another broker coordinates it."""
        shard = self.runtime.shards.get(self.runtime.partition_for(group_id))
        return shard.state.groups.get(group_id) if shard else None

    def member_count(self, group_id: str) -> int:
        group = self.find(group_id)
        return len(group.members) if group else 0


def _summary(group: Group[Any]) -> GroupInfo:
    """A group as snapshots and the dashboard show it."""
    committed = tuple(
        GroupOffset(*partition, commit.value.offset)
        for partition, commit in group.store.offsets.committed(group.id).items()
        if commit.value.offset >= 0
    )
    members = tuple(group.member_summaries())
    return GroupInfo(group.id, str(group.state), group.TYPE, group.epoch, members, committed, group.assignor)
