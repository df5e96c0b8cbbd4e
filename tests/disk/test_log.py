import random

import pytest

from mqhost.disk import log as log_module
from mqhost.disk.retention import find_expired
from mqhost.records.batch import checksum, iter_batches, read_header
from tests.support.logs import (
    NOW,
    all_bytes,
    all_records,
    append,
    batch,
    close,
    fetches,
    flush,
    new_log,
    newest_record,
    record_at_time,
    refused,
    reopen,
    replayed,
    segment_files,
    state,
    write_at_random,
)


def test_the_leader_stamps_the_callers_own_bytes():
    log = new_log()
    append(log, b"a", b"b")
    data = batch(b"c")
    assert log.append_as_leader(data, 7, NOW, from_client=True) == (2, 2, -1, False)
    assert (read_header(data).base_offset, read_header(data).leader_epoch) == (2, 7)
    assert all_bytes(log).endswith(data)


def test_log_append_time_replaces_every_records_timestamp():
    log = new_log(message_timestamp_type="LogAppendTime")
    assert append(log, b"a", b"b", at=5).log_append_time_ms == NOW
    assert [record.timestamp for record in all_records(log)] == [NOW, NOW]
    assert checksum(all_bytes(log)) == read_header(all_bytes(log)).crc
    assert record_at_time(log, NOW) == (NOW, 0, 0)


def test_a_batch_larger_than_a_segment_is_refused():
    with refused("RECORD_LIST_TOO_LARGE"):
        append(new_log(), bytes(1000))


def test_only_offsets_outside_the_log_are_out_of_range():
    log = new_log()
    append(log, b"a", b"b", b"c")
    log.set_high_watermark(99)
    log.advance_log_start_offset(1)
    append(log, b"d")
    for offset in (0, 5):
        with refused("OFFSET_OUT_OF_RANGE"):
            log.read(offset, 100, end_offset=3, at_least_one_batch=True)
    for offset in (3, 4):
        assert log.read(offset, 100, end_offset=3, at_least_one_batch=True) == b""
    with refused("OFFSET_OUT_OF_RANGE"):
        log.advance_log_start_offset(4)


@pytest.mark.parametrize("seed", range(6))
def test_reads_and_look_ups_agree_with_a_plain_scan(seed):
    rng = random.Random(seed)
    log = new_log(internal_segment_bytes=rng.choice([1000, 10**6]), index_interval_bytes=rng.choice([0, 400]))
    write_at_random(log, rng, 450 if seed < 2 else 80)
    if seed % 2:
        close(log)
        log = reopen(log)
    files = [list(iter_batches(data)) for data in segment_files(log).values()]
    records = all_records(log)
    for _ in range(60):
        offset, end_offset = sorted(rng.randrange(log.log_end_offset + 1) for _ in range(2))
        max_bytes, at_least_one = rng.choice([-1, 0, 100, 400, 10**6]), rng.random() < 0.5
        wanted = [
            [data for header, data in file if offset <= header.last_offset < end_offset] for file in files
        ]
        assert log.bytes_between(offset, end_offset) == sum(len(data) for file in wanted for data in file)
        expected = b""
        for data in next(filter(None, wanted), []):
            if len(expected) + len(data) > max_bytes and (expected or not at_least_one):
                break
            expected += data
        assert log.read(offset, max_bytes, end_offset=end_offset, at_least_one_batch=at_least_one) == expected

        time_ms = NOW + rng.randrange(1, log.log_end_offset + 60)
        first = next((record for record in records if record.timestamp >= time_ms), None)
        expected = first and (first.timestamp, first.offset, log.epoch_at(first.offset))
        assert record_at_time(log, time_ms) == expected
    newest = max(records, key=lambda record: record.timestamp)
    assert newest_record(log)[:2] == (newest.timestamp, newest.offset)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"internal_segment_bytes": 10**6, "segment_ms": 40, "segment_jitter_ms": 30},
        {"internal_segment_bytes": 10**6, "segment_index_bytes": 60},
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_a_follower_that_strays_and_truncates_ends_with_the_leaders_files(seed, settings, monkeypatch):
    monkeypatch.setattr(log_module, "BATCHES_PER_SNAPSHOT", -10)
    rng = random.Random(seed)
    leader, follower = new_log(**settings), new_log(**settings)
    for _ in range(8):
        write_at_random(leader, rng, rng.randrange(15))
        for _, data in fetches(leader, follower.log_end_offset, max_bytes=rng.randrange(900)):
            follower.append_as_follower(memoryview(data), NOW)
        write_at_random(follower, rng, rng.randrange(15))
        rng.choice([flush, close, lambda log: None])(follower)
        follower.truncate_to(leader.log_end_offset)
        assert segment_files(follower) == segment_files(leader)
        assert state(follower) == state(leader)
    assert leader.segment_count > 2
    assert state(reopen(follower)) == state(leader)


def test_truncating_inside_a_batch_drops_the_whole_batch():
    log = new_log()
    append(log, b"a")
    append(log, b"b", b"c", leader_epoch=1)
    log.set_high_watermark(3)
    flush(log)
    log.truncate_to(2)
    assert (log.log_end_offset, log.high_watermark, log.recovery_point, log.latest_epoch) == (1, 1, 1, 0)
    append(log, b"d", b"e")
    assert (reopen(log).high_watermark, reopen(log).recovery_point) == (1, 1)


def test_a_follower_takes_all_of_the_batches_or_none():
    leader, follower = new_log(), new_log()
    append(leader, b"a")
    append(leader, b"b")
    data = all_bytes(leader)
    for bad in (data[:-1], data[:-1] + b"\x01", data + data):
        with refused("CORRUPT_MESSAGE"):
            follower.append_as_follower(bad, NOW)
    assert follower.size_bytes == 0


def test_a_follower_can_restart_inside_the_leaders_first_batch():
    leader, follower = new_log(), new_log()
    append(follower, b"stale", producer=9)
    append(leader, b"a")
    append(leader, b"b", b"c", b"d")
    leader.set_high_watermark(4)
    leader.advance_log_start_offset(2)
    follower.restart_at(2)
    follower.append_as_follower(all_bytes(leader), NOW)
    assert (follower.log_start_offset, follower.log_end_offset, len(follower.producers)) == (2, 4, 0)
    assert all_bytes(reopen(follower)) == all_bytes(leader)


@pytest.mark.parametrize("seed", range(25))
def test_a_write_that_finds_the_disk_full_leaves_no_trace(seed):
    rng = random.Random(seed)
    leader, follower = new_log(), new_log()
    for _ in range(12):
        before = state(leader), segment_files(leader)
        leader.files.writes_until_full = rng.randrange(2)
        try:
            write_at_random(leader, rng)
        except OSError:
            assert (state(leader), segment_files(leader)) == before
        leader.files.full, leader.files.writes_until_full = False, None
        write_at_random(leader, rng, 2)

        data = b"".join(data for _, data in fetches(leader, follower.log_end_offset))
        before = state(follower), segment_files(follower)
        follower.files.writes_until_full = rng.randrange(4)
        try:
            follower.append_as_follower(data, NOW)
        except OSError:
            assert (state(follower), segment_files(follower)) == before
            follower.files.full = False
            follower.append_as_follower(data, NOW)
    assert (
        segment_files(follower) == segment_files(leader) == segment_files(replayed(all_bytes(leader), leader))
    )


def test_the_end_of_an_epoch_is_the_start_of_the_next_known_one():
    log = new_log()
    append(log, b"a", b"b", leader_epoch=2)
    log.begin_epoch(4)
    append(log, b"c", leader_epoch=5)
    log.begin_epoch(7)
    answers = {epoch: log.end_offset_for_epoch(epoch) for epoch in (-1, 1, 2, 4, 6, 7, 8)}
    assert answers == {-1: (-1, -1), 1: (1, 0), 2: (2, 2), 4: (2, 2), 6: (5, 3), 7: (7, 3), 8: (-1, -1)}
    assert [log.epoch_at(offset) for offset in range(4)] == [2, 2, 5, 7]


def filled_log(**settings):
    """Five segments of one 570-byte batch each, a second apart."""
    log = new_log(**settings)
    for number in range(5):
        append(log, bytes(500), at=NOW + 1000 * number, producer=1, sequence=number)
    log.set_high_watermark(5)
    return log


def test_retention_by_time_stops_at_the_first_young_segment_and_at_the_high_watermark():
    log = filled_log(retention_ms=1000)
    assert find_expired(log, NOW + 1000) == (0, "", NOW + 1001)
    assert find_expired(log, NOW + 2001) == (2, "retention.ms is 1000", NOW + 3001)
    log.set_high_watermark(3)
    assert find_expired(log, NOW + 10**6).segment_count == 3
    assert (
        find_expired(filled_log(retention_ms=1, cleanup_policy=("compact",)), NOW + 10**6).segment_count == 0
    )


def test_retention_by_size_leaves_at_least_that_size():
    assert find_expired(filled_log(retention_bytes=2 * 570), NOW).segment_count == 3
    assert find_expired(filled_log(retention_bytes=2 * 570 + 1), NOW).segment_count == 2


def test_the_next_offset_and_producers_outlive_every_record():
    log = filled_log()
    log.drop_oldest_segments(5)
    log = reopen(log)
    assert (log.log_start_offset, log.log_end_offset, log.size_bytes) == (5, 5, 0)
    assert append(log, bytes(500), producer=1, sequence=3).duplicate
    assert sorted(name[20:] for name in log.files.names(log.directory) if name[0] == "0") == [
        ".log",
        ".snapshot",
    ]
