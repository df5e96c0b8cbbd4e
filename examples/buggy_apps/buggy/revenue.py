"""A service that keeps the day's revenue up to date. The tills write sales in transactions."""

import logging

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError


class Revenue:
    def __init__(self, bootstrap_servers):
        self.bootstrap_servers = bootstrap_servers
        self.sales = {}  # By partition and offset, so that a sale which is read twice counts once.

    def total_cents(self):
        return sum(self.sales.values())

    async def run(self):
        async with AIOKafkaConsumer(
            "sales",
            bootstrap_servers=self.bootstrap_servers,
            client_id="revenue",
            group_id="revenue",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            heartbeat_interval_ms=100,
            fetch_max_wait_ms=50,
        ) as consumer:
            while True:
                for sales in (await consumer.getmany(timeout_ms=1000)).values():
                    self.sales |= {(sale.partition, sale.offset): int(sale.value) for sale in sales}
                try:
                    await consumer.commit()
                except KafkaError as error:
                    logging.warning("Could not commit: %s", error)
