"""Each broker hears of a change in its own time. A command waits for all, since the next may ask any."""

from itertools import repeat

import pytest

from mqhost import Cluster
from mqhost.client import admin as admin_module
from mqhost.client import direct
from mqhost.client.admin import Admin


@pytest.fixture
def cluster():
    with Cluster(topics=["old:1:1"], config={"broker.session.timeout.ms": 60_000}) as cluster:
        yield cluster


def make_late(monkeypatch, broker, stale_counts):
    """The broker gives these answers before its real one. Returns the list of all that it gave."""
    answers, port, count_partitions = [], broker.port, direct.count_partitions

    def answer(settings, address, *rest):
        count = count_partitions(settings, address, *rest)
        if address[1] == port:
            answers.append(count := next(stale_counts, count))
        return count

    monkeypatch.setattr(direct, "count_partitions", answer)
    return answers


def test_each_broker_is_asked_for_what_it_alone_knows(cluster):
    settings, addresses = cluster.client_config(), [(b.host, b.port) for b in map(cluster.broker, (1, 2, 3))]
    cluster.broker(3).isolate()
    cluster.create_topic("new", 2, 1)
    assert [direct.count_partitions(settings, address, "new", 30) for address in addresses] == [2, 2, 0]


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        (lambda admin: admin.create_topic("new", 2, 1), 0, 2),
        (lambda admin: admin.add_partitions("old", 2), 1, 2),
        (lambda admin: admin.delete_topic("old"), 1, 0),
    ],
    ids=["create", "add_partitions", "delete"],
)
def test_a_change_waits_for_the_last_broker_to_hear(cluster, monkeypatch, change, before, after):
    answers = make_late(monkeypatch, cluster.broker(3), repeat(before, 2))
    monkeypatch.setattr(admin_module, "_STRAGGLER_SECONDS", 60)
    with Admin(cluster.client_config()) as admin:
        change(admin)
    assert answers == [before, before, after]


def test_a_change_stands_though_one_broker_never_hears(cluster, monkeypatch):
    make_late(monkeypatch, cluster.broker(3), repeat(0))
    monkeypatch.setattr(admin_module, "_STRAGGLER_SECONDS", 0.2)
    with Admin(cluster.client_config()) as admin:
        assert len(admin.create_topic("new", 2, 1).partitions) == 2
