"""A worker that publishes a shipment for each order. It has a bug, which test_warehouse.py finds."""

from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer


def ship_waiting_orders(bootstrap_servers):
    """Return once it has caught up with `orders`, which has one partition. Raise if a shipment fails."""
    producer = Producer({"bootstrap.servers": bootstrap_servers, "enable.idempotence": True})
    settings = {
        "bootstrap.servers": bootstrap_servers,
        "group.id": "warehouse",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 10,
    }
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe(["orders"])
        while not (order := consumer.poll()).error():
            consumer.commit(order, asynchronous=False)
            ship(producer, order)
        if order.error().code() != KafkaError._PARTITION_EOF:
            raise KafkaException(order.error())


def ship(producer, order):
    errors = []
    producer.produce("shipments", order.value(), on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if errors[0]:
        raise KafkaException(errors[0])
