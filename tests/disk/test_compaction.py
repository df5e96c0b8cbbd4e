import itertools
import random

import pytest

from mqhost.disk import compaction, key_map
from mqhost.records.batch import iter_batches
from mqhost.records.record import Record
from tests.support.logs import (
    DIRECTORY,
    NOW,
    all_bytes,
    all_records,
    append,
    close,
    committed_records,
    compact,
    end_transaction,
    flush,
    new_log,
    reopen,
    replayed,
    state,
    write_at_random,
)
from tests.support.memory_files import Crash
from tests.support.pacing import InlinePacer


def compacted_log(**settings):
    return new_log(cleanup_policy=("compact",), delete_retention_ms=1000, **settings)


def end_every_transaction(log):
    for producer in list(log.producers):
        if producer.transaction_first_offset >= 0:
            end_transaction(log, producer.producer_id, True, producer.epoch, leader_epoch=log.latest_epoch)
    log.set_high_watermark(log.log_end_offset)


def latest(records):
    return sorted({record.key: record for record in records}.values())


def values(records):
    return [record for record in latest(records) if record.value is not None]


def headers(log):
    return [header for header, _ in iter_batches(all_bytes(log))]


@pytest.mark.parametrize("seed", range(12))
def test_compaction_keeps_exactly_each_keys_latest_committed_record(seed, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(key_map, "MAX_SLOTS", 10)  # Several passes, which end inside batches.
    elif seed % 3 == 1:
        monkeypatch.setattr(key_map, "MAX_OFFSETS", 7)
    rng = random.Random(seed)
    log, expected = compacted_log(), []
    for turn in range(4):
        start_offset = log.log_end_offset
        write_at_random(log, rng, 20)
        if turn % 2:
            compact(log, NOW + 600 * turn)  # With transactions still open.
            write_at_random(log, rng, 5)
        end_every_transaction(log)
        expected = values(
            expected + [record for record in committed_records(log) if record.offset >= start_offset]
        )
        before = state(log)
        compact(log, NOW + 600 * turn)
        survivors = committed_records(log)
        assert survivors == latest(survivors) == all_records(log)
        assert values(survivors) == expected
        assert (log.log_end_offset, state(log)["producers"]) == (before["end"], before["producers"])

        replica = replayed(all_bytes(log), log)
        replica.set_high_watermark(log.log_end_offset)
        assert committed_records(replica) == survivors
        for producer in log.producers:
            assert replica.producers.get(producer.producer_id).last_sequence == producer.last_sequence
        if rng.random() < 0.5:
            close(log)
        log = reopen(log)


@pytest.mark.parametrize("power_cut", [False, True])
def test_a_crash_at_any_step_of_compaction_keeps_each_keys_latest_value(power_cut):
    rng = random.Random(5)
    original = compacted_log(internal_segment_bytes=600)
    for _ in range(2):
        compact(original)
        write_at_random(original, rng, 12)
        end_every_transaction(original)
    original.roll()
    flush(original)
    committed = committed_records(original)
    for steps in itertools.count():
        log = reopen(original, original.files.copy())
        log.files.steps_until_crash = steps
        try:
            compact(log, NOW + 5000)
            break
        except Crash:
            log.files.power_cut(rng) if power_cut else log.files.kill()
        log = reopen(log)
        log.set_high_watermark(original.log_end_offset)
        assert values(committed_records(log)) == values(committed), steps
        assert set(committed_records(log)) <= set(committed)
        assert log.last_stable_offset == original.log_end_offset
        assert not [
            name for name in log.files.names(DIRECTORY) if name.endswith(("cleaned", "swap", "deleted"))
        ]
    assert steps > 50


def test_a_full_disk_stops_compaction_and_harms_nothing():
    log = compacted_log()
    write_at_random(log, random.Random(1), 20)
    end_every_transaction(log)
    log.roll()
    flush(log)
    before, names = state(log), log.files.names(DIRECTORY)
    log.files.writes_until_full = 1
    with pytest.raises(OSError, match="No space"):
        compact(log)
    assert (state(log), log.files.names(DIRECTORY)) == (before, names)


def test_a_tombstone_stays_for_delete_retention_ms_after_it_is_first_compacted():
    log = compacted_log()
    append(log, (b"k", b"v"))
    append(log, Record(0, NOW - 5, b"k", None, (("why", b"gone"),)))
    tombstone = all_records(log)[1]
    for wall_ms in (NOW + 10**6, NOW + 10**6 + 999):
        compact(log, wall_ms)
        assert all_records(log) == [tombstone]
    compact(log, NOW + 10**6 + 1000)
    assert [(header.last_offset, header.record_count) for header in headers(log)] == [(1, 0)]


def test_a_marker_goes_only_after_its_transactions_batches():
    log = compacted_log()
    append(log, (b"k", b"aborted"), producer=1, transactional=True)
    end_transaction(log, 1, committed=False)
    append(log, (b"k", b"kept"), producer=1, sequence=1, transactional=True)
    end_transaction(log, 1, committed=True)
    offsets = []
    for turn in range(3):
        compact(log, NOW + 1000 * turn)
        offsets.append([header.base_offset for header in headers(log)])
    assert offsets == [[1, 2, 3], [1, 2, 3], [2, 3]]


def test_compaction_waits_for_the_dirty_ratio_the_lags_and_open_transactions():
    log = compacted_log(min_compaction_lag_ms=100, max_compaction_lag_ms=5000)
    for key in (b"a", b"b", b"c"):
        append(log, (key, bytes(600)))
    log.set_high_watermark(3)
    assert compaction.plan(log, NOW + 99, force=False) == (0, "", NOW + 100)
    assert compaction.plan(log, NOW + 100, force=False) == (2, "100% of the log was dirty", None)
    compact(log, NOW + 100)
    append(log, (b"a", bytes(600)))
    append(log, (b"b", bytes(600)), producer=1, transactional=True)
    log.roll()
    log.set_high_watermark(5)
    assert compaction.plan(log, NOW + 5000, force=False) == (4, "", NOW + 5001)
    assert compaction.plan(log, NOW + 5001, force=False) == (4, "max.compaction.lag.ms is 5000", None)


def test_compaction_pauses_often_even_inside_one_large_batch():
    log = compacted_log(internal_segment_bytes=10**6)
    append(log, *[(b"%d" % (number % 100), b"v") for number in range(5000)])
    log.roll()
    log.set_high_watermark(5000)
    job, pauses = compaction.compact(log, 5000, NOW, InlinePacer()), 0
    with pytest.raises(StopIteration):
        while True:
            job.send(None)
            pauses += 1
    assert pauses > 2 * 5000 // 500
    assert len(all_records(log)) == 100
