"""The state machine over one partition of __share_group_state: what a share-partition's next leader needs.

Locks live only in the leader's memory. What it stores here is the outcome of each acknowledgement, release
and expiry, as a start offset and ranges of offsets. A snapshot holds a whole state, and an update adds to it:

    snapshot   start 10
    update     start 10   11-12 acknowledged, 13 available after 1 delivery
    update     start 10   10 acknowledged, 13 acknowledged after 2 deliveries

A new leader reads that and begins at 14. Records that were held under the old leader are simply handed out
again. Two epochs keep out writes from a stale copy: reading the state records the reader's leader epoch, and
an operator's reset raises the state epoch.

Invariant: a write never takes a record back to an earlier stage. So writes may be repeated or arrive in any
order, and an accepted record stays accepted.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from mqhost.bus.messages.share import StateAction, StateBatch, StateOperation, StateResult
from mqhost.coordinator.records import RecordTypes, encode_record
from mqhost.coordinator.state_machine import StateMachine
from mqhost.coordinator.timers import Timer
from mqhost.groups.group import GroupEnvironment
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import share_state_records as stored
from mqhost.protocol.schema import Message
from mqhost.records.batch import BatchHeader
from mqhost.records.record import Record
from mqhost.share.ranges import FINISHED, RecordState

Key = tuple[str, bytes, int]  # A share-partition: the group id, the topic id and the partition.

_RECORD_TYPES = RecordTypes(stored)
_PRUNE = Timer("pruning")
_DELETED_TOPICS = Timer("deleted topics")
# A failover replays every record since the last pruning. This many take a fraction of a second.
_RECORDS_BEFORE_PRUNING = 5000
_INITIALIZING = (StateAction.INITIALIZE, StateAction.INITIALIZE_ONCE)


@dataclass(slots=True)
class ShareState:
    state_epoch: int
    leader_epoch: int
    start_offset: int
    finished_count: int  # Of the records from the start offset on. -1 if unknown.
    snapshot_epoch: int
    created_ms: int
    batches: list[StateBatch] = field(default_factory=list)
    update_count: int = 0  # Since the last snapshot.


class ShareStateMachine(StateMachine):
    RECURRING_CHECKS = (_PRUNE,)

    def __init__(self, environment: GroupEnvironment, start_pruning: Callable[[], None]) -> None:
        super().__init__()
        self.states: dict[Key, ShareState] = {}
        self._environment = environment
        self._start_pruning = start_pruning
        self._record_count = 0  # Since the last pruning.

    def carry_out(self, operations: Sequence[StateOperation]) -> list[StateResult]:
        """As many as fit in one decision."""
        results = []
        for operation in operations:
            code = self._find_error(operation)
            results.append(StateResult(code) if code else self._carry_out(operation))
            if self.is_full:
                break
        return results

    def _find_error(self, operation: StateOperation) -> ErrorCode:
        action, state = operation.action, self.states.get(_key_of(operation))
        if min(operation.partition, operation.state_epoch, operation.leader_epoch) < 0:
            return ErrorCode.INVALID_REQUEST
        if action in (StateAction.READ, StateAction.WRITE):
            if state is None:
                return ErrorCode.INVALID_REQUEST
            if operation.leader_epoch < state.leader_epoch:
                return ErrorCode.FENCED_LEADER_EPOCH
        if (
            action in (StateAction.WRITE, *_INITIALIZING)
            and state
            and operation.state_epoch < state.state_epoch
        ):
            return ErrorCode.FENCED_STATE_EPOCH
        topic = self._environment.image.topics_by_id.get(operation.topic_id)
        is_known = topic and operation.partition in topic.partitions
        return ErrorCode.NONE if is_known else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION

    def _carry_out(self, operation: StateOperation) -> StateResult:
        key, action = _key_of(operation), operation.action
        state = self.states.get(key)
        if action in _INITIALIZING:
            if action is StateAction.INITIALIZE or not state or state.state_epoch < operation.state_epoch:
                start_offset, epoch = operation.start_offset, state.snapshot_epoch if state else -1
                count = -1 if start_offset == -1 else 0
                new = ShareState(operation.state_epoch, 0, start_offset, count, epoch, self.now.kafka_ms)
                self._write_snapshot(key, new)
        elif state is None:
            pass
        elif action is StateAction.DELETE:
            self._write(stored.ShareSnapshotKey, key, None)
        elif action is StateAction.WRITE:
            self._write_update(key, state, state.leader_epoch, operation)
        else:
            is_read = action is StateAction.READ
            if is_read and operation.leader_epoch > state.leader_epoch:
                self._write_update(key, state, operation.leader_epoch, operation)
            epochs, batches = (state.state_epoch, state.leader_epoch), list(state.batches) if is_read else []
            return StateResult(0, *epochs, state.start_offset, state.finished_count, batches)
        return StateResult()

    # Records

    def _write_update(self, key: Key, state: ShareState, leader_epoch: int, change: StateOperation) -> None:
        # The count belongs to its start offset, so the later pair wins as a whole.
        start_offset, count = max(
            (state.start_offset, state.finished_count), (change.start_offset, change.finished_count)
        )
        update = stored.ShareUpdateValue(
            snapshot_epoch=state.snapshot_epoch,
            leader_epoch=leader_epoch,
            start_offset=start_offset,
            delivery_complete_count=count,
            state_batches=as_structs(stored.ShareUpdateValueStateBatch, change.batches),
        )
        self._write(stored.ShareUpdateKey, key, update)
        config = self._environment.config
        if state.update_count >= config.share_coordinator_snapshot_update_records_per_snapshot:
            self._write_snapshot(key, state)

    def _write_snapshot(self, key: Key, state: ShareState) -> None:
        snapshot = stored.ShareSnapshotValue(
            snapshot_epoch=(state.snapshot_epoch + 1) % 2**31,
            state_epoch=state.state_epoch,
            leader_epoch=state.leader_epoch,
            start_offset=state.start_offset,
            delivery_complete_count=state.finished_count,
            create_timestamp=state.created_ms,
            write_timestamp=self.now.kafka_ms,
            state_batches=as_structs(stored.ShareSnapshotValueStateBatch, state.batches),
        )
        self._write(stored.ShareSnapshotKey, key, snapshot)

    def _write(self, layout: Any, key: Key, value: Message | None) -> None:
        self.append(encode_record(layout(group_id=key[0], topic_id=key[1], partition=key[2]), value, 0))
        self._apply(key, value)

    def replay(self, header: BatchHeader, record: Record) -> None:
        key: Any = _RECORD_TYPES.decode_key(bytes(record.key or b""))
        if key is not None:
            self._apply(_key_of(key), _RECORD_TYPES.decode_value(key, record.value))

    def _apply(self, key: Key, value: Message | None) -> None:
        self._record_count += 1
        if isinstance(value, stored.ShareSnapshotValue):
            self.states[key] = ShareState(
                value.state_epoch,
                value.leader_epoch,
                value.start_offset,
                value.delivery_complete_count,
                value.snapshot_epoch,
                value.create_timestamp,
                as_tuples(value.state_batches),
            )
        elif not isinstance(value, stored.ShareUpdateValue):
            self.states.pop(key, None)
        elif state := self.states.get(key):  # Otherwise its snapshot was pruned, and a newer one follows.
            state.leader_epoch, state.start_offset = value.leader_epoch, value.start_offset
            state.finished_count = value.delivery_complete_count
            state.update_count += 1
            for batch in as_tuples(value.state_batches):
                _overlay(state.batches, batch)
            _drop_below(state.batches, state.start_offset)

    # Housekeeping

    def on_loaded(self) -> None:
        self.forget_deleted_topics()

    def forget_deleted_topics(self) -> None:
        for key in [key for key in self.states if key[1] not in self._environment.image.topics_by_id]:
            if self.is_full:
                self.kafka_timers.schedule(_DELETED_TOPICS, self.now.kafka_ms, self.forget_deleted_topics)
                return
            self._write(stored.ShareSnapshotKey, key, None)

    def after_decision(self) -> None:
        obsolete_count = self._record_count - len(self.states)
        if obsolete_count >= max(_RECORDS_BEFORE_PRUNING, len(self.states)):
            self._prune()
        elif obsolete_count > 0 and _PRUNE not in self.kafka_timers:
            due_ms = (
                self.now.kafka_ms + self._environment.config.share_coordinator_state_topic_prune_interval_ms
            )
            self.kafka_timers.schedule(_PRUNE, due_ms, self._prune)

    def _prune(self) -> None:
        self._record_count = 0
        self.kafka_timers.cancel(_PRUNE)
        self.decision.after_commit.append(self._start_pruning)

    def write_snapshots(self, keys: list[Key]) -> None:
        """Of as many as fit in one decision, which are taken off the list."""
        while keys and not self.is_full:
            if state := self.states.get(key := keys.pop()):
                self._write_snapshot(key, state)


def _key_of(named: Any) -> Key:
    return named.group_id, named.topic_id, named.partition


def as_structs(layout: Any, batches: Iterable[StateBatch]) -> list[Any]:
    """Records, requests and replies each have their own layout for a batch, all with the same fields."""
    return [
        layout(first_offset=first, last_offset=last, delivery_state=state, delivery_count=count)
        for first, last, state, count in batches
    ]


def as_tuples(batches: Iterable[Any]) -> list[StateBatch]:
    return [(b.first_offset, b.last_offset, b.delivery_state, b.delivery_count) for b in batches]


def _stage(batch: StateBatch) -> tuple[bool, bool, int, int]:
    _, _, state, delivery_count = batch
    return state in FINISHED, state == RecordState.ARCHIVING, delivery_count, state


def _overlay(batches: list[StateBatch], new: StateBatch) -> None:
    """Add a batch to sorted ones. Where two overlap the later stage wins, and equal neighbours are joined."""
    first, last = new[:2]
    if first > last:
        return
    start = bisect_left(batches, first - 1, key=itemgetter(1))
    end = bisect_right(batches, last + 1, key=itemgetter(0))
    pieces: list[StateBatch] = []

    def add(piece_first: int, piece_last: int, like: StateBatch) -> None:
        if piece_first <= piece_last:
            if pieces and pieces[-1][1:] == (piece_first - 1, *like[2:]):
                piece_first = pieces.pop()[0]
            pieces.append((piece_first, piece_last, like[2], like[3]))

    uncovered = first
    for old in batches[start:end]:
        add(old[0], min(old[1], first - 1), old)
        add(uncovered, min(old[0] - 1, last), new)
        add(max(old[0], first), min(old[1], last), max(old, new, key=_stage))
        add(max(old[0], last + 1), old[1], old)
        uncovered = max(uncovered, old[1] + 1)
    add(uncovered, last, new)
    batches[start:end] = pieces


def _drop_below(batches: list[StateBatch], offset: int) -> None:
    del batches[: bisect_left(batches, offset, key=itemgetter(1))]
    if batches and batches[0][0] < offset:
        batches[0] = (offset, *batches[0][1:])
