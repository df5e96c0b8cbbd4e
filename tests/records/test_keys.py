"""Compaction's tuned readers agree with the plain one, and its key map with a dict."""

import contextlib
import random

import pytest

from mqhost.disk import key_map
from mqhost.records import keys, rewrite
from mqhost.records import record as record_layout
from mqhost.records.batch import HEADER_BYTES, read_header
from mqhost.records.keys import NOTHING, TOMBSTONE, VALUE, KeyedRecords, keyed_records
from mqhost.records.record import MalformedRecordError, encode_records
from tests.support.logs import batch
from tests.support.pacing import run_paced
from tests.support.random_records import random_records


def stored(records):
    header = read_header(batch(b""))._replace(
        base_offset=1000, base_timestamp=0, last_offset_delta=records[-1].offset, record_count=len(records)
    )
    return header, memoryview(encode_records(records, 0, 0))


def kind_of(record):
    return NOTHING if record.key is None else TOMBSTONE if record.value is None else VALUE


@pytest.mark.parametrize("seed", range(40))
def test_keys_are_read_and_records_selected_as_they_were_written(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(keys, "_RECORDS_PER_PIECE", rng.choice([1, 7, 256]))
    monkeypatch.setattr(rewrite, "_COPIED_AT_ONCE_BYTES", rng.choice([50, 10**6]))
    if seed % 2:
        monkeypatch.setattr(record_layout, "_LARGEST_COPIED_BYTES", 0)
    records = random_records(rng, rng.choice([1, 40, 300]))
    for share in (0.9, 0.5, 0.1):  # After the first round, the offsets have gaps.
        header, data = stored(records)
        read = [each for piece, _ in keyed_records(header, data) for each in zip(*piece, strict=True)]
        assert read == [(record.key or b"", 1000 + record.offset, kind_of(record)) for record in records]
        assert {type(key) for key, _, _ in read} == {bytes}

        is_kept = bytearray(rng.random() < share for _ in records)
        is_kept[rng.randrange(len(records))] = TOMBSTONE
        records = [record for record, keep in zip(records, is_kept, strict=True) if keep]
        assert run_paced(rewrite.select, header, data, is_kept) == (
            header._replace(record_count=len(records), max_timestamp=max(r.timestamp for r in records)),
            encode_records(records, 0, 0),
        )


@pytest.mark.parametrize("count", [2, 4])
def test_a_wrong_count_of_records_is_refused(count):
    data = batch((b"a", b"1"), (b"b", b"2"), (b"c", b"3"))
    with pytest.raises(MalformedRecordError):
        list(keyed_records(read_header(data)._replace(record_count=count), data[HEADER_BYTES:]))


@pytest.mark.parametrize("seed", range(30))
def test_the_key_map_agrees_with_a_dict_up_to_where_it_is_full(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(key_map, "MAX_SLOTS", slots := rng.choice([8, 40, 1000]))
    monkeypatch.setattr(key_map, "MAX_OFFSETS", most_offsets := rng.choice([50, 1000]))
    if seed % 2:  # Every probe collides, and wraps around the table's start.
        monkeypatch.setattr(key_map, "hash", lambda key: 1, raising=False)
    first = rng.choice([0, 2**40])
    offsets = sorted(rng.sample(range(first, first + 200), 150))
    kinds = bytearray(rng.choices([NOTHING, VALUE, TOMBSTONE], [1, 8, 2], k=150))
    records = KeyedRecords([b"k" * rng.randrange(35) for _ in offsets], offsets, kinds)

    newest, full_at = {}, None
    for key, offset, kind in zip(*records, strict=True):
        if offset >= first + most_offsets or (kind and key not in newest and len(newest) == slots * 3 // 4):
            full_at = offset
            break
        if kind:
            newest[key] = offset
    expected = {
        at: NOTHING if newest.get(key, -1) > at else kind for key, at, kind in zip(*records, strict=True)
    }

    with contextlib.closing(key_map.KeyMap(first, first + 200)) as table:
        assert table.put(records) == full_at
        assert list(table.kinds_of(records)) == list(expected.values())
        mapped = range(first, min(full_at or first + 200, first + most_offsets))
        assert list(table.kinds_between(first, mapped.stop)) == [expected.get(at, NOTHING) for at in mapped]
