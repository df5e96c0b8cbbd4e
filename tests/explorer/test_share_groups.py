"""The explorer on a worker that reads a share group."""

import sys
import threading
from collections import Counter

import pytest
from confluent_kafka import ShareConsumer

from mqhost import Cluster
from mqhost.explorer.director import Clients
from mqhost.explorer.exploration import direct
from mqhost.explorer.points import parse_points
from mqhost.explorer.report import report
from mqhost.protocol.error_codes import ErrorCode
from tests.explorer.test_exploration import explore
from tests.support.share import ACCEPT, RELEASE, ShareMember, commit_one_record_twice

JOBS = ["a", "b", "c"]
WORKER = """
import os, sys, time
from confluent_kafka import Producer, ShareConsumer

servers = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
producer = Producer(servers | {"enable.idempotence": True})
settings = {"group.id": "workers", "share.acknowledgement.mode": "explicit", "fetch.wait.max.ms": 20}
consumer = ShareConsumer(servers | settings)
consumer.subscribe(["jobs"])

def work(jobs):
    for job in jobs:
        producer.produce("done", job.value())
    producer.flush()

def acknowledge(jobs):
    for job in jobs:
        consumer.acknowledge(job)
    consumer.commit_sync()

while True:
    if jobs := list(consumer.poll(0.05)):
        for step in (work, acknowledge) if sys.argv[1] == "sound" else (acknowledge, work):
            step(jobs)
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(topics=["jobs", "done"]) as started:
        yield started


def add_jobs(cluster):
    cluster.alter_group("workers", {"share.auto.offset.reset": "earliest"})
    cluster.produce_many("jobs", JOBS)


def test_a_point_counts_finished_records_and_its_locks_really_expire(cluster):
    cluster.reset()
    add_jobs(cluster)
    director = direct(parse_points("lock-expires@workers:2"), Clients())
    director.start(cluster._session)
    try:
        with ShareMember(cluster, "workers", "jobs").join() as member:
            assert member.fetch() == [(0, 2, 1)]
            assert not member.acknowledge((0, 0, ACCEPT), (1, 1, RELEASE))
            assert member.acknowledge((2, 2, ACCEPT)) == ErrorCode.INVALID_RECORD_STATE
            assert member.fetch() == [(1, 2, 2)]
    finally:
        director.stop()
    assert [event.group for event in cluster.events() if event.kind == "locks_expired"] == ["workers"]


def test_a_transactions_marker_is_not_counted_as_a_record_that_the_app_got(cluster):
    cluster.reset()
    cluster.alter_group("workers", {"share.auto.offset.reset": "earliest"})
    cluster.create_topic("paid", 1)
    director = direct([], Clients())
    director.start(cluster._session)
    try:
        with ShareMember(cluster, "workers", "paid").join() as member:
            commit_one_record_twice(cluster, "paid", member)
    finally:
        director.stop()
    assert director.traces[0].acquired == {"paid": 2}


def each_job_is_done_once(cluster, is_sound):
    done, stopping = Counter(), threading.Event()

    def work():
        settings = {"group.id": "workers", "fetch.wait.max.ms": 20, "log_level": 0}
        with ShareConsumer(cluster.client_config() | settings) as consumer:
            consumer.subscribe(["jobs"])
            while not stopping.is_set():
                done.update(
                    job.value() for job in consumer.poll(0.02) if not (is_sound and done[job.value()])
                )

    add_jobs(cluster)
    (worker := threading.Thread(target=work)).start()
    try:
        cluster.wait_until_consumed("workers")
    finally:
        stopping.set()
        worker.join()
    return list(done.values()) == [1] * len(JOBS)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lock-expires", "lost-acknowledgement"])
def test_work_that_is_not_safe_to_repeat_is_found(cluster, kind):
    found = explore(cluster, lambda: each_job_is_done_once(cluster, is_sound=False), kind)
    assert [each.point for each in found.failures] == [f"{kind}@workers:1"]
    assert "It got the records of jobs-0 again, from offset 0." in report("it", found, str)


@pytest.mark.slow
def test_a_sound_worker_passes_every_point(cluster):
    found = explore(cluster, lambda: each_job_is_done_once(cluster, is_sound=True))
    assert {(run.kind, run.outcome) for run in found.runs} == {
        ("lock-expires", "passed"),
        ("lost-acknowledgement", "passed"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(("form", "points"), [("early", ["kill-after-commit@workers:1"]), ("sound", [])])
def test_a_process_that_acknowledges_before_its_work_is_found(cluster, form, points):
    def test():
        add_jobs(cluster)
        with cluster.run_app([sys.executable, "-c", WORKER, form]):
            cluster.wait_until_consumed("workers")
            try:
                done = cluster.wait_for_records("done", count=len(JOBS), timeout=4)
            except TimeoutError:
                return False
        return {record.value.decode() for record in done} == set(JOBS)

    found = explore(cluster, test, "kill-after-commit", "kill-before-commit")
    assert [each.point for each in found.failures] == points, report("it", found, str)
    assert "not_reached" not in {run.outcome for run in found.runs}
