"""A process that pays each approved claim exactly once, with a transactional producer."""

import logging
import os
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition


def pay_claims(bootstrap_servers):
    common = {"bootstrap.servers": bootstrap_servers, "client.id": "payouts"}
    producer = Producer(common | {"transactional.id": "payouts"})
    producer.init_transactions()  # This ends any transaction that the last producer left open.
    settings = {
        "group.id": "payouts",
        "group.instance.id": "payouts-1",  # A restart takes over without waiting for a timeout.
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "heartbeat.interval.ms": 100,
        "fetch.wait.max.ms": 50,
    }
    with closing(Consumer(common | settings)) as consumer:
        consumer.subscribe(["claims"])
        while True:
            if (claim := consumer.poll()).error():
                logging.warning("%s", claim.error())
                continue
            producer.begin_transaction()
            producer.produce("payouts", claim.value())
            position = TopicPartition(claim.topic(), claim.partition(), claim.offset() + 1)
            producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata())
            producer.commit_transaction()


if __name__ == "__main__":
    while True:
        try:
            pay_claims(os.environ["KAFKA_BOOTSTRAP_SERVERS"])
        except KafkaException as error:
            logging.warning("Starting again from the committed offset: %s", error)
