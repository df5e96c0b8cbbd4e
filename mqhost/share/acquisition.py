"""Which records a share fetch is given, and in what lots.

The lowest available offset goes first. `max_records` is a soft limit: a fetch takes whole batches of the log,
and whole lots of earlier fetches. In the `record_limit` mode (KIP-1206) it is exact. If the log has the
batches 0-9 and 10-19, a fetch of 4 records gets 0-9, or in that mode 0-3.

One record that crashes its reader takes its whole lot down with it. So a lot that keeps coming back is handed
out in ever smaller parts. With the default limit of 5 deliveries, a lot of 8 records goes out whole three
times, then 4 at a time, and for the last attempt one by one. Only the bad record reaches the limit.

Invariant: new records are handed out only while the window is narrower than
`share.partition.max.record.locks`. Finished records count too, so one stuck record stops the partition.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from mqhost.config.group import GroupConfig
from mqhost.share.ranges import Range, RecordState
from mqhost.share.window import Window

Span = tuple[int, int]  # A first and a last offset.


class Demand(NamedTuple):
    member_id: str
    max_records: int
    batch_size: int  # New records are cut into lots of about this many.
    is_exact: bool


class Acquired(NamedTuple):
    first_offset: int
    last_offset: int
    delivery_count: int


def has_room(window: Window, settings: GroupConfig) -> bool:
    return (
        window.width < settings.share_partition_max_record_locks or window.next_offset() < window.end_offset
    )


def last_offset_wanted(window: Window, max_records: int, settings: GroupConfig) -> int:
    """How far to read the log. The fetch can use nothing beyond the batch that holds this offset."""
    left, last_offset = _budget(window, max_records, settings)
    if window.may_have_available:
        for each in window.ranges:
            if each.is_available:
                if each.size >= left:
                    return each.lot[1] if each.lot else each.first + left - 1
                left -= each.size
    return window.end_offset + left - 1 if last_offset is None else last_offset


def _budget(window: Window, max_records: int, settings: GroupConfig) -> tuple[int, int | None]:
    """How many records a fetch may take, and the last offset that it may take if the window is full."""
    if (room := settings.share_partition_max_record_locks - window.width) > 0:
        return min(max_records, room), None
    return min(max_records, window.end_offset - window.next_offset()), window.end_offset - 1


def acquire(
    window: Window,
    demand: Demand,
    batches: Sequence[Span],
    aborted: Sequence[Span],
    settings: GroupConfig,
    now_ms: int,
) -> list[Acquired]:
    """`batches` are those read from the log at `window.next_offset()`, and `aborted` are some of them."""
    budget, limit = _budget(window, demand.max_records, settings)
    first, last = window.next_offset(), batches[-1][1] if limit is None else min(limit, batches[-1][1])
    if first < batches[0][0]:
        _skip_compacted(window, first, batches[0][0] - 1)
        first = batches[0][0]
    fetch = _Fetch(window, demand, batches, settings, budget, now_ms)
    for lot, ranges in groupby(window.ranges.overlapping(first, last), attrgetter("lot")):
        if fetch.left <= 0:
            break
        available = [(max(r.first, first), min(r.last, last), r) for r in ranges if r.is_available]
        if lot is None:
            for start, end, _ in available:
                fetch.take_new(start, end)
        elif available:
            fetch.take_again(lot, available)
    if window.end_offset <= last:
        fetch.take_new(window.end_offset, last)
    acquired = _archive_aborted(window, fetch.acquired, aborted) if aborted else fetch.acquired
    if not acquired:  # No acknowledgement will come to move the start offset past what was archived.
        window.advance()
    return acquired


def _skip_compacted(window: Window, first: int, last: int) -> None:
    for each in window.ranges.overlapping(first, last):
        if each.is_available:
            [gone] = window.ranges.cut_out(max(each.first, first), min(each.last, last))
            gone.state = RecordState.ARCHIVED
    if not window.ranges:
        window.skip_to(last + 1)
    elif window.end_offset <= last:
        window.extend(Range(window.end_offset, last, RecordState.ARCHIVED, 0, lot=None))


class _Fetch:
    def __init__(
        self,
        window: Window,
        demand: Demand,
        batches: Sequence[Span],
        settings: GroupConfig,
        budget: int,
        now_ms: int,
    ) -> None:
        self.acquired: list[Acquired] = []
        self.left = budget
        self._window = window
        self._demand = demand
        self._batches = batches
        self._delivery_limit = settings.share_delivery_count_limit
        self._expires_ms = now_ms + settings.share_record_lock_duration_ms

    def take_new(self, first: int, last: int) -> None:
        """Make lots of offsets that have none, and take them."""
        if self.left <= 0:
            return
        window, wanted = self._window, first + self.left - 1
        if wanted < last:
            batch = self._batches[bisect_right(self._batches, wanted, key=itemgetter(0)) - 1]
            last = min(last, max(wanted, batch[1]))
        for lot in self._lots(first, last):
            if lot[0] == window.end_offset:
                window.extend(Range(*lot, RecordState.AVAILABLE, 0, lot))
            else:
                window.ranges.cut_out(*lot)[0].lot = lot
            end = min(lot[1], wanted) if self._demand.is_exact else lot[1]
            self.acquired.append(self._take(lot[0], end))
            window.may_have_available |= end < lot[1]

    def _lots(self, first: int, last: int) -> list[Span]:
        lots, batches, size = [], self._batches, max(1, self._demand.batch_size)
        while not self._demand.is_exact:
            index = bisect_left(batches, first + size, key=itemgetter(0))
            if index == len(batches) or batches[index][0] > last:
                break
            lots.append((first, batches[index][0] - 1))
            first = batches[index][0]
        return [*lots, (first, last)]

    def take_again(self, lot: Span, available: list[tuple[int, int, Range]]) -> None:
        """Take what is available of one lot."""
        limit, lot_size = self._delivery_limit, lot[1] - lot[0] + 1
        suspect_from = max(2, (limit + 1) // 2)
        is_suspect = any(each.delivery_count >= suspect_from for _, _, each in available)
        if is_suspect and self.acquired:  # It gets a fetch of its own, so that it drags no others down.
            self.left = 0
            return
        most, taken, is_reduced = self.left if self._demand.is_exact else lot_size, 0, False
        for first, last, each in available:
            count = each.delivery_count
            if limit > 2 and count == limit - 1:
                most = 0 if taken else 1
            elif count >= suspect_from and not is_reduced:
                is_reduced, part = True, max(1, lot_size >> (count - suspect_from + 1))
                most = min(most, part) if part > taken else most
            if taken >= most:
                break
            new = self._take(first, min(last, first + most - taken - 1))
            if taken and self.acquired[-1][1:] == (first - 1, new.delivery_count):
                new = new._replace(first_offset=self.acquired.pop().first_offset)
            self.acquired.append(new)
            taken += new.last_offset - first + 1
        if is_suspect:
            self.left = 0

    def _take(self, first: int, last: int) -> Acquired:
        [taken] = self._window.ranges.cut_out(first, last)
        taken.delivery_count += 1
        self._window.lock(taken, self._demand.member_id, self._expires_ms)
        self.left -= taken.size
        return Acquired(first, last, taken.delivery_count)


def _archive_aborted(window: Window, acquired: list[Acquired], aborted: Sequence[Span]) -> list[Acquired]:
    """A share consumer cannot tell aborted records from others, so the broker leaves them out."""
    kept = []
    for first, last, delivery_count in acquired:
        start, end = (
            bisect_left(aborted, first, key=itemgetter(1)),
            bisect_right(aborted, last, key=itemgetter(0)),
        )
        for aborted_first, aborted_last in aborted[start:end]:
            if first < aborted_first:
                kept.append(Acquired(first, aborted_first - 1, delivery_count))
            for each in window.ranges.cut_out(max(first, aborted_first), min(last, aborted_last)):
                each.state = RecordState.ARCHIVED
            first = aborted_last + 1
        if first <= last:
            kept.append(Acquired(first, last, delivery_count))
    return kept
