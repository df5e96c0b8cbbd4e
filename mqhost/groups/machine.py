"""The state machine over one partition of __consumer_offsets. It has no clock, socket or file."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from mqhost.coordinator.decision import Decision, Now
from mqhost.groups.classic import rebalance
from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer import membership
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.offsets.expiry import delay_first_check, forget_deleted_topics, keep_checking
from mqhost.groups.records import decode_key, decode_value
from mqhost.groups.store import GroupStore
from mqhost.groups.timers import Timers
from mqhost.groups.turn import Action, Surroundings, Turn
from mqhost.metadata.image import Delta
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.messages.group_records import OffsetCommitKey
from mqhost.records.batch import BatchHeader
from mqhost.records.markers import Marker
from mqhost.records.record import Record

T = TypeVar("T")


class GroupMachine:
    def __init__(self, surroundings: Surroundings) -> None:
        self.store = GroupStore()
        self._timers: Timers[Action] = Timers()
        self._surroundings = surroundings
        self._decode_key = cache(decode_key)  # A log repeats few keys many times.

    def decide(self, now: Now, action: Callable[[Turn], T]) -> Decision[T | ApiError]:
        """A refusal is a reply like any other: it may rest on records that are not yet committed."""
        turn = Turn(self.store, self._timers, self._surroundings, now)
        try:
            turn.decision.reply = action(turn)
        except ApiError as error:
            turn.decision.reply = error
        keep_checking(turn)
        return cast(Decision[Any], turn.decision)

    def act(self, now: Now, action: Action) -> Decision[None]:
        """Decide something that no client asked for."""
        return cast(Decision[None], self.decide(now, action))

    def replay(self, header: BatchHeader, record: Record) -> None:
        key, value = self._decode_key(bytes(record.key or b"")), record.value
        if isinstance(key, OffsetCommitKey) and value is not None:
            self.store.replay_offset(key, bytes(value), header.producer_id)
        elif key is not None:
            self.store.replay(key, None if value is None else decode_value(key, value))

    def replay_marker(self, header: BatchHeader, marker: Marker) -> None:
        self.store.offsets.end_transaction(header.producer_id, committed=marker.committed)

    def on_loaded(self, now: Now) -> Decision[None]:
        self._decode_key.cache_clear()
        return self.act(now, _resume)

    def on_metadata(self, now: Now, delta: Delta) -> Decision[None]:
        return self.act(now, lambda turn: _follow_topics(turn, delta))

    def next_deadline_ms(self) -> int | None:
        return self._timers.next_deadline_ms()

    def on_deadline(self, now: Now) -> Decision[None]:
        return self.act(now, _run_timers)


def _resume(turn: Turn) -> None:
    for group in list(turn.groups.values()):
        if isinstance(group, ClassicGroup):
            rebalance.resume(turn, group)
        elif isinstance(group, ConsumerGroup):
            membership.resume(turn, group)
    forget_deleted_topics(turn)  # Some may have gone while the partition had no coordinator.
    delay_first_check(turn)


def _follow_topics(turn: Turn, delta: Delta) -> None:
    for group in turn.groups.values():
        if isinstance(group, ConsumerGroup):
            group.is_stale = True
    if delta.deleted_topics:
        forget_deleted_topics(turn, dict.fromkeys(topic.name for topic in delta.deleted_topics))


def _run_timers(turn: Turn) -> None:
    while not turn.is_full and (action := turn.timers.pop_due(turn.now.monotonic_ms)):
        action(turn)
