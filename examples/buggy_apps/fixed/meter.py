"""A service that adds up API calls for billing. To spare its database, it saves them in batches."""

import logging
from collections import Counter

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

USAGE = TopicPartition("usage", 0)


class Meter(ConsumerRebalanceListener):
    def __init__(self, bootstrap_servers):
        self.bootstrap_servers = bootstrap_servers
        self.unsaved = []
        # These two stand for a database. The offset is saved with the totals, in case a commit is lost.
        self.calls = Counter()
        self.saved_offset = -1

    def on_partitions_assigned(self, assigned):
        logging.info("Assigned %s", assigned)

    def on_partitions_revoked(self, revoked):
        logging.info("Revoked %s", revoked)
        self.unsaved.clear()  # The next owner reads these again, even if that is this member.

    def save(self):
        for record in self.unsaved:
            self.calls[record.key.decode()] += int(record.value)
            self.saved_offset = max(self.saved_offset, record.offset)
        self.unsaved.clear()

    async def run(self):
        consumer = AIOKafkaConsumer(
            bootstrap_servers=self.bootstrap_servers,
            client_id="meter",
            group_id="meter",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
            heartbeat_interval_ms=100,
            fetch_max_wait_ms=50,
        )
        consumer.subscribe([USAGE.topic], listener=self)
        async with consumer:
            while True:
                records = (await consumer.getmany(timeout_ms=1000)).get(USAGE, [])
                self.unsaved += [record for record in records if record.offset > self.saved_offset]
                if not records or len(self.unsaved) >= 500:
                    self.save()
                    try:
                        await consumer.commit()
                    except KafkaError as error:
                        logging.warning("Could not commit: %s", error)
