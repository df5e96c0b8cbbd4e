import asyncio
import random
import struct

import pytest

from mqhost.config.topic import TopicConfig
from mqhost.pacing import Pacer
from mqhost.records import paced_compression, validation
from mqhost.records import record as record_layout
from mqhost.records import scan as record_scan
from mqhost.records.batch import checksum, iter_records, read_header, seal
from mqhost.records.markers import build_marker
from mqhost.records.record import (
    MalformedRecordError,
    Record,
    encode_records,
    parse_records,
    read_varint,
    record_spans,
)
from mqhost.records.validation import validate_produced
from tests.support.logs import NOW, batch, refused
from tests.support.pacing import run_paced

HOUR_MS = 3_600_000


def validate(data, version=9, **settings):
    return run_paced(validate_produced, memoryview(data), TopicConfig(**settings), NOW, version)


def scan(data, count):
    scan = record_scan.Scan(data, count)
    while not scan.is_done:
        scan.step()
    return scan.lowest_delta, scan.highest_delta, scan.has_null_key, scan.is_numbered


def with_body(data, change):
    changed = data[:61] + change(data[61:])
    struct.pack_into(">i", changed, 8, len(changed) - 12)
    seal(changed)
    return changed


@pytest.mark.parametrize("codec", range(5))
def test_a_good_batch_is_stored_without_a_copy(codec):
    data = batch(b"a", (b"key", None), codec=codec)
    assert validate(data).obj is data


BAD_BATCHES = {
    "empty": (bytearray(), "INVALID_RECORD"),
    "cut short": (batch(b"a")[:-1], "INVALID_RECORD"),
    "two batches": (batch(b"a") + batch(b"b"), "INVALID_RECORD"),
    "old format": (batch(b"a", magic=1), "INVALID_RECORD"),
    "unknown format": (batch(b"a", magic=3), "CORRUPT_MESSAGE"),
    "no length": (bytearray(70), "CORRUPT_MESSAGE"),
    "base offset": (batch(b"a", base_offset=1), "INVALID_RECORD"),
    "checksum": (batch(b"a")[:-2] + b"b\x00", "CORRUPT_MESSAGE"),
    "too large": (batch(bytes(2**20)), "MESSAGE_TOO_LARGE"),
    "no records": (batch(b"a", record_count=0, last_offset_delta=-1), "INVALID_RECORD"),
    "count and offsets differ": (batch(b"a", last_offset_delta=1), "INVALID_RECORD"),
    "too few records": (batch(b"a", record_count=2**31 - 1, last_offset_delta=2**31 - 2), "INVALID_RECORD"),
    "too many records": (batch(b"a", b"b", record_count=1, last_offset_delta=0), "INVALID_RECORD"),
    **{
        f"a {field} of length -2": (with_body(batch(b"a"), lambda _, body=body: body), "INVALID_RECORD")
        for field, body in {
            "key": bytes([12, 0, 0, 0, 3, 1, 0]),
            "value": bytes([12, 0, 0, 0, 1, 3, 0]),
            "header": bytes([16, 0, 0, 0, 1, 1, 2, 0, 3]),
        }.items()
    },
    "no sequence": (batch(b"a", producer=1, sequence=-1), "INVALID_RECORD"),
    "control": (build_marker(1, 0, True, 0, NOW), "INVALID_RECORD"),
    "future": (batch(b"a", at=NOW + HOUR_MS + 1), "INVALID_TIMESTAMP"),
}


@pytest.mark.parametrize("name", BAD_BATCHES)
def test_a_bad_batch_gets_kafkas_error(name):
    data, code = BAD_BATCHES[name]
    with refused(code):
        validate(data)


def test_zstd_needs_produce_version_7():
    with refused("UNSUPPORTED_COMPRESSION_TYPE"):
        validate(batch(b"a", codec=4), version=6)


@pytest.mark.parametrize("codec", [0, 3])
def test_each_bad_record_is_named(codec):
    keyless = batch((b"k", b"v"), b"v", (b"k", b"v"), b"v", codec=codec)
    with refused("INVALID_RECORD") as caught:
        validate(keyless, cleanup_policy=("compact",))
    assert [index for index, _ in caught.value.record_errors] == [1, 3]
    times = [NOW - 10, NOW - 11, -1, NOW + HOUR_MS]
    with refused("INVALID_TIMESTAMP") as caught:
        stamped = batch(*(Record(index, at, None, b"v") for index, at in enumerate(times)), codec=codec)
        validate(stamped, message_timestamp_before_max_ms=10)
    assert [index for index, _ in caught.value.record_errors] == [1]


def test_log_append_time_accepts_any_timestamp_but_not_the_flag():
    assert validate(batch(b"a", at=NOW * 2), message_timestamp_type="LogAppendTime")
    with refused("INVALID_TIMESTAMP"):
        validate(batch(b"a", attributes=8), message_timestamp_type="LogAppendTime")


def test_what_the_broker_can_work_out_is_not_trusted():
    stored = validate(batch(Record(0, NOW, None, b"a"), Record(1, NOW + 9, None, b"b"), max_timestamp=1))
    assert (read_header(stored).max_timestamp, read_header(stored).crc) == (NOW + 9, checksum(stored))
    stored = validate(batch(Record(5, NOW, None, b"a"), Record(5, NOW, None, b"b")))
    assert [record.offset for record in iter_records(stored)] == [0, 1]


@pytest.mark.parametrize("target", ["uncompressed", "gzip", "snappy", "lz4", "zstd"])
@pytest.mark.parametrize("source", [0, 2])
def test_a_topics_compression_type_recompresses(source, target):
    data = batch(b"a" * 99, b"b", codec=source, producer=4, sequence=7, transactional=True)
    stored = validate(data, compression_type=target)
    header = read_header(stored)
    assert header.codec == ["uncompressed", "gzip", "snappy", "lz4", "zstd"].index(target)
    assert (header[6:], header.is_transactional, header.crc) == (
        read_header(data)[6:],
        True,
        checksum(stored),
    )
    assert list(iter_records(stored)) == list(iter_records(data))


def test_sizes_are_checked_after_decompression_too(monkeypatch):
    data = batch(bytes(5000), bytes(5000), codec=4)
    with refused("MESSAGE_TOO_LARGE"):
        validate(data, compression_type="uncompressed", max_message_bytes=1000)
    assert validate(data, max_decompressed_message_bytes=5100)
    with refused("INVALID_RECORD"):
        validate(data, max_decompressed_message_bytes=5000)
    monkeypatch.setattr(paced_compression, "ORDINARY_BATCH_BYTES", 1000)
    monkeypatch.setattr(paced_compression, "MAX_DECOMPRESSED_BYTES", 9000)
    with refused("MESSAGE_TOO_LARGE"):
        asyncio.run(validate_produced(memoryview(data), TopicConfig(), NOW, 9, Pacer()))


def runs_of_records(rng, count):
    """Stretches of records with one layout, which is what the scan passes over a column at a time."""
    records, step = [], rng.choice([0, 0, 1, 1, 200, -1])
    while len(records) < count:
        key = rng.choice([None, b"", b"k" * 3, b"k" * 70])
        value = rng.choice([None, b"\x00" * 5, b"\x02" * 64])
        headers = rng.choice([(), (), (("h", None), ("é", b"v"))])
        for index in range(len(records), min(count, len(records) + rng.choice([1, 30, 90, count]))):
            records.append(Record(index, step * (index // 2), key, value, headers))
    return bytearray(encode_records(records, 0, 0))


def scan_by_parsing(data, count):
    records = list(parse_records(data, count, 0, lambda delta: delta))
    if any(read_varint(data, span.key_position)[0] < -1 for span in record_spans(data, count)):
        raise MalformedRecordError("only -1 is null")
    times = [record.timestamp for record in records]
    is_numbered = [record.offset for record in records] == list(range(count))
    return min(times), max(times), any(record.key is None for record in records), is_numbered


def outcome(scan, data, count):
    try:
        return scan(data, count)
    except MalformedRecordError:
        return None


@pytest.mark.parametrize("seed", range(30))
def test_the_fast_scan_agrees_with_a_full_parse_however_the_records_are_mutated(seed, monkeypatch):
    def read_strictly(data, position, read=record_layout._read_bytes):
        if read_varint(data, position)[0] < -1:
            raise MalformedRecordError("only -1 is null")
        return read(data, position)

    monkeypatch.setattr(record_layout, "_read_bytes", read_strictly)
    if seed % 3 == 0:
        monkeypatch.setattr(record_scan, "_FIELDS_PER_STEP", 2)
    if seed % 2:
        monkeypatch.setattr(record_scan, "_LARGEST_COPIED_BYTES", 0)
    rng = random.Random(seed)
    count = rng.choice([1, 5, 40, 130])
    data = runs_of_records(rng, count)
    assert scan(data, count) == scan_by_parsing(data, count)
    for _ in range(60):
        mutated = bytearray(data)
        for _ in range(rng.choice([1, 1, 1, 3])):
            position = rng.randrange(len(mutated))
            mutated[position] = rng.choice([0, 1, 0x80, 0xFF, mutated[position] ^ 1 << rng.randrange(8)])
        if rng.random() < 0.1:
            del mutated[rng.randrange(len(mutated)) :]
        assert outcome(scan, memoryview(mutated), count) == outcome(scan_by_parsing, mutated, count)


def test_records_of_one_layout_are_mostly_not_walked(monkeypatch):
    walked, walk = [], record_scan._walk
    monkeypatch.setattr(
        record_scan, "_walk", lambda *args: (walked.append(args[2] - args[1].index), walk(*args))
    )
    data = encode_records([Record(index, index // 50, b"key", bytes(20)) for index in range(9000)], 0, 0)
    assert scan(memoryview(data), 9000) == (0, 179, False, True)
    assert sum(walked) < 100


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_damaged_compressed_batch_is_refused_or_readable(codec):
    rng = random.Random(codec)
    data = batch(*[(b"key", b"value %d" % number) for number in range(9)], codec=codec)
    refusals = 0
    for position in range(len(data) - 61):
        byte = bytes([rng.randrange(256)])
        for mutated in (data[61 : 61 + position], data[61 : 61 + position] + byte + data[62 + position :]):
            try:
                stored = validate(with_body(data, lambda body, mutated=mutated: mutated))
            except validation.ApiError:
                refusals += 1
            else:
                assert len(list(iter_records(stored))) == 9
    assert refusals > len(data) - 61
