from command_line import command, group, input_records, settings, show, stopping, target, topic
from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)


def produce():
    producer = Producer(settings | {"enable.idempotence": True, "compression.type": "zstd"})
    errors = []
    for key, value in input_records():
        producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    assert not any(errors), errors


def batches():
    commits = {"enable.auto.commit": not target, "auto.commit.interval.ms": 200}
    consumer = Consumer(settings | commits | {"group.id": group, "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    while not stopping.is_set():
        messages = consumer.consume(100, timeout=0.1)
        for message in messages:
            if message.error():
                raise KafkaException(message.error())
        if messages:
            yield consumer, messages
    consumer.close()


def consume():
    for _, messages in batches():
        for message in messages:
            show(message.key(), message.value())


def share():
    from confluent_kafka import AcknowledgeType, ShareConsumer  # Older releases run the other commands.

    outcomes = {(b"bad", 1): AcknowledgeType.REJECT, (b"flaky", 1): AcknowledgeType.RELEASE}
    with ShareConsumer(settings | {"group.id": group, "share.acknowledgement.mode": "explicit"}) as consumer:
        consumer.subscribe([topic])
        while not stopping.is_set():
            for message in consumer.poll(0.1):
                key, count = message.key(), message.delivery_count()
                show(key, b"%d" % count)
                consumer.acknowledge(message, outcomes.get((key, count), AcknowledgeType.ACCEPT))


def copy():
    producer = Producer(settings | {"transactional.id": group})
    producer.init_transactions()
    for consumer, messages in batches():
        for end_transaction in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for message in messages:
                producer.produce(target, message.value(), message.key())
            producer.flush()
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            end_transaction()


def only_result(futures):
    [future] = futures.values()
    return future.result()


def create():
    admin = AdminClient(settings)
    only_result(admin.create_topics([NewTopic(topic, 2, config={"retention.ms": "1000000"})]))
    only_result(admin.create_partitions([NewPartitions(topic, 4)]))
    entry = ConfigEntry("retention.ms", "2000000", incremental_operation=AlterConfigOpType.SET)
    only_result(
        admin.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=[entry])])
    )


def describe():
    admin = AdminClient(settings)
    print("partitions", len(admin.list_topics(topic).topics[topic].partitions))
    config = only_result(admin.describe_configs([ConfigResource("topic", topic)]))
    print("retention.ms", config["retention.ms"].value)
    for listing in admin.list_consumer_groups().result().valid:
        print("group", listing.group_id)


def delete():
    admin = AdminClient(settings)
    only_result(admin.delete_topics([topic]))


globals()[command]()
