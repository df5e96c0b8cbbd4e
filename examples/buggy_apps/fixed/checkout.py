"""A checkout that publishes one charge for each order."""

import json

from confluent_kafka import KafkaException, Producer


class Checkout:
    def __init__(self, bootstrap_servers):
        self.producer = Producer({"bootstrap.servers": bootstrap_servers, "enable.idempotence": True})

    def charge(self, order_id, cents):
        errors = []
        charge = json.dumps({"order": order_id, "cents": cents})
        self.producer.produce("charges", charge, str(order_id), on_delivery=lambda e, _: errors.append(e))
        self.producer.flush()
        if errors[0]:
            raise KafkaException(errors[0])
