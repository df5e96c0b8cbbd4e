"""The reply that refuses every topic, partition or group that a request lists.

Most replies mirror their request: a list of topics with a list of partitions each, and an error code for
every partition. Clients look there, and not at the top of the reply. So a refusal must repeat the lists:

    request   orders: [0, 1]           reply   orders: [(0, NOT_CONTROLLER), (1, NOT_CONTROLLER)]

Both layouts are known, so one function does this for every API whose reply mirrors its request.
"""

from typing import Any

from mqhost.protocol.schema import Request, Struct

# The fields that say what an entry is about. Kafka's specifications have several names for some of them.
_SAME_THING = [
    ("name", "topic", "topic_name", "group_id", "transactional_id"),
    ("partition_index", "partition", "partition_id", "index"),
    ("topic_id",),
    ("resource_type",),
    ("resource_name",),
]
_SYNONYMS = {name: names for names in _SAME_THING for name in names}


def refuse_each(request: Request, code: int, **values: object) -> Any:
    """`values` go into the reply's fields of those names, at any depth, as `error_code` does."""
    return _mirror(request, request.RESPONSE, values | {"error_code": code})


def _mirror(asked: Struct | str | int, layout: type[Struct], values: dict[str, object]) -> Struct:
    fields = {name: value for name, value in values.items() if name in layout.FIELDS}
    identifiers = [name for name in layout.FIELDS if name in _SYNONYMS]
    if not isinstance(asked, Struct):  # An entry of a plain list, such as a partition's number.
        return layout(**fields, **{identifiers[0]: asked})
    given = vars(asked)
    fields |= {name: given[other] for name in identifiers for other in _SYNONYMS[name] if given.get(other)}
    asked_list, reply_list = _first_list(type(asked)), _first_list(layout)
    entry = layout.FIELDS[reply_list].kind if reply_list else ""
    # An entry with an error code of its own is refused whole, and so lists nothing below it.
    is_refused_whole = "error_code" in layout.FIELDS and not isinstance(asked, Request)
    if asked_list and reply_list and not isinstance(entry, str) and not is_refused_whole:
        fields[reply_list] = [_mirror(each, entry, values) for each in given[asked_list] or ()]
    return layout(**fields)


def _first_list(layout: type[Struct]) -> str | None:
    return next((name for name, declared in layout.FIELDS.items() if declared.is_array), None)
