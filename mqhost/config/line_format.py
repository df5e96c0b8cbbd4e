"""How a line of text holds a record, in the properties of Kafka's console producer and consumer."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from mqhost.errors import ConfigError
from mqhost.text import did_you_mean

_SWITCHES = (
    *("parse.key", "parse.headers"),
    *("print.key", "print.headers", "print.timestamp", "print.partition", "print.offset"),
)
_SEPARATORS = ("key.separator", "headers.delimiter", "headers.separator", "headers.key.separator")
_PROPERTIES = (*_SWITCHES, *_SEPARATORS, "null.marker", "null.literal")


@dataclass(frozen=True, kw_only=True)
class LineFormat:
    """A line holds these, in order, and then the value."""

    has_timestamp: bool = False
    has_partition: bool = False
    has_offset: bool = False
    has_headers: bool = False
    has_key: bool = False
    key_separator: bytes = b"\t"  # It also ends the timestamp, the partition and the offset.
    headers_delimiter: bytes = b"\t"  # After the last header.
    headers_separator: bytes = b","
    headers_key_separator: bytes = b":"
    null_marker: bytes | None = None

    @classmethod
    def from_properties(cls, properties: Mapping[str, str]) -> Self:
        """From what the console producer would be given to read the lines, or the consumer to print them."""
        for name, text in properties.items():
            if name not in _PROPERTIES:
                advice = did_you_mean(name, _PROPERTIES, f"Use {', '.join(_PROPERTIES)}.", likeness=0.8)
                raise ConfigError(f"There is no reader property '{name}'. {advice}")
            if name in _SWITCHES and text.lower() not in ("true", "false"):
                raise ConfigError(f"The reader property {name} is '{text}'. Write true or false.")
            if name in _SEPARATORS and not text:
                raise ConfigError(f"The reader property {name} is empty. Give the text that separates.")
        on = {name for name in _SWITCHES if properties.get(name, "").lower() == "true"}
        given = {name: os.fsencode(text) for name, text in properties.items()}
        # The consumer has other defaults: it prints a null as "null", and ends headers as it does a key.
        is_printed = any(name.startswith("print.") for name in on)
        key_separator = given.get("key.separator", b"\t")
        return cls(
            has_timestamp="print.timestamp" in on,
            has_partition="print.partition" in on,
            has_offset="print.offset" in on,
            has_headers=bool(on & {"parse.headers", "print.headers"}),
            has_key=bool(on & {"parse.key", "print.key"}),
            key_separator=key_separator,
            headers_delimiter=given.get("headers.delimiter", key_separator if is_printed else b"\t"),
            headers_separator=given.get("headers.separator", b","),
            headers_key_separator=given.get("headers.key.separator", b":"),
            null_marker=given.get("null.marker", given.get("null.literal", b"null" if is_printed else None)),
        )
