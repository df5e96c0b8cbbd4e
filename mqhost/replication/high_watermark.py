"""The high watermark: the first offset that is not committed yet.

A record that only the leader has is lost if the leader dies. So Kafka calls a record *committed* only once
every in-sync replica (the ISR, see `isr.py`) has it. Consumers read only below the high watermark, and a
write with acks=all is acknowledged only when the high watermark has passed it.

Followers send no acknowledgements. A fetch from offset 8 itself tells the leader "I have 0 to 7".

    broker 1, the leader   0 1 2 3 4 5 6 7 8 9    its log ends at 10
    broker 2, in the ISR   0 1 2 3 4 5 6 7        it fetches from 8
    broker 3, in the ISR   0 1 2 3 4 5            it fetches from 6

The high watermark is the lowest of those ends, 6, so consumers see 0 to 5. When broker 3 fetches from 10,
it moves to 8. It also moves to 8 if broker 3 is removed from the ISR instead: that is how a partition
gets past a dead follower.

Only the leader computes it. Followers hear of it in the next fetch response, so theirs is a little behind.
A new leader starts from that older value, and catches up as its followers fetch. Until then it refuses to
tell consumers the latest offset, which would seem to have gone backwards (KIP-207). A follower can hold
committed records above its own high watermark, so it must never truncate to it: see `truncation.py`.

Invariant: every replica in the ISR has every record below the high watermark. So electing one of them (a
*clean* election) never loses a record that was acknowledged to acks=all, or that a consumer has seen.
"""

from mqhost.disk.log import Log
from mqhost.replication.isr import LeaderState


def advance_on_leader(log: Log, leader: LeaderState, now_ms: int) -> bool:
    """Move the high watermark up to what all in-sync replicas have, and say whether it moved.

    It never moves down here. The leader calls this after each append, follower fetch, flush and ISR change.
    """
    # With fewer than min.insync.replicas in sync, nothing is committed, not even writes with acks=1.
    # The replicas that left the ISR last therefore keep every committed record, and may be elected (KIP-966).
    if leader.is_under_min_isr:
        return False
    log_end_offset = log.log_end_offset
    # If `flush.messages` calls for a flush, the leader's own copy counts only as far as it is on disk.
    # That offset is the log's recovery point.
    lowest_end_offset = log.recovery_point if log.needs_flush else log_end_offset
    # While a change of the ISR is unconfirmed, the controller may elect from either the old or the new ISR.
    # The maximal ISR is both together (KIP-497).
    maximal_isr = leader.maximal_isr
    for broker_id, follower in leader.followers.items():
        # Also wait for a follower that keeps up but is not in the ISR yet. It must reach the high watermark
        # to join, and under constant writes it would never reach one that did not wait.
        if follower.log_end_offset < lowest_end_offset and (
            broker_id in maximal_isr or leader.is_ready_to_join(broker_id, log_end_offset, now_ms)
        ):
            lowest_end_offset = follower.log_end_offset  # -1 until it first fetches from this leader.
    if lowest_end_offset <= log.high_watermark:
        return False
    log.set_high_watermark(lowest_end_offset)
    return True


def advance_on_follower(log: Log, leader_high_watermark: int) -> None:
    """Take the leader's high watermark from a fetch response. The log caps it at its own end offset."""
    if leader_high_watermark > log.high_watermark:
        log.set_high_watermark(leader_high_watermark)
