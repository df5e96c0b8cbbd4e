"""The hottest loop in a broker: proving that every record of a batch is well formed, without building any.

`record.py` describes the layout and reads it plainly. `_walk`, here, reads it again, tuned for speed. It can
check any record, and it alone refuses one. After it has checked a record, two shortcuts try to pass over the
records that follow, for as long as they resemble it:

- `scan_uniform.py`, if they have the same size in every field. That is twenty times quicker than the walk.
- `scan_varied.py`, if their sizes differ but are ordinary. That is nearly three times quicker.

Invariant: a shortcut passes only records that the walk would accept, and stops at any other.

The scan goes in steps, so that its caller can give the event loop a turn between them (see `pacing.py`). An
ordinary batch takes a few. A record can have millions of headers, so a step may end among them.
"""

from mqhost.records.compression import Bytes
from mqhost.records.record import NULL_LENGTH, MalformedRecordError, Run, quick_to_index, read_varint
from mqhost.records.scan_uniform import SHORTEST_UNIFORM_RUN, pass_uniform
from mqhost.records.scan_varied import SHORTEST_VARIED_RUN, pass_varied

_LONGEST_WALK = 4095
_FIRST_VARIED_RUN = 64
_LONGEST_VARIED_RUN = 2048
_FIELDS_PER_STEP = 16_384  # Each header has two fields: a name and a value. So this must be even.
_UNIFORM_RUN_WORK = 200
_TRY_WORK = 20

# Java reads any negative length as null. librdkafka reads only -1, and hangs on any other, so refuse those.
_BELOW_NULL = "a key, value or header has a length below -1"
_WRONG_LENGTH = "a record's fields do not add up to its length"


class Scan:
    """Checks that the data is exactly `count` records. Call `step` until `is_done`, then read the results."""

    def __init__(self, data: Bytes, count: int) -> None:
        self.data, self.count = data, count
        self.is_done = False
        # The results:
        self.lowest_delta, self.highest_delta = 2**63, -(2**63)  # Of the timestamps.
        self.has_null_key = False
        self.is_numbered = True  # Whether the offset deltas count up from 0.
        # How far the scan has come:
        self.index = self.position = 0  # Of the next record.
        self.last_start = 0  # The position of the last record that was walked.
        self.header_fields = 0  # How many the last walk checked.
        self.stride = 1  # How many records to walk before the next try at a shortcut.
        self.varied_run = _FIRST_VARIED_RUN  # The most that `pass_varied` may take in its next try.
        self.unchecked_headers: tuple[int, int] | None = None  # Their position, and how many fields are left.

    def step(self) -> int:
        """Check some more, and return the work that this took. Raises MalformedRecordError."""
        data, count, first_index = self.data, self.count, self.index
        try:
            if self.unchecked_headers:
                work = _resume_headers(data, self, *self.unchecked_headers)
            else:
                is_short = count - first_index <= SHORTEST_VARIED_RUN
                _walk(data, self, count if is_short else min(first_index + self.stride, count))
                work = self.index - first_index + (self.header_fields >> 2)
                if not is_short and not self.unchecked_headers:
                    work += self._try_shortcuts()
        except IndexError:
            raise MalformedRecordError("a record is cut short") from None
        if self.index >= count and not self.unchecked_headers:
            if self.position != len(data):
                raise MalformedRecordError("bytes follow the last record")
            self.is_done = True
        return work

    def _try_shortcuts(self) -> int:
        """Each miss doubles the walk before the next try, so unusual records pay for few tries."""
        model = self.last_start
        run = pass_uniform(self.data, model, self.position, self.index, self.count)
        if run and self._take(run) >= SHORTEST_UNIFORM_RUN:
            self.stride, self.varied_run = 1, _FIRST_VARIED_RUN
            return _UNIFORM_RUN_WORK
        self.data = quick_to_index(self.data, self.count)
        end_index = min(self.index + self.varied_run, self.count)
        run = pass_varied(self.data, model, self.position, self.index, end_index)
        passed = self._take(run) if run else 0
        if passed >= SHORTEST_VARIED_RUN:
            # Runs start short, in case one odd record was all that kept the batch from being uniform.
            self.stride, self.varied_run = 1, min(self.varied_run * 4, _LONGEST_VARIED_RUN)
        else:
            self.stride = min(self.stride * 2 + 1, _LONGEST_WALK)
        return _TRY_WORK + passed

    def _take(self, run: Run) -> int:
        """Move past a run, and return how many records it has."""
        self.index += run.record_count
        self.position = run.end
        self.has_null_key |= run.has_null_key
        if run.lowest_delta < self.lowest_delta:
            self.lowest_delta = run.lowest_delta
        if run.highest_delta > self.highest_delta:
            self.highest_delta = run.highest_delta
        return run.record_count


def _walk(data: Bytes, scan: Scan, end_index: int) -> None:
    """Varints of one or two bytes are decoded in line and left in zigzag form, which is twice the value."""
    end = start = scan.position
    last_timestamp, header_fields = -1, 0
    for number in range(2 * scan.index, 2 * end_index, 2):
        start = end
        length = data[start]
        if length < 0x80:
            at = start + 2
        elif (byte := data[start + 1]) < 0x80:
            length += (byte << 7) - 0x80
            at = start + 3
        else:
            length, at = _read_zigzag(data, start)
            at += 1
        end = at - 1 + (length >> 1)  # `at` has already skipped the attributes.

        timestamp = data[at]
        if timestamp < 0x80:
            at += 1
        elif (byte := data[at + 1]) < 0x80:
            timestamp += (byte << 7) - 0x80
            at += 2
        else:
            timestamp, at = _read_zigzag(data, at, 64)
        if timestamp != last_timestamp:
            last_timestamp = timestamp
            delta = (timestamp >> 1) ^ -(timestamp & 1)
            if delta > scan.highest_delta:
                scan.highest_delta = delta
            if delta < scan.lowest_delta:
                scan.lowest_delta = delta

        offset = data[at]
        if offset < 0x80:
            at += 1
        elif (byte := data[at + 1]) < 0x80:
            offset += (byte << 7) - 0x80
            at += 2
        elif (third := data[at + 2]) < 0x80:
            offset += (byte << 7) + (third << 14) - 0x4080
            at += 3
        else:
            offset, at = _read_zigzag(data, at)
        if offset != number:
            scan.is_numbered = False

        size = data[at]
        if size < 0x80:
            at += 1
        else:
            size, at = _read_zigzag(data, at)
        if not size & 1:
            at += size >> 1
        elif size == NULL_LENGTH:
            scan.has_null_key = True
        else:
            raise MalformedRecordError(_BELOW_NULL)

        size = data[at]
        if size < 0x80:
            at += 1
        elif (byte := data[at + 1]) < 0x80:
            size += (byte << 7) - 0x80
            at += 2
        else:
            size, at = _read_zigzag(data, at)
        if not size & 1:
            at += size >> 1
        elif size != NULL_LENGTH:
            raise MalformedRecordError(_BELOW_NULL)

        fields = data[at]
        if not fields:
            at += 1
        else:
            fields, at = (fields, at + 1) if fields < 0x80 else _read_zigzag(data, at)
            if fields & 1:
                raise MalformedRecordError("a record has a negative number of headers")
            if header_fields + fields > _FIELDS_PER_STEP and not length & 1:
                scan.unchecked_headers, end_index = (at, fields), number // 2 + 1
                break
            header_fields += fields
            at = at if length & 1 else _skip_header_fields(data, at, fields)
        if at != end or length & 1:
            raise MalformedRecordError(_WRONG_LENGTH)
    if end > len(data):
        raise IndexError
    scan.position, scan.last_start, scan.index, scan.header_fields = end, start, end_index, header_fields


def _resume_headers(data: Bytes, scan: Scan, at: int, fields: int) -> int:
    """Check one step's worth of the headers at which a walk stopped, and return the work."""
    count = min(_FIELDS_PER_STEP, fields)
    at = _skip_header_fields(data, at, count)
    scan.unchecked_headers = (at, fields - count) if count < fields else None
    if count == fields and at != scan.position:
        raise MalformedRecordError(_WRONG_LENGTH)
    return count >> 2


def _read_zigzag(data: Bytes, at: int, max_bits: int = 32) -> tuple[int, int]:
    value, at = read_varint(data, at, max_bits)
    return (value << 1) ^ (value >> 63), at


def _skip_header_fields(data: Bytes, at: int, count: int) -> int:
    for field in range(count):  # A name and a value for each header.
        size = data[at]
        if size < 0x80:
            at += 1
        else:
            size, at = _read_zigzag(data, at)
        if not size & 1:
            at += size >> 1
        elif not field & 1:
            raise MalformedRecordError("a record header has no name")
        elif size != NULL_LENGTH:
            raise MalformedRecordError(_BELOW_NULL)
    return at
