"""One broker's share coordinator: it runs each operation on the partition that holds its share-partition."""

import asyncio
from contextlib import suppress
from functools import partial

from mqhost.bus.messages.share import StateAction, StateOperation, StateResult, UseShareState
from mqhost.coordinator.runtime import CoordinatorRuntime
from mqhost.coordinator.shard import Shard
from mqhost.environment import Environment
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import SHARE_STATE_TOPIC
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.share_key import coordinator_key
from mqhost.replication.manager import ReplicaManager
from mqhost.share.state_machine import ShareStateMachine

ShareShard = Shard[ShareStateMachine]


class ShareCoordinator:
    def __init__(self, environment: Environment, replicas: ReplicaManager) -> None:
        self.runtime = CoordinatorRuntime(environment, replicas, SHARE_STATE_TOPIC, self._new_state)
        self._environment = environment

    def _new_state(self, shard: ShareShard) -> ShareStateMachine:
        def start_pruning() -> None:
            self._environment.tasks.spawn(_prune(shard))

        return ShareStateMachine(self._environment, start_pruning)

    def apply(self, delta: Delta) -> None:
        self.runtime.apply(delta)
        if delta.deleted_topics:
            for shard in self.runtime.shards.values():
                shard.run_in_background(ShareStateMachine.forget_deleted_topics)

    async def use_state(self, call: UseShareState) -> list[StateResult]:
        """The operations of one shard share a decision, and so one append and one wait for the followers."""
        results: dict[int, StateResult] = {}
        by_shard: dict[ShareShard, dict[int, StateOperation]] = {}
        for place, each in enumerate(call.operations):
            try:
                shard = self.runtime.shard_for(coordinator_key(each.group_id, each.topic_id, each.partition))
                if each.action is not StateAction.SUMMARIZE:
                    shard.check_writable()
                by_shard.setdefault(shard, {})[place] = each
            except ApiError as error:
                results[place] = StateResult(error.code)

        async def run(shard: ShareShard, operations: dict[int, StateOperation]) -> None:
            results.update(zip(operations, await _run(shard, list(operations.values())), strict=True))

        runs = [run(*each) for each in by_shard.items()]
        await (runs[0] if len(runs) == 1 else asyncio.gather(*runs))
        return [results[place] for place in range(len(call.operations))]


async def _run(shard: ShareShard, operations: list[StateOperation]) -> list[StateResult]:
    results: list[StateResult] = []
    try:
        while len(results) < len(operations):
            results += await shard.run(
                partial(ShareStateMachine.carry_out, operations=operations[len(results) :])
            )
    except ApiError as error:
        results += [StateResult(error.code)] * (len(operations) - len(results))
    return results


async def _prune(shard: ShareShard) -> None:
    """Write every state anew, and delete the log before that. Compaction would drop updates that count."""
    machine, offset = shard.state, shard.replica.log.log_end_offset
    keys = list(machine.states)
    with suppress(ApiError):  # The next pruning does this one's work too.
        while shard.state is machine:
            shard.check_writable()
            await shard.run(lambda _: machine.write_snapshots(keys))
            if not keys and shard.state is machine:
                return shard.replica.delete_records_before(offset)
