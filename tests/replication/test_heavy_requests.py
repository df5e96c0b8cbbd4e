"""However heavy a request is, a broker does only a little of it in each turn of its event loop.

Work is counted as lines of Python, each of which takes about 30 ns. Nothing here is timed.
"""

import asyncio
import gc
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.list_offsets import ListOffsetsRequest
from mqhost.protocol.messages.produce import PartitionProduceData
from mqhost.records.batch import build_batch, read_header
from mqhost.records.compression import Codec
from tests.simulation.cluster import PATIENCE_MS
from tests.simulation.stories import with_cluster
from tests.support.requests import fetch_request, fetched, produce_request
from tools import dense
from tools.wire import make

MOST_LINES_IN_A_TURN = 350_000
RECORDS = 25_000
KEY = ("orders", 0)

pytestmark = with_cluster(brokers=1)


@contextmanager
def in_short_turns(story, most_lines=MOST_LINES_IN_A_TURN):
    lines, world = Counter(), story.world

    def count(frame, event, argument):
        lines[world.steps] += 1
        return count

    def enter(frame, event, argument):
        if asyncio._get_running_loop() is story.outside:  # The client, decoding the response.
            return None
        return count if frame.f_globals.get("__name__", "").startswith("mqhost.") else None

    process = story.process(1)
    checker, process.after_step = process.after_step, None  # It would read every record within the turn.
    earlier = sys.gettrace()
    gc.disable()  # It would close the coroutines that earlier tests left, and their lines would count too.
    sys.settrace(enter)
    try:
        yield
    finally:
        sys.settrace(earlier)
        gc.enable()
        process.after_step = checker
    assert lines.total() > 1.5 * most_lines, "the request is too light to show anything"
    assert max(lines.values()) < most_lines


def ask(story, request, version):
    return story.wait(story.request(1, request, version, PATIENCE_MS))


def write(story, batch):
    return (
        ask(story, produce_request("orders", batch, acks=1, timeout_ms=PATIENCE_MS), 12)
        .responses[0]
        .partition_responses[0]
    )


def look_up(story, timestamp_ms):
    topics = [{"name": "orders", "partitions": [{"partition_index": 0, "timestamp": timestamp_ms}]}]
    return ask(story, make(ListOffsetsRequest, replica_id=-1, topics=topics), 7).topics[0].partitions[0]


@pytest.fixture
def orders(story):
    def create(settings=None):
        partition = story.create_partition([1], settings)
        story.process(1).after_step = None  # The checker knows only the records of its own clients.
        return partition.log(1)

    return create


def test_a_batch_of_many_records(story, orders):
    log, batch = orders(), dense.tiny_records(RECORDS, Codec.ZSTD, story.world.wall_ms)
    with in_short_turns(story):
        assert not write(story, batch).error_code
    assert log.log_end_offset == RECORDS


@pytest.mark.parametrize("extra_bytes", [0, 1])
def test_a_record_of_many_headers(story, orders, extra_bytes):
    orders()
    record = dense.record(0, empty_headers=100_000)
    if extra_bytes:  # Its last header's value then reaches past its end.
        record = record[:-1] + b"\x02x"
    with in_short_turns(story):
        result = write(story, dense.from_records(record, 1, Codec.ZSTD, story.world.wall_ms))
    assert result.error_code == (ErrorCode.INVALID_RECORD if extra_bytes else ErrorCode.NONE)


def test_a_batch_whose_last_record_is_bad(story, orders):
    orders({"cleanup.policy": "compact"})
    data = b"".join(dense.record(index, b"key" if index < 9999 else None) for index in range(10_000))
    with in_short_turns(story, 150_000):
        result = write(story, dense.from_records(data, 10_000, Codec.ZSTD, story.world.wall_ms))
    assert [error.batch_index for error in result.record_errors] == [9999]


def test_a_batch_that_must_be_numbered_and_compressed_anew(story, orders):
    log = orders({"compression.type": "lz4"})
    with in_short_turns(story):
        batch = dense.from_records(dense.record(0) * 10_000, 10_000, Codec.NONE, story.world.wall_ms)
        assert not write(story, batch).error_code
    header = read_header(log.read(0, 1, end_offset=10_000, at_least_one_batch=True))
    assert (header.codec, header.record_count) == (Codec.LZ4, 10_000)


@pytest.mark.parametrize("is_max_timestamp", [False, True])
def test_a_look_up_of_the_last_of_many_records(story, orders, is_max_timestamp):
    orders()
    now_ms = story.world.wall_ms
    write(story, dense.tiny_records(RECORDS, Codec.LZ4, now_ms))
    with in_short_turns(story, 150_000):
        found = look_up(story, -3 if is_max_timestamp else now_ms + 1)
    assert (found.offset, found.timestamp) == (RECORDS - 1, now_ms + 1)


def test_a_look_up_past_many_batches_of_one_time(story, orders):
    log, now_ms = orders(), story.world.wall_ms
    for timestamp_ms in [now_ms] * 3000 + [now_ms + 1]:
        log.append_as_leader(build_batch([(None, b"")], timestamp_ms), 0, now_ms, from_client=True)
    log.set_high_watermark(3001)
    with in_short_turns(story, 60_000):
        assert look_up(story, now_ms + 1).offset == 3000


def test_a_produce_and_a_fetch_of_many_partitions(story, orders):
    orders()
    request = produce_request(
        "orders", build_batch([(None, b"x")], story.world.wall_ms), acks=1, timeout_ms=PATIENCE_MS
    )
    request.topic_data[0].partition_data += [PartitionProduceData(index=i) for i in range(1, 3000)]
    with in_short_turns(story, 60_000):
        results = ask(story, request, 12).responses[0].partition_responses
    assert Counter(r.error_code for r in results) == {0: 1, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: 2999}
    with in_short_turns(story, 60_000):
        read = fetched(ask(story, fetch_request("orders", *[0] * 3000, max_bytes=10**6), 12))
    assert len(read) == 3000
    assert read[0].records


def test_a_wide_fetch_hears_of_records_that_came_while_it_gave_way(story):
    story.wait(story.create_topic("orders", [[1]] * 210))
    story.advance(150)
    process = story.process(1)
    process.after_step = None
    first = story.replica(1, KEY)
    request = fetch_request("orders", *[0] * 210, min_bytes=1, max_bytes=10**6, max_wait_ms=20_000)
    reply = story.request(1, request, 12, PATIENCE_MS)

    def write_once_watched():
        if first.watchers and not first.log.log_end_offset:
            first.append(memoryview(build_batch([(None, b"x")], story.world.wall_ms)), acks_all=False)

    process.after_step = write_once_watched
    story.advance(150)
    assert fetched(reply.result())[0].records
