"""A checkout that publishes one charge for each order. It has a bug, which test_checkout.py finds."""

import json

from confluent_kafka import Producer


class Checkout:
    def __init__(self, bootstrap_servers):
        self.producer = Producer({"bootstrap.servers": bootstrap_servers})

    def charge(self, order_id, cents):
        self.producer.produce("charges", json.dumps({"order": order_id, "cents": cents}), key=str(order_id))
        if self.producer.flush(30):
            raise TimeoutError(f"The charge for order {order_id} was not confirmed.")
