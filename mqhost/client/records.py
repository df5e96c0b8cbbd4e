"""Records as they are read, and as they are to be written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

Header = tuple[str, bytes | None]


@dataclass(frozen=True, slots=True)
class Record:
    """One record of a topic.

    `timestamp` is in milliseconds since 1970. A `value` of None is a tombstone. `headers` are
    (name, value) pairs in order, and a name may repeat.
    """

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[Header]


class NewRecord(NamedTuple):
    """A record to write. With no partition, its key chooses one; with no timestamp, it gets the time."""

    value: bytes | None
    key: bytes | None = None
    headers: Sequence[Header] = ()
    partition: int | None = None
    timestamp: int | None = None
