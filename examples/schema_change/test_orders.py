"""The second test fails until `currency` in order.avsc has a default. docs/schema-registry.md says why."""

from pathlib import Path

NEW_SCHEMA = Path(__file__).with_name("order.avsc")


def test_production_has_an_order_without_a_currency(kafka_cluster):
    (order,) = kafka_cluster.records("orders", decode=True)
    assert order.value == {"id": 41, "cents": 500}


def test_the_new_schema_can_be_released(kafka_cluster):
    kafka_cluster.register_schema("orders-value", NEW_SCHEMA)  # As the app's serializer will, in production.
    kafka_cluster.produce("orders", {"id": 42, "cents": 1999, "currency": "USD"}, schema="orders-value")
    assert kafka_cluster.records("orders", decode=True)[-1].value["currency"] == "USD"
