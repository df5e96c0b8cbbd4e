"""A worker that keeps the day's revenue up to date. The tills write sales in transactions."""

from contextlib import closing

from kafka import KafkaConsumer


class Revenue:
    def __init__(self, bootstrap_servers):
        self.bootstrap_servers = bootstrap_servers
        self.sales = {}  # By partition and offset, so that a sale which is read twice counts once.

    def total_cents(self):
        return sum(self.sales.values())

    def run(self, stopping):
        consumer = KafkaConsumer(
            "sales",
            bootstrap_servers=self.bootstrap_servers,
            client_id="revenue",
            group_id="revenue",
            auto_offset_reset="earliest",
            auto_commit_interval_ms=100,
            heartbeat_interval_ms=100,
            fetch_max_wait_ms=50,
        )
        with closing(consumer):
            while not stopping.is_set():
                for sales in consumer.poll(timeout_ms=500).values():
                    self.sales |= {(sale.partition, sale.offset): int(sale.value) for sale in sales}
