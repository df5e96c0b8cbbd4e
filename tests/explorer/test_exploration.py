"""Whole explorations of tests that are functions, on one cluster."""

import pytest
from confluent_kafka import Producer

from mqhost import Cluster
from mqhost.explorer.director import Clients
from mqhost.explorer.exploration import Exploration, Options, Result, direct
from mqhost.explorer.points import parse_points
from mqhost.explorer.report import report

QUICK = {"enable.sparse.connections": False, "reconnect.backoff.ms": 1, "retry.backoff.ms": 1, "log_level": 0}


@pytest.fixture(scope="module")
def cluster():
    with Cluster(topics=["orders:3"]) as started:
        yield started


def runner(cluster, test):
    def run(director, limit_seconds):
        cluster.reset()
        director.start(cluster._session)
        return Result(bool(test()))

    return run


def explore(cluster, test, *kinds, **options):
    exploration = Exploration(runner(cluster, test), Options(kinds, **options))
    exploration.explore()
    return exploration


def write(cluster, count=1, **settings):
    producer = Producer(cluster.client_config() | QUICK | {"linger.ms": 0} | settings)
    for number in range(count):
        producer.produce("orders", str(number), partition=number % 3)
        assert producer.flush(30) == 0
    return [record.value for record in cluster.records("orders")]


def test_records_are_counted_across_brokers_and_from_each_reset(cluster):
    director = direct(parse_points("lost-reply@orders:2/2"), Clients())
    director.start(cluster._session)
    try:
        cluster.reset()  # Starts no epoch, as nothing has happened yet.
        assert write(cluster, 2) == [b"0", b"1"]
        cluster.reset()
        cluster.produce("orders", "the test's own", partition=2)
        assert write(cluster, 2) == [b"0", b"1", b"1", b"the test's own"]
    finally:
        director.stop()


@pytest.mark.slow
def test_one_cause_has_one_story(cluster):
    found = explore(cluster, lambda: len(write(cluster, 3)) == 3)
    assert [(each.point, each.reproduced, each.tries) for each in found.failures] == [
        ("lost-reply@orders:1", 3, 3)
    ]
    assert "holds it twice" in report("it", found, str)
    assert (len(found.merged), len(found.waiting)) == (8, 0)


@pytest.mark.slow
def test_a_test_that_only_lacks_patience_has_timed_out(cluster):
    def test():
        producer = Producer(cluster.client_config() | QUICK)
        producer.list_topics("orders", 10)
        producer.produce("orders", "a")
        is_in_time = producer.flush(0.35) == 0
        producer.flush(30)
        return is_in_time

    found = explore(cluster, test, "refused-batch")
    assert ([run.outcome for run in found.runs], found.failures) == (["timed_out"], [])


@pytest.mark.slow
def test_a_failure_that_does_not_come_again_is_not_confirmed(cluster):
    results = iter([True, True, False, True, True, True, True])
    found = explore(cluster, lambda: write(cluster) and next(results), "late-error")
    assert found.failures == []
    assert "Unconfirmed: late-error@orders:1. It failed only once in 3 tries" in report("it", found, str)


def test_a_point_that_is_not_reached_is_no_pass(cluster):
    counts = iter([1, 1, 0])
    found = explore(cluster, lambda: write(cluster, next(counts)) is not None, "lost-reply")
    assert [run.outcome for run in found.runs] == ["not_reached"]


def test_a_spent_budget_leaves_points_unexplored(cluster):
    found = explore(cluster, lambda: write(cluster), budget_seconds=0.001)
    assert (found.runs, len(found.waiting)) == ([], 3)
    assert "Not tried, as the budget ran out: lost-reply, refused-batch, late-error." in report(
        "it", found, str
    )


def test_a_test_that_passes_only_once_is_not_explored(cluster):
    results = iter([True, False])
    found = explore(cluster, lambda: next(results))
    assert report("it", found, str).startswith("it: not explored, as it passes only sometimes undisturbed.")
