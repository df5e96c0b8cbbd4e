"""Prints what consumers and producers see. `judge/scenarios/disturbances.py` has the protocol."""

import asyncio
import os
import sys
import threading

import aiokafka
import confluent_kafka
import kafka

SERVERS, PREFIX = sys.argv[1:]
CLASSIC = {"session.timeout.ms": 4000, "heartbeat.interval.ms": 200}
COMMON = {"bootstrap.servers": SERVERS, "auto.offset.reset": "earliest", "auto.commit.interval.ms": 100}


def say(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def as_keywords(name):
    settings = COMMON | CLASSIC | {"group.id": PREFIX + name, "bootstrap.servers": SERVERS.split(",")}
    return {key.replace(".", "_"): value for key, value in settings.items()}


def listener(base, name):
    class Listener(base):
        def on_partitions_assigned(self, partitions):
            say(name, "assigned", len(partitions))

        def on_partitions_revoked(self, partitions):
            say(name, "revoked", len(partitions))

        def on_partitions_lost(self, partitions):
            say(name, "lost", len(partitions))

    return Listener()


def with_librdkafka(name, settings):
    consumer = confluent_kafka.Consumer(COMMON | settings | {"group.id": PREFIX + name})
    consumer.subscribe(
        [f"{PREFIX}in"],
        on_assign=lambda _, partitions: say(name, "assigned", len(partitions)),
        on_revoke=lambda _, partitions: say(name, "revoked", len(partitions)),
        on_lost=lambda _, partitions: say(name, "lost", len(partitions)),
    )
    while True:
        if (record := consumer.poll(0.1)) is not None and not record.error():
            say(name, "record", record.value().decode())


def with_kafka_python(name):
    consumer = kafka.KafkaConsumer(**as_keywords(name))
    consumer.subscribe([f"{PREFIX}in"], listener=listener(kafka.ConsumerRebalanceListener, name))
    for record in consumer:
        say(name, "record", record.value.decode())


async def with_aiokafka(name):
    consumer = aiokafka.AIOKafkaConsumer(**as_keywords(name))
    consumer.subscribe([f"{PREFIX}in"], listener=listener(aiokafka.ConsumerRebalanceListener, name))
    await consumer.start()
    async for record in consumer:
        say(name, "record", record.value.decode())


async def obey(producers, command, name, argument=""):
    is_librdkafka = name.startswith("librdkafka")
    if command == "send" and is_librdkafka:
        if name not in producers:
            producers[name] = confluent_kafka.Producer(
                {"bootstrap.servers": SERVERS, "enable.idempotence": True}
            )
        producers[name].produce(f"{PREFIX}in", argument)
        assert producers[name].flush(30) == 0
    elif command == "send":
        if name not in producers:
            producers[name] = aiokafka.AIOKafkaProducer(
                bootstrap_servers=SERVERS.split(","), enable_idempotence=True
            )
            await producers[name].start()
        await producers[name].send_and_wait(f"{PREFIX}in", argument.encode())
    elif command == "open" and is_librdkafka:
        own = {"transactional.id": PREFIX + name, "transaction.timeout.ms": argument}
        producer = producers[name] = confluent_kafka.Producer({"bootstrap.servers": SERVERS} | own)
        producer.list_topics(f"{PREFIX}out")
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.produce(f"{PREFIX}out", name)
        assert producer.flush(30) == 0
    elif command == "open":
        producer = producers[name] = aiokafka.AIOKafkaProducer(
            bootstrap_servers=SERVERS.split(","),
            transactional_id=PREFIX + name,
            transaction_timeout_ms=int(argument),
        )
        await producer.start()
        await producer.begin_transaction()
        await producer.send_and_wait(f"{PREFIX}out", name.encode())
    elif is_librdkafka:
        producers[name].commit_transaction(30)
    else:
        await producers[name].commit_transaction()


async def main():
    producers, consuming = {}, asyncio.create_task(with_aiokafka("aiokafka-eager"))
    while line := await asyncio.to_thread(sys.stdin.readline):
        command, name, *_ = words = line.split()
        try:
            await obey(producers, *words)
            say(name, command, "done")
        except confluent_kafka.KafkaException as error:
            say(name, command, error.args[0].name())
        except aiokafka.errors.KafkaError as error:
            say(name, command, type(error).__name__)
    consuming.cancel()


for work, *arguments in [
    (with_librdkafka, "librdkafka-eager", CLASSIC),
    (
        with_librdkafka,
        "librdkafka-cooperative",
        CLASSIC | {"partition.assignment.strategy": "cooperative-sticky"},
    ),
    (with_librdkafka, "librdkafka-static", CLASSIC | {"group.instance.id": "one"}),
    (with_librdkafka, "librdkafka-new", {"group.protocol": "consumer"}),
    (with_kafka_python, "kafkapython-eager"),
]:
    threading.Thread(target=work, args=arguments, daemon=True).start()
asyncio.run(main())
