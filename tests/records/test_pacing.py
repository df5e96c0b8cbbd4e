"""What runs beside the event loop, and how much of it at once."""

import asyncio
import threading

import cramjam
import pytest

from mqhost.config.topic import TopicConfig
from mqhost.disk import compaction, segment
from mqhost.disk.time_lookup import offset_for_timestamp
from mqhost.pacing import Pacer
from mqhost.records import paced_compression
from mqhost.records.batch import offset_after, read_header
from mqhost.records.compression import Codec
from mqhost.records.validation import validate_produced
from tests.support.logs import NOW, all_records, append, batch, close, flush, new_log, refused, reopen
from tests.support.pacing import InlinePacer, finish
from tools import dense


def validation(data):
    return validate_produced(memoryview(data), TopicConfig(), NOW, 9, Pacer())


def inflating_to(size_bytes, codec=Codec.ZSTD):
    return dense.from_records(dense.record(0, value=bytes(size_bytes)), 1, codec, NOW)


@pytest.mark.parametrize("codec", range(5))
def test_an_ordinary_batch_is_checked_without_giving_way(codec):
    data = batch(*[b"value %d" % number for number in range(1000)], codec=codec)
    with pytest.raises(StopIteration):
        validation(data).send(None)


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_small_batch_that_inflates_far_does_so_in_a_thread(codec, monkeypatch):
    limits_on_the_loop, decompress = [], paced_compression.decompress

    def noted(codec, data, max_bytes):
        if threading.current_thread() is threading.main_thread():
            limits_on_the_loop.append(max_bytes)
        return decompress(codec, data, max_bytes)

    monkeypatch.setattr(paced_compression, "decompress", noted)
    data = inflating_to(5_000_000, codec)
    assert asyncio.run(validation(data)) == data
    assert limits_on_the_loop == [paced_compression.ORDINARY_BATCH_BYTES]


def test_only_a_few_large_batches_are_in_memory_and_ordinary_ones_pass_them():
    entered, may_finish = [], asyncio.Event()
    data = memoryview(inflating_to(3_000_000))

    async def large(number):
        async def use(_):
            entered.append(number)
            await may_finish.wait()
            if number % 2:
                raise ValueError

        await paced_compression.with_inflated(read_header(data), data, InlinePacer(), use)

    async def story():
        tasks = [asyncio.ensure_future(large(number)) for number in range(12)]
        await asyncio.sleep(0)
        assert len(entered) == paced_compression.LARGE_BATCHES_AT_ONCE
        await validation(inflating_to(1_000_000))
        may_finish.set()
        await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 30)

    asyncio.run(story())
    assert len(entered) == 12


def test_a_look_up_gives_up_on_a_log_that_was_truncated_meanwhile():
    log = new_log(internal_segment_bytes=10**6)
    for _ in range(1000):
        append(log, b"early")
    append(log, b"late", at=NOW + 1)
    steps = offset_for_timestamp(log, NOW + 1, Pacer())
    steps.send(None)
    log.truncate_to(10)
    with refused("NOT_LEADER_OR_FOLLOWER"):
        finish(steps)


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
    assert asyncio.run(compaction.compact(log, 3, NOW, Pacer())) == 1
    assert max(sizes_on_the_loop) <= paced_compression.ORDINARY_BATCH_BYTES
    assert [(r.key, r.value) for r in all_records(log)] == [(b"b", b"kept" * 600_000), (b"a", None)]
