"""The warning about a fault that hit nothing, in pytest runs of its own."""

import pytest

from tests.support.projects import outcomes

pytestmark = [pytest.mark.processes, pytest.mark.slow]

SUITE = """
import pytest
from confluent_kafka import Producer
from mqhost import faults

pytestmark = pytest.mark.mqhost(brokers=1)

def order(cluster):
    producer = Producer(cluster.client_config() | {"client.id": "checkout"})
    producer.produce("orders", "a")
    assert producer.flush(30) == 0

def test_misspelt(kafka_cluster):
    with kafka_cluster.inject(faults.LostReply(api="Produce", topic="order")):
        order(kafka_cluster)

def test_left_armed(kafka_cluster):
    kafka_cluster.inject(faults.LostReply(api="EndTxn"))

def test_hit(kafka_cluster):
    with kafka_cluster.inject(faults.Delay(0.001, api="Produce")):
        order(kafka_cluster)
"""


@pytest.mark.parametrize("options", [[], ["-n", "1"]])
def test_the_summary_warns_of_each_fault_that_hit_nothing(tmp_path, options):
    (tmp_path / "test_app.py").write_text(SUITE)
    _, printed = outcomes(tmp_path, *options)
    summary = printed.partition("warnings summary")[2].partition("-- Docs")[0]
    assert "3 passed, 2 warnings" in printed
    assert "fault_never_hit" in summary
    assert "missed topic='order', as it had 'orders'" in summary
    assert "test_left_armed" in summary
    assert "test_hit" not in summary


def test_the_warning_can_be_made_an_error(tmp_path):
    (tmp_path / "test_app.py").write_text(SUITE)
    results, _ = outcomes(tmp_path, "-W", "error::pytest.PytestWarning")
    assert results == {"test_misspelt": "ERROR", "test_left_armed": "ERROR", "test_hit": "PASSED"}
