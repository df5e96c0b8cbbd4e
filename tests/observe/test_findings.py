"""Real clients, misbehaving and healthy, side by side on one cluster, as some findings take seconds."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import kafka
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from mqhost import Cluster
from mqhost.observe.events import Event
from mqhost.observe.findings.consumers import Join
from mqhost.observe.findings.doctor import Doctor
from mqhost.observe.reports import Evidence
from mqhost.observe.snapshot import ControllerInfo, Snapshot
from tests.support.commands import Mqhost
from tools.waiting import until


class Scenario:
    """One app, with a topic and a group of its own name."""

    def __init__(self, cluster, name, ended):
        self.cluster, self.name, self._ended = cluster, name, ended
        # The healthy ones share the library's default id, as real apps do.
        client_id = "rdkafka" if name.startswith("healthy") else name
        self.settings = {
            "bootstrap.servers": cluster.bootstrap_servers,
            "client.id": client_id,
            "log_level": 0,
        }

    def topic(self, partitions=1, records=0, **options):
        self.cluster.create_topic(self.name, partitions, **options)
        producer = self.producer()
        for number in range(records):
            producer.produce(self.name, b"v", str(number))
        assert producer.flush(30) == 0

    def producer(self, **settings):
        return Producer(self.settings | dotted(settings))

    def consumer(self, topic=None, **settings):
        usual = {"group.id": self.name, "auto.offset.reset": "earliest", "heartbeat.interval.ms": 500}
        consumer = Consumer(self.settings | usual | dotted(settings))
        consumer.subscribe([topic or self.name])
        return consumer

    def ticks(self):
        while not self._ended.wait(0.2):
            yield

    def run(self, *consumers, producer=None, takes=1000):
        for _ in self.ticks():
            for number in range(5 if producer else 0):
                producer.produce(self.name, b"v", f"{time.time()}/{number}")
            for consumer in consumers:
                consumer.consume(takes, 0)
        for consumer in consumers:
            consumer.close()


def dotted(settings):
    return {name.replace("_", "."): value for name, value in settings.items()}


def latecomer(app):
    app.topic(2, records=7)
    app.run(app.consumer(auto_offset_reset="latest", fetch_wait_max_ms=5500))


def invoices(app):
    app.topic(records=1)
    app.run(app.consumer("invoises"))


def payments(app):
    """kafka-python creates the topic that it subscribes to, so the misspelt one exists."""
    app.topic(records=1)
    servers = app.cluster.bootstrap_servers
    with closing(kafka.KafkaConsumer("paymnets", bootstrap_servers=servers, group_id=app.name)) as consumer:
        for _ in app.ticks():
            consumer.poll(100)


def crowd(app):
    app.topic(2)
    app.run(*(app.consumer() for _ in range(3)))


def restless(app):
    app.topic()
    for _ in range(5):
        with closing(app.consumer(fetch_wait_max_ms=10)) as consumer:
            until(lambda: consumer.poll(0.02) or consumer.assignment())


def forgetful(app):
    app.topic(records=3)
    app.run(app.consumer(enable_auto_commit=False))


def sluggish(app):
    app.topic(records=200)
    app.run(app.consumer(auto_commit_interval_ms=200), producer=app.producer(), takes=1)


def dawdler(app):
    app.topic()
    producer = app.producer(transactional_id=app.name)
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(app.name, b"v")
    producer.flush(30)
    app.run()


def bulky(app):
    app.topic(config={"max.message.bytes": 1000})
    producer = app.producer()
    producer.produce(app.name, bytes(5000))
    producer.flush(30)


def skewed(app):
    app.topic(4, records=40)
    producer = app.producer()
    for _ in range(960):
        producer.produce(app.name, b"v", "the one big customer")
    producer.flush(30)


def healthy_classic(app):
    app.topic(4, records=600)
    app.run(app.consumer(), app.consumer(), producer=app.producer())


def healthy_consumer_protocol(app):
    app.topic(2, records=10)
    settings = {"group.id": app.name, "group.protocol": "consumer", "auto.offset.reset": "earliest"}
    consumer = Consumer(app.settings | settings)
    consumer.subscribe([app.name])
    app.run(consumer, producer=app.producer())


def healthy_from_the_end_of_an_empty_topic(app):
    app.topic()
    app.run(app.consumer(auto_offset_reset="latest"))


def healthy_burst_without_keys(app):
    app.topic(4)
    producer = app.producer(linger_ms=200)
    for _ in range(1000):
        producer.produce(app.name, b"v")
    producer.flush(30)


def healthy_monitor(app):
    app.topic(records=5)
    with closing(Consumer(app.settings | {"group.id": app.name})) as consumer:
        consumer.committed([TopicPartition(app.name, 0)], 30)
        consumer.get_watermark_offsets(TopicPartition(app.name, 0), 30)


def healthy_transactions(app):
    app.topic()
    producer = app.producer(transactional_id=app.name)
    producer.init_transactions(30)
    for _ in app.ticks():
        producer.begin_transaction()
        producer.produce(app.name, b"v")
        producer.commit_transaction(30)


def healthy_kafka_python(app):
    app.topic(2, records=10)
    options = {"bootstrap_servers": app.cluster.bootstrap_servers, "auto_offset_reset": "earliest"}
    with closing(kafka.KafkaConsumer(app.name, group_id=app.name, **options)) as consumer:
        consumer.partitions_for_topic(app.name)  # Or it can stall as it joins: see docs/compatibility.md.
        for _ in app.ticks():
            consumer.poll(100)


# By the finding's name and its group, or else its topic: what it has to say.
EXPECTED = {
    ("skipped_records", "latecomer"): ["skipped 7 records", "=earliest", "--topic latecomer --to start"],
    ("missing_topic", "invoises"): ["does not exist", "There is one named 'invoices'"],
    ("missing_topic", "payments"): ["'paymnets'", "'payments'"],
    ("idle_members", "crowd"): ["so 1 will get nothing", "3 members share 2 partitions"],
    ("frequent_rebalances", "restless"): ["joined 5 times", "never had more than 1 member"],
    ("no_commits", "forgetful"): ["never commits", "enable.auto.commit=true"],
    ("growing_lag", "sluggish"): ["its lag grew from"],
    ("open_transaction", "dawdler"): ["offset 0 of dawdler-0", "cannot see 1 record"],
    ("record_too_large", "bulky"): ["the topic takes 1,000", "max.message.bytes"],
    ("hot_partition", "skewed"): ["of 1,000, over 4 partitions"],
}
MISBEHAVING = [latecomer, invoices, payments, crowd, restless, forgetful, sluggish, dawdler, bulky, skewed]
HEALTHY = [app for name, app in list(globals().items()) if name.startswith("healthy")]


@pytest.fixture(scope="module")
def seen():
    """Every finding that was ever raised, as it last read."""
    findings, ended = {}, threading.Event()
    apps = MISBEHAVING + HEALTHY
    with Cluster() as cluster, ThreadPoolExecutor(len(apps)) as threads:
        running = [threads.submit(app, Scenario(cluster, app.__name__, ended)) for app in apps]
        deadline = time.monotonic() + 60
        while not findings.keys() >= EXPECTED.keys() and time.monotonic() < deadline:
            time.sleep(0.25)
            findings |= {(each.name, each.group or each.topic): each for each in cluster.findings()}
        groups = {group.name: group for group in cluster.snapshot().groups}
        ended.set()
        for each in running:
            each.result()
    for name in ("healthy_classic", "healthy_consumer_protocol", "healthy_kafka_python"):
        assert any(offset.committed_offset for offset in groups[name].offsets), f"{name} did no work"
    return findings


@pytest.mark.processes
@pytest.mark.parametrize("key", EXPECTED, ids="-".join)
def test_a_misbehaving_client_raises_its_finding(seen, key):
    for phrase in EXPECTED[key]:
        assert phrase in str(seen[key])


@pytest.mark.processes
def test_healthy_clients_raise_none_and_nobody_is_blamed_for_anothers_mistake(seen):
    assert [finding for key, finding in seen.items() if key not in EXPECTED] == []


def test_doctor_explains_writes_refused_for_too_few_replicas(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    cluster.create_topic("strict", 1, 3, {"min.insync.replicas": 3})
    assert "no likely mistake" in mqhost("doctor --check").err
    follower = cluster.broker(cluster.partition("strict").replicas[1])
    follower.kill()
    assert cluster.findings() == []
    producer = Producer({"bootstrap.servers": cluster.bootstrap_servers, "retries": 0, "log_level": 0})
    producer.produce("strict", b"v")
    producer.flush(30)

    (finding,) = mqhost.json("doctor")
    assert (finding["name"], finding["topic"], finding["client_id"]) == (
        "not_enough_replicas",
        "strict",
        "rdkafka",
    )
    status, out, _ = mqhost.attempt("doctor --check")
    assert status == 1
    assert "strict-0 had 2 in sync, and min.insync.replicas is 3" in out.decode()
    assert f"broker {follower.id} is down" in out.decode()


def test_frequent_rebalances_quotes_the_cause_of_the_latest_one():
    causes = ("a member left", "a member joined", "a member left")
    events = [Event("group_rebalanced", "g rebalanced", cause, group="g") for cause in causes]
    events.append(Event("access_denied", "User:ada was denied", "no ACL allows it", group="g"))
    snapshot = Snapshot("", "", "", ControllerInfo(), (), events=tuple(events))
    evidence = Evidence(joins=[Join(0, "app", "g", 1)] * 5)
    (finding,) = Doctor().examine(snapshot, [evidence], lambda topic: 0)
    assert finding.evidence.endswith("The latest: a member left.")
