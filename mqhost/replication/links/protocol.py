"""What a follower and a leader say to each other. One link carries all that the one fetches from the other.

The follower keeps one fetch open for each partition, and the leader holds it until there is news:

    follower   Fetch(fetch_offset=5)          "I have everything before 5."
    leader     Response(RECORDS)              Offsets 5 to 7, once they are produced.
    follower   Fetch(fetch_offset=8)          This also acknowledges 5 to 7.
    leader     Response(OFFSETS_ONLY)         "The high watermark is now 8." The fetch stays open.

A follower's message is a `FETCH_HEADER` and any number of `FETCH` entries. A leader's is some `RESPONSE`
entries. The records themselves go through the link's ring (`shm_ring.py`), and a response says where.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple, Protocol

LinkKey = tuple[bytes, int]  # A topic's id, and a partition. A topic that is created anew has another id.

FORGOTTEN = -1  # In place of a fetch's leader epoch: the follower no longer fetches this partition here.

# The kinds of response. These three go with a log that matches the leader's:
RECORDS = 0  # Whole batches, or the last piece of a batch that is larger than the ring.
PIECE = 1  # The start or middle of such a batch.
OFFSETS_ONLY = 2  # The high watermark or the log start offset moved.
# These three make the follower drop records (see `truncation.py`):
DIVERGED = 3  # The follower has records that the leader does not.
OUT_OF_RANGE = 4  # The fetch offset is before the start or past the end of the leader's log.
REFILL = 5  # Compaction removed a tombstone or marker that the follower may need (see `refills.py`).

FETCH_HEADER = struct.Struct("=iqq")  # The follower's broker id, its broker epoch, and its ring cursor.
FETCH = struct.Struct("=16siiqiqq")
RESPONSE = struct.Struct("=16siiqqqqqibiq")


class Fetch(NamedTuple):
    topic_id: bytes
    partition: int
    current_leader_epoch: int  # From the follower's metadata.
    fetch_offset: int  # The follower's log end offset.
    last_fetched_epoch: int  # The leader epoch at the end of the follower's log.
    log_start_offset: int
    high_watermark: int


class Response(NamedTuple):
    topic_id: bytes
    partition: int
    leader_epoch: int  # This and the offset name the fetch that is answered.
    fetch_offset: int
    high_watermark: int
    log_start_offset: int
    removals_end_offset: int  # See `disk/removals.py`.
    cursor: int  # Where in the ring the records are.
    size_bytes: int
    kind: int
    epoch: int  # These two are those of a `truncation.Mismatch`.
    end_offset: int


class Channel(Protocol):
    """One end of a link: ordered messages, and memory that both ends can see."""

    def open(self, on_message: Callable[[bytes], None], on_close: Callable[[], None]) -> None:
        """Start to receive."""

    def send(self, payload: bytes) -> None: ...

    def close(self) -> None:
        """Close both ends. `on_close` is called at each."""

    def create_memory(self, size_bytes: int) -> memoryview:
        """The other end has the memory by the time that the next message arrives."""

    def received_memory(self) -> memoryview: ...


class LinkTransport(Protocol):
    """`unix.py` is the real one, `slow.py` wraps it with a fault, and the simulation has its own."""

    def listen(self, address: str, accept: Callable[[Channel], None]) -> None: ...

    def connect(self, address: str) -> Channel:
        """Raises OSError if nobody listens there."""
