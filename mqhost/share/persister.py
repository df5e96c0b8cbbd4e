"""How leaders and group coordinators reach the stored state: find its share coordinator, batch, and retry."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from mqhost.bus.bus import CONTROLLER
from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.controller import CreateTopics, NewTopic
from mqhost.bus.messages.share import StateOperation, StateResult, UseShareState
from mqhost.config.setting import MIB
from mqhost.coordinator.partitioning import partition_for
from mqhost.environment import Environment
from mqhost.metadata.nodes import SHARE_STATE_TOPIC
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.share_key import coordinator_key
from mqhost.transactions.peers import Peers

_Pending = list[tuple[StateOperation, asyncio.Future[StateResult]]]

_PATIENCE_MS = 15_000  # Long enough for a failover under Kafka's timings, and shorter than clients wait.
_FIRST_BACKOFF_MS = 10
_LONGEST_BACKOFF_MS = 500
_OPERATIONS_PER_CALL = 64  # The coordinator carries a call out in one turn of its event loop.
_UNAVAILABLE = StateResult(ErrorCode.COORDINATOR_NOT_AVAILABLE)
_NOT_YET = (
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.NOT_COORDINATOR,
)


class Persister:
    def __init__(self, environment: Environment, peers: Peers) -> None:
        self._environment = environment
        self._peers = peers
        self._queued: _Pending = []
        self._creating = asyncio.Lock()

    async def create_topic(self) -> None:
        """Have __share_group_state made, if this is its first use. It may still be missing afterwards."""
        environment, config = self._environment, self._environment.config
        async with self._creating:
            if SHARE_STATE_TOPIC in environment.image.topics:
                return
            topic = NewTopic(
                SHARE_STATE_TOPIC,
                config.share_coordinator_state_topic_num_partitions,
                config.share_coordinator_state_topic_replication_factor,
                settings={
                    "cleanup.policy": "delete",
                    "compression.type": "producer",
                    "min.insync.replicas": str(config.share_coordinator_state_topic_min_isr),
                    "retention.ms": "-1",
                    "retention.bytes": "-1",
                    "segment.bytes": str(max(MIB, config.share_coordinator_state_topic_segment_bytes)),
                },
            )
            with suppress(NoReplyError):
                await environment.ask(CONTROLLER, CreateTopics([topic], "a share group needs it"))

    async def run(self, operations: Sequence[StateOperation]) -> list[StateResult]:
        if operations:
            await self.create_topic()
        return [await result for result in [self.submit(operation) for operation in operations]]

    def submit(self, operation: StateOperation) -> asyncio.Future[StateResult]:
        """Operations that are submitted in one turn of the event loop travel together."""
        if not self._queued:
            self._environment.tasks.spawn(self._send_queued())
        result = asyncio.get_running_loop().create_future()
        self._queued.append((operation, result))
        return result

    async def _send_queued(self) -> None:
        pending, self._queued = self._queued, []
        image, liveness = self._environment.image, self._environment.clock.liveness
        topic = image.topics.get(SHARE_STATE_TOPIC)
        deadline_ms, backoff_ms = liveness.now_ms() + _PATIENCE_MS, _FIRST_BACKOFF_MS
        try:
            # After a reset, a topic of the same name must not get the writes that were meant for the old one.
            while topic and topic.id in image.topics_by_id and liveness.now_ms() < deadline_ms:
                by_leader: dict[int, _Pending] = {}
                for operation, result in pending:
                    key = coordinator_key(operation.group_id, operation.topic_id, operation.partition)
                    leader = topic.partitions[partition_for(key, len(topic.partitions))].leader
                    by_leader.setdefault(leader, []).append((operation, result))
                calls = [self._send(*each) for each in by_leader.items()]
                await (calls[0] if len(calls) == 1 else asyncio.gather(*calls))
                if not (pending := [each for each in pending if not each[1].done()]):
                    return
                await liveness.sleep(backoff_ms)
                backoff_ms = min(2 * backoff_ms, _LONGEST_BACKOFF_MS)
        finally:
            for _, result in pending:
                if not result.done():
                    result.set_result(_UNAVAILABLE)

    async def _send(self, leader: int, pending: _Pending) -> None:
        timeout_ms = self._environment.config.offsets_commit_timeout_ms + 1000
        with suppress(NoReplyError):
            for start in range(0, len(pending), _OPERATIONS_PER_CALL):
                some = pending[start : start + _OPERATIONS_PER_CALL]
                call = UseShareState([operation for operation, _ in some])
                for (_, result), reply in zip(
                    some, await self._peers.call(leader, call, timeout_ms), strict=True
                ):
                    if reply.error_code not in _NOT_YET and not result.done():
                        result.set_result(reply)
