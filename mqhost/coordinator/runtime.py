"""Which broker is the coordinator of a group or a transaction, and how that role moves.

No broker is elected as a coordinator. A key, such as a group id, hashes to one partition of an
internal topic, and the leader of that partition coordinates the key. When the leadership moves, the
old leader drops its shard and replies NOT_COORDINATOR. The new leader replies
COORDINATOR_LOAD_IN_PROGRESS until it has replayed the partition. Clients retry after both.

Invariant: this broker has one shard for each partition that it leads, made in the current leader epoch.
"""

import asyncio
from collections.abc import Callable
from typing import Generic

from mqhost.clock import Progress, Step
from mqhost.coordinator.partitioning import partition_for
from mqhost.coordinator.shard import S, Shard, T
from mqhost.environment import Environment
from mqhost.metadata.image import Delta
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication.manager import ReplicaManager


class CoordinatorRuntime(Generic[S]):
    def __init__(
        self,
        environment: Environment,
        replicas: ReplicaManager,
        topic: str,
        new_state: Callable[[Shard[S]], S],
    ) -> None:
        self.shards: dict[int, Shard[S]] = {}
        self._environment = environment
        self._replicas = replicas
        self._topic = topic
        self._new_state = new_state
        environment.clock.kafka.on_step(self._take_step)

    def partition_for(self, key: str) -> int:
        topic = self._environment.image.topics.get(self._topic)
        if topic is None:
            raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
        return partition_for(key, len(topic.partitions))

    def shard_for(self, key: str) -> Shard[S]:
        shard = self.shards.get(self.partition_for(key))
        if shard is None:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        if not shard.is_loaded:
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
        return shard

    async def run_on_every_shard(self, action: Callable[[S], T]) -> list[T]:
        replies = []
        for shard in list(self.shards.values()):
            if not shard.is_loaded:
                raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
            try:
                replies.append(await shard.run(action))
            except ApiError as error:
                if error.code is not ErrorCode.NOT_COORDINATOR:  # The shard has moved to another broker.
                    raise
        return replies

    def apply(self, delta: Delta) -> None:
        """Follow leadership. Call it after the replicas have applied the same change."""
        if not delta.deleted_topics and not any(topic == self._topic for topic, _ in delta.partitions):
            return
        led = {r.log.partition: r for r in self._replicas.of_topic(self._topic) if r.leader is not None}
        for partition, shard in list(self.shards.items()):
            if led.get(partition) is not shard.replica or shard.replica.state.leader_epoch != shard.epoch:
                self.shards.pop(partition).unload()
        for partition, replica in led.items():
            if partition not in self.shards:
                self.shards[partition] = Shard(self._environment, replica, self._new_state)

    async def _take_step(self, step: Step) -> Progress:
        return Progress.of(await asyncio.gather(*(shard.take_step(step) for shard in self.loaded_shards())))

    def loaded_shards(self) -> list[Shard[S]]:
        return [shard for shard in self.shards.values() if shard.is_loaded]

    async def wait_until_loaded(self) -> None:
        if loading := [shard.loading for shard in self.shards.values() if not shard.loading.done()]:
            await asyncio.wait(loading)
