"""Whatever bit flips in a flushed segment, a reader gets the truth or an error, and never a shorter log."""

import random
from contextlib import suppress

import pytest

from mqhost.disk.checkpoints import decode_numbers, encode_numbers
from mqhost.disk.damage import DamagedLogError
from mqhost.disk.producer_snapshots import encode_snapshot
from mqhost.disk.recovery import KEPT_EARLIER_CUTS
from mqhost.disk.scrubbing import scrub
from mqhost.records.batch import ATTRIBUTES_POSITION, HEADER_BYTES, iter_batches, offset_after
from tests.support.logs import (
    DIRECTORY,
    NOW,
    all_bytes,
    append,
    close,
    compact,
    flush,
    new_log,
    newest_record,
    record_at_time,
    reopen,
    replayed,
    segment_files,
    state,
    write_at_random,
)
from tests.support.memory_files import Crash
from tests.support.pacing import run_paced


def written_log(rng, kind):
    """A closed log of several segments. A compacted one has gaps in its offsets, and so has its copy."""
    log = new_log(cleanup_policy=("compact",))
    write_at_random(log, rng, 24)
    if kind != "plain":
        for _ in range(6):
            append(log, (b"key %d" % rng.randrange(3), b"value"), leader_epoch=log.latest_epoch)
        compact(log)
        write_at_random(log, rng, 4)
    if kind == "copy of compacted":
        log = replayed(all_bytes(log), log)
    log.set_high_watermark(log.log_end_offset)
    close(log)
    return log


def flips(log, rng, count):
    """Places and bits, most of them in headers, and above all in the bytes that no checksum covers."""
    batches = []
    for name, data in segment_files(log).items():
        position = 0
        for _, batch in iter_batches(data):
            batches.append((f"{DIRECTORY}/{name}", position, len(batch)))
            position += len(batch)
    for _ in range(count):
        path, position, size_bytes = rng.choice(batches)
        # Byte 7 is the low byte of the base offset, where a flip can land inside a gap.
        within = rng.choice([7, *map(rng.randrange, (ATTRIBUTES_POSITION, HEADER_BYTES, size_bytes))])
        yield path, position + within, 1 << rng.choice([0, rng.randrange(8)])


def read_from(log, offset, max_bytes, **options):
    data = b""
    while more := log.read(
        offset, max_bytes, end_offset=log.log_end_offset, at_least_one_batch=True, **options
    ):
        data += more
        offset = offset_after(more)
    return data


def producers_after_truncating(log, offset):
    log.truncate_to(offset)
    return log.log_end_offset, encode_snapshot(log.producers)


def compacted_bytes(log):
    compact(log)
    return all_bytes(log)


def outcome(reader, log):
    """What a reader gives, or None if it met damage, which it must have reported."""
    try:
        return [reader(log)]
    except DamagedLogError as damage:
        assert damage in log.reported
        return None


@pytest.mark.parametrize("kind", ["plain", "compacted", "copy of compacted"])
@pytest.mark.parametrize("seed", range(2))
def test_every_reader_gives_the_truth_or_reports_damage(seed, kind):
    rng = random.Random(seed)
    sound = written_log(rng, kind)
    assert (kind != "plain") == any(segment.gap_index.count for segment in sound.segments)
    for path, position, bit in flips(sound, rng, 40):
        files = sound.files.copy()
        files.contents[path][position] ^= bit
        offset, max_bytes = rng.randrange(sound.log_end_offset), rng.choice([1, 200, 10**6])
        for reads_everything in (
            lambda log: read_from(log, 0, max_bytes),  # noqa: B023
            lambda log: read_from(log, 0, max_bytes, for_consumer=True),  # noqa: B023
            lambda log: run_paced(scrub, log),
        ):
            assert outcome(reads_everything, reopen(sound, files)) is None, (path, position, bit)
        for reader in (
            lambda log: read_from(log, offset, max_bytes),  # noqa: B023
            lambda log: log.read(0, 10**6, end_offset=offset, at_least_one_batch=True)[:1],  # noqa: B023
            lambda log: record_at_time(log, NOW + offset),  # noqa: B023
            lambda log: newest_record(log),
            lambda log: producers_after_truncating(log, offset),  # noqa: B023
            compacted_bytes,
        ):
            if found := outcome(reader, reopen(sound, files.copy())):
                assert found == [reader(reopen(sound, sound.files.copy()))], (path, position, bit)


@pytest.mark.parametrize("kind", ["plain", "compacted"])
def test_the_broker_finds_damage_to_what_it_wrote_itself(kind):
    rng = random.Random(3)
    log = written_log(rng, kind)
    for path, position, bit in flips(log, rng, 100):
        log.files.contents[path][position] ^= bit
        assert outcome(all_bytes, log) is None, (path, position, bit)
        log.files.contents[path][position] ^= bit
        assert outcome(all_bytes, log)


def test_a_start_after_a_crash_cuts_nothing_that_was_flushed():
    rng = random.Random(4)
    log = new_log(internal_segment_bytes=10**6)
    write_at_random(log, rng, 12)
    flush(log)
    places = list(flips(log, rng, 100))
    write_at_random(log, rng, 3)
    for path, position, bit in places:
        files = log.files.copy()
        files.contents[path][position] ^= bit
        before = files.read_all(path)
        for _ in range(2):  # The first start must not leave anything that misleads the second.
            with pytest.raises(DamagedLogError):
                reopen(log, files)
        assert files.read_all(path) == before
        files.contents[path][position] ^= bit
        assert state(reopen(log, files)) == state(log)


def test_a_missing_segment_does_not_take_the_later_ones_with_it():
    log = written_log(random.Random(5), "plain")
    log.files.remove(log.segments[1].path)
    before = segment_files(log)
    with pytest.raises(
        DamagedLogError, match=f"offset {log.segments[1].base_offset} is unreadable or missing"
    ):
        reopen(log)
    assert segment_files(log) == before


def test_a_write_torn_after_a_truncation_is_not_taken_for_damage():
    log = new_log()
    for _ in range(3):
        append(log, b"flushed")
    flush(log)
    log.files.sync(f"{DIRECTORY}/offsets.checkpoint")  # As the kernel does in its own time.
    log.truncate_to(1)
    append(log, b"torn")
    log.files.truncate(log.segments[0].path, log.size_bytes - 1)
    log.files.sync(log.segments[0].path)
    log.files.power_cut()
    assert reopen(log).log_end_offset == 1


@pytest.mark.parametrize("kind", ["plain", "compacted"])
def test_segments_from_before_the_gap_index_are_not_taken_for_damaged(kind):
    log = written_log(random.Random(6), kind)
    expected = state(log)
    for segment in log.segments:
        numbers = decode_numbers(log.files.read_all(segment.summary_path))
        older = {name: number for name, number in numbers.items() if not name.startswith("gap_")}
        log.files.write_all(segment.summary_path, encode_numbers(older))
        log.files.remove(segment.gap_index.path)
    log = reopen(log)
    assert state(log) == expected
    append(log, b"more", leader_epoch=log.latest_epoch)
    close(log)
    run_paced(scrub, reopen(log))


def test_an_owner_who_cuts_the_log_at_the_damage_gets_the_records_before_it():
    """The last resort that docs/storage.md gives."""
    log = written_log(random.Random(7), "plain")
    whole, segment = all_bytes(log), log.segments[1]
    log.files.contents[segment.path][segment.size_bytes // 2] ^= 1
    with pytest.raises(DamagedLogError) as caught:
        all_bytes(log)
    log.files.truncate(caught.value.path, caught.value.position)
    for later in log.segments[2:]:
        log.files.remove(later.path)
    log.files.remove(f"{DIRECTORY}/offsets.checkpoint")
    assert all_bytes(reopen(log)) == whole[: log.segments[0].size_bytes + caught.value.position]


def test_what_a_start_cuts_from_the_unflushed_end_is_kept_beside_the_log():
    log = new_log()
    write_at_random(log, random.Random(8), 30)
    log.files.contents[log.segments[0].path][300] ^= 1
    before = b"".join(segment_files(log).values())
    reopened = reopen(log)
    assert 0 < reopened.size_bytes <= 300
    cut = [name for name in log.files.names(DIRECTORY) if name.endswith(".cut")]
    assert all_bytes(reopened) + b"".join(log.files.read_all(f"{DIRECTORY}/{name}") for name in cut) == before


@pytest.mark.parametrize("seed", range(5))
def test_truncating_and_restarting_among_gaps_raises_no_false_alarm(seed):
    rng = random.Random(seed)
    leader, follower = written_log(rng, "compacted"), new_log()
    for _ in range(20):
        follower.append_as_follower(read_from(leader, follower.log_end_offset, 10**6), NOW)
        follower.truncate_to(rng.randrange(follower.log_end_offset))
        rng.choice([flush, close, lambda log: None])(follower)
        if rng.random() < 0.5:
            follower = reopen(follower)
        run_paced(scrub, follower)
        assert all_bytes(leader).startswith(all_bytes(follower))


@pytest.mark.parametrize("end", [flush, close])
def test_a_flushed_log_that_ends_at_an_earlier_batch_is_damaged(end):
    log = new_log()
    write_at_random(log, random.Random(9), 24)
    end(log)
    for number, segment in enumerate(log.segments):
        for position, _ in segment.headers():
            files = log.files.copy()
            files.truncate(segment.path, position)
            for later in log.segments[number + 1 :]:
                files.remove(later.path)
            with pytest.raises(DamagedLogError, match="is unreadable or missing"):
                reopen(log, files)


@pytest.mark.parametrize("was_closed", [True, False])
def test_a_missing_first_segment_is_damage(was_closed):
    log = written_log(random.Random(5), "plain")
    log.segments[0].remove() if was_closed else log.files.remove(log.segments[0].path)
    for _ in range(2):
        with pytest.raises(DamagedLogError, match="the flushed segment before it"):
            reopen(log, was_closed=was_closed)


def test_a_crash_during_retention_is_not_taken_for_a_missing_segment():
    for steps in range(20):
        log = written_log(random.Random(5), "plain")
        log.files.steps_until_crash = steps
        with suppress(Crash):
            log.drop_oldest_segments(2)
        log.files.kill()
        assert reopen(log).log_end_offset == log.log_end_offset


@pytest.mark.parametrize("for_consumer", [True, False])
@pytest.mark.parametrize("offset", [0, 7])
def test_a_segment_deleted_under_a_running_broker_is_reported_as_damage(for_consumer, offset):
    log = reopen(written_log(random.Random(5), "plain"))
    log.segments[0].remove()
    assert outcome(lambda log: read_from(log, offset, 10**6, for_consumer=for_consumer), log) is None
    log.restart_at(log.log_start_offset)  # As mending does.
    assert (log.log_end_offset, log.size_bytes, reopen(log).size_bytes) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["plain", "compacted"])
def test_a_consumer_is_not_served_damage_from_a_segment_that_rolled_in_this_run(kind):
    for seed in range(10):
        log = new_log(cleanup_policy=("compact",))
        write_at_random(log, rng := random.Random(seed), 12)
        log.roll() if kind == "plain" else compact(log)
        ((path, position, bit),) = flips(log, rng, 1)
        log.files.contents[path][position] ^= bit
        assert outcome(lambda log: read_from(log, 0, 10**6, for_consumer=True), log) is None


def test_a_flipped_bit_in_the_checkpoint_brings_no_deleted_record_back():
    log = written_log(random.Random(5), "plain")
    log.advance_log_start_offset(4)
    path = f"{DIRECTORY}/offsets.checkpoint"
    for position in range(log.files.size(path)):
        files = log.files.copy()
        files.contents[path][position] ^= 1
        with pytest.raises(DamagedLogError, match=r"offsets\.checkpoint is damaged"):
            reopen(log, files)


def test_cut_files_do_not_pile_up_and_go_with_retention():
    def cut_files():
        return [name for name in log.files.names(DIRECTORY) if name.endswith(".cut")]

    log = new_log(internal_segment_bytes=10**6)
    for _ in range(12):
        append(log, b"kept")
        append(log, b"torn")
        log.files.truncate(log.segments[0].path, log.size_bytes - 1)
        log = reopen(log)
    assert len(cut_files()) == KEPT_EARLIER_CUTS + 1
    append(log, b"kept")
    log.set_high_watermark(log.log_end_offset)
    log.drop_oldest_segments(1)
    assert cut_files() == []
