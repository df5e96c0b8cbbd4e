"""One decision in the making: what it may look at, and the effects that it gathers.

Each record is replayed as it is written, so that the rest of the decision sees it. A refusal takes
no record back: check first, then write.
"""

import random
from collections.abc import Callable
from typing import Protocol

from mqhost.config.broker import BrokerConfig
from mqhost.coordinator.decision import Decision, Now
from mqhost.groups.group import Group
from mqhost.groups.records import encode_record
from mqhost.groups.store import GroupStore
from mqhost.groups.timers import Timer, Timers
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event, EventKind
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.schema import Message
from mqhost.records.batch import NO_PRODUCER_ID

Action = Callable[["Turn"], None]

# A decision is one batch, of at most max.message.bytes. Housekeeping stops here, and goes on in the next.
_FULL_BYTES = 128 * 1024


class Surroundings(Protocol):
    config: BrokerConfig
    image: MetadataImage
    random: random.Random


class Turn:
    def __init__(
        self, store: GroupStore, timers: Timers[Action], surroundings: Surroundings, now: Now
    ) -> None:
        self.groups = store.groups
        self.offsets = store.offsets
        self.timers = timers
        self.config = surroundings.config
        self.image = surroundings.image
        self.random = surroundings.random
        self.now = now
        self.decision: Decision[object] = Decision(None)
        self._store = store
        self._written_bytes = 0

    @property
    def is_full(self) -> bool:
        return self._written_bytes >= _FULL_BYTES

    def group(self, group_id: str) -> Group:
        if group_id not in self.groups:
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} not found.")
        return self.groups[group_id]

    def write(self, key: Message, value: Message | None, producer_id: int = NO_PRODUCER_ID) -> None:
        record = encode_record(key, value)
        self.decision.records.append(record)
        self._written_bytes += len(record[0]) + len(record[1] or b"")
        self._store.replay(key, value, producer_id)

    def erase(self, group: Group) -> None:
        """Delete a group, but not its offsets."""
        for key in group.record_keys():
            self.write(key, None)

    def reply(self, ticket: int, response: Message) -> None:
        self.decision.parked_replies.append((ticket, response))

    def emit(self, kind: EventKind, group_id: str, what: str, cause: str) -> None:
        self.decision.events.append(Event(kind, f"{group_id} {what}", cause, group=group_id))

    def schedule(self, timer: Timer, delay_ms: int, action: Action) -> None:
        self.timers.schedule(timer, self.now.monotonic_ms + delay_ms, action)

    def schedule_for(self, group: Group, timer: Timer, delay_ms: int, action: Action) -> None:
        """The action is dropped if by then the group has been deleted, or has changed its protocol."""

        def run(turn: Turn) -> None:
            if turn.groups.get(group.id) is group:
                action(turn)

        self.schedule(timer, delay_ms, run)


def duration(time_ms: int) -> str:
    return f"{time_ms / 1000:g} s" if time_ms >= 1000 else f"{time_ms} ms"
