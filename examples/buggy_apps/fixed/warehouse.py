"""A process that publishes a shipment for each order. The carrier ignores a shipment that it has seen."""

import logging
import os

from confluent_kafka import Consumer, KafkaException, Producer


def main(bootstrap_servers):
    common = {"bootstrap.servers": bootstrap_servers, "client.id": "warehouse"}
    producer = Producer(common | {"enable.idempotence": True})
    consumer = Consumer(
        common
        | {
            "group.id": "warehouse",
            "group.instance.id": "warehouse-1",  # A restart takes over without waiting for a timeout.
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "heartbeat.interval.ms": 100,
            "fetch.wait.max.ms": 50,
        }
    )
    consumer.subscribe(["paid-orders"])
    while True:
        if (order := consumer.poll()).error():
            logging.warning("%s", order.error())
            continue
        ship(producer, order)
        commit(consumer, order)


def ship(producer, order):
    errors = []
    producer.produce("shipments", order.value(), on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if errors[0]:
        raise KafkaException(errors[0])


def commit(consumer, order):
    try:
        consumer.commit(order, asynchronous=False)
    except KafkaException as error:
        logging.warning("Could not commit, so the order may come again: %s", error)


if __name__ == "__main__":
    main(os.environ["KAFKA_BOOTSTRAP_SERVERS"])
