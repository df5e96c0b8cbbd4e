"""What a follower does to its log with each kind of answer from its leader."""

from mqhost.observe.events import EventKind
from mqhost.protocol.codec import Buffer
from mqhost.replication.links.protocol import DIVERGED, OUT_OF_RANGE, RECORDS, REFILL, Answer
from mqhost.replication.replica import Replica


def take_answer(replica: Replica, answer: Answer, records: Buffer, wall_ms: int) -> None:
    log = replica.log
    if answer.kind == DIVERGED:
        # By epoch, never to the high watermark: that may be stale, and would cut committed records.
        # If the epoch is one that this log lacks, the next pull diverges again, further back.
        _, own_end_offset = log.end_offset_for_epoch(answer.epoch)
        offset = answer.end_offset if own_end_offset < 0 else min(answer.end_offset, own_end_offset)
        if log.log_start_offset < offset < log.first_dirty_offset:
            # Only after the leader lost committed records. Compaction here may have removed earlier records
            # on the strength of those, and truncating would not bring the earlier ones back.
            _refill(replica, answer, "lacks records that this follower had already compacted")
        else:
            _truncate(replica, offset)
    elif answer.kind == REFILL:
        _refill(replica, answer, "has compacted away tombstones or markers that this follower had not copied")
    elif answer.kind == OUT_OF_RANGE:
        if log.log_end_offset > answer.end_offset:
            _truncate(replica, answer.end_offset)
        else:
            log.restart_at(answer.log_start_offset)
    else:
        if answer.kind == RECORDS:
            offset = answer.removals_end_offset
            if offset > log.log_end_offset and not log.removals.is_saved(offset):
                # This copy will lack what the leader lacks, and must know that if it comes to lead.
                log.removals.write(offset)
                log.removals.flush()
            log.append_as_follower(records, wall_ms)
        if answer.high_watermark > log.high_watermark:
            log.set_high_watermark(answer.high_watermark)
        if answer.log_start_offset > log.log_start_offset:
            log.advance_log_start_offset(min(answer.log_start_offset, log.high_watermark))
    replica.announce()


def _refill(replica: Replica, answer: Answer, reason: str) -> None:
    log = replica.log
    had_records = log.log_end_offset > log.log_start_offset
    log.restart_at(answer.log_start_offset)
    if had_records:
        cause = f"its leader, broker {replica.state.leader}, {reason}"
        replica.report(EventKind.LOG_TRUNCATED, "a follower dropped its log to copy it anew", cause)


def _truncate(replica: Replica, offset: int) -> None:
    end_offset = replica.log.log_end_offset
    replica.log.truncate_to(offset)
    if replica.log.log_end_offset < end_offset:
        text = f"a follower dropped offsets {replica.log.log_end_offset} to {end_offset - 1}"
        replica.report(
            EventKind.LOG_TRUNCATED, text, f"its leader, broker {replica.state.leader}, does not have them"
        )
