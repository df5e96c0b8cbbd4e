"""Truncation by leader epoch: how a follower drops the records that its leader never had.

A leader can die with records that no follower has copied. Its successor then writes other records at the
same offsets, so offsets alone cannot show where two logs part. Leader epochs can (KIP-101). Each election
raises the epoch, and the leader stamps its epoch on every batch. An epoch has one leader, so two logs with
the same epoch at the same offset are equal up to there.

    offset                     0  1  2  3  4  5
    broker 1, the old leader   e1 e1 e1 e1 e1       nobody copied 3 and 4
    broker 2, the new leader   e1 e1 e1 e2 e2 e2

1. Broker 1 returns as a follower, and fetches from offset 5, saying that its last epoch is 1.
2. Broker 2 sees that epoch 1 ends at offset 3 in its own log, before 5. In place of records it responds
   "diverged: epoch 1 ends at 3" (KIP-595). It does not count that fetch towards the high watermark.
3. Broker 1 truncates to 3, which drops offsets 3 and 4. It fetches from 3, and gets the records of epoch 2.

If the leader never had the follower's last epoch, it names the newest earlier epoch that it has. After
several quick elections, it can take a few such rounds to reach an epoch that both logs have (KIP-279).

Why not truncate to the follower's own high watermark, as Kafka once did? Because a follower learns of the
high watermark late. It would drop committed records, and lose them for good if it were elected next.

Invariant: a follower appends only to a log that matches its leader's. A cleanly elected leader has every
committed record, so truncation drops a committed record only after an *unclean* election, which chose a
replica that was out of sync (`controller/unclean_recovery.py`).
"""

from typing import NamedTuple

from mqhost.disk.leader_epochs import NO_EPOCH
from mqhost.disk.log import Log
from mqhost.replication.isr import LeaderState
from mqhost.replication.links.protocol import DIVERGED, OUT_OF_RANGE, REFILL, Fetch, Response
from mqhost.replication.replica import Replica


class Mismatch(NamedTuple):
    """Why the leader cannot send records from a follower's fetch offset."""

    kind: int  # DIVERGED, OUT_OF_RANGE, or REFILL (which `refills.py` decides).
    epoch: int = NO_EPOCH  # DIVERGED: the leader's newest epoch that is not above the follower's last.
    end_offset: int = -1  # DIVERGED: where that epoch ends in the leader's log. OUT_OF_RANGE: its log end.


# On the leader


def find_mismatch(log: Log, leader: LeaderState, follower_id: int, fetch: Fetch) -> Mismatch | None:
    """Check every fetch against the leader's log. None means that the follower may go on from its offset."""
    offset, last_epoch = fetch.fetch_offset, fetch.last_fetched_epoch
    if last_epoch != NO_EPOCH and offset >= log.log_start_offset:
        epoch, end_offset = log.end_offset_for_epoch(last_epoch)
        # We never had the follower's last epoch, or the follower has more records of that epoch than we do.
        if epoch < last_epoch or end_offset < offset:
            return Mismatch(DIVERGED, epoch, end_offset)
    if not log.log_start_offset <= offset <= log.log_end_offset or (
        # A rare case: the follower's log ends in uncommitted records, just where ours starts. Retention has
        # deleted our records at those offsets, so we cannot tell whether the follower's diverged, and it must
        # start afresh. If it kept diverged records and later led, it could take a producer's retry for a
        # duplicate of a record that was never committed.
        fetch.high_watermark < offset == log.log_start_offset
        and last_epoch != log.epoch_at(offset)
        and not leader.is_electable(follower_id)
    ):
        return Mismatch(OUT_OF_RANGE, end_offset=log.log_end_offset)
    return None


# On the follower


def truncate_to_match_leader(replica: Replica, response: Response) -> None:
    """Act on the leader's `Mismatch`. The follower then fetches again, and is checked again."""
    log = replica.log
    if response.kind == DIVERGED:
        # The logs can agree only as far as both have this epoch, so cut where it ends first.
        _, own_end_offset = log.end_offset_for_epoch(response.epoch)
        offset = response.end_offset if own_end_offset < 0 else min(response.end_offset, own_end_offset)
        if log.log_start_offset < offset < log.first_dirty_offset:
            # After an unclean election, the cut can fall below `first_dirty_offset`, in the compacted part of
            # the log. Compaction may have removed older values in favour of the records to be cut, and
            # truncating would not restore them.
            _drop_whole_log(replica, response, "lacks records that this follower had already compacted")
        else:
            _truncate(replica, offset)
    elif response.kind == REFILL:
        reason = "has compacted away tombstones or markers that this follower had not copied"
        _drop_whole_log(replica, response, reason)
    elif log.log_end_offset > response.end_offset:  # OUT_OF_RANGE, past the end of the leader's log.
        _truncate(replica, response.end_offset)
    else:  # OUT_OF_RANGE: the leader has deleted the records that this follower needs next.
        log.restart_at(response.log_start_offset)


def _truncate(replica: Replica, offset: int) -> None:
    log, old_end_offset = replica.log, replica.log.log_end_offset
    log.truncate_to(offset)
    if log.log_end_offset < old_end_offset:
        replica.report_truncation(
            f"offsets {log.log_end_offset} to {old_end_offset - 1}", "does not have them"
        )


def _drop_whole_log(replica: Replica, response: Response, reason: str) -> None:
    had_records = replica.log.log_end_offset > replica.log.log_start_offset
    replica.log.restart_at(response.log_start_offset)
    if had_records:
        replica.report_truncation("its log to copy it anew", reason)
