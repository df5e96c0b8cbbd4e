"""What a coordinator's state machine is: a plain object that takes the time and returns effects.

A decision replays each record as it writes it, so a live request, a restart and a failover all
arrive at the same state.
"""

from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from mqhost.observe.events import Event
from mqhost.records.batch import BatchHeader
from mqhost.records.markers import Marker
from mqhost.records.record import Record

T = TypeVar("T")
KeyValue = tuple[bytes, bytes | None]


class Now(NamedTuple):
    monotonic_ms: int  # For timeouts.
    wall_ms: int  # For whatever is stored.


@dataclass
class Decision(Generic[T]):
    """The runtime appends `records`. All else happens only once they are committed."""

    reply: T
    records: list[KeyValue] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    parked_replies: list[tuple[int, object]] = field(default_factory=list)  # By ticket: see `Shard.park`.
    effects: list[object] = field(default_factory=list)  # For the coordinator's own `on_effect`.


class StateMachine(Protocol):
    def replay(self, header: BatchHeader, record: Record) -> None: ...

    def replay_marker(self, header: BatchHeader, marker: Marker) -> None: ...

    def on_loaded(self, now: Now) -> Decision[None]:
        """The whole partition has been replayed: start timers, and resume unfinished work."""

    def next_deadline_ms(self) -> int | None:
        """When `on_deadline` is next due, in monotonic time. Asked after every decision."""

    def on_deadline(self, now: Now) -> Decision[None]: ...
