"""Retention: which old segments a log deletes, by `retention.ms`, `retention.bytes` or its log start offset.

Kafka never deletes single records for their age. A whole segment goes, oldest first, once even its newest
record is too old. With `retention.ms` of one hour:

    offsets 0-499     the newest record is 3 hours old      deleted
    offsets 500-899   from 2 hours to 10 minutes old        kept, so offset 500 outlives its hour
    offsets 900-      the active segment                    kept; if it expired too, the log would roll first

The log start offset moves to 500, and a fetch below it gets OFFSET_OUT_OF_RANGE. `retention.bytes` deletes a
segment only if the log is still at least that large without it. Each replica applies retention for itself.

Invariant: no segment goes that has a record at or above the high watermark, and none before an older one.
"""

from typing import NamedTuple

from mqhost.disk.log import Log

_KAFKA_FIRST_CHECK_MS = 30_000  # How long after its start a Kafka broker first applies retention.


class Expiry(NamedTuple):
    segment_count: int
    cause: str
    next_due_ms: int | None
    """When time alone will expire the oldest segment that stays."""


def find_expired(log: Log, now_ms: int, grace_ms: int = 0, opened_ms: int = 0) -> Expiry:
    """Age deletes nothing that was stored less than `grace_ms` ago: see `config/short_timers.py`.

    `opened_ms` is the real time at which the broker loaded its logs. What expired while it was down gets a
    grace from then. A jump of time uses up the grace of every record that was written before it.
    """
    config = log.config
    deletes = "delete" in config.cleanup_policy
    spare_bytes = log.size_bytes - config.retention_bytes if deletes and config.retention_bytes >= 0 else -1
    count, cause, due_ms = 0, "", None
    for segment in log.segments:
        if not segment.size_bytes or segment.next_offset > log.high_watermark:
            return Expiry(count, cause, None)
        due_ms = None
        if deletes and config.retention_ms >= 0:
            due_ms = log.aging.newest_ms(segment) + config.retention_ms + 1
            if grace_ms:
                first_check_ms = opened_ms + min(grace_ms, _KAFKA_FIRST_CHECK_MS)
                first_check_ms += log.aging.ahead_at(segment.base_offset, segment.first_timestamp)
                stored_ms = segment.last_append_ms + log.aging.ahead_at_end(segment)
                due_ms = max(due_ms, stored_ms + grace_ms, first_check_ms)
        if segment is not log.segments[-1] and segment.next_offset <= log.log_start_offset:
            cause = "they lie below the log start offset"
        elif segment.size_bytes <= spare_bytes:
            cause = f"retention.bytes is {config.retention_bytes}"
        elif due_ms is not None and due_ms <= now_ms:
            cause = f"retention.ms is {config.retention_ms}"
        else:
            return Expiry(count, cause, due_ms)
        spare_bytes -= segment.size_bytes
        count += 1
    return Expiry(count, cause, None)
