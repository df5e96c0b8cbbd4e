"""The states that a record of a share group goes through, kept for runs of offsets rather than for each."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from operator import attrgetter

from mqhost.bus.messages.share import StateBatch

_FIRST, _LAST = attrgetter("first"), attrgetter("last")


class RecordState(IntEnum):
    """The numbers are stored."""

    AVAILABLE = 0
    ACQUIRED = 1
    ACKNOWLEDGED = 2
    ARCHIVING = 3  # On its way to the dead-letter queue.
    ARCHIVED = 4


FINISHED = (RecordState.ACKNOWLEDGED, RecordState.ARCHIVED)


class Failure(StrEnum):
    """Why a record was given up."""

    REJECTED = "rejected"
    DELIVERY_LIMIT = "delivery_limit"


@dataclass(slots=True, eq=False)
class Range:
    """Consecutive offsets, both ends included, that are alike in everything."""

    first: int
    last: int
    state: RecordState
    delivery_count: int
    # The offsets that were first handed out together, which Kafka calls an in-flight batch. They are
    # redelivered together too. None for offsets that this leader has not handed out and knows nothing of.
    lot: tuple[int, int] | None
    member_id: str = ""  # This and the next matter only while it is acquired, or may become so again.
    expires_ms: int = 0
    is_writing: bool = False  # Its state is not stored yet, and is undone if the write fails.
    failure: Failure | None = None

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def is_available(self) -> bool:
        return self.state is RecordState.AVAILABLE and not self.is_writing

    def as_stored(self) -> StateBatch:
        return self.first, self.last, self.state, self.delivery_count


class Ranges(list[Range]):
    """In order, with no overlap and no offset missing between the first and the last."""

    def overlapping(self, first: int, last: int) -> list[Range]:
        return self[bisect_left(self, first, key=_LAST) : bisect_right(self, last, key=_FIRST)]

    def cut_out(self, first: int, last: int) -> list[Range]:
        """The ranges from `first` to `last`, after splitting any that reaches beyond either."""
        return self[self._split_at(first) : self._split_at(last + 1)]

    def drop_below(self, offset: int) -> None:
        del self[: bisect_left(self, offset, key=_LAST)]
        if self and self[0].first < offset:
            self[0].first = offset  # In place, since a write that is under way may hold this object.

    def _split_at(self, offset: int) -> int:
        """Return the index of the range that begins at the offset."""
        index = bisect_left(self, offset, key=_LAST)
        if index == len(self) or (old := self[index]).first >= offset:
            return index
        rest = Range(offset, old.last, old.state, old.delivery_count, old.lot, old.member_id, old.expires_ms)
        old.last = offset - 1
        self.insert(index + 1, rest)
        return index + 1
