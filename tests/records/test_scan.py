"""The scan's shortcuts agree with its walk, and the walk with a full parse, on valid and damaged records."""

import random

import pytest

from mqhost.records import record as record_layout
from mqhost.records import scan as record_scan
from mqhost.records.record import (
    MalformedRecordError,
    Record,
    encode_records,
    encode_varint,
    parse_records,
    read_varint,
    record_spans,
)
from tests.support.random_records import random_records


class WalkOnly(record_scan.Scan):
    def _try_shortcuts(self):
        self.stride = self.count
        return 0


def scan(data, count, kind=record_scan.Scan):
    scan = kind(memoryview(data), count)
    while not scan.is_done:
        scan.step()
    return scan.lowest_delta, scan.highest_delta, scan.has_null_key, scan.is_numbered


def parse(data, count):
    records = list(parse_records(data, count, 0, lambda delta: delta))
    if any(read_varint(data, span.key_position)[0] < -1 for span in record_spans(data, count)):
        raise MalformedRecordError("only -1 is null")
    times = [record.timestamp for record in records]
    is_numbered = [record.offset for record in records] == list(range(count))
    return min(times), max(times), any(record.key is None for record in records), is_numbered


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except MalformedRecordError as error:
        return str(error)


def assert_shortcuts_agree(data, count):
    walked = outcome(scan, data, count, WalkOnly)
    assert outcome(scan, data, count) == walked
    return walked


def damaged(rng, data, spans):
    """Most bytes are contents, which nothing checks. So aim near a record's lengths."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 3])):
        span = rng.choice(spans)
        position = rng.choice([span.start, span.key_position, span.value_position, span.end - 4])
        position = min(position + rng.randrange(4), len(data) - 1)
        data[position] = rng.choice([0, 1, 3, 0x80, 0xFF, data[position] ^ 1 << rng.randrange(8)])
    return data[: rng.randrange(len(data))] if rng.random() < 0.1 else data


@pytest.mark.parametrize("seed", range(40))
def test_the_scan_agrees_with_a_full_parse_however_the_records_are_damaged(seed, monkeypatch):
    def read_strictly(data, position, read=record_layout._read_bytes):
        if read_varint(data, position)[0] < -1:
            raise MalformedRecordError("only -1 is null")
        return read(data, position)

    monkeypatch.setattr(record_layout, "_read_bytes", read_strictly)
    if seed % 3 == 0:
        monkeypatch.setattr(record_scan, "_FIELDS_PER_STEP", 2)
    if seed % 2:
        monkeypatch.setattr(record_layout, "_LARGEST_COPIED_BYTES", 0)
    rng = random.Random(seed)
    count = rng.choice([1, 5, 40, 40, 130])
    data = encode_records(random_records(rng, count), 0, 0)
    assert assert_shortcuts_agree(data, count) == parse(data, count)
    spans = list(record_spans(data, count))
    for _ in range(40):
        changed = damaged(rng, data, spans)
        walked, parsed = assert_shortcuts_agree(changed, count), outcome(parse, changed, count)
        assert isinstance(walked, str) if isinstance(parsed, str) else walked == parsed


@pytest.mark.parametrize("first_ms", [0, 100])
@pytest.mark.parametrize("value_bytes", [2, 64])
@pytest.mark.parametrize("is_uniform", [False, True])
def test_the_shortcuts_notice_a_change_to_any_byte_of_a_record(is_uniform, value_bytes, first_ms):
    headers = (("h", None), ("", b"\x00"))
    records = [
        Record(index, first_ms + index // 4, b"k", bytes(value_bytes + (not is_uniform) * index % 3), headers)
        for index in range(26)
    ]
    data = encode_records(records, 0, 0)
    span, outcomes = list(record_spans(data, 26))[13], set()
    for position in [*range(span.start, span.value_position + 2), *range(span.end - 8, span.end)]:
        for byte in (0, 1, 3, 0xFF, *(data[position] ^ 1 << bit for bit in range(8))):
            outcomes.add(assert_shortcuts_agree(data[:position] + bytes([byte]) + data[position + 1 :], 26))
    assert len(outcomes) > 5


@pytest.mark.parametrize("body", [b"\x01\x01\x01", b"\x01\x01\x02\x01\x01", b"\x03\x01\x00", b"\x01\x03\x00"])
def test_the_shortcuts_stop_at_a_negative_length_in_a_record_whose_own_length_fits(body):
    records = [encode_records([Record(index, 0, b"k", bytes(index % 3))], 0, 0) for index in range(30)]
    records[20] = encode_varint(3 + len(body)) + b"\x00\x00" + encode_varint(20) + body
    assert isinstance(assert_shortcuts_agree(b"".join(records), 30), str)


@pytest.mark.parametrize("sizes", [1, 100])
def test_uniform_and_ordinary_records_are_mostly_not_walked(sizes, monkeypatch):
    walked, walk = [], record_scan._walk
    monkeypatch.setattr(
        record_scan, "_walk", lambda *args: (walked.append(args[2] - args[1].index), walk(*args))
    )
    records = [Record(at, at // 50, b"key", bytes(20 + at % sizes), (("h", b"v"),)) for at in range(10_020)]
    assert scan(encode_records(records, 0, 0), 10_020) == (0, 200, False, True)
    assert sum(walked) < 100
