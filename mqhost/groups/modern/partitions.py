"""Sets of partitions by topic id, to and from the lists by topic that requests and records hold."""

from collections.abc import Iterable
from typing import Protocol

from mqhost.metadata.image import MetadataImage

Partition = tuple[bytes, int]  # By topic id, so that a topic that is deleted and made again is another topic.


class _OfTopic(Protocol):
    topic_id: bytes
    partitions: list[int]


class _OfNamedTopic(Protocol):
    topic: str
    partitions: list[int]


def flatten(topics: Iterable[_OfTopic]) -> frozenset[Partition]:
    return frozenset((topic.topic_id, index) for topic in topics for index in topic.partitions)


def by_topic(partitions: Iterable[Partition]) -> dict[bytes, list[int]]:
    topics: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(partitions):
        topics.setdefault(topic_id, []).append(index)
    return topics


def by_name(image: MetadataImage, partitions: Iterable[Partition]) -> dict[str, list[int]]:
    """Without the topics that are gone."""
    known = image.topics_by_id
    return {known[t].name: indexes for t, indexes in by_topic(partitions).items() if t in known}


def with_ids(image: MetadataImage, topics: Iterable[_OfNamedTopic]) -> set[Partition]:
    known = image.topics
    return {(known[t.topic].id, index) for t in topics if t.topic in known for index in t.partitions}
