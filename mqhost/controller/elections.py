"""Clean leader election: choosing a leader that is sure to hold every committed record.

Two kinds of replica are sure to:

- Members of the ISR, because a record is committed only once all of them have it.
- Eligible leader replicas (ELR, KIP-966). The high watermark stops while the ISR is smaller than
  min.insync.replicas, so a replica that leaves the ISR at that point misses no committed record.

Example: replicas 1, 2 and 3, min.insync.replicas=2. Broker 3 leaves the ISR at offset 10, and brokers 1
and 2 go on to commit up to offset 20. Broker 2 leaves: the high watermark stops at 20, and 2 is eligible.
Now broker 1 dies. Broker 2 may lead, but broker 3 may not, as it lacks offsets 10 to 19.

Invariant: a clean election loses no committed record. If no such replica is running, the partition has no
leader until one returns, or until `unclean_recovery.py` compares the logs.
"""

from mqhost.controller.decision import Decision
from mqhost.metadata.nodes import NO_LEADER

BrokerIds = tuple[int, ...]


def elect_cleanly(
    decision: Decision, replicas: BrokerIds, isr: BrokerIds, complete: list[int]
) -> tuple[int, BrokerIds]:
    """Return the new leader and ISR. `complete` are the replicas that hold every committed record."""
    if isr:
        # Take the broker that leads the fewest partitions, so that a dead broker's load spreads evenly.
        return min([b for b in replicas if b in isr], key=decision.leaderships.__getitem__), isr
    for broker_id in complete:
        if broker_id in decision.active_brokers:
            return broker_id, (broker_id,)
    return NO_LEADER, ()
