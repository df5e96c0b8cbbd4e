"""Kafka's own tools set a quota and are slowed by it, and real consumers read from their own rack."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from confluent_kafka import Consumer, TopicPartition

from mqhost import Cluster
from mqhost.bus.messages.trace import ReadTrace, TraceFilter
from mqhost.cluster.session import Session
from mqhost.config.broker import RACK_AWARE_SELECTOR
from tests.interop.clients import kafka_tool
from tools.reference_kafka import run_checked
from tools.waiting import until

pytestmark = pytest.mark.timeout(600)  # The first test fetches Kafka's jars.


@pytest.fixture(scope="module")
def cluster():
    config = {"replica.selector.class": RACK_AWARE_SELECTOR, "quota.window.num": 2}
    with Cluster(racks=["a", "b", "c"], config=config) as cluster:
        yield cluster


def tool(cluster, name, arguments):
    command = kafka_tool(name, "--bootstrap-server", cluster.bootstrap_servers, *arguments.split())
    return run_checked(command, timeout_seconds=120)


@contextmanager
def brokers_that_send(cluster, size_bytes):
    """Each client id with each broker that answered one of its fetches with this much."""
    senders, has_ended = set(), Event()
    session, read = Session(cluster.data_dir), ReadTrace("racks", TraceFilter(apis=["Fetch"]))

    def collect():
        traced = session.call(read).requests
        senders.update((each.client_id, each.broker) for each in traced if each.response_bytes > size_bytes)

    def keep_collecting():  # A trace that nobody reads ends.
        while not has_ended.wait(0.5):
            collect()

    collect()
    with ThreadPoolExecutor() as pool:
        collecting = pool.submit(keep_collecting)
        try:
            yield senders
        finally:
            has_ended.set()
        collecting.result()
    collect()


def test_kafkas_tool_sets_a_quota_that_throttles_the_java_producer(cluster, topic):
    cluster.create_topic(topic)
    entity = "--entity-type users --entity-default --entity-type clients --entity-name shop"
    tool(cluster, "ConfigCommand", f"{entity} --alter --add-config producer_byte_rate=20000")
    assert "producer_byte_rate=20000" in tool(cluster, "ConfigCommand", f"{entity} --describe")
    assert [(quota.user, quota.client_id) for quota in cluster.quotas()] == [("<default>", "shop")]

    load = f"--topic {topic} --num-records 60 --record-size 1000 --throughput -1 --print-metrics"
    metrics = tool(cluster, "ProducerPerformance", f"{load} --command-property client.id=shop")
    assert float(re.search(r"produce-throttle-time-max:.*: ([\d.]+)", metrics)[1]) > 0
    assert len(cluster.records(topic)) == 60


def test_consumers_read_from_their_own_rack_and_outlive_its_broker(cluster, topic):
    value = "x" * 5000
    cluster.create_topic(topic)
    cluster.produce(topic, value)
    leader = cluster.partition(topic).leader
    nearby = next(broker for broker in cluster.snapshot().brokers if broker.id != leader)

    consumer = Consumer(
        cluster.client_config() | {"group.id": topic, "client.rack": nearby.rack, "log_level": 0}
    )
    try:
        with brokers_that_send(cluster, len(value)) as senders:
            consumer.assign([TopicPartition(topic, 0, 0)])
            assert consumer.poll(30).value() == value.encode()
            arguments = f"--topic {topic} --partition 0 --offset 0 --max-messages 1"
            arguments += f" --command-property client.rack={nearby.rack} --command-property client.id=java"
            assert tool(cluster, "consumer.ConsoleConsumer", arguments) == f"{value}\n"
        assert senders == {("rdkafka", nearby.id), ("java", nearby.id)}

        cluster.broker(nearby.id).kill()
        cluster.produce(topic, "last")
        assert (
            until(
                lambda: (record := consumer.poll(1)) and not record.error() and record.value(),
                timeout_seconds=60,
            )
            == b"last"
        )
    finally:
        consumer.close()
