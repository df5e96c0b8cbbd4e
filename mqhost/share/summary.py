"""Share-partitions as people see them."""

from collections import Counter
from typing import NamedTuple

from mqhost.share.ranges import FINISHED, RecordState
from mqhost.share.window import Window


class ArchivedRecords(NamedTuple):
    """Records that a group gave up, and will never be given again."""

    group_id: str
    topic: str
    partition: int
    first_offset: int
    last_offset: int
    delivery_count: int
    failure: str  # "rejected", or "delivery_limit".
    time_ms: int


class SharePartitionSummary(NamedTuple):
    group_id: str
    topic: str
    partition: int
    start_offset: int
    end_offset: int  # The first offset that was never handed out.
    lag: int  # The records up to the high watermark that are not finished.
    in_flight: dict[str, int]  # How many records each member holds.
    delivery_counts: dict[int, int]  # How many unfinished records have been delivered once, twice, and so on.


def summarize(
    group_id: str, key: tuple[str, int], window: Window, high_watermark: int
) -> SharePartitionSummary:
    in_flight: Counter[str] = Counter()
    delivery_counts: Counter[int] = Counter()
    for each in window.ranges:
        if each.state is RecordState.ACQUIRED:
            in_flight[each.member_id] += each.size
        if each.delivery_count and each.state not in FINISHED:
            delivery_counts[each.delivery_count] += each.size
    offsets = window.start_offset, window.end_offset
    lag = max(0, high_watermark - window.start_offset - window.finished_count)
    return SharePartitionSummary(group_id, *key, *offsets, lag, dict(in_flight), dict(delivery_counts))
