"""Share-partitions as people see them."""

from collections import Counter

from mqhost.observe.reports import ShareReport
from mqhost.observe.snapshot import Deliveries
from mqhost.share.ranges import FINISHED, RecordState
from mqhost.share.window import Window


def summarize(group_id: str, key: tuple[str, int], window: Window) -> ShareReport:
    counts: Counter[tuple[int, str]] = Counter()
    for each in window.ranges:
        if each.delivery_count and each.state not in FINISHED:
            holder = each.member_id if each.state is RecordState.ACQUIRED else ""
            counts[each.delivery_count, holder] += each.size
    deliveries = [
        Deliveries(*key, delivery_count, records, holder or None)
        for (delivery_count, holder), records in sorted(counts.items())
    ]
    return ShareReport(group_id, *key, window.start_offset, window.finished_count, deliveries)
