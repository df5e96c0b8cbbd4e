"""A service that keeps a table of orders, and marks each as paid when its payment arrives."""

import logging
import sqlite3

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError

STATEMENTS = {
    "orders": "INSERT INTO orders (item, id) VALUES (?, ?) ON CONFLICT DO UPDATE SET item = excluded.item",
    # A payment may arrive before its order, so either of them can create the row.
    "payments": "INSERT INTO orders (paid, id) VALUES (?, ?) ON CONFLICT DO UPDATE SET paid = excluded.paid",
}


class Orders:
    def __init__(self, bootstrap_servers):
        self.bootstrap_servers = bootstrap_servers
        self.database = sqlite3.connect(":memory:", isolation_level=None)
        self.database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, paid INTEGER)")

    def rows(self):
        return self.database.execute("SELECT id, item, paid FROM orders ORDER BY id").fetchall()

    async def run(self):
        async with AIOKafkaConsumer(
            *STATEMENTS,
            bootstrap_servers=self.bootstrap_servers,
            client_id="orders",
            group_id="orders",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
            heartbeat_interval_ms=100,
            fetch_max_wait_ms=50,
        ) as consumer:
            while True:
                batches = await consumer.getmany(timeout_ms=1000)
                for partition in sorted(batches):  # Orders, then payments.
                    rows = [(record.value.decode(), int(record.key)) for record in batches[partition]]
                    self.database.executemany(STATEMENTS[partition.topic], rows)
                try:
                    await consumer.commit()
                except KafkaError as error:
                    logging.warning("Could not commit: %s", error)
