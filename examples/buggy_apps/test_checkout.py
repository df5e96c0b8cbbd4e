"""The second test fails until checkout.py is fixed. docs/faults.md has the fix."""

from checkout import Checkout

from mqhost import faults


def test_an_order_is_charged_once(kafka_cluster):
    Checkout(kafka_cluster.bootstrap_servers).charge(order_id=42, cents=1999)
    assert len(kafka_cluster.records("charges")) == 1


def test_an_order_is_charged_once_when_a_reply_is_lost(kafka_cluster):
    with kafka_cluster.inject(faults.LostReply(api="Produce", times=1)) as fault:
        Checkout(kafka_cluster.bootstrap_servers).charge(order_id=42, cents=1999)
    assert fault.hits == 1
    assert len(kafka_cluster.records("charges")) == 1
