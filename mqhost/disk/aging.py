"""When one log's records were written, in Kafka time, on a cluster whose time has been advanced.

A timestamp is a client's real time. Kafka time was then ahead of real time by all the jumps so far, so adding
those gives the record's Kafka time. Later jumps move the clock away from it, and that is how it ages.
`metadata/time_jumps.py` explains how a record's place tells which jumps came before it.

Until time is advanced, every method here returns the timestamp that it was given.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mqhost.disk.duplicate_detection import ProducerStateEntry
from mqhost.disk.leader_epochs import LeaderEpochs
from mqhost.disk.segment import Segment
from mqhost.metadata.time_jumps import UNKNOWN_END, TimeJump
from mqhost.records.batch import BatchHeader


class _Boundary(NamedTuple):
    """Where one jump divides this log."""

    leader_epoch: int
    end_offset: int
    wall_ms: int
    ahead_ms: int

    def precedes(self, leader_epoch: int, offset: int, timestamp: int) -> bool:
        if leader_epoch > self.leader_epoch:
            return True
        # A paused leader may wake and go on in the same epoch. Then only timestamps can tell.
        return timestamp > self.wall_ms if self.end_offset == UNKNOWN_END else offset >= self.end_offset


class _Scan(NamedTuple):
    """How far a segment's batches have been searched for the newest."""

    position: int
    newest_ms: int


class Aging:
    __slots__ = ("_boundaries", "_epochs", "_scans", "ahead_ms")

    def __init__(self, epochs: LeaderEpochs) -> None:
        self.ahead_ms = 0  # For a record that is written now.
        self._epochs = epochs
        self._boundaries: Sequence[_Boundary] = ()
        self._scans: dict[Segment, _Scan] = {}

    def set_jumps(self, jumps: Sequence[TimeJump], topic_id: bytes, partition: int) -> None:
        boundaries, key = [], topic_id.hex()
        for jump in jumps:
            ends = jump.log_ends.get(key, ())
            leader_epoch, end_offset = ends[partition] if partition < len(ends) else (-1, 0)  # Made later.
            boundaries.append(_Boundary(leader_epoch, end_offset, jump.wall_ms, jump.ahead_ms))
        self._boundaries, self.ahead_ms = boundaries, jumps[-1].ahead_ms if jumps else 0

    @property
    def advanced_to_ms(self) -> int:
        """The Kafka time at which the latest jump ended, or 0."""
        return self._boundaries[-1].wall_ms + self.ahead_ms if self._boundaries else 0

    def has_reached_latest_jump(self, log_end_offset: int) -> bool:
        """False on a follower that is still copying what was written before that jump."""
        return bool(self._boundaries) and log_end_offset >= self._boundaries[-1].end_offset

    def forget(self, segment: Segment) -> None:
        """Call it when a segment is truncated or leaves the log."""
        self._scans.pop(segment, None)

    def ahead_at(self, offset: int, timestamp: int, leader_epoch: int | None = None) -> int:
        """How far Kafka time was ahead when a record was written."""
        if self._boundaries and leader_epoch is None:
            leader_epoch = self._epochs.epoch_at(offset)
        for boundary in reversed(self._boundaries):
            if boundary.precedes(leader_epoch or 0, offset, timestamp):
                return boundary.ahead_ms
        return 0

    def searches_since(self, kafka_ms: int, offsets: range) -> Iterator[tuple[int, int]]:
        """Pairs of a timestamp and an offset, which between them cover the records from a Kafka time on.

        A record is that new if, for some pair, it has at least that timestamp and at least that offset.
        """
        yield kafka_ms, offsets.start
        for each in self._boundaries:
            older = bisect_left(offsets, each.ahead_ms, key=lambda offset: self.ahead_at(offset, -1))
            if older < len(offsets):
                yield kafka_ms - each.ahead_ms, offsets[older]
            if each.end_offset == UNKNOWN_END:
                yield max(kafka_ms - each.ahead_ms, each.wall_ms + 1), offsets.start

    def batch_ms(self, header: BatchHeader) -> int:
        timestamp = header.max_timestamp
        if timestamp < 0:
            return timestamp
        return timestamp + self.ahead_at(header.base_offset, timestamp, header.leader_epoch)

    def first_ms(self, segment: Segment) -> int:
        """The time of a segment's first batch, which must have a timestamp."""
        offset = segment.base_offset
        if self._boundaries and segment.gap_index.count and segment.gap_index[0].position == 0:
            offset += segment.gap_index[0].relative_offset
        return segment.first_timestamp + self.ahead_at(offset, segment.first_timestamp)

    def ahead_at_end(self, segment: Segment) -> int:
        return self.ahead_at(segment.next_offset - 1, segment.newest_ms)

    def newest_ms(self, segment: Segment) -> int:
        """The time of a segment's newest record."""
        ahead_ms = self.ahead_at_end(segment)
        if segment.max_timestamp < 0:
            return segment.newest_ms + ahead_ms
        ahead_at_highest_ms = self.ahead_at(segment.max_timestamp_offset, segment.max_timestamp)
        newest_ms = segment.max_timestamp + ahead_at_highest_ms
        if ahead_at_highest_ms == ahead_ms:
            return newest_ms
        # The highest timestamp is from before a jump, so a lower one from after the jump may be newer.
        scan = self._scans.get(segment) or _Scan(segment.position_of(segment.max_timestamp_offset), -1)
        for _, header in segment.headers(scan.position) if scan.position < segment.size_bytes else ():
            newest_ms = max(newest_ms, self.batch_ms(header))
        newest_ms = max(newest_ms, scan.newest_ms)
        self._scans[segment] = _Scan(segment.size_bytes, newest_ms)
        return newest_ms

    def ahead_for_producer(self, producer: ProducerStateEntry) -> int:
        """How far Kafka time was ahead at a producer's last batch or marker."""
        timestamp, batches = producer.last_timestamp, producer.batches
        if producer.last_marker_offset >= 0 or (batches and batches[-1].timestamp == timestamp):
            offset = max(producer.last_marker_offset, batches[-1].last_offset if batches else -1)
            return self.ahead_at(offset, timestamp)
        # A marker came last, and no snapshot keeps its offset. But a broker's clock stamped it.
        return max((each.ahead_ms for each in self._boundaries if each.wall_ms < timestamp), default=0)
