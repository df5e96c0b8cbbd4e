"""Keeps the pauses of Python's garbage collector short in a process that holds very many partitions.

A full collection visits every object, and nothing else runs meanwhile. With 10,000 replicas that is
a quarter of a second. Nearly all of those objects are long-lived, so once the heap is large, whatever
survives a full collection is frozen: later collections skip it, and visit only what is newer.

A frozen object is still freed when its last reference goes, but a frozen cycle is not. To bound that
waste, everything is collected once more whenever the heap has doubled, past `_THAW_BLOCKS`.
"""

import gc
import sys

# In blocks of Python's allocator, about one for each object. An ordinary cluster stays below both.
_FREEZE_BLOCKS = 400_000
_THAW_BLOCKS = 4_000_000
_OLDEST_GENERATION = 2


class SurvivorFreezer:
    """Add one to `gc.callbacks`."""

    def __init__(self) -> None:
        self._thaw_blocks = _THAW_BLOCKS
        self._is_thawed = False

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if phase != "stop" or info["generation"] != _OLDEST_GENERATION:
            return
        blocks = sys.getallocatedblocks()
        if self._is_thawed:  # This collection skipped nothing, so what is left is in use.
            self._thaw_blocks = max(_THAW_BLOCKS, 2 * blocks)
        self._is_thawed = blocks > self._thaw_blocks
        if self._is_thawed:
            gc.unfreeze()
        elif blocks > _FREEZE_BLOCKS:
            gc.freeze()
