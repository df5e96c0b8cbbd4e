"""A topology as an app declares it, and as it is sized against the topics that exist.

An app that counts words has two subtopologies, joined by a topic that regroups the words by key:

    lines (3 partitions) -> subtopology 0 -> app-repartition -> subtopology 1 -> app-changelog

Only `lines` exists at first. The coordinator sizes the rest, in this order:

1. A repartition topic with no count of its own is as wide as the widest input of its writer: 3.
2. Topics that are joined (a *copartition group*) must be equally wide, which may overrule step 1.
3. A subtopology has a task for each partition of its widest input, and its changelogs are that wide: 3.

Invariant: no task is assigned until every topic exists with its size. A topic is never resized, as that
would send keys away from their state. The members are told what is wrong instead.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

from mqhost.groups.streams.tasks import Task
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.streams_group_records import StreamsGroupTopologyValue, Subtopology, TopicInfo
from mqhost.protocol.schema import Struct

S = TypeVar("S", bound=Struct)

UNSIZED = 0  # As a partition count or a replication factor: the app leaves it to the broker.
_LISTED_TOPICS = 3  # In a message.


class Status(IntEnum):
    """What a successful heartbeat can warn of."""

    STALE_TOPOLOGY = 0
    MISSING_SOURCE_TOPICS = 1
    INCORRECTLY_PARTITIONED_TOPICS = 2
    MISSING_INTERNAL_TOPICS = 3
    SHUTDOWN_APPLICATION = 4
    ASSIGNMENT_DELAYED = 5
    MISSING_CLIENT_TAGS = 6


class Topology:
    def __init__(self, record: StreamsGroupTopologyValue) -> None:
        self.record = record
        self.epoch = record.epoch
        by_id = sorted(record.subtopologies, key=lambda each: each.subtopology_id)
        self.subtopologies = {each.subtopology_id: each for each in by_id}
        self.readers = {topic: each.subtopology_id for each in by_id for topic in inputs(each)}
        self.internal_topics = {
            topic.name: topic
            for each in by_id
            for topic in (*each.repartition_source_topics, *each.state_changelog_topics)
        }
        self.topics = {*self.readers, *self.internal_topics}

    def is_same_as(self, other: "Topology") -> bool:
        return (self.epoch, self.subtopologies) == (other.epoch, other.subtopologies)

    def partitions_of(self, tasks: Iterable[Task], widths: Mapping[str, int]) -> list[tuple[str, int]]:
        """What these tasks read. An input may be too narrow to have a partition for each task."""
        return sorted(
            {
                (topic, task.partition)
                for task in tasks
                for topic in inputs(self.subtopologies[task.subtopology])
                if task.partition < widths.get(topic, 0)
            }
        )


class Sizing(NamedTuple):
    """The result of `size`. The topology is ready if there is no problem."""

    problem: tuple[Status, str] | None
    task_counts: Mapping[str, int] = {}  # By subtopology.
    internal_widths: Mapping[str, int] = {}
    missing: tuple[TopicInfo, ...] = ()  # The internal topics to create, with their partition counts.


class _WrongWidthError(Exception):
    pass


def inputs(subtopology: Subtopology) -> list[str]:
    return [*subtopology.source_topics, *(topic.name for topic in subtopology.repartition_source_topics)]


def topic_names(subtopologies: Iterable[Any]) -> Iterator[str]:
    """Every topic that the subtopologies of a request or a description name."""
    for each in subtopologies:
        yield from (*inputs(each), *each.repartition_sink_topics)
        yield from (topic.name for topic in each.state_changelog_topics)


def converted(struct: Struct, layout: type[S]) -> S:
    """Requests, records and descriptions each have their own classes for the same fields."""
    values = {}
    for name, declared in layout.FIELDS.items():
        value = getattr(struct, name)
        kind: Any = declared.kind
        values[name] = value if isinstance(kind, str) else [converted(each, kind) for each in value]
    return layout(**values)


def invalid_topology(message: str) -> ApiError:
    return ApiError(ErrorCode.STREAMS_INVALID_TOPOLOGY, message)


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = len(ordered) - _LISTED_TOPICS
    return ", ".join(ordered[:_LISTED_TOPICS]) + (f" and {more} more" if more > 0 else "")


def size(topology: Topology, existing: Mapping[str, int]) -> Sizing:
    """`existing` has the partition counts of the topics that exist. Raises if no sizes could ever fit."""
    subtopologies = topology.subtopologies.values()
    if absent := {topic for each in subtopologies for topic in each.source_topics if topic not in existing}:
        return Sizing((Status.MISSING_SOURCE_TOPICS, f"There is no source topic {listed(absent)}."))
    widths = _size_repartition_topics(topology, existing)
    try:
        _copartition(topology, existing, widths)
        task_counts = {}
        for each in subtopologies:
            if not inputs(each):
                raise invalid_topology(f"Subtopology {each.subtopology_id} reads no topic.")
            count = max(existing.get(topic) or widths[topic] for topic in inputs(each))
            task_counts[each.subtopology_id] = count
            widths |= {topic.name: count for topic in each.state_changelog_topics}
        widths = {name: each.partitions or widths[name] for name, each in topology.internal_topics.items()}
        for name, width in widths.items():
            if existing.get(name, width) != width:
                raise _WrongWidthError(
                    f"Internal topic {name} has {existing[name]} partitions, but the topology needs {width}."
                )
    except _WrongWidthError as error:
        return Sizing((Status.INCORRECTLY_PARTITIONED_TOPICS, str(error)))
    missing = tuple(
        TopicInfo(
            name=name,
            partitions=widths[name],
            replication_factor=topic.replication_factor,
            topic_configs=topic.topic_configs,
        )
        for name, topic in topology.internal_topics.items()
        if name not in existing
    )
    text = f"The app waits for its internal topics {listed(topic.name for topic in missing)}."
    return Sizing((Status.MISSING_INTERNAL_TOPICS, text) if missing else None, task_counts, widths, missing)


def _size_repartition_topics(topology: Topology, existing: Mapping[str, int]) -> dict[str, int]:
    """As in Kafka, a writer goes by those of its inputs that have a size when its turn comes."""
    subtopologies = topology.subtopologies.values()
    sources = [topic for each in subtopologies for topic in each.repartition_source_topics]
    widths = {topic.name: topic.partitions for topic in sources if topic.partitions != UNSIZED}
    waiting: dict[str, list[Subtopology]] = {}  # By the topic whose size would let them go on.
    queue, done = deque(subtopologies), set()
    while queue:
        if (writer := queue.popleft()).subtopology_id in done:
            continue
        known = [existing[topic] for topic in writer.source_topics]
        known += [widths[topic.name] for topic in writer.repartition_source_topics if topic.name in widths]
        if not known:
            for topic in writer.repartition_source_topics:
                waiting.setdefault(topic.name, []).append(writer)
            continue
        done.add(writer.subtopology_id)
        widest = max(known)
        for name in writer.repartition_sink_topics:
            widths.setdefault(name, widest)
            queue += waiting.pop(name, ())
    needed = {topic.name for topic in sources}.union(
        *(each.repartition_sink_topics for each in subtopologies)
    )
    if unsized := needed - widths.keys():
        raise invalid_topology(f"No source topic leads to the repartition topics {listed(unsized)}.")
    return widths


def _copartition(topology: Topology, existing: Mapping[str, int], widths: dict[str, int]) -> None:
    """Give the repartition topics of each copartition group the width of the group."""

    def width(topic: str) -> int:
        return existing.get(topic) or widths[topic]

    subtopologies = topology.subtopologies.values()
    sources = [topic for each in subtopologies for topic in each.repartition_source_topics]
    repartition_topics = {topic.name for topic in sources}
    fixed = {topic.name for topic in sources if topic.partitions != UNSIZED}
    fixed_widths = set(map(width, fixed))  # Kafka looks at all of the topology's, not only at one group's.
    for each in subtopologies:
        for group in each.copartition_groups:
            topics = {each.source_topics[index] for index in group.source_topics}
            topics |= {each.repartition_source_topics[i].name for i in group.repartition_source_topics}
            if not topics:
                continue
            outside_widths = set(map(width, topics - repartition_topics))
            choices = outside_widths or fixed_widths or {max(map(width, topics))}
            if len(choices) > 1 or any(width(topic) not in choices for topic in topics & fixed):
                counts = listed(f"{topic} has {width(topic)}" for topic in topics)
                raise _WrongWidthError(f"Topics that are joined differ in their partition counts: {counts}.")
            widths |= dict.fromkeys(topics & repartition_topics, max(choices))
