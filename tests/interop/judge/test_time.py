"""Kafka really waits while mqhost advances its time, and the two must end up saying the same.

These have a Kafka of their own, since its lifetimes of seconds would disturb every other scenario.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import mqhost
from tests.interop.judge.cases import Case, run, warm_up
from tests.interop.judge.stages import QUICKER_KAFKA, SETTINGS, Stage
from tests.interop.judge.steps import (
    EARLIEST,
    LATEST,
    READ_COMMITTED,
    Producer,
    commit,
    describe_producers,
    fetch_offsets,
    fill,
    list_offsets,
    offsets,
    wanted,
)
from tests.interop.judge.test_judge import SERVED, unexcused
from tests.interop.judge.transcript import differences
from tools import wire
from tools.reference_kafka import ReferenceKafka

pytestmark = [pytest.mark.timeout(300)]

LIFETIME_MS = 6000  # Each scenario looks at least half of this before an expiry, or after it.
SHORT_TIMES = SETTINGS | {
    "log.retention.check.interval.ms": 200,
    "log.cleaner.backoff.ms": 200,
    "offsets.retention.check.interval.ms": 200,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
    "producer.id.expiration.check.interval.ms": 200,
    "transactional.id.expiration.ms": LIFETIME_MS,
    "producer.id.expiration.ms": LIFETIME_MS,
}


def note_records(s, topic, offset=0):
    reply = s.arrange("Fetch", topics=[wanted(topic, offset)])
    records = wire.read_records(reply.responses[0].partitions[0].records)
    s.note("records", repr([(record.key, record.value) for record in records]))


def retention_takes_each_segment_in_its_turn(s, let_pass):
    topic = s.topic(retention_ms=LIFETIME_MS * 3 // 2, segment_ms=1000)
    for value in (b"first", b"second"):
        fill(s, topic, wire.batch(value))
        let_pass(LIFETIME_MS)
        list_offsets(s, topic, EARLIEST)
    let_pass(LIFETIME_MS)
    list_offsets(s, topic, EARLIEST)
    list_offsets(s, topic, LATEST)


def compaction_waits_for_its_lag_and_then_removes_tombstones(s, let_pass):
    topic = s.topic(
        cleanup_policy="compact",
        min_compaction_lag_ms=LIFETIME_MS,
        min_cleanable_dirty_ratio=0,
        delete_retention_ms=1000,
        segment_ms=1000,
    )
    fill(s, topic, wire.batch((b"a", b"1"), (b"b", b"1"), (b"a", b"2"), (b"b", None)))
    let_pass(LIFETIME_MS // 2)
    note_records(s, topic)
    for key in (b"c", b"d"):  # Kafka rolls only at a write, and cleans only a log that is dirty.
        fill(s, topic, wire.batch((key, b"1")))
        let_pass(LIFETIME_MS)
    let_pass(LIFETIME_MS // 2)
    reply = s.arrange("Fetch", topics=[wanted(topic, 0)])
    records = wire.read_records(reply.responses[0].partitions[0].records)
    s.note("old keys", repr([(record.key, record.value) for record in records if record.key < b"c"]))


def a_transaction_times_out_and_then_its_id_and_producer_expire(s, let_pass):
    topic = s.topic()
    left_open, other = (Producer(s, name).init(transaction_timeout_ms=3000) for name in ("open", "other"))
    left_open.write(topic)
    let_pass(LIFETIME_MS)
    left_open.describe()
    list_offsets(s, topic, LATEST, isolation_level=READ_COMMITTED)
    describe_producers(s, topic)
    let_pass(LIFETIME_MS)
    left_open.describe()
    other.describe()
    describe_producers(s, topic)


def offsets_expire(s, let_pass):
    topic, group = s.topic(), s.name("group")
    # offsets.retention.minutes cannot be this short, but an old client can choose a time of its own.
    commit(s, group, offsets(topic, 5), version=2, retention_time_ms=LIFETIME_MS)
    for wait_ms in (LIFETIME_MS // 2, LIFETIME_MS):
        let_pass(wait_ms)
        fetch_offsets(s, group, topic)


SCRIPTS = [
    retention_takes_each_segment_in_its_turn,
    compaction_waits_for_its_lag_and_then_removes_tombstones,
    a_transaction_times_out_and_then_its_id_and_producer_expire,
    offsets_expire,
]


def transcript(script, stage, let_pass):
    return run(Case(lambda s: script(s, let_pass), "newest", False), stage, SERVED).steps


@pytest.fixture(scope="module")
def kafka_transcripts():
    """All scenarios wait at once."""
    with ReferenceKafka(1, SHORT_TIMES | QUICKER_KAFKA | {"log.initial.task.delay.ms": 0}) as kafka:
        stage = Stage({1: kafka.bootstrap_servers}, True, False, None, None)
        warm_up(stage, SERVED)
        turn = threading.Lock()  # Scenarios share one topic as a barrier, so they overlap only in sleep.

        def sleep(wait_ms):
            turn.release()
            time.sleep(wait_ms / 1000)
            turn.acquire()

        def play(script):
            with turn:
                return transcript(script, stage, sleep)

        with ThreadPoolExecutor(len(SCRIPTS)) as pool:
            runs = [pool.submit(play, script) for script in SCRIPTS]
            return {script: each.result() for script, each in zip(SCRIPTS, runs, strict=True)}


@pytest.mark.parametrize("script", SCRIPTS)
def test_advancing_time_does_what_waiting_does_on_kafka(kafka_transcripts, script):
    with mqhost.Cluster(1, config=SHORT_TIMES) as cluster:
        stage = Stage({1: cluster.bootstrap_servers}, False, False, None, None)
        steps = transcript(script, stage, lambda ms: cluster.advance_time(milliseconds=ms))
    found = differences(kafka_transcripts[script], steps)
    assert list(map(str, unexcused(Case(script, "newest", False), found))) == []
