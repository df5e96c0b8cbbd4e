"""Any request or reply as plain data for people to read, without its secrets or its records."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.schema import Field, Struct, parse_versions
from mqhost.records.batch import iter_batches

HIDDEN = "<hidden>"
_SECRET_WORDS = ("password", "secret", "jaas", "keystore.key", "token")

_versions = cache(parse_versions)


def error_name(code: int) -> str:
    try:
        return ErrorCode(code).name
    except ValueError:
        return str(code)


def error_codes(message: Struct) -> Iterator[int]:
    """Every error in a reply, however deep."""
    layout: Any = type(message)
    codes, nested = places_of_errors(layout)
    for name in codes:
        if code := getattr(message, name):
            yield code
    for name in nested:
        for part in getattr(message, name) or ():
            yield from error_codes(part)


@cache
def places_of_errors(layout: Any) -> tuple[list[str], list[str]]:
    """The fields that hold an error code, and the lists whose entries may have one."""
    fields = layout.FIELDS.items()
    return (
        [name for name, _ in fields if name.endswith("error_code")],
        [
            n
            for n, f in fields
            if f.is_array and not isinstance(f.kind, str) and any(places_of_errors(f.kind))
        ],
    )


def describe(message: Struct, version: int, topic_names: Mapping[bytes, Any]) -> dict[str, Any]:
    """The fields that this version has. `topic_names` maps a topic's id to something with a `name`."""
    described: dict[str, Any] = {}
    for name, declared in message.FIELDS.items():
        if version not in _versions(declared.versions):
            continue
        value = getattr(message, name)
        if declared.is_array and value is not None:
            described[name] = [_value(name, declared, item, version, topic_names) for item in value]
        else:
            described[name] = _value(name, declared, value, version, topic_names)
    # A setting travels as a name and a value.
    if described.get("value") and any(word in str(described.get("name")).lower() for word in _SECRET_WORDS):
        described["value"] = HIDDEN
    return described


def _value(name: str, declared: Field, value: Any, version: int, topic_names: Mapping[bytes, Any]) -> Any:
    if value is None:
        return None
    match declared.kind:
        case type():
            return describe(value, version, topic_names)
        case "records":
            return {
                "count": sum(header.record_count for header, _ in iter_batches(value)),
                "bytes": len(value),
            }
        case "bytes":
            # Passwords and credentials travel in bytes fields, and even a length gives something away.
            return f"<{len(value)} bytes>" if name in ("metadata", "assignment") else HIDDEN
        case "uuid":
            return topic_names[value].name if value in topic_names else value.hex()
    return error_name(value) if name.endswith("error_code") else value
