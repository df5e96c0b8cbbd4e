"""Transactions as an application sees them, through librdkafka."""

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from mqhost import Cluster
from tests.support.transactions import committed_values
from tools.waiting import until

pytestmark = pytest.mark.processes

QUICK = {
    "enable.sparse.connections": False,
    "topic.metadata.refresh.interval.ms": 100,
    "retry.backoff.ms": 10,
}


def started_producer(cluster, name, **settings):
    producer = Producer(cluster.client_config() | QUICK | {"transactional.id": name} | settings)
    producer.list_topics(name, 30)
    producer.init_transactions(30)
    return producer


def begin_and_write(producer, topic, *values):
    producer.begin_transaction()
    for partition, value in enumerate(values):
        producer.produce(topic, value, partition=partition)
    assert producer.flush(30) == 0


def new_consumer(cluster, name, isolation="read_committed"):
    settings = {
        "group.id": name,
        "isolation.level": isolation,
        "fetch.wait.max.ms": 10,
        "enable.auto.commit": False,
    }
    return Consumer(cluster.client_config() | QUICK | settings | {"enable.partition.eof": True})


def read_to_the_end(cluster, name, isolation):
    consumer = new_consumer(cluster, name, isolation)
    consumer.assign([TopicPartition(name, 0, 0)])
    values = []
    while (message := consumer.poll(30)).error() is None:
        values.append(message.value())
    consumer.close()
    assert message.error().code() == KafkaError._PARTITION_EOF
    return values


def test_committed_records_are_read_and_aborted_ones_are_not(cluster, name):
    producer = started_producer(cluster, name)
    begin_and_write(producer, name, b"a", b"b", b"c")
    producer.commit_transaction(30)
    begin_and_write(producer, name, b"x", b"y", b"z")
    producer.abort_transaction(30)
    begin_and_write(producer, name, b"d")
    producer.commit_transaction(30)
    assert committed_values(cluster, name) == [b"a", b"b", b"c", b"d"]
    assert read_to_the_end(cluster, name, "read_uncommitted") == [b"a", b"x", b"d"]


def test_an_open_transaction_holds_back_later_records(cluster, name):
    producer = started_producer(cluster, name)
    begin_and_write(producer, name, b"open")
    cluster.produce(name, b"plain", partition=0)
    assert read_to_the_end(cluster, name, "read_committed") == []
    (shown,) = [each for each in cluster.snapshot().transactions if each.transactional_id == name]
    assert (shown.state, shown.partitions) == ("Ongoing", ((name, 0),))
    producer.commit_transaction(30)
    assert committed_values(cluster, name) == [b"open", b"plain"]


def test_offsets_count_only_if_their_transaction_commits(cluster, name):
    producer, consumer = started_producer(cluster, name), new_consumer(cluster, name)
    for offset, end in ((5, producer.commit_transaction), (9, producer.abort_transaction)):
        producer.begin_transaction()
        offsets = [TopicPartition(name, 0, offset)]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), 30)
        end(30)
        assert consumer.committed([TopicPartition(name, 0)], 30)[0].offset == 5
    consumer.close()


def test_a_second_producer_with_the_same_id_fences_the_first(cluster, name):
    zombie = started_producer(cluster, name)
    begin_and_write(zombie, name, b"zombie")
    successor = started_producer(cluster, name, **{"client.id": "successor"})
    with pytest.raises(KafkaException) as refusal:
        zombie.commit_transaction(30)
    assert refusal.value.args[0].code() == KafkaError._FENCED
    begin_and_write(successor, name, b"successor")
    successor.commit_transaction(30)
    assert committed_values(cluster, name) == [b"successor"]
    (event,) = until(lambda: [e for e in cluster.events() if e.kind == "producer_fenced" and name in e.text])
    assert event.cause == "client 'successor' started with the same transactional.id"


def test_one_broker_serves_transactions_untuned_and_remembers_them_through_a_crash():
    with Cluster(1, topics=["orders:2"]) as cluster:
        producer = started_producer(cluster, "orders", **{"reconnect.backoff.max.ms": 100})
        begin_and_write(producer, "orders", b"a", b"b")
        cluster.broker(1).kill()
        cluster.broker(1).start()
        producer.commit_transaction(30)
        assert committed_values(cluster, "orders") == [b"a", b"b"]
