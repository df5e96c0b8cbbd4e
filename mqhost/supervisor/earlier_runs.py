"""What earlier runs of a cluster stored, which a reset deletes only once somebody has confirmed it.

A run lasts from a cluster's start to its stop. Whoever resets a cluster expects to lose what this run
wrote, but may have forgotten last month's records in the same data directory. So each log's end is
noted at the start: every record below that offset is from an earlier run.
"""

import asyncio
from collections.abc import Container, Iterable
from contextlib import suppress

from mqhost.bus.messages.broker import GetLogEnds
from mqhost.controller.controller import Controller
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.metadata.nodes import TopicPartition
from mqhost.observe.snapshot import Snapshot, TopicInfo

_NAMED_TOPICS = 10  # A message only counts the rest.
_INTERNAL_CONTENTS = {
    nodes.OFFSETS_TOPIC: "the groups and their committed offsets",
    nodes.TRANSACTIONS_TOPIC: "the state of transactions",
    nodes.SHARE_STATE_TOPIC: "how far share groups have got",
    nodes.SCHEMAS_TOPIC: "the registered schemas",
}


async def leaders_end_offsets(
    controller: Controller, topics: Iterable[str], only_from: Container[int] | None = None
) -> dict[TopicPartition, int]:
    """A partition is left out if it has no leader, or if its leader is not asked or does not answer."""
    image, end_offsets = controller.image, {}
    led: dict[int, list[TopicPartition]] = {}
    for name in filter(image.topics.__contains__, topics):
        for index, state in image.topics[name].partitions.items():
            led.setdefault(state.leader, []).append((name, index))

    async def ask(leader: int, keys: list[TopicPartition]) -> None:
        with suppress(MqhostError):
            ends = await controller.ask(image.brokers[leader], GetLogEnds(keys))
            end_offsets.update({key: end.offset for key, end in zip(keys, ends, strict=True)})

    asked = image.brokers if only_from is None else only_from
    await asyncio.gather(*(ask(leader, keys) for leader, keys in led.items() if leader in asked))
    return end_offsets


class EarlierRuns:
    def __init__(self, controller: Controller) -> None:
        """Call this before the cluster starts, while the metadata holds only the topics of earlier runs."""
        self._controller = controller
        topics = controller.image.topics.values()
        self._topic_ids = {topic.name: topic.id for topic in topics}
        self._partition_counts = {topic.name: len(topic.partitions) for topic in topics}
        # A partition is missing here if its leader did not answer. It may hold anything.
        self._end_offsets: dict[TopicPartition, int] = {}

    async def note_log_ends(self) -> None:
        self._end_offsets = await leaders_end_offsets(self._controller, self._topic_ids)

    def remaining_topics(self) -> set[str]:
        """A topic that was deleted or reset since has another id, and holds nothing of earlier runs."""
        by_id = self._controller.image.topics_by_id
        return {name for name, topic_id in self._topic_ids.items() if topic_id in by_id}

    def describe(self, snapshot: Snapshot) -> str:
        """What is left of earlier runs, as a list in words. Empty if nothing is."""
        remaining = self.remaining_topics()
        counts = {topic.name: self._count(topic) for topic in snapshot.topics if topic.name in remaining}
        parts = [
            f"the records of {name}" if count is None else f"{count:,} record{'s' * (count > 1)} of {name}"
            for name, count in sorted(counts.items())
            if count != 0 and name not in _INTERNAL_CONTENTS
        ]
        if len(parts) > _NAMED_TOPICS + 1:
            parts[_NAMED_TOPICS:] = [f"the records of {len(parts) - _NAMED_TOPICS} more topics"]
        parts += [contents for name, contents in _INTERNAL_CONTENTS.items() if counts.get(name, 0) != 0]
        return "; ".join(parts)

    def _count(self, topic: TopicInfo) -> int | None:
        """None if unknown. It counts offsets, so it includes transaction markers and compacted records."""
        count = 0
        for partition in topic.partitions[: self._partition_counts[topic.name]]:
            end_offset = self._end_offsets.get((topic.name, partition.partition), -1)
            if end_offset < 0:
                return None
            count += max(0, end_offset - partition.start_offset)
        return count
