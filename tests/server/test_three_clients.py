"""Python's three Kafka clients, on their default settings, each reading what the others wrote."""

import asyncio
from collections import defaultdict

import aiokafka
import confluent_kafka
import kafka
import pytest

from tests.support.clusters import wait_for_equal_replicas
from tools.waiting import until

CLIENTS = ("confluent", "kafka_python", "aiokafka")


@pytest.fixture(scope="module")
def count(pytestconfig):
    """How many records each client writes."""
    return 100_000 if pytestconfig.getoption("full") else 10_000


def write_confluent(servers, topic, values):
    producer = confluent_kafka.Producer({"bootstrap.servers": servers})
    for value in values:
        producer.produce(topic, value, key=value)
    assert producer.flush(60) == 0


def write_kafka_python(servers, topic, values):
    producer = kafka.KafkaProducer(bootstrap_servers=servers)
    for value in values:
        producer.send(topic, value, key=value)
    producer.flush()
    producer.close()


def write_aiokafka(servers, topic, values):
    async def write():
        async with aiokafka.AIOKafkaProducer(bootstrap_servers=servers) as producer:
            for value in values:
                await producer.send(topic, value, key=value)

    asyncio.run(write())


# Each reader returns (topic, partition, value) triples. Its one setting is to start from the earliest offset.


def read_confluent(servers, topics, count):
    settings = {"bootstrap.servers": servers, "group.id": "confluent", "auto.offset.reset": "earliest"}
    consumer, seen = confluent_kafka.Consumer(settings), []
    consumer.subscribe(topics)
    while len(seen) < count:
        seen += [(m.topic(), m.partition(), m.value()) for m in consumer.consume(10_000, 0.1)]
    consumer.close()
    return seen


def read_kafka_python(servers, topics, count):
    consumer = kafka.KafkaConsumer(
        *topics, bootstrap_servers=servers, group_id="kafka_python", auto_offset_reset="earliest"
    )
    seen = [(m.topic, m.partition, m.value) for _, m in zip(range(count), consumer, strict=False)]
    consumer.close()
    return seen


def read_aiokafka(servers, topics, count):
    async def read():
        seen = []
        async with aiokafka.AIOKafkaConsumer(
            *topics, bootstrap_servers=servers, group_id="aiokafka", auto_offset_reset="earliest"
        ) as consumer:
            while len(seen) < count:
                for messages in (await consumer.getmany(timeout_ms=100)).values():
                    seen += [(m.topic, m.partition, m.value) for m in messages]
        return seen

    return asyncio.run(read())


@pytest.fixture(scope="module")
def written(cluster, count):
    for name, write in zip(CLIENTS, (write_confluent, write_kafka_python, write_aiokafka), strict=True):
        cluster.create_topic(name, 6, 3)
        write(cluster.bootstrap_servers, name, (b"%d" % number for number in range(count)))


@pytest.mark.parametrize(
    ("name", "read"), list(zip(CLIENTS, (read_confluent, read_kafka_python, read_aiokafka), strict=True))
)
def test_a_client_reads_the_others_records_in_order(cluster, written, count, name, read):
    others = [other for other in CLIENTS if other != name]
    numbers = defaultdict(list)
    for topic, partition, value in read(cluster.bootstrap_servers, others, 2 * count):
        numbers[topic, partition].append(int(value))
    assert all(each == sorted(each) for each in numbers.values())
    for topic in others:
        assert sorted(n for index in range(6) for n in numbers[topic, index]) == list(range(count))
    until(lambda: cluster.group(name).lag == 0)


@pytest.mark.parametrize("name", CLIENTS)
def test_the_replicas_are_the_same_byte_for_byte(cluster, written, name):
    wait_for_equal_replicas(cluster, name)
