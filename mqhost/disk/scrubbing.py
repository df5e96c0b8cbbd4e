"""Reading a whole log only to check it, before a damaged replica is given up in favour of this one."""

from mqhost.disk.log import Log
from mqhost.pacing import Pacer

_SLICE_BYTES = 256 * 1024  # A few milliseconds of checking, even if the batches are tiny.


async def scrub(log: Log, pacer: Pacer) -> None:
    """Check every batch that the log holds now. Raises `DamagedLogError` at the first that is damaged."""
    # Retention and compaction replace segments between slices, so keep the place as an offset.
    offset, end_offset = 0, log.log_end_offset
    without_waiting = log.files.page_cache.without_waiting
    while offset < end_offset:
        offset = await without_waiting(_check_slice, log, offset, end_offset, after_load=pacer.raise_if_stale)
        await pacer.give_way()


def _check_slice(log: Log, offset: int, end_offset: int) -> int:
    """Return the offset that follows the slice."""
    if (offset := max(offset, log.segments[0].base_offset)) >= end_offset:
        return offset
    segment = log.segments[log.segment_number(offset)]
    start = segment.position_of(offset)
    end = segment.end_of_batches(start, _SLICE_BYTES, at_least_one=True)
    segment.read_checked(start, end)
    return segment.offset_ending_at(end)
