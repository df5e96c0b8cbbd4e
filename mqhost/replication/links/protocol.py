"""What a follower and a leader say to each other on their link. Record bytes go through its ring.

The follower keeps one pull open for each partition. A pull says where it stands, and so also
acknowledges all before. The leader closes a pull with any answer but PROGRESS.

A message is a run of fixed-size entries: a `STANDING` and then any number of `PULL`s, or some `ANSWER`s.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple, Protocol

WITHDRAWN = -1  # As a pull's leader epoch: the follower no longer follows this partition here.

RECORDS = 0  # Whole batches, or the last piece of one that is larger than the ring.
PIECE = 1  # The start or middle of such a batch.
PROGRESS = 2  # Only the high watermark or the log start moved.
DIVERGED = 3  # The follower has records that the leader has not.
OUT_OF_RANGE = 4
REFILL = 5  # Compaction removed a tombstone or marker that the follower may need. See `refills.py`.

LinkKey = tuple[bytes, int]  # A topic's id, and a partition.

STANDING = struct.Struct("=iqq")  # The follower's id, its broker epoch, and its cursor in the ring.
PULL = struct.Struct("=16siiqiqq")
ANSWER = struct.Struct("=16siiqbqqqqiiq")


class Pull(NamedTuple):
    topic_id: bytes
    partition: int
    leader_epoch: int
    offset: int
    last_epoch: int  # The leader epoch at the end of the follower's log.
    log_start_offset: int
    high_watermark: int


class Answer(NamedTuple):
    topic_id: bytes
    partition: int
    leader_epoch: int
    offset: int  # That of the pull.
    kind: int
    high_watermark: int
    log_start_offset: int
    removals_end_offset: int
    cursor: int = 0  # Where in the ring the bytes are.
    size_bytes: int = 0
    epoch: int = -1  # DIVERGED: the last epoch that both logs may share.
    end_offset: int = -1  # Where that epoch ends on the leader, or for OUT_OF_RANGE its log.


class Channel(Protocol):
    """One end of a link: ordered messages, and memory that both ends can see."""

    on_message: Callable[[bytes], None]
    on_close: Callable[[], None]

    def send(self, payload: bytes) -> None: ...

    def close(self) -> None:
        """Close both ends. `on_close` is called at each."""

    def create_memory(self, size_bytes: int) -> memoryview:
        """The other end has it by the time that the next message arrives."""

    def received_memory(self) -> memoryview: ...


class LinkTransport(Protocol):
    def listen(self, address: str, accept: Callable[[Channel], None]) -> None: ...

    def connect(self, address: str) -> Channel:
        """Raises OSError if nobody listens there."""
