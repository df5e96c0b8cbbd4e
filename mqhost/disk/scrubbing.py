"""Reading a whole log only to check it, before a damaged replica is given up in favour of this one."""

from mqhost.disk.jobs import Job
from mqhost.disk.log import Log
from mqhost.disk.lookups import segment_number

_SLICE_BYTES = 256 * 1024  # A few milliseconds of checking, even if the batches are tiny.


def scrub(log: Log) -> Job:
    """Check every batch that the log holds now. Raises `DamagedLogError` at the first that is damaged."""
    # Retention and compaction replace segments between slices, so keep the place as an offset.
    offset, end_offset = 0, log.log_end_offset
    while (offset := max(offset, log.segments[0].base_offset)) < end_offset:
        segment = log.segments[segment_number(log.segments, offset)]
        start = segment.position_of(offset)
        end = segment.boundary_at_or_before(start + _SLICE_BYTES)
        if end == start:
            end += next(segment.headers(start))[1].size_bytes
        segment.read_checked(start, end)
        offset = segment.offset_ending_at(end)
        yield None
