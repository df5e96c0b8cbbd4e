import pytest
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from mqhost.records.batch import build_batch, checksum, iter_batches, iter_records, offset_after, read_header
from mqhost.records.markers import build_marker, read_marker
from mqhost.records.record import MalformedRecordError, Record, encode_varint, read_varint


def test_another_implementation_reads_our_batches():
    pairs = [(b"key", b"v" * 300), (None, b""), (b"", None)]
    theirs = DefaultRecordBatch(
        bytes(build_batch(pairs, 1234, producer_id=5, producer_epoch=1, base_sequence=9))
    )
    assert theirs.validate_crc()
    assert (theirs.producer_id, theirs.producer_epoch, theirs.base_sequence) == (5, 1, 9)
    assert [(r.offset, r.timestamp, r.key, r.value) for r in theirs] == [
        (n, 1234, *pairs[n]) for n in range(3)
    ]


@pytest.mark.parametrize("codec", [0, 1])
def test_we_read_another_implementations_batches(codec):
    records = [Record(0, 900, b"k", b"v" * 500, (("é", b"1"), ("none", None))), Record(1, 7, None, None, ())]
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 10**6)
    for *fields, headers in records:
        builder.append(*fields, list(headers))
    batch = builder.build()
    assert (read_header(batch).codec, read_header(batch).crc) == (codec, checksum(batch))
    assert list(iter_records(batch)) == records


def test_only_whole_batches_are_iterated():
    one, two = build_batch([(None, b"a")], 0), build_batch([(None, b"b")] * 2, 0)
    for size in range(len(one + two) + 1):
        whole = [one] * (size >= len(one)) + [two] * (size == len(one + two))
        assert [batch for _, batch in iter_batches((one + two)[:size])] == whole
    assert list(iter_batches(bytes(200))) == []
    assert offset_after(one + two) == 2


@pytest.mark.parametrize("committed", [False, True])
def test_a_marker_has_kafkas_key_and_value(committed):
    marker = build_marker(5, 2, committed, 258, 1234)
    header, (record,) = read_header(marker), iter_records(marker)
    assert header.is_control and header.is_transactional and header.base_sequence == -1
    assert (record.key, record.value) == (bytes([0, 0, 0, committed]), bytes([0, 0, 0, 0, 1, 2]))
    assert read_marker(marker) == (committed, 258)


def test_varints_reach_their_limits_and_no_further():
    for value in (0, -1, 63, 64, -65, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)):
        assert read_varint(encode_varint(value), 0, 64) == (value, len(encode_varint(value)))
    for data in (encode_varint(2**31), b"\x80" * 5 + b"\x00"):
        with pytest.raises(MalformedRecordError):
            read_varint(data, 0)
