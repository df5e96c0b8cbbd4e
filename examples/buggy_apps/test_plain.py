"""One test of the happy path for each app. All of them pass, in spite of the bugs."""

import asyncio
import json
import sys

import audit
import checkout
import indexer
import invoicer
import loyalty
import meter
import orders
import payouts
import pytest
import rates
import revenue
import warehouse
import wiki
from helpers import in_task, in_thread, until, values


def test_checkout_charges_an_order_once(kafka_cluster):
    checkout.Checkout(kafka_cluster.bootstrap_servers).charge(order_id=42, cents=1999)
    assert len(kafka_cluster.records("charges")) == 1


def test_wiki_shows_the_last_revision(kafka_cluster):
    text = "Kafka keeps records in a log. " * 1000
    wiki.publish(kafka_cluster.bootstrap_servers, "Kafka", [f"Draft: {text}", f"Final: {text}"])
    shown = values(kafka_cluster, "pages")[-1]
    assert shown[:5] == "Final"


def test_audit_keeps_every_action(kafka_cluster):
    asyncio.run(audit.record(kafka_cluster.bootstrap_servers, ["login", "export"]))
    kafka_cluster.produce("audit", "end of day")
    assert set(values(kafka_cluster, "audit")) == {"login", "export", "end of day"}


def test_loyalty_gives_a_point_for_each_euro(kafka_cluster):
    for number, euros in enumerate([10, 20, 30]):
        kafka_cluster.produce("purchases", json.dumps({"id": number, "customer": "c1", "euros": euros}))
    app = loyalty.Loyalty(kafka_cluster.bootstrap_servers)
    with in_thread(app.run):
        kafka_cluster.wait_until_consumed("loyalty")
    assert app.points["c1"] == 60


def test_indexer_indexes_every_article(kafka_cluster):
    kafka_cluster.produce("articles", "A log of records", key="Topic")
    kafka_cluster.produce("articles", "A place in a log", key="Offset")
    index = {}

    def save(title, text):
        index[title] = text

    indexer.catch_up(kafka_cluster.bootstrap_servers, save)
    assert index == {"Topic": "A log of records", "Offset": "A place in a log"}


def test_meter_adds_up_the_calls(kafka_cluster):
    for calls in ["100", "20", "3"]:
        kafka_cluster.produce("usage", calls, key="c1")
    app = meter.Meter(kafka_cluster.bootstrap_servers)

    async def scenario():
        async with in_task(app.run()):
            await kafka_cluster.aio.wait_until_consumed("meter")

    asyncio.run(scenario())
    assert app.calls["c1"] == 123


def test_warehouse_ships_every_order(kafka_cluster):
    for order in ["41", "42", "43"]:
        kafka_cluster.produce("paid-orders", order)
    kafka_cluster.run_app([sys.executable, warehouse.__file__])
    until(lambda: "43" in values(kafka_cluster, "shipments"))
    assert set(values(kafka_cluster, "shipments")) == {"41", "42", "43"}


@pytest.mark.mqhost(brokers=1)
def test_orders_marks_an_order_as_paid(kafka_cluster):
    kafka_cluster.produce("orders", "teapot", key="42")
    kafka_cluster.produce("payments", "1999", key="42")
    app = orders.Orders(kafka_cluster.bootstrap_servers)

    async def scenario():
        async with in_task(app.run()):
            await kafka_cluster.aio.wait_until_consumed("orders")

    asyncio.run(scenario())
    assert app.rows() == [(42, "teapot", 1999)]


def test_rates_loads_the_latest_of_each(kafka_cluster):
    for currency, rate in [("USD", "1.1"), ("GBP", "0.8"), ("USD", "1.2")]:
        kafka_cluster.produce("rates", rate, key=currency)
    assert rates.load(kafka_cluster.bootstrap_servers) == {"USD": 1.2, "GBP": 0.8}


def test_invoicer_invoices_each_delivery_once(kafka_cluster):
    for delivery in ["41", "42", "43"]:
        kafka_cluster.produce("deliveries", delivery)
    with in_thread(invoicer.Invoicer(kafka_cluster.bootstrap_servers).run):
        kafka_cluster.wait_until_consumed("invoicer")
    until(lambda: "invoice for 43" in values(kafka_cluster, "invoices"))
    assert values(kafka_cluster, "invoices") == ["invoice for 41", "invoice for 42", "invoice for 43"]


def test_payouts_pays_each_claim_once(kafka_cluster):
    for claim in ["41", "42", "43"]:
        kafka_cluster.produce("claims", claim)
    kafka_cluster.run_app([sys.executable, payouts.__file__])
    kafka_cluster.wait_until_consumed("payouts")
    until(lambda: "43" in values(kafka_cluster, "payouts"))
    assert values(kafka_cluster, "payouts") == ["41", "42", "43"]


def test_revenue_is_the_sum_of_the_sales(kafka_cluster):
    for cents in ["1000", "200", "30"]:
        kafka_cluster.produce("sales", cents)
    app = revenue.Revenue(kafka_cluster.bootstrap_servers)

    async def scenario():
        async with in_task(app.run()):
            await kafka_cluster.aio.wait_until_consumed("revenue")

    asyncio.run(scenario())
    assert app.total_cents() == 1230
