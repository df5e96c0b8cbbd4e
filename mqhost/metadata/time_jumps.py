"""The jumps of Kafka time that `advance_time` made, as the metadata stores them.

Clients keep their own clocks, so a record's timestamp does not say whether it was written before a jump or
after it. Its place in the log does. Each jump therefore notes where every partition ended:

    offsets 0-99    written first             8 days old after the jump, plus what their timestamps say
    jump of 8 days                            the partition ends at offset 100, in leader epoch 3
    offsets 100-    written a moment later    as old as their timestamps say

The leader epoch matters if offsets 90 to 99 are lost with their leader. The next leader's offset 90 is in
epoch 4, and so it was written after the jump.

Invariant: every replica judges a record alike, even one that was down or did not exist during the jump,
because all of them read the same nodes. A reset deletes the nodes together with all records.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mqhost.metadata.nodes import TIME_JUMPS

UNKNOWN_END = -1  # The partition had no leader that could say where it ended.


class TimeJump(NamedTuple):
    ahead_ms: int  # How far Kafka time is ahead of real time after this jump, the earlier ones included.
    wall_ms: int  # The real time of the jump.
    # The leader epoch and end offset of each partition, by its topic's id in hexadecimal.
    log_ends: dict[str, list[tuple[int, int]]]


def jump_path(number: int) -> str:
    return f"{TIME_JUMPS}{number}"


def read_jumps(tree: Mapping[str, Any]) -> list[TimeJump]:
    """Oldest first."""
    jumps: list[TimeJump] = []
    while node := tree.get(jump_path(len(jumps))):
        jumps.append(TimeJump(**node))
    return jumps


def ahead_ms(tree: Mapping[str, Any]) -> int:
    jumps = read_jumps(tree)
    return jumps[-1].ahead_ms if jumps else 0
