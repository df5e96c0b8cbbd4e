"""Exactly once: the work and the commit are one transaction. A crash in between undoes both.

This holds for work whose result goes to Kafka, and for readers that ask for committed records only.

Run it with `python examples/exactly_once.py`.
"""

import multiprocessing
import os
import signal

from confluent_kafka import Consumer, Producer

from mqhost import Cluster

ORDERS = 10


def bill(servers: str, crash_at: int | None) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": "billing",
            "group.instance.id": "biller",  # A restart takes over at once, without waiting for a timeout.
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
        }
    )
    producer = Producer({"bootstrap.servers": servers, "transactional.id": "biller"})
    producer.init_transactions()  # This aborts whatever the last biller left open.
    consumer.subscribe(["orders"])
    while True:
        order = consumer.poll()
        producer.begin_transaction()
        producer.produce("invoices", order.value())
        producer.flush()
        if order.offset() == crash_at:
            os.kill(os.getpid(), signal.SIGKILL)
        position = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata())
        producer.commit_transaction()
        if order.offset() == ORDERS - 1:
            consumer.close()
            return


def main() -> None:
    with Cluster(topics=["orders:1", "invoices:1"]) as cluster:
        for number in range(ORDERS):
            cluster.produce("orders", str(number))
        for crash_at in (4, None):
            biller = multiprocessing.get_context("spawn").Process(
                target=bill, args=(cluster.bootstrap_servers, crash_at)
            )
            biller.start()
            biller.join()
        billed = [int(invoice.value) for invoice in cluster.records("invoices")]
    print("billed:", *billed)
    print(f"{ORDERS} orders: {ORDERS - len(set(billed))} lost, {len(billed) - len(set(billed))} repeated")


if __name__ == "__main__":
    main()
