"""The three ways to choose a partition. The producer chooses, and order holds only within one.

Run it with `python examples/partitioning.py`.
"""

from confluent_kafka import Producer

from mqhost import Cluster

CUSTOMERS = ["ada", "bo", "cy", "di"]


def main() -> None:
    with Cluster(topics=["explicit:3", "keyed:3", "keyless:3"]) as cluster:
        producer = Producer(
            {
                "bootstrap.servers": cluster.bootstrap_servers,
                "partitioner": "murmur2_random",  # Hash keys as the Java client does.
                "sticky.partitioning.linger.ms": 0,  # Else keyless records go in runs, to fill batches.
            }
        )
        for customer in CUSTOMERS * 25:
            # 1. Name the partition.
            producer.produce("explicit", customer, partition=2)
            # 2. Give a key. Its hash picks the partition, so one customer's records stay in order.
            producer.produce("keyed", customer, key=customer)
            # 3. Give neither. The load spreads, and one customer's records may be read in any order.
            producer.produce("keyless", customer)
        producer.flush()
        producer.close()

        for topic in ("explicit", "keyed", "keyless"):
            records = cluster.records(topic)
            for customer in CUSTOMERS:
                partitions = {record.partition for record in records if record.value == customer.encode()}
                print(f"{topic}: {customer} is in", *sorted(partitions))


if __name__ == "__main__":
    main()
