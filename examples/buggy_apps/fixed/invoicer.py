"""A worker that writes exactly one invoice for each delivery, in a transaction with its offset."""

import logging

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition


class Invoicer:
    def __init__(self, bootstrap_servers):
        self.common = {"bootstrap.servers": bootstrap_servers, "client.id": "invoicer"}

    def new_producer(self):
        producer = Producer(self.common | {"transactional.id": "invoicer"})
        producer.init_transactions()  # This ends any transaction that the last producer left open.
        return producer

    def new_consumer(self):
        settings = {
            "group.id": "invoicer",
            "group.protocol": "consumer",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 50,
        }
        consumer = Consumer(self.common | settings)
        consumer.subscribe(["deliveries"])
        return consumer

    def run(self, stopping):
        producer, consumer = self.new_producer(), self.new_consumer()
        while not stopping.is_set():
            if (delivery := consumer.poll(0.05)) is None:
                continue
            if delivery.error():
                logging.warning("%s", delivery.error())
                continue
            try:
                invoice(producer, consumer, delivery)
            except KafkaException as error:
                logging.warning("The transaction failed: %s", error)
                producer = self.new_producer()
                # An abort does not move the consumer back. A new one starts at the committed offset.
                consumer.close()
                consumer = self.new_consumer()
        consumer.close()


def invoice(producer, consumer, delivery):
    producer.begin_transaction()
    producer.produce("invoices", b"invoice for " + delivery.value())
    position = TopicPartition(delivery.topic(), delivery.partition(), delivery.offset() + 1)
    producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata())
    producer.commit_transaction()
