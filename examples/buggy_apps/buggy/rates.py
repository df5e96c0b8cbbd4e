"""Loads the latest exchange rate of each currency from a topic, as a service does when it starts."""

from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

RATES = TopicPartition("rates", 0)


def load(bootstrap_servers):
    consumer = KafkaConsumer(
        bootstrap_servers=bootstrap_servers,
        client_id="rates",
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=50,
    )
    with closing(consumer):
        consumer.assign([RATES])
        records = consumer.poll(timeout_ms=10_000).get(RATES, [])
    return {record.key.decode(): float(record.value) for record in records}
