"""Real apps that get stuck, fail, fence each other or lose records, beside sound ones that come close.

They run side by side on one cluster, each with a topic and a group of its own name, and most with their
library's default client id, as real apps do.
"""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiokafka
import kafka
import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from mqhost import Cluster, faults
from mqhost.client.admin import Admin
from tests.support.commands import Mqhost
from tools.waiting import until

pytestmark = pytest.mark.processes
POISON = 3


class App:
    def __init__(self, cluster, name, ended=None):
        self.cluster, self.name, self.ended = cluster, name, ended
        self.settings = {"bootstrap.servers": cluster.bootstrap_servers, "log_level": 0}

    def topic(self, partitions=1, records=6, **config):
        self.cluster.create_topic(self.name, partitions, config=dotted(config))
        self.write(self.producer(), range(partitions), records)

    def write(self, producer, partitions=(0,), records=1):
        for partition in partitions:
            for number in range(records):
                producer.produce(self.name, b"v", f"order-{number}", partition=partition)
        assert producer.flush(30) == 0

    def producer(self, **settings):
        return Producer(self.settings | dotted(settings))

    def transactional(self):
        producer = self.producer(transactional_id=self.name)
        producer.init_transactions(30)
        return producer

    def transact(self, producer):
        producer.begin_transaction()
        producer.produce(self.name, b"v", partition=0)
        producer.commit_transaction(30)

    def consumer(self, **settings):
        usual = {"group.id": self.name, "auto.offset.reset": "earliest", "enable.auto.commit": False}
        consumer = Consumer(self.settings | usual | {"fetch.wait.max.ms": 50} | dotted(settings))
        consumer.subscribe([self.name])
        return closing(consumer)

    def records(self, consumer):
        while not self.ended.is_set():
            if (record := consumer.poll(0.05)) is not None and not record.error():
                yield record

    def read(self, count, **settings):
        with self.consumer(**settings) as consumer:
            for _ in range(count):
                consumer.commit(until(lambda: consumer.poll(0.05), accept=is_record), asynchronous=False)

    def trim(self):
        with Admin(self.cluster.client_config()) as admin:
            admin.trim(self.name)


def is_record(record):
    return record is not None and not record.error()


def dotted(settings):
    return {name.replace("_", "."): value for name, value in settings.items()}


def place(record):
    return TopicPartition(record.topic(), record.partition(), record.offset())


def seeks_back(app, **settings):
    app.topic()
    with app.consumer(**settings) as consumer:
        for record in app.records(consumer):
            if record.offset() == POISON:
                consumer.seek(place(record))
            elif not settings:
                consumer.commit(record, asynchronous=False)


def seeks_back_with_auto_commit(app):
    seeks_back(app, enable_auto_commit=True, group_protocol="consumer")


def kafka_python_seeks_back(app):
    app.topic()
    options = {"bootstrap_servers": app.cluster.bootstrap_servers, "auto_offset_reset": "earliest"}
    with closing(
        kafka.KafkaConsumer(app.name, group_id=app.name, fetch_max_wait_ms=50, **options)
    ) as consumer:
        consumer.partitions_for_topic(app.name)  # Or it can stall as it joins: see docs/compatibility.md.
        while not app.ended.wait(0.02):
            for partition, records in consumer.poll(100).items():
                if any(record.offset == POISON for record in records):
                    consumer.seek(partition, POISON)


def aiokafka_pauses(app):
    async def run():
        options = {"bootstrap_servers": app.cluster.bootstrap_servers, "auto_offset_reset": "earliest"}
        consumer = aiokafka.AIOKafkaConsumer(app.name, group_id=app.name, enable_auto_commit=False, **options)
        async with consumer:
            while not app.ended.is_set():
                for partition, (record,) in (await consumer.getmany(timeout_ms=50, max_records=1)).items():
                    if (record.partition, record.offset) == (0, POISON):
                        consumer.pause(partition)
                    else:
                        await consumer.commit({partition: record.offset + 1})

    app.topic(2)
    asyncio.run(run())


def crashes(app, **settings):
    app.topic()
    for _ in range(4):
        with app.consumer(**settings) as consumer:
            for record in app.records(consumer):
                if record.offset() == POISON:
                    break
                consumer.commit(record, asynchronous=False)


def crashes_with_the_new_protocol(app):
    crashes(app, group_protocol="consumer")


def crashes_in_a_transaction(app):
    app.topic()
    app.read(POISON)
    for _ in range(3):
        producer = app.transactional()
        with app.consumer() as consumer:
            next(app.records(consumer))
            producer.begin_transaction()
            app.write(producer)


def pauses(app):
    app.topic(2)
    producer = app.producer()
    with app.consumer(group_protocol="consumer") as consumer:
        for record in app.records(consumer):
            if (record.partition(), record.offset()) == (0, POISON):
                consumer.pause([place(record)])
            else:
                consumer.commit(record, asynchronous=False)
                app.ended.wait(0.1)
                app.write(producer, [1])


def refused(app, producer, **record):
    for _ in range(3):
        producer.produce(app.name, b"v", **record)
        producer.flush(30)


def keyless(app):
    app.topic(cleanup_policy="compact")
    refused(app, app.producer())


def from_the_future(app):
    app.topic()
    refused(app, app.producer(), timestamp=time.time_ns() // 1000)


def oversized(app):
    app.topic(records=0, max_message_bytes=100)
    refused(app, app.producer(), key=bytes(200))


def hasty(app):
    app.topic()
    with app.consumer(session_timeout_ms=1000, heartbeat_interval_ms=300) as consumer:
        assert until(lambda: consumer.poll(0.05), accept=lambda found: found is not None).error()


def patient(app):
    with pytest.raises(KafkaException):
        app.producer(
            transactional_id="t", transaction_timeout_ms=1_000_000, client_id=app.name
        ).init_transactions(30)


def twins(app):
    app.topic()
    first = app.transactional()
    app.transact(first)
    app.transact(app.transactional())
    with pytest.raises(KafkaException):
        app.transact(first)


def absent(app):
    app.topic()
    app.read(2)
    app.trim()


def returns_too_late(app):
    absent(app)
    app.write(app.producer())
    app.read(1)


def wasteful(app, **settings):
    app.topic(3, records=0)
    for number in range(12):
        app.write(app.producer(**settings), [number % 3])


def wasteful_and_idempotent(app):
    wasteful(app, enable_idempotence=True)


def kafka_python_wasteful(app):
    app.topic(records=0)
    for _ in range(10):
        with closing(kafka.KafkaProducer(bootstrap_servers=app.cluster.bootstrap_servers)) as producer:
            producer.send(app.name, b"v").get(30)


def sound_restarts_after_commits(app):
    app.topic()
    for _ in range(4):
        app.read(1)


def sound_fan_out(app):
    app.topic()
    for number in range(5):
        app.read(1, group_id=f"{app.name}-{number}")


def sound_restarts_of_a_transactional_producer(app):
    app.topic(2)
    for _ in range(3):
        producer = app.transactional()
        app.transact(producer)
        producer.begin_transaction()
        app.write(producer)
    app.transact(app.transactional())
    app.read(12 + 4)
    app.trim()  # The group stands before the last marker.


def sound_reader_that_stands_before_a_marker(app):
    app.topic(2, records=1)
    app.transact(app.transactional())
    producer = app.producer()
    with app.consumer() as consumer:
        for record in app.records(consumer):
            consumer.commit(record, asynchronous=False)
            app.ended.wait(0.1)
            app.write(producer, [1])


def sound_reader_that_has_not_yet_committed(app):
    app.topic(records=1)
    app.read(1)
    app.write(app.producer())
    with app.consumer(enable_auto_commit=True, auto_commit_interval_ms=800) as consumer:
        next(app.records(consumer))
        app.trim()
        list(app.records(consumer))


STUCK = f"-0 at offset {POISON}, with key 'order-{POISON}'"
# What each app's one finding is, and what it has to say.
EXPECTED = {
    seeks_back: ("stuck_partition", STUCK, "went back to it", f"--offset {POISON}"),
    seeks_back_with_auto_commit: ("stuck_partition", STUCK),
    kafka_python_seeks_back: ("stuck_partition", STUCK),
    crashes: ("stuck_partition", STUCK, "consumers in turn"),
    crashes_with_the_new_protocol: ("stuck_partition", STUCK, "consumers in turn"),
    crashes_in_a_transaction: ("stuck_partition", STUCK, "3 consumers in turn"),
    pauses: ("stuck_partition", STUCK, "has stopped"),
    aiokafka_pauses: ("stuck_partition", STUCK, "no longer fetches"),
    keyless: ("failing_requests", "INVALID_RECORD", "3 times", "cleanup.policy is compact"),
    from_the_future: ("failing_requests", "INVALID_TIMESTAMP", "message.timestamp.after.max.ms is 3600000"),
    oversized: ("record_too_large", "takes 100"),
    hasty: ("failing_requests", "session.timeout.ms is 1000", "group.min.session.timeout.ms is 6000"),
    patient: (
        "failing_requests",
        "transaction.timeout.ms is 1000000",
        "transaction.max.timeout.ms is 900000",
    ),
    twins: ("fenced_producers", "'twins'", "still running with epoch"),
    absent: ("lost_unread_records", "Offsets 2 to 5 of absent-0", "trimmed it"),
    returns_too_late: ("lost_unread_records", "Offsets 2 to 5"),
    wasteful: ("producer_churn", "12 new connections wrote 12 records"),
    wasteful_and_idempotent: ("producer_churn", "producer id"),
    kafka_python_wasteful: ("producer_churn", "10 new connections"),
}
ENDLESS = ("seeks", "pauses", "reader")
SOUND = [app for name, app in list(globals().items()) if name.startswith("sound")]


def owner(finding):
    return finding.topic or finding.group or ("twins" if "'twins'" in finding.summary else finding.client_id)


@pytest.fixture(scope="module")
def seen():
    """Every finding that was ever raised, as it last read, by app and name."""
    findings, ended = {}, threading.Event()
    wanted = {(app.__name__, name) for app, (name, *_) in EXPECTED.items()}
    apps = [*EXPECTED, *SOUND]
    with Cluster() as cluster, ThreadPoolExecutor(len(apps)) as threads:
        running = {app: threads.submit(app, App(cluster, app.__name__, ended)) for app in apps}
        ending = [running[app] for app in apps if not any(word in app.__name__ for word in ENDLESS)]
        deadline, is_over = time.monotonic() + 40, False
        while not is_over and time.monotonic() < deadline:
            time.sleep(0.1)
            is_over = findings.keys() >= wanted and all(each.done() for each in ending)
            findings |= {(owner(each), each.name): each for each in cluster.findings()}
        ended.set()
        for each in running.values():
            each.result()
        # A failed test's report is written after the app has closed.
        lasting = {(owner(each), each.name) for each in cluster.findings()}
        assert lasting >= wanted & findings.keys()
        cluster.reset()
        assert cluster.findings() == []
    return findings


@pytest.mark.slow
@pytest.mark.parametrize("app", EXPECTED, ids=lambda app: app.__name__)
def test_a_mishap_raises_its_finding(seen, app):
    name, *phrases = EXPECTED[app]
    for phrase in phrases:
        assert phrase in str(seen[app.__name__, name])


@pytest.mark.slow
def test_no_finding_is_said_twice_and_sound_apps_raise_none(seen):
    wanted = {(app.__name__, name) for app, (name, *_) in EXPECTED.items()}
    # On a busy machine the loops may last long enough for these, which are true as well.
    also_true = {
        (app.__name__, name) for app in EXPECTED for name in ("no_commits", "growing_lag", "open_transaction")
    }
    assert [str(finding) for key, finding in seen.items() if key not in wanted | also_true] == []


@pytest.fixture
def app(cluster, topic):
    cluster.reset()
    return App(cluster, topic, threading.Event())


def names(cluster):
    return [finding.name for finding in cluster.findings()]


def test_a_record_that_is_set_aside_is_no_longer_stuck(app):
    app.topic()
    with app.consumer(fetch_wait_max_ms=5) as consumer:
        for record in app.records(consumer):
            if record.offset() == POISON and not names(app.cluster):
                consumer.seek(place(record))
            elif record.offset() == POISON:
                break
        assert STUCK in Mqhost("--data-dir", app.cluster.data_dir)("doctor").out.decode()
        consumer.commit(record, asynchronous=False)
        assert names(app.cluster) == []


@pytest.mark.parametrize(
    "fault",
    [
        faults.LostReply(api="Produce", topic="other"),
        pytest.param(faults.SmallFetches(), marks=pytest.mark.slow),
        pytest.param(faults.Delay(0.001, api="Fetch"), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_a_fault_that_cannot_explain_a_bug_does_not_hide_it(app, fault):
    app.topic()
    with app.cluster.inject(fault, must_hit=False), app.consumer(fetch_wait_max_ms=5) as consumer:
        for _ in range(5):
            consumer.seek(place(until(lambda: consumer.poll(0.05), accept=is_record)))
        for _ in range(12):
            with closing(app.producer()) as producer:
                app.write(producer)
        until(
            lambda: names(app.cluster), lambda found: {"stuck_partition", "producer_churn"} <= set(found), 5
        )


@pytest.mark.slow
def test_going_back_after_each_refused_write_is_not_being_stuck(app):
    app.topic()
    refusal = faults.ErrorReply("INVALID_RECORD", api="Produce")
    with app.cluster.inject(refusal), app.consumer(fetch_wait_max_ms=5) as consumer:
        producer = app.producer()
        for _ in range(6):
            record = until(lambda: consumer.poll(0.05), accept=is_record)
            app.write(producer)
            consumer.seek(place(record))
        assert names(app.cluster) == []


def test_retention_loses_unread_records_and_clearing_them_does_not(app):
    app.topic()
    app.read(2)
    app.cluster.clear_records()
    assert names(app.cluster) == []
    app.write(app.producer(), records=3)
    app.cluster.advance_time(days=1)
    assert names(app.cluster) == []
    with Admin(app.cluster.client_config()) as admin:
        admin.alter_topic(app.name, {"retention.ms": "3600000"})
    app.cluster.advance_time(hours=2)
    (finding,) = app.cluster.findings()
    assert (finding.name, finding.group) == ("lost_unread_records", app.name)
    assert "Offsets 6 to 8" in finding.evidence
    assert "retention.ms is 3600000" in finding.evidence


def test_a_partition_that_does_not_exist_is_named_and_a_missing_topic_is_said_once(app):
    app.topic(2, records=0)
    with closing(Consumer(app.settings | {"group.id": app.name})) as consumer:
        for _ in range(3):
            with pytest.raises(KafkaException):
                consumer.commit(offsets=[TopicPartition(app.name, 7, 1)], asynchronous=False)
            consumer.list_topics("nowhere", 30)
    missing, failing = app.cluster.findings()
    assert (missing.name, failing.name) == ("missing_topic", "failing_requests")
    assert "UNKNOWN_TOPIC_OR_PARTITION" in failing.summary
    assert "partition 7, and the topic has 2 partitions" in failing.evidence


@pytest.mark.slow
def test_a_paused_partition_is_remembered_though_nobody_asked_while_the_app_ran(app):
    app.topic(2)
    with app.consumer() as consumer:
        for record in app.records(consumer):
            if (record.partition(), record.offset()) == (0, POISON):
                consumer.pause([place(record)])
                # No condition can be waited on: asking would take the samples that must come by themselves.
                threading.Timer(6, app.ended.set).start()
            else:
                consumer.commit(record, asynchronous=False)
    (finding,) = app.cluster.findings()
    assert STUCK in finding.summary


def test_injected_errors_are_not_the_apps_fault(app):
    app.topic()
    with app.cluster.inject(faults.ErrorReply("INVALID_RECORD", api="Produce", times=4)):
        refused(app, app.producer())
    assert names(app.cluster) == []


@pytest.mark.slow
def test_a_sound_app_that_is_disturbed_over_and_over_raises_none(app):
    cluster = app.cluster
    app.topic(2)
    for _ in range(12):
        producer = app.transactional()
        cluster.fence_producer(app.name)
        with pytest.raises(KafkaException):
            app.transact(producer)
    with app.consumer(heartbeat_interval_ms=100) as consumer:
        for disturb in [cluster.evict, cluster.rebalance] * 3:
            until(
                lambda: consumer.poll(0.05),
                accept=lambda r: is_record(r) and place(r).offset == 0 == r.partition(),
            )
            assert names(cluster) == []
            disturb(app.name)


@pytest.mark.slow
def test_a_held_partition_is_not_stuck(app):
    app.topic(2)
    producer = app.producer()
    with app.cluster.inject(faults.HoldPartition(app.name, 0)), app.consumer() as consumer:
        deadline = time.monotonic() + 3.5  # Longer than a paused partition takes to be found.
        for record in app.records(consumer):
            consumer.commit(record, asynchronous=False)
            app.write(producer, [1])
            assert names(app.cluster) == []
            if time.monotonic() > deadline:
                break
