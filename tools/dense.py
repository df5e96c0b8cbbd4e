"""Batches that are small as sent and huge to check, built far faster than record by record."""

import time

from mqhost.records.batch import MAGIC, BatchHeader, assemble_batch
from mqhost.records.record import encode_varint


def from_records(data, count, codec, timestamp_ms=None, last_delta_ms=0):
    """A batch around records that are already encoded."""
    first_ms = time.time_ns() // 1_000_000 if timestamp_ms is None else timestamp_ms
    times = first_ms, first_ms + last_delta_ms
    return assemble_batch(BatchHeader(0, 0, -1, MAGIC, 0, codec, count - 1, *times, -1, -1, -1, count), data)


def record(offset_delta, key=None, value=b"", timestamp_delta=0, empty_headers=0):
    fields = [b"\x00", encode_varint(timestamp_delta), encode_varint(offset_delta)]
    fields += (b"\x01" if key is None else encode_varint(len(key)) + key, encode_varint(len(value)), value)
    body = b"".join((*fields, encode_varint(empty_headers), bytes(2 * empty_headers)))
    return encode_varint(len(body)) + body


def tiny_records(count, codec, timestamp_ms=None, key=None):
    """Neighbours differ in size, so each must be read by itself. The last is 1 ms later than the rest."""
    records = (
        record(index, key, b"x" * (index & 1), timestamp_delta=int(index == count - 1))
        for index in range(count)
    )
    return from_records(b"".join(records), count, codec, timestamp_ms, last_delta_ms=1)


def one_record(codec, value_bytes=0, empty_headers=0, key=None):
    return from_records(record(0, key, bytes(value_bytes), empty_headers=empty_headers), 1, codec)
