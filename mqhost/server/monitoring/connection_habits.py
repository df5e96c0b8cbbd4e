"""What the monitor remembers of one connection. `habits.py` fills it in."""

from dataclasses import dataclass, field

from mqhost.protocol.messages.fetch import FetchRequest


@dataclass(slots=True)
class Habits:
    token: object = field(default_factory=object)  # Stands for the connection, without keeping it alive.
    written_records: int = 0  # Counted only at first.
    # By topic id and partition: the base offset, still encoded, of what it was last sent.
    last_sent: dict[tuple[bytes, int], bytes] = field(default_factory=dict)
    last_fetch: FetchRequest | None = None
    last_fetch_ms: int = 0
    last_commit: int = 0  # A checksum of the request.
