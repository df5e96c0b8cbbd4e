"""The order in which a leader sends to a follower that is behind on several partitions.

All the partitions that two brokers share go through one ring. If they simply queued, one produce of 60 MB to
a thousand partitions would stand before another client's single record, and delay its acknowledgement. So
topics take turns, and so do the partitions of each topic: with a0, a1, a2 waiting, b0 goes after a0.

Invariant: every partition that waits is reached, however many others keep arriving.
"""

from mqhost.replication.links.protocol import LinkKey


class FairQueue:
    def __init__(self) -> None:
        self._topics: dict[bytes, dict[int, None]] = {}  # No topic is here without a partition.

    def __bool__(self) -> bool:
        return bool(self._topics)

    def add(self, key: LinkKey) -> None:
        """A partition that already waits keeps its place."""
        self._topics.setdefault(key[0], {})[key[1]] = None

    def discard(self, key: LinkKey) -> None:
        if (partitions := self._topics.get(key[0])) is not None:
            partitions.pop(key[1], None)
            if not partitions:
                del self._topics[key[0]]

    def pop(self) -> LinkKey:
        topic_id = next(iter(self._topics))
        partitions = self._topics.pop(topic_id)
        partition = next(iter(partitions))
        del partitions[partition]
        if partitions:
            self._topics[topic_id] = partitions  # Behind the other topics.
        return topic_id, partition
