"""A coordinator is a state machine whose only storage is one partition of an internal topic.

Groups and transactions must outlive the broker that coordinates them. So every lasting change is a
record, and whichever broker leads the partition rebuilds the state by replaying those records.

A request runs as one *decision*, with no waiting inside it. To commit offset 42 for a group:

1. The request is checked against the state in memory.
2. A record is written, and applied at once, so that the rest of the decision sees offset 42.
3. `shard.py` appends the record, say at offset 7 of the partition, and holds the reply back.
4. When the high watermark reaches 8, the client gets the reply.

Invariant: a live request and a replay apply the same records, so a failover arrives at the same
state. Raising an error does not undo the records already written, so check first and write afterwards.

A state machine has no clock, socket or file. It is told the time, and returns what should happen.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from mqhost.coordinator.records import KeyValue
from mqhost.coordinator.timers import Timer, Timers
from mqhost.observe.events import Event
from mqhost.protocol.api_error import ApiError
from mqhost.records.batch import BatchHeader
from mqhost.records.markers import Marker
from mqhost.records.record import Record

T = TypeVar("T")

# A decision's records are one batch, of at most max.message.bytes. Housekeeping stops well short of that.
_FULL_BYTES = 128 * 1024


class Now(NamedTuple):
    """One reading of each kind of time: see `clock.py`."""

    liveness_ms: int
    kafka_ms: int


@dataclass(slots=True)
class Decision(Generic[T]):
    """The shard appends `records`. Everything else happens only once they are committed."""

    reply: T
    records: list[KeyValue] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    parked_replies: list[tuple[int, object]] = field(default_factory=list)  # By ticket: see `Shard.park`.
    after_commit: list[Callable[[], None]] = field(default_factory=list)


class StateMachine(ABC):
    # The Kafka timers that only look for what has expired. A jump of time runs them once, at its end.
    RECURRING_CHECKS: ClassVar[tuple[Timer, ...]] = ()

    now: Now  # The time of the decision that is being made.
    decision: Decision[Any]  # Exists only during `decide`.

    def __init__(self) -> None:
        self.liveness_timers = Timers()  # Such as a member's session.
        self.kafka_timers = Timers()  # Such as the expiry of offsets.
        self._written_bytes = 0

    def decide(self, now: Now, action: Callable[[Self], T]) -> Decision[T | ApiError]:
        """A refusal is held back like any reply, as it may rest on records that are not yet committed."""
        decision: Decision[Any] = Decision(None)
        self.now, self.decision, self._written_bytes = now, decision, 0
        try:
            decision.reply = action(self)
        except ApiError as error:
            decision.reply = error
        self.after_decision()
        del self.decision
        return decision

    def append(self, record: KeyValue) -> None:
        """Add a record to the decision. The caller applies it to the state."""
        self.decision.records.append(record)
        self._written_bytes += len(record[0]) + len(record[1] or b"")

    @property
    def is_full(self) -> bool:
        """Whether work that can be split should go on in the next decision."""
        return self._written_bytes >= _FULL_BYTES

    def run_due_timers(self) -> None:
        for timers, now_ms in zip((self.liveness_timers, self.kafka_timers), self.now, strict=True):
            while not self.is_full and (action := timers.pop_due(now_ms)):
                action()

    def run_checks(self, within_ms: int) -> None:
        """Time has jumped. Do not wait for the recurring checks that would come within this long."""
        for timer in self.RECURRING_CHECKS:
            self.kafka_timers.bring_forward(timer, self.now.kafka_ms, within_ms)
        self.run_due_timers()

    @abstractmethod
    def replay(self, header: BatchHeader, record: Record) -> None:
        """Apply a record that was read from the log."""

    @abstractmethod
    def on_loaded(self) -> None:
        """The first decision after the whole log was replayed: start timers, and resume unfinished work."""

    def on_unloaded(self) -> None:
        """Drop what points back at this object, so that its memory is freed now: see `garbage.py`."""
        self.liveness_timers.cancel_all()
        self.kafka_timers.cancel_all()

    def replay_marker(self, header: BatchHeader, marker: Marker) -> None:  # noqa: B027
        """Only a partition that takes transactional writes has anything to do."""

    def after_decision(self) -> None:  # noqa: B027
        """Runs at the end of every decision."""
