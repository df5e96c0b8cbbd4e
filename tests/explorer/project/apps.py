"""Small apps in other styles than the examples have. Each has one bug, unless $SOUND is set."""

import os

from aiokafka import AIOKafkaConsumer
from confluent_kafka import Consumer, KafkaException, Producer
from kafka import KafkaConsumer, TopicPartition

IS_SOUND = bool(os.environ.get("SOUND"))
QUICK = {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 20, "heartbeat.interval.ms": 300}


def publish(producer, topic, values):
    """Its bug is in the settings of the producer that it is handed."""
    for value in values:
        producer.produce(topic, value, key=value)
    producer.flush(30)


def count(servers, group, counts, stopping):
    """Commits by a timer. Counts a record twice if it comes twice."""
    consumer, seen = Consumer({"bootstrap.servers": servers, "group.id": group} | QUICK), set()
    consumer.subscribe(["input"])
    while not stopping.is_set():
        if (record := consumer.poll(0.02)) and not record.error() and record.value() not in seen:
            seen.update([record.value()] if IS_SOUND else [])
            counts[record.value()] += 1
    consumer.close()


def read_until_idle(servers):
    """Has no bug, and little patience."""
    settings = {"bootstrap.servers": servers, "group.id": "idle"} | QUICK | {"heartbeat.interval.ms": 3000}
    consumer, values = Consumer(settings), set()
    consumer.subscribe(["single"])
    while record := consumer.poll(0.8 if values else 30):
        values.add(record.value())
    consumer.close()
    return values


def read_in_sequence(servers, count):
    """Takes a gap in the offsets for lost records."""
    consumer, values, last = KafkaConsumer(bootstrap_servers=servers, auto_offset_reset="earliest"), [], None
    consumer.assign([TopicPartition("single", 0)])
    for record in consumer:
        if not IS_SOUND and last is not None and record.offset != last + 1:
            raise ValueError(f"A record is missing before offset {record.offset}.")
        last = record.offset
        values.append(record.value)
        if len(values) == count:
            break
    consumer.close()
    return values


async def latest(servers, count):
    """Takes the record that comes last for the newest, whichever partition it is from."""
    async with AIOKafkaConsumer("input", bootstrap_servers=servers, auto_offset_reset="earliest") as consumer:
        values = [int((await consumer.getone()).value) for _ in range(count)]
    return max(values) if IS_SOUND else values[-1]


def copy_exactly_once(servers):
    """A process that exits once it is done, or fenced. Commits its offsets after its transaction."""
    producer = Producer({"bootstrap.servers": servers, "transactional.id": "copy"})
    producer.init_transactions()
    settings = {"bootstrap.servers": servers, "group.id": "copy", "enable.auto.commit": False}
    consumer = Consumer(settings | QUICK)
    consumer.subscribe(["single"])
    while True:
        (partition,) = consumer.assignment() or [None]
        if (
            partition
            and consumer.committed([partition])[0].offset == consumer.get_watermark_offsets(partition)[1]
        ):
            return consumer.close()
        if not (record := consumer.poll(0.1)) or record.error():
            continue
        producer.begin_transaction()
        producer.produce("output", record.value())
        try:
            if IS_SOUND:
                position = consumer.position(consumer.assignment())
                producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata())
            producer.commit_transaction()
            if not IS_SOUND:
                consumer.commit(record, asynchronous=False)
        except KafkaException as error:
            if error.args[0].fatal():
                raise
            if error.args[0].txn_requires_abort():
                producer.abort_transaction()
            consumer.close()
            consumer = Consumer(settings | QUICK)
            consumer.subscribe(["single"])


if __name__ == "__main__":
    copy_exactly_once(os.environ["KAFKA_BOOTSTRAP_SERVERS"])
