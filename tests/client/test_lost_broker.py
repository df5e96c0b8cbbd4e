"""A question whose broker is lost, or leads no more, is put again to the others."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaError, KafkaException

from mqhost import Cluster, faults
from mqhost.client.admin import Admin
from mqhost.client.connection import patiently
from mqhost.client.groups import Groups
from mqhost.client.reader import read_records
from tools.waiting import until

KEYS = [("t", 0), ("t", 1), ("t", 2)]
QUESTIONS = {
    "records": ("ListOffsets", lambda admin: len(read_records(admin.settings, "t")), 3),
    "spans": ("ListOffsets", lambda admin: admin.spans(KEYS), dict.fromkeys(KEYS, (0, 1))),
    "settings": ("DescribeConfigs", lambda admin: admin.topic_config("t")["cleanup.policy"].value, "delete"),
    "groups": ("ListGroups", lambda admin: Groups(admin).names(), ["g"]),
    "group": ("DescribeGroups", lambda admin: Groups(admin).describe("g").lag, 3),
}


@pytest.fixture
def cluster():
    with Cluster(topics=["t:3:3"]) as cluster:
        for _, partition in KEYS:
            cluster.produce("t", "v", partition=partition)
        yield cluster


@pytest.fixture
def admin(cluster):
    with Admin(cluster.client_config() | {"client.id": "app"}) as admin:  # Faults spare mqhost's own ids.
        Groups(admin).seek("g", dict.fromkeys(KEYS, 0))
        yield admin


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_broker_dies_before_it_answers(cluster, admin, name):
    api, ask, expected = QUESTIONS[name]
    with ThreadPoolExecutor(1) as threads, cluster.inject(faults.Delay(60, api=api, times=1)):
        answer = threads.submit(ask, admin)
        [hit] = until(lambda: [event for event in cluster.events() if event.kind == "fault_hit"])
        cluster.broker(hit.broker).kill()
        assert answer.result() == expected


@pytest.mark.parametrize("name", ["records", "spans"])
def test_the_leader_is_changing(cluster, admin, name):
    api, ask, expected = QUESTIONS[name]
    with cluster.inject(faults.ErrorReply("NOT_LEADER_OR_FOLLOWER", api=api, times=12)):
        assert ask(admin) == expected


def test_the_library_drops_a_fenced_broker_with_the_question_in_flight(admin):
    """Its timing is the library's own, so the error is given here."""
    errors = [KafkaError(KafkaError._DESTROY_BROKER)]

    def ask(seconds):
        if errors:
            raise KafkaException(errors.pop())
        return sorted(admin.client.list_topics(timeout=seconds).brokers)

    assert patiently(admin.client, 30, ask) == [1, 2, 3]


def test_a_loss_that_lasts_is_reported(admin):
    def ask(_):
        raise KafkaException(KafkaError(KafkaError._TRANSPORT))

    with pytest.raises(KafkaException, match="_TRANSPORT"):
        patiently(admin.client, 0.2, ask)
