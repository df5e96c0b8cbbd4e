"""The second test fails until warehouse.py is fixed. docs/faults.md has the fix."""

import pytest
from confluent_kafka import KafkaException
from warehouse import ship_waiting_orders

from mqhost import faults


def test_an_order_is_shipped(kafka_cluster):
    kafka_cluster.produce("orders", "42")
    ship_waiting_orders(kafka_cluster.bootstrap_servers)
    assert [record.value for record in kafka_cluster.records("shipments")] == [b"42"]


def test_an_order_is_shipped_after_a_crash(kafka_cluster):
    kafka_cluster.produce("orders", "42")
    refusal = faults.ErrorReply("INVALID_RECORD", api="Produce", topic="shipments")
    with kafka_cluster.inject(refusal), pytest.raises(KafkaException):
        ship_waiting_orders(kafka_cluster.bootstrap_servers)

    ship_waiting_orders(kafka_cluster.bootstrap_servers)
    assert [record.value for record in kafka_cluster.records("shipments")] == [b"42"]
