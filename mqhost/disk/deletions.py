"""What retention and trims have deleted lately, so that `doctor` can tell a group what it missed."""

from typing import NamedTuple

MAX_DELETIONS = 4  # For each log. The two oldest are merged to make room.


class Deletion(NamedTuple):
    time_ms: int
    start_offset: int
    end_offset: int  # Just past the last record among them. Markers and aborted records may have followed.
    cause: str


def with_deletion(earlier: tuple[Deletion, ...], deletion: Deletion | None) -> tuple[Deletion, ...]:
    if deletion is None:
        return earlier
    if len(earlier) == MAX_DELETIONS:
        earlier = (
            earlier[1]._replace(time_ms=earlier[0].time_ms, start_offset=earlier[0].start_offset),
            *earlier[2:],
        )
    return (*earlier, deletion)
