"""Whose a client is, by the code that makes it and uses it. None of them connects."""

import pytest
from confluent_kafka import Producer

from mqhost import Cluster
from mqhost.explorer.python_clients import seems_the_tests, watching

MODULE = """
import confluent_kafka

def make(settings, cluster=None):
    return confluent_kafka.Producer(settings)

def use(producer):
    producer.poll(0)
"""


def module_in(file):
    names = {"__name__": "module"}
    exec(compile(MODULE, file, "exec"), names)
    return names


@pytest.mark.parametrize(
    ("file", "cluster", "is_the_tests"),
    [
        ("latest_prices.py", None, False),
        ("kafka_helpers.py", None, True),
        ("conftest.py", None, True),
        ("rig.py", Cluster(), True),
    ],
)
def test_a_client_is_the_tests_if_test_code_makes_it(file, cluster, is_the_tests):
    with watching(unbatched=False):
        module_in(file)["make"]({"client.id": file, "log_level": 0}, cluster)
    assert seems_the_tests(file) == is_the_tests


def test_a_client_that_is_handed_to_the_app_becomes_the_apps():
    original, settings = Producer, {"log_level": 0}
    with watching(unbatched=True):
        producer = Producer(settings)
        producer.poll(0)
        assert seems_the_tests(producer._mqhost_id)
        module_in("checkout.py")["use"](producer)
        assert not seems_the_tests(producer._mqhost_id)
    assert (Producer, settings) == (original, {"log_level": 0})
