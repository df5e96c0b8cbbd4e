"""What runs beside the event loop, and how much of it at once."""

import asyncio
import threading

import cramjam
import pytest

from mqhost import pacing
from mqhost.config.topic import TopicConfig
from mqhost.disk import compaction, segment
from mqhost.disk.jobs import run_beside
from mqhost.disk.time_lookup import offset_for_timestamp
from mqhost.pacing import Pacer
from mqhost.records import codec_steps
from mqhost.records.batch import offset_after
from mqhost.records.compression import Codec
from mqhost.records.validation import validate_produced
from tests.disk.support import NOW, all_records, append, batch, close, flush, new_log, refused, reopen
from tests.support import dense
from tests.support.steps import run_steps


def validation(data):
    return validate_produced(memoryview(data), TopicConfig(), NOW, 9)


def inflating_to(size_bytes, codec=Codec.ZSTD):
    return dense.from_records(dense.record(0, value=bytes(size_bytes)), 1, codec, NOW)


@pytest.mark.parametrize("codec", range(5))
def test_an_ordinary_batch_is_checked_without_giving_way(codec):
    data = batch(*[b"value %d" % number for number in range(1000)], codec=codec)
    with pytest.raises(StopIteration):
        Pacer().run(validation(data)).send(None)


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_small_batch_that_inflates_far_does_so_in_a_thread(codec, monkeypatch):
    limits_on_the_loop, decompress = [], codec_steps.decompress

    def noted(codec, data, max_bytes):
        if threading.current_thread() is threading.main_thread():
            limits_on_the_loop.append(max_bytes)
        return decompress(codec, data, max_bytes)

    monkeypatch.setattr(codec_steps, "decompress", noted)
    data = inflating_to(5_000_000, codec)
    assert asyncio.run(Pacer().run(validation(data))) == data
    assert limits_on_the_loop == [codec_steps.ORDINARY_BATCH_BYTES]


def test_only_a_few_large_batches_are_in_memory_and_ordinary_ones_pass_them():
    entered, may_finish = [], threading.Event()

    def large(number):
        yield pacing.NEEDS_MEMORY
        entered.append(number)
        yield may_finish.wait
        if number % 2:
            raise ValueError

    async def story():
        tasks = [asyncio.ensure_future(Pacer().run(large(number))) for number in range(12)]
        try:
            await asyncio.sleep(0)
            assert len(entered) == pacing.LARGE_BATCHES_AT_ONCE
            await Pacer().run(validation(inflating_to(1_000_000)))
        finally:
            may_finish.set()
        await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 30)

    asyncio.run(story())
    assert len(entered) == 12


def test_a_look_up_gives_up_on_a_log_that_was_truncated_meanwhile():
    log = new_log(internal_segment_bytes=10**6)
    for _ in range(1000):
        append(log, b"early")
    append(log, b"late", at=NOW + 1)
    steps = offset_for_timestamp(log, NOW + 1)
    next(steps)
    log.truncate_to(10)
    with refused("NOT_LEADER_OR_FOLLOWER"):
        run_steps(steps)


@pytest.mark.parametrize(("limit_bytes", "batches"), [(10, 1), (250, 3)])
def test_a_fetch_checks_only_so_much_of_what_an_earlier_run_left(limit_bytes, batches, monkeypatch):
    monkeypatch.setattr(segment, "_MAX_CHECKED_FETCH_BYTES", limit_bytes)
    log = new_log()
    for _ in range(10):
        append(log, b"value")
    close(log)
    read = reopen(log).read(0, 10**6, end_offset=10, at_least_one_batch=True, for_consumer=True)
    assert offset_after(read) == batches


def test_compaction_inflates_a_small_batch_of_large_records_in_a_thread(monkeypatch):
    log = new_log(internal_segment_bytes=10**6, cleanup_policy=("compact",))
    append(log, (b"a", bytes(2_000_000)), (b"b", b"kept" * 600_000), (b"a", None), codec=Codec.ZSTD)
    log.roll()
    log.set_high_watermark(3)
    flush(log)
    sizes_on_the_loop, decompress = [0], cramjam.zstd.decompress

    def noted(data, **options):
        plain = decompress(data, **options)
        if threading.current_thread() is threading.main_thread():
            sizes_on_the_loop.append(len(plain))
        return plain

    monkeypatch.setattr(cramjam.zstd, "decompress", noted)
    assert asyncio.run(run_beside(compaction.compact(log, 3, NOW, compaction.Outcome()), lambda: False))
    assert max(sizes_on_the_loop) <= codec_steps.ORDINARY_BATCH_BYTES
    assert [(r.key, r.value) for r in all_records(log)] == [(b"b", b"kept" * 600_000), (b"a", None)]
