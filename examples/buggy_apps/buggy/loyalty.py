"""A worker that gives customers a point for each euro that they spend."""

import json
import logging
from collections import Counter
from contextlib import closing

from confluent_kafka import Consumer


class Loyalty:
    def __init__(self, bootstrap_servers):
        self.bootstrap_servers = bootstrap_servers
        self.points = Counter()  # Stands for a database.

    def credit(self, purchase):
        self.points[purchase["customer"]] += purchase["euros"]

    def run(self, stopping):
        settings = {
            "bootstrap.servers": self.bootstrap_servers,
            "client.id": "loyalty",
            "group.id": "loyalty",
            "group.protocol": "consumer",
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": 100,
            "fetch.wait.max.ms": 50,
        }
        with closing(Consumer(settings)) as consumer:
            consumer.subscribe(["purchases"])
            while not stopping.is_set():
                if (record := consumer.poll(0.05)) is None:
                    continue
                if record.error():
                    logging.warning("%s", record.error())
                    continue
                self.credit(json.loads(record.value()))
                consumer.store_offsets(record)
