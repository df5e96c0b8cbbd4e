"""Which partition of an internal topic, and so which broker, coordinates a key."""

import struct
from functools import lru_cache


def java_hash(key: str) -> int:
    """Java's `String.hashCode`, as 32 unsigned bits."""
    hash_code = 0
    for (unit,) in struct.iter_unpack(">H", key.encode("utf-16-be")):
        hash_code = (31 * hash_code + unit) % 2**32
    return hash_code


@lru_cache(maxsize=4096)
def partition_for(key: str, partition_count: int) -> int:
    """Kafka's rule: the absolute value of the hash, with the lowest int as 0."""
    hash_code = java_hash(key)
    return min(hash_code, 2**32 - hash_code) % 2**31 % partition_count
