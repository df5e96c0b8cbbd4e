"""Which replica a consumer should read from (KIP-392). Kafka's `RackAwareReplicaSelector`.

Traffic between racks, such as a cloud's availability zones, costs money. Every in-sync follower has all
committed records, so a consumer can read them from the follower in its own rack:

    brokers 1, 2 and 3 are in racks a, b and c, and broker 1 leads
    a consumer with client.rack=b fetches offset 5 from broker 1
    broker 1 answers at once, with no records and preferred_read_replica=2
    the consumer fetches offset 5 from broker 2, and stays there until its metadata is due for a refresh

A follower serves records only below its own high watermark, which it learns from the leader a moment later.
So such a consumer sees each record a little later, and never sees one that is not committed.

Invariant: only the leader chooses, and only an in-sync follower whose log has the fetch offset.
"""

from collections.abc import Callable

from mqhost.replication.isr import LeaderState


def select_replica(
    leader: LeaderState, rack_of: Callable[[int], str | None], client_rack: str, fetch_offset: int
) -> int | None:
    """The follower to send the consumer to. None if the leader is in its rack, or no fit follower is."""
    if rack_of(leader.state.leader) == client_rack:
        return None
    nearby = [
        (follower.log_end_offset, follower.last_caught_up_ms, broker_id)
        for broker_id, follower in leader.followers.items()
        if broker_id in leader.state.isr
        and rack_of(broker_id) == client_rack
        and 0 <= follower.log_start_offset <= fetch_offset <= follower.log_end_offset
    ]
    return max(nearby)[-1] if nearby else None
