"""When a follower must drop its copy of a compacted log, and copy the leader's anew.

A follower copies key A at offset 3, and goes down. A tombstone for A is written at offset 9, and in time
the leader's compaction removes both. If the follower now went on from offset 4, it would never get the
tombstone, and A would come back if it were elected. A removed transaction marker does the same harm.

So a follower whose fetch offset is below the leader's `Removals.end_offset` (here 10) is told to REFILL.
It may fetch below that offset only if it began with an empty log, under this leader, after the last removal.
Whatever it has copied since then still has its tombstone or marker in the leader's log.

The leader decides alone, from its own log. So each replica may compact when it likes, a replica that is down
holds nothing up, and an election or a restart at worst makes a follower begin again. Removals lie below the
high watermark, so no replica that could be elected is ever told to drop its log.
"""

from mqhost.clock import Clock
from mqhost.replication.isr import LeaderState
from mqhost.replication.links.protocol import LinkKey
from mqhost.replication.replica import Replica

# While a follower refills, the leader removes no tombstone or marker, or a long refill might never end.
# A follower that has not fetched for this long is not waited for. This is Kafka time, like compaction's.
HOLD_MS = 30_000


class Refills:
    """The refills on one link. They end with the link, since a follower that restarts may have lost data."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._began: dict[LinkKey, tuple[int, int]] = {}  # The leader epoch and `Removals.count` back then.

    def on_empty_follower(self, replica: Replica) -> None:
        if replica.log.removals.end_offset > replica.log.log_start_offset:
            self._began[replica.link_key] = replica.state.leader_epoch, replica.log.removals.count

    def may_continue(self, replica: Replica, leader: LeaderState, follower_id: int, offset: int) -> bool:
        """Whether the follower may be sent the records from this offset. Also restarts its `HOLD_MS`."""
        log, key = replica.log, replica.link_key
        removals = log.removals
        if offset >= removals.end_offset or _is_in_sync(replica, leader, follower_id, offset):
            if key in self._began:
                del self._began[key]
                removals.held_until_ms.pop(follower_id, None)
            return True
        if self._began.get(key) != (leader.state.leader_epoch, removals.count):
            return False
        removals.held_until_ms[follower_id] = self._clock.kafka.now_ms() + HOLD_MS
        return True


def _is_in_sync(replica: Replica, leader: LeaderState, follower_id: int, offset: int) -> bool:
    """`Removals.end_offset` can be too high, as after an unclean election. Never empty an electable log."""
    return leader.is_electable(follower_id) and offset >= replica.log.high_watermark
