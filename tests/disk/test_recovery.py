import random

import pytest

from mqhost.disk.power_cut import drop_unflushed
from mqhost.disk.retention import find_expired
from mqhost.records.batch import iter_batches
from tests.support.logs import (
    DIRECTORY,
    NOW,
    ROOT,
    all_bytes,
    all_records,
    append,
    close,
    compact,
    flush,
    new_log,
    record_at_time,
    reopen,
    replayed,
    segment_files,
    state,
    write_at_random,
)
from tests.support.memory_files import Crash


@pytest.mark.parametrize("harm", ["cut", "damage"])
def test_a_tail_harmed_at_any_byte_recovers_to_the_batches_before_it(harm):
    rng = random.Random(1)
    log = new_log(internal_segment_bytes=400)
    write_at_random(log, rng, 6)
    flush(log)
    flushed_bytes = log.size_bytes
    write_at_random(log, rng, 3)
    append(log, b"from a new leader", leader_epoch=log.latest_epoch + 5)
    write_at_random(log, rng, 2)
    whole = all_bytes(log)
    ends = [0]
    for header, _ in iter_batches(whole):
        ends.append(ends[-1] + header.size_bytes)
    expected = {end: state(replayed(whole[:end], log)) for end in ends}
    places = [(name, position) for name, data in segment_files(log).items() for position in range(len(data))]
    assert len({name for name, _ in places[flushed_bytes:]}) > 1
    for total, (name, position) in enumerate(places[flushed_bytes:], flushed_bytes):
        files = log.files.copy()
        intact = max(end for end in ends if end <= total)
        if harm == "cut":
            files.truncate(f"{DIRECTORY}/{name}", position)
        else:
            files.contents[f"{DIRECTORY}/{name}"][position] ^= 1 << rng.randrange(8)
        recovered = reopen(log, files)
        assert state(recovered) == expected[intact], (name, position, total - intact)
        assert append(recovered, b"next").base_offset == expected[intact]["end"]


def test_the_gaps_that_a_follower_copies_from_a_compacted_leader_are_no_damage():
    leader, follower = new_log(cleanup_policy=("compact",)), new_log()
    for key in (b"a", b"b", b"b", b"c"):
        append(leader, (key, b"value"))
    compact(leader)
    for _, batch in iter_batches(all_bytes(leader)):
        follower.append_as_follower(batch, NOW)
        flush(follower)
    follower.files.power_cut()
    assert [record.offset for record in all_records(reopen(follower))] == [0, 2, 3]


@pytest.mark.parametrize("harm", ["remove", "cut", "damage"])
def test_any_file_but_the_batches_is_rebuilt(harm):
    rng = random.Random(2)
    log = new_log()
    write_at_random(log, rng, 35)
    close(log)
    expected = state(log)
    times = [record_at_time(log, NOW + ms) for ms in range(0, 90, 9)]
    names = [name for name in log.files.names(DIRECTORY) if not name.endswith((".log", ".metadata"))]
    assert {"index", "timeindex", "txnindex", "snapshot", "summary"} < {name.split(".")[-1] for name in names}
    for name in names:
        if (name, harm) == ("offsets.checkpoint", "damage"):
            continue  # It has the log start, which nothing can rebuild: see test_damage.py.
        files, path = log.files.copy(), f"{DIRECTORY}/{name}"
        if harm == "remove":
            files.remove(path)
        elif harm == "cut":
            files.truncate(path, rng.randrange(files.size(path)))
        else:
            files.contents[path][rng.randrange(files.size(path))] ^= 1
        recovered = reopen(log, files)
        assert state(recovered) == expected, name
        assert [record_at_time(recovered, NOW + ms) for ms in range(0, 90, 9)] == times


def test_a_clean_restart_reads_no_batch_and_a_crash_only_the_last_segment():
    log = new_log(internal_segment_bytes=10**6, index_interval_bytes=4096)
    for sequence in range(50):
        append(log, bytes(100_000), producer=1, sequence=sequence)
    close(log)
    log.files.bytes_read = 0
    log = reopen(log)
    assert log.files.bytes_read < 10_000
    append(log, b"more")
    reopen(log)
    assert 500_000 < log.files.bytes_read < 600_000


def test_a_moved_log_start_survives_a_kill_and_even_the_loss_of_the_records_below_it():
    log = new_log()
    append(log, b"a", b"b", b"c")
    log.set_high_watermark(3)
    log.advance_log_start_offset(2)
    assert reopen(log, log.files.copy()).log_start_offset == 2
    drop_unflushed(ROOT, log.files)
    log = reopen(log)
    assert (log.log_start_offset, log.log_end_offset) == (2, 2)


@pytest.mark.parametrize("seed", range(10))
def test_dropping_the_unflushed_leaves_exactly_what_was_flushed(seed):
    rng = random.Random(seed)
    log = new_log()
    write_at_random(log, rng, seed * 3)
    flush(log)
    flushed, flushed_bytes = (state(log), segment_files(log)), log.size_bytes
    write_at_random(log, rng, 12)
    assert drop_unflushed(ROOT, log.files) == log.size_bytes - flushed_bytes
    log = reopen(log)
    assert (state(log), segment_files(log)) == flushed


@pytest.mark.parametrize("seed", range(40))
def test_a_crash_at_any_moment_keeps_what_was_flushed_and_invents_nothing(seed):
    rng = random.Random(seed)
    log = new_log(internal_segment_bytes=500, retention_bytes=1500)
    history = b""  # Every batch up to the log's end, including those that retention took.

    def below(offset):
        return b"".join(data for header, data in iter_batches(history) if header.last_offset < offset)

    for _ in range(5):
        log.files.steps_until_crash = rng.randrange(70)
        safe_offset = log.recovery_point
        with pytest.raises(Crash):
            while True:
                action = rng.random()
                if action < 0.7:
                    end_offset = log.log_end_offset
                    write_at_random(log, rng)
                    history += log.read(end_offset, 999, end_offset=2**62, at_least_one_batch=True)
                elif action < 0.85:
                    rng.choice([flush, flush, close])(log)
                    safe_offset = log.log_end_offset
                elif action < 0.93:
                    offset = rng.randint(
                        max(log.log_start_offset, log.log_end_offset - 15), log.log_end_offset
                    )
                    safe_offset = min(safe_offset, offset - 3)
                    log.truncate_to(offset)
                    history = below(log.log_end_offset)
                else:
                    flush(log)
                    log.set_high_watermark(log.log_end_offset)
                    log.drop_oldest_segments(find_expired(log, NOW).segment_count)
        log.files.power_cut(rng) if rng.random() < 0.6 else log.files.kill()
        log = reopen(log)
        assert log.log_end_offset >= safe_offset
        history = below(log.log_end_offset)
        assert history.endswith(all_bytes(log))
        model = replayed(history, log)
        assert state(log)["producers"] == state(model)["producers"]
        span = log.log_start_offset, log.log_end_offset
        assert log.aborted_transactions(*span) == model.aborted_transactions(*span)
        assert [log.epoch_at(at) for at in range(*span)] == [model.epoch_at(at) for at in range(*span)]
