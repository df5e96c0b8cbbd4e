"""Evidence is always being noted, so every table of it is bounded."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_ENTRIES = 500


def put(table: dict[K, V], key: K, value: V) -> V:
    """The entry that has gone longest without a change makes room."""
    table.pop(key, None)
    table[key] = value
    if len(table) > MAX_ENTRIES:
        del table[next(iter(table))]
    return value
