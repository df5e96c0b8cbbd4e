"""The topics, groups and transactional ids that a request names, for the filters of faults and traces.

They are found from the request's layout, by the names that Kafka gives such fields. So a new API needs
no code here unless it breaks that habit.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from mqhost.protocol.schema import Request, Struct

_KIND_BY_FIELD = {
    **dict.fromkeys(["topic", "topic_id", "topic_name", "topic_names", "subscribed_topic_names"], "topic"),
    **dict.fromkeys(["source_topics", "repartition_sink_topics"], "topic"),
    **dict.fromkeys(["group_id", "group_ids", "groups", "groups_names"], "group"),
    **dict.fromkeys(
        ["transactional_id", "transactional_ids", "v3_and_below_transactional_id"], "transactional_id"
    ),
}
# These list what a client gives up or already has, and not what it asks for.
_IGNORED = {
    ("Subtopology", "copartition_groups"),  # Positions in the other lists, and no names.
    ("ShareFetchRequest", "forgotten_topics_data"),
    ("FetchRequest", "forgotten_topics_data"),
    ("ConsumerGroupHeartbeatRequest", "topic_partitions"),
}


class NamedResources(NamedTuple):
    topics: list[str]
    groups: list[str]
    transactional_ids: list[str]


class _Place(NamedTuple):
    kind: str
    path: tuple[str, ...]  # Field names, from the request inwards.
    only_if: tuple[str, int] | None = None  # A field beside the last one, and the value that it must have.


def named_resources(request: Request, topics_by_id: Mapping[bytes, Any]) -> NamedResources:
    """A topic that is given by its id is listed by its name, or left out if it is unknown."""
    found: dict[str, dict[str, None]] = {"topic": {}, "group": {}, "transactional_id": {}}
    layout: Any = type(request)
    for kind, path, only_if in _places(layout):
        for value in _values(request, path, only_if):
            if isinstance(value, str):
                found[kind][value] = None
            elif value in topics_by_id:
                found[kind][topics_by_id[value].name] = None
    return NamedResources(list(found["topic"]), list(found["group"]), list(found["transactional_id"]))


def can_name(layout: Any, kind: str) -> bool:
    """Whether any request of this layout can name a "topic", a "group" or a "transactional_id"."""
    return any(place.kind == kind for place in _places(layout))


@cache
def _places(layout: Any, outer: tuple[str, ...] = ()) -> list[_Place]:
    places: list[_Place] = []
    for name, declared in layout.FIELDS.items():
        path = (*outer, name)
        if (layout.__name__, name) in _IGNORED:
            continue
        if not isinstance(declared.kind, str):
            places += _places(declared.kind, path)
        elif name in _KIND_BY_FIELD:
            places.append(_Place(_KIND_BY_FIELD[name], path))
        elif name == "name" and outer and outer[-1].endswith(("topics", "topic_data")):
            places.append(_Place("topic", path))
        elif path == ("resources", "resource_name"):  # The APIs for configs.
            places += [
                _Place("topic", path, ("resource_type", 2)),
                _Place("group", path, ("resource_type", 32)),
            ]
        elif path in (("key",), ("coordinator_keys",)):  # FindCoordinator.
            places += [
                _Place("group", path, ("key_type", 0)),
                _Place("transactional_id", path, ("key_type", 1)),
            ]
    return places


def _values(struct: Struct, path: tuple[str, ...], only_if: tuple[str, int] | None) -> Iterator[Any]:
    value = getattr(struct, path[0])
    for item in filter(None, value if isinstance(value, list) else [value]):
        if path[1:]:
            yield from _values(item, path[1:], only_if)
        elif only_if is None or getattr(struct, only_if[0]) == only_if[1]:
            yield item
