"""Where Kafka's own producer sends a key: by its 32-bit MurmurHash2."""

import struct

_SEED, _MULTIPLIER, _MASK = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def partition_for_key(key: bytes, partition_count: int) -> int:
    whole_bytes = len(key) // 4 * 4
    digest = _SEED ^ len(key)
    for (word,) in struct.iter_unpack("<I", key[:whole_bytes]):
        word = word * _MULTIPLIER & _MASK
        digest = (digest * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _MASK
    if rest := key[whole_bytes:]:
        digest = (digest ^ int.from_bytes(rest, "little")) * _MULTIPLIER & _MASK
    digest = (digest ^ digest >> 13) * _MULTIPLIER & _MASK
    return ((digest ^ digest >> 15) & 0x7FFFFFFF) % partition_count
