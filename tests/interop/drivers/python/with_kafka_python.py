"""Runs on kafka-python 2.0 and 3. The older one has neither idempotence nor transactions."""

import kafka
from command_line import command, group, input_records, settings, show, stopping, target, topic
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata
from kafka.admin import ConfigResource, ConfigResourceType, NewPartitions, NewTopic

IS_VERSION_2 = kafka.__version__.startswith("2.")
ARGUMENT_NAMES = {
    "bootstrap.servers": "bootstrap_servers",
    "security.protocol": "security_protocol",
    "ssl.ca.location": "ssl_cafile",
    "sasl.mechanism": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
}
connection = {ARGUMENT_NAMES[name]: value for name, value in settings.items()}


def produce():
    durability = {"acks": "all", "retries": 100} if IS_VERSION_2 else {}
    producer = KafkaProducer(compression_type="gzip", **durability, **connection)
    futures = [producer.send(topic, value, key) for key, value in input_records()]
    for future in futures:
        future.get()
    producer.close()


def batches():
    commits = {"enable_auto_commit": not target, "auto_commit_interval_ms": 200}
    consumer = KafkaConsumer(topic, group_id=group, auto_offset_reset="earliest", **commits, **connection)
    consumer.partitions_for_topic(topic)  # Or version 3 can stall: see docs/compatibility.md.
    while not stopping.is_set():
        for partition, records in consumer.poll(timeout_ms=100).items():
            yield consumer, partition, records
    consumer.close()


def consume():
    for _, _, records in batches():
        for record in records:
            show(record.key, record.value)


def copy():
    producer = KafkaProducer(transactional_id=group, **connection)
    producer.init_transactions()
    for consumer, partition, records in batches():
        for end_transaction in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for record in records:
                producer.send(target, record.value, record.key)
            producer.flush()
            offsets = {partition: OffsetAndMetadata(records[-1].offset + 1, "", -1)}
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
            end_transaction()
    producer.close()


def create():
    admin = KafkaAdminClient(**connection)
    admin.create_topics([NewTopic(topic, 2, 1, topic_configs={"retention.ms": "1000000"})])
    admin.create_partitions({topic: NewPartitions(4)})
    admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {"retention.ms": "2000000"})])


def describe():
    admin = KafkaAdminClient(**connection)
    print("partitions", len(admin.describe_topics([topic])[0]["partitions"]))
    configs = admin.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, topic, {"retention.ms": None})]
    )
    if IS_VERSION_2:
        [(*_, [(_, retention_ms, *_)])] = configs[0].resources
        groups = [name for name, _ in admin.list_consumer_groups()]
    else:
        retention_ms = configs["topic"][topic]["retention.ms"]["value"]
        groups = [listing["group_id"] for listing in admin.list_groups()]
    print("retention.ms", retention_ms)
    for name in groups:
        print("group", name)


def delete():
    KafkaAdminClient(**connection).delete_topics([topic])


globals()[command]()
