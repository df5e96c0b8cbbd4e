"""The partitions that a request or a reply lists, for faults that hit one partition and spare the rest.

Such a message has a list of topics, each with a list of partitions. Only the names of the fields differ.
"""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any, TypeVar

from mqhost.protocol.schema import Request, Struct

S = TypeVar("S", bound=Struct)
TopicsById = Mapping[bytes, Any]

# The APIs that a client sends about chosen partitions, and that answer for each of them.
APIS_BY_PARTITION = (
    "AddPartitionsToTxn",
    "AlterPartitionReassignments",
    "AlterShareGroupOffsets",
    "DeleteRecords",
    "DescribeProducers",
    "DescribeShareGroupOffsets",
    "ElectLeaders",
    "Fetch",
    "ListOffsets",
    "OffsetCommit",
    "OffsetDelete",
    "OffsetFetch",
    "OffsetForLeaderEpoch",
    "Produce",
    "ShareAcknowledge",
    "ShareFetch",
    "TxnOffsetCommit",
)
_TOPIC_LISTS = (
    "topics",
    "topic_data",
    "topic_partitions",
    "v3_and_below_topics",
    "responses",
    "replica_election_results",
    "results_by_topic_v3_and_below",
)
_PARTITION_LISTS = (
    "partitions",
    "partition_data",
    "partition_indexes",
    "partition_responses",
    "partition_result",
    "results_by_partition",
)
_INDEXES = ("partition_index", "partition", "index", "partition_id")


def named_partitions(request: Request, topics_by_id: TopicsById) -> list[tuple[str, int]]:
    if request.API_NAME not in APIS_BY_PARTITION:
        return []
    return [(topic, index) for topic, index, _ in partition_entries(request, topics_by_id)]


def partition_entries(message: Struct, topics_by_id: TopicsById) -> Iterator[tuple[str, int, Any]]:
    """Each partition's topic, index and entry. The name of an unknown topic id is empty."""
    for group in getattr(message, "groups", ()):  # The requests for groups' offsets have one more level.
        yield from partition_entries(group, topics_by_id)
    for topic in next((getattr(message, name) for name in _TOPIC_LISTS if name in message.FIELDS), ()) or ():
        name = _name(topic, topics_by_id)
        for entry in getattr(topic, _field(topic, _PARTITION_LISTS)):
            yield name, _index(entry), entry


def with_only(message: S, is_kept: Callable[[str, int], bool], topics_by_id: TopicsById) -> S:
    """A copy that lists only some of the partitions."""
    topics_field, topics = _field(message, _TOPIC_LISTS), []
    for topic in map(copy, getattr(message, topics_field)):
        name, field = _name(topic, topics_by_id), _field(topic, _PARTITION_LISTS)
        if kept := [entry for entry in getattr(topic, field) if is_kept(name, _index(entry))]:
            setattr(topic, field, kept)
            topics.append(topic)
    part = copy(message)
    setattr(part, topics_field, topics)
    return part


def add_partitions(reply: Struct, other: Struct, topics_by_id: TopicsById) -> None:
    """Add the partitions of another reply. Some clients read only one entry for each topic, so they share."""
    topics_field = _field(reply, _TOPIC_LISTS)
    topics = getattr(reply, topics_field)
    by_name = {_name(topic, topics_by_id): topic for topic in topics}
    for topic in getattr(other, topics_field):
        if (name := _name(topic, topics_by_id)) and name in by_name:
            field = _field(topic, _PARTITION_LISTS)
            getattr(by_name[name], field).extend(getattr(topic, field))
        else:
            topics.append(topic)


def _field(struct: Struct, names: tuple[str, ...]) -> str:
    return next(name for name in names if name in struct.FIELDS)


def _name(topic: Struct, topics_by_id: TopicsById) -> str:
    given = vars(topic)
    known = topics_by_id.get(given.get("topic_id", b""))
    name = given.get("name") or given.get("topic") or given.get("topic_name")
    return str(name or (known.name if known else ""))


def _index(entry: Struct | int) -> int:
    return entry if isinstance(entry, int) else int(getattr(entry, _field(entry, _INDEXES)))
