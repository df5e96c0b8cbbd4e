"""Three of the example's plain tests, with any number of records."""

import os

import checkout
import invoicer
import loyalty
from helpers import in_thread, until, values

NUMBERS = range(int(os.environ["BENCH_RECORDS"]))


def test_checkout(kafka_cluster):
    app = checkout.Checkout(kafka_cluster.bootstrap_servers)
    for number in NUMBERS:
        app.charge(order_id=number, cents=1999)
    assert len(kafka_cluster.records("charges")) == len(NUMBERS)


def test_loyalty(kafka_cluster):
    for number in NUMBERS:
        kafka_cluster.produce("purchases", {"id": number, "customer": "c1", "euros": 10})
    app = loyalty.Loyalty(kafka_cluster.bootstrap_servers)
    with in_thread(app.run):
        kafka_cluster.wait_until_consumed("loyalty")
    assert app.points["c1"] == 10 * len(NUMBERS)


def test_invoicer(kafka_cluster):
    for number in NUMBERS:
        kafka_cluster.produce("deliveries", str(number))
    with in_thread(invoicer.Invoicer(kafka_cluster.bootstrap_servers).run):
        kafka_cluster.wait_until_consumed("invoicer")
    invoices = [f"invoice for {number}" for number in NUMBERS]
    until(lambda: invoices[-1] in values(kafka_cluster, "invoices"))
    assert values(kafka_cluster, "invoices") == invoices
