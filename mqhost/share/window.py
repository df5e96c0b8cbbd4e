"""A share-partition's window: which records of a partition a share group has finished, and who has the rest.

A consumer group has one offset for a partition, and so one reader. In a share group (KIP-932) many members
read one partition, each locks the records that it is given, and each says how every record fared. So the
partition's leader keeps a state for every record from the *start offset*, the first that is not finished,
to the last that it has handed out:

    offset    10      11-12          13           14-19         20...
    state     held    acknowledged   available    held          not handed out yet
    by        A                      (B let go)   B
    count     1       1              1            1

The next fetch gets offset 13, as its second delivery, and then 20. When A accepts 10, the start offset moves
to 13. If A's lock expires instead, 10 becomes available, or is archived if that was its last attempt.

Invariants: a record has at most one holder. The start offset passes only records that are finished, or that
the log no longer has. An acknowledgement takes effect for others only once it is stored: see `settle`.

Nothing here does IO. `acquisition.py` hands records out, and `partition.py` stores the changes.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import groupby
from typing import Protocol

from mqhost.bus.messages.share import StateBatch
from mqhost.config.group import GroupConfig
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.share.ranges import FINISHED, Failure, Range, Ranges, RecordState

_KEPT_BY_A_NEW_LEADER = (*FINISHED, RecordState.ARCHIVING)


class AcknowledgeType(IntEnum):
    GAP = 0  # The client found no record at the offset.
    ACCEPT = 1
    RELEASE = 2
    REJECT = 3
    RENEW = 4


class Acknowledgement(Protocol):
    first_offset: int
    last_offset: int
    acknowledge_types: list[int]  # One for all the offsets, or one for each.


class Window:
    def __init__(self, start_offset: int, stored: Iterable[StateBatch] = ()) -> None:
        self.start_offset = start_offset
        self.end_offset = start_offset  # The first offset after the window.
        self.ranges = Ranges()
        self.next_expiry_ms: int | None = None  # No lock expires before this.
        self.may_have_available = True  # While false, a fetch need not search the ranges.
        for first, last, state, delivery_count in stored:
            if first > self.end_offset:  # An earlier leader handed these out, and heard no more of them.
                self.extend(Range(self.end_offset, first - 1, RecordState.AVAILABLE, 0, lot=None))
            kept = RecordState(state) if state in _KEPT_BY_A_NEW_LEADER else RecordState.AVAILABLE
            self.extend(Range(first, last, kept, delivery_count, lot=(first, last)))
        self.advance()

    @property
    def width(self) -> int:
        return self.end_offset - self.start_offset

    @property
    def finished_count(self) -> int:
        return sum(each.last - each.first + 1 for each in self.ranges if each.state in FINISHED)

    def next_offset(self) -> int:
        """Where the next fetch reads: redeliveries come before new records."""
        if self.may_have_available:
            for each in self.ranges:
                if each.is_available:
                    return each.first
            self.may_have_available = False
        return self.end_offset

    def extend(self, new: Range) -> None:
        self.ranges.append(new)
        self.end_offset = new.last + 1

    def lock(self, held: Range, member_id: str, expires_ms: int) -> None:
        held.state, held.member_id, held.expires_ms = RecordState.ACQUIRED, member_id, expires_ms
        if self.next_expiry_ms is None or expires_ms < self.next_expiry_ms:
            self.next_expiry_ms = expires_ms

    def advance(self) -> None:
        """Move the start offset past the finished records at the front."""
        unfinished = (each.first for each in self.ranges if each.state not in FINISHED or each.is_writing)
        self.skip_to(next(unfinished, self.end_offset))

    def skip_to(self, offset: int) -> None:
        if offset > self.start_offset:
            self.start_offset, self.end_offset = offset, max(offset, self.end_offset)
            self.ranges.drop_below(offset)

    # Each of these returns the ranges that it changed, for the caller to store.

    def acknowledge(
        self, member_id: str, batches: Sequence[Acknowledgement], settings: GroupConfig, now_ms: int
    ) -> list[Range]:
        """All or nothing. Pass the result to `settle` when its write has ended."""
        changed = []
        for first, last, kind in list(self._checked(member_id, batches, settings)):
            for held in self.ranges.cut_out(first, last):
                if kind == AcknowledgeType.RENEW:
                    self.lock(held, member_id, now_ms + settings.share_record_lock_duration_ms)
                    continue
                if kind == AcknowledgeType.RELEASE:
                    _let_go(held, settings)
                elif kind == AcknowledgeType.REJECT:
                    _give_up(held, Failure.REJECTED, settings)
                else:
                    is_accepted = kind == AcknowledgeType.ACCEPT
                    held.state = RecordState.ACKNOWLEDGED if is_accepted else RecordState.ARCHIVED
                held.is_writing = True
                changed.append(held)
        return changed

    def release_all(self, member_id: str, settings: GroupConfig) -> list[Range]:
        """For a session that ends. Pass the result to `settle` when its write has ended."""
        changed = [r for r in self.ranges if r.state is RecordState.ACQUIRED and r.member_id == member_id]
        for held in changed:
            _let_go(held, settings)
            held.is_writing = True
        return changed

    def expire(self, settings: GroupConfig, now_ms: int) -> list[Range]:
        """End the locks whose time is up. That holds at once, whether or not it can be stored."""
        held = [each for each in self.ranges if each.state is RecordState.ACQUIRED]
        expired = [each for each in held if each.expires_ms <= now_ms]
        self.next_expiry_ms = min((r.expires_ms for r in held if r.expires_ms > now_ms), default=None)
        for each in expired:
            _let_go(each, settings)
            self.may_have_available = True
        return expired

    def settle(self, written: Iterable[Range], *, is_stored: bool) -> None:
        """A write has ended. If it failed, the member holds its records again, until their locks expire."""
        for each in written:
            if each.is_writing and not is_stored:
                each.failure = None
                self.lock(each, each.member_id, each.expires_ms)
            each.is_writing = False
            self.may_have_available |= each.state is RecordState.AVAILABLE
        self.advance()

    def _checked(
        self, member_id: str, batches: Sequence[Acknowledgement], settings: GroupConfig
    ) -> Iterator[tuple[int, int, int]]:
        """Each run of offsets with one type of acknowledgement. Raises if the member may not send it."""
        changed_offset = -1  # Two batches may name the same offset, and only one can change it.
        for batch in batches:
            if batch.last_offset < self.start_offset:  # Finished already, so a repeat does no harm.
                continue
            if not self.ranges:
                raise ApiError(ErrorCode.INVALID_RECORD_STATE, "No record of this partition is acquired.")
            if batch.last_offset >= self.end_offset:
                message = f"Offset {batch.last_offset} has not been handed out."
                raise ApiError(ErrorCode.INVALID_REQUEST, message)
            for first, last, kind in runs_of(batch):
                if last < self.start_offset:
                    continue
                first = max(first, self.start_offset)
                for each in self.ranges.overlapping(first, last):
                    is_own = each.state is RecordState.ACQUIRED and each.member_id == member_id
                    if not is_own or first <= changed_offset:
                        message = (
                            f"This member does not hold offset {max(first, each.first)}. "
                            "Its lock may have expired, or it was acknowledged already."
                        )
                        raise ApiError(ErrorCode.INVALID_RECORD_STATE, message)
                if kind != AcknowledgeType.RENEW:
                    changed_offset = last
                elif not settings.share_renew_acknowledge_enable:
                    message = "The group has share.renew.acknowledge.enable=false."
                    raise ApiError(ErrorCode.INVALID_RECORD_STATE, message)
                yield first, last, kind


def runs_of(batch: Acknowledgement) -> Iterator[tuple[int, int, int]]:
    """The first offset, the last and the type of each run of offsets that are acknowledged alike."""
    if len(batch.acknowledge_types) == 1:
        yield batch.first_offset, batch.last_offset, batch.acknowledge_types[0]
        return
    offset = batch.first_offset
    for kind, alike in groupby(batch.acknowledge_types):
        size = len(list(alike))
        yield offset, offset + size - 1, kind
        offset += size


def _let_go(held: Range, settings: GroupConfig) -> None:
    if held.delivery_count < settings.share_delivery_count_limit:
        held.state = RecordState.AVAILABLE
    else:
        _give_up(held, Failure.DELIVERY_LIMIT, settings)


def _give_up(held: Range, failure: Failure, settings: GroupConfig) -> None:
    held.state = RecordState.ARCHIVING if settings.errors_deadletterqueue_topic_name else RecordState.ARCHIVED
    held.failure = failure
