"""Reading the fields of a JSON object: a request's body, or a record of `_schemas`.

As in Confluent's registry, null means absent, unknown fields are ignored, and a scalar of another type is
converted where it can be, so `"version": "3"` is version 3.
"""

import re
from typing import Any

from mqhost.schema_registry.errors import Code, Refusal

Document = dict[str, Any]

MAX_INTEGER = 2**31 - 1
_INTEGER = re.compile(r"[-+]?[0-9]{1,10}")


def as_integer(text: str) -> int | None:
    """None unless the text is a whole number that fits Java's `int`."""
    return int(text) if _INTEGER.fullmatch(text) and -MAX_INTEGER - 1 <= int(text) <= MAX_INTEGER else None


def as_text(value: object, name: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise wrong_type(name, "a string")
    return str(value)


def as_object(value: object, name: str) -> Document:
    if not isinstance(value, dict):
        raise wrong_type(name, "an object")
    return value


def text_in(document: Document, name: str) -> str | None:
    return None if document.get(name) is None else as_text(document[name], name)


def integer_in(document: Document, name: str) -> int | None:
    if document.get(name) is None:
        return None
    number = as_integer(str(document[name])) if isinstance(document[name], str | int) else None
    if number is None:
        raise wrong_type(name, "a whole number of 32 bits")
    return number


def boolean_in(document: Document, name: str) -> bool | None:
    text = text_in(document, name)
    if text is not None and text.lower() not in ("true", "false"):
        raise wrong_type(name, "true or false")
    return None if text is None else text.lower() == "true"


def object_in(document: Document, name: str) -> Document:
    return {} if document.get(name) is None else as_object(document[name], name)


def list_in(document: Document, name: str) -> list[Any]:
    value = document.get(name)
    if not isinstance(value, list | None):
        raise wrong_type(name, "an array")
    return value or []


def wrong_type(name: str, wanted: str) -> Refusal:
    return Refusal(Code.BAD_REQUEST, f"The value of '{name[:100]}' must be {wanted}.")
