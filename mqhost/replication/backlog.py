"""The order and the portions in which a broker's replicas follow a large change of the metadata.

One decision of the controller can touch 10,000 partitions: a topic is created or deleted, or a broker
fails. Making or removing that many directories takes seconds. Done in one turn of the event loop, it
would hold up every client and every heartbeat, and the controller would fence a healthy broker.

So the metadata image changes at once, and the replicas follow a few in each turn. Kafka's replica
manager also follows its metadata cache. Until its turn comes, a replica acts on the state that it had,
like one whose broker has not heard the news, which leader epochs make safe. A replica that has yet to
be made answers NOT_LEADER_OR_FOLLOWER, and clients retry.

Invariant: an update brings a replica to the newest image, not to that of the change that asked for it.
Updates may therefore run in any order, and a small change never waits behind a large one.
"""

from collections import Counter
from collections.abc import Collection

from mqhost.metadata.nodes import INTERNAL_TOPICS, TopicPartition

MAX_PARTITIONS_AT_ONCE = 128  # A change up to this size is applied whole, in the turn in which it arrives.
PARTITIONS_PER_TURN = 16  # Few, because a replicated write takes several turns on each of its brokers.


def portions(keys: Collection[TopicPartition]) -> list[list[TopicPartition]]:
    """The partitions to update in each turn. There is always a first portion, though it may be empty."""
    if len(keys) <= MAX_PARTITIONS_AT_ONCE:
        return [list(keys)]
    # Coordinators first, then small topics, so that one huge topic does not delay their failover.
    sizes = Counter(topic for topic, _ in keys)
    ordered = sorted(keys, key=lambda key: 0 if key[0] in INTERNAL_TOPICS else sizes[key[0]])
    starts = range(0, len(ordered), PARTITIONS_PER_TURN)
    return [ordered[start : start + PARTITIONS_PER_TURN] for start in starts]
