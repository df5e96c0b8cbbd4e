"""Things that happened, each with its cause."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Event:
    """One thing that happened in the cluster. `str(event)` is a sentence with its cause."""

    kind: str
    """A stable name such as `leader_changed`."""
    text: str
    cause: str = ""
    broker: int | None = None
    topic: str | None = None
    partition: int | None = None
    group: str | None = None
    time_ms: int = 0
    """Since the Unix epoch. Like `number`, it is set when the event is recorded."""
    number: int = 0
    """Counts up from 1 in each run of a cluster."""

    def __str__(self) -> str:
        return f"{self.text}, because {self.cause}" if self.cause else self.text
