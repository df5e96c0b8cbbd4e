import asyncio
import random
import struct

import pytest

from mqhost.config.topic import TopicConfig
from mqhost.pacing import Pacer
from mqhost.records import paced_compression, validation
from mqhost.records.batch import checksum, iter_records, read_header, seal
from mqhost.records.markers import build_marker
from mqhost.records.record import (
    Record,
)
from mqhost.records.validation import validate_produced
from tests.support.logs import NOW, batch, refused
from tests.support.pacing import run_paced

HOUR_MS = 3_600_000


def validate(data, version=9, **settings):
    return run_paced(validate_produced, memoryview(data), TopicConfig(**settings), NOW, version)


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
