"""What the group coordinator does to a share group's stored state: initialize, reset, describe and delete it.

The group's record lists the partitions that have a state, and the states are with the share coordinators. No
write covers both. So each change is announced in the group's record, then made, then confirmed there. A
coordinator that takes over in between therefore knows of every state that may exist.

Invariant: a partition is assigned only after its state is stored.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from mqhost.bus.calls import NoReplyError
from mqhost.bus.messages.share import GetHighWatermarks, StateAction, StateOperation, StateResult
from mqhost.environment import Environment
from mqhost.groups.coordinator import GroupCoordinator
from mqhost.groups.modern.partitions import Partition
from mqhost.groups.share.group import ShareGroup
from mqhost.groups.state_machine import GroupStateMachine
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.share.persister import Persister
from mqhost.transactions.peers import Peers

T = TypeVar("T")

_HIGH_WATERMARK_TIMEOUT_MS = 5000


class Progress(NamedTuple):
    stored: StateResult
    lag: int  # -1 if it is not known.


class GroupState:
    def __init__(
        self, environment: Environment, groups: GroupCoordinator, persister: Persister, peers: Peers
    ) -> None:
        self._environment = environment
        self._groups = groups
        self._persister = persister
        self._peers = peers
        # One change at a time for each group, or a late initialization could outlive a deletion.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def _lock(self, group_id: str) -> asyncio.Lock:
        return self._locks.setdefault(group_id, asyncio.Lock())

    async def _run(self, group_id: str, action: Callable[[ShareGroup], T]) -> T:
        return await self._groups.run(
            group_id, lambda store: action(store.group_of_type(group_id, ShareGroup))
        )

    async def _change(self, operations: Sequence[StateOperation]) -> None:
        for result in await self._persister.run(operations):
            if result.error_code:
                raise ApiError(ErrorCode(result.error_code))

    def initialize_in_background(self, group_id: str) -> None:
        """For the partitions that members subscribe to. If it fails, a later heartbeat starts it again."""
        if not self._lock(group_id).locked():
            self._environment.tasks.spawn(self._initialize(group_id))

    async def _initialize(self, group_id: str) -> None:
        with suppress(ApiError):
            async with self._lock(group_id):
                epoch, start_offsets = await self._run(group_id, ShareGroup.begin_initializing)
                await self._store(group_id, StateAction.INITIALIZE_ONCE, epoch, start_offsets)

    async def _store(
        self, group_id: str, action: StateAction, epoch: int, start_offsets: Mapping[Partition, int]
    ) -> None:
        await self._change(
            [
                StateOperation(action, group_id, *key, epoch, 0, offset)
                for key, offset in start_offsets.items()
            ]
        )
        await self._run(group_id, lambda group: group.finish_initializing(start_offsets))

    async def reset(self, group_id: str, start_offsets: Mapping[Partition, int]) -> None:
        """Start these partitions afresh. A group that does not exist is made."""

        def begin(store: GroupStateMachine) -> int:
            return ShareGroup.find_or_create(store, group_id).begin_reset(start_offsets)

        async with self._lock(group_id):
            epoch = await self._groups.run(group_id, begin)
            await self._store(group_id, StateAction.INITIALIZE, epoch, start_offsets)

    async def delete(self, group_id: str, topic_ids: set[bytes] | None = None) -> set[bytes]:
        """Delete the state of these topics, or else of all. Return those that had any."""
        async with self._lock(group_id):
            doomed = await self._run(group_id, lambda group: group.begin_deleting(topic_ids))
            topics = self._environment.image.topics_by_id
            keys = [(t, index) for t in sorted(doomed) if t in topics for index in topics[t].partitions]
            await self._change([StateOperation(StateAction.DELETE, group_id, *key) for key in keys])
            await self._run(group_id, lambda group: group.finish_deleting(doomed))
            return doomed

    async def describe(self, group_id: str, partitions: Sequence[Partition]) -> dict[Partition, Progress]:
        summaries = [StateOperation(StateAction.SUMMARIZE, group_id, *key) for key in partitions]
        stored = dict(zip(partitions, await self._persister.run(summaries), strict=True))
        known = [key for key, state in stored.items() if min(state.start_offset, state.finished_count) >= 0]
        lags = {
            key: max(0, end_offset - stored[key].start_offset - stored[key].finished_count)
            for key, end_offset in (await self._high_watermarks(known)).items()
            if end_offset >= 0
        }
        return {key: Progress(state, lags.get(key, -1)) for key, state in stored.items()}

    async def _high_watermarks(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        by_leader: dict[int, dict[Partition, tuple[str, int]]] = {}
        for topic_id, index in partitions:
            topic = self._environment.image.topics_by_id.get(topic_id)
            if topic and (state := topic.partitions.get(index)):
                by_leader.setdefault(state.leader, {})[topic_id, index] = topic.name, index
        found: dict[Partition, int] = {}
        for leader, led in by_leader.items():
            with suppress(NoReplyError):
                call = GetHighWatermarks(list(led.values()))
                found |= zip(
                    led, await self._peers.call(leader, call, _HIGH_WATERMARK_TIMEOUT_MS), strict=True
                )
        return found
