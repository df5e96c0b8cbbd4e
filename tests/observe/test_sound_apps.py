"""Correct apps raise no finding, at any moment, whatever `chaos` does to them by default."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import kafka
import pytest
from confluent_kafka import KafkaException

from mqhost import Cluster
from mqhost.chaos import SURVIVABLE
from tests.observe.test_mishaps import App
from tests.support.commands import Mqhost
from tools.waiting import until

pytestmark = [pytest.mark.processes, pytest.mark.slow]


def writes(app, **settings):
    producer = app.producer(**settings)
    number = 0
    while not app.ended.wait(0.05):
        producer.produce(app.name, b"v", str(number := number + 1))
        producer.poll(0)


def commits_each_record(app, **settings):
    with app.consumer(**settings) as consumer:
        for record in app.records(consumer):
            with suppress(KafkaException):  # The record will come again.
                consumer.commit(record, asynchronous=False)


def commits_on_a_timer(app):
    with app.consumer(enable_auto_commit=True, heartbeat_interval_ms=200) as consumer:
        list(app.records(consumer))


def reads_with_kafka_python(app):
    options = {"bootstrap_servers": app.cluster.bootstrap_servers, "auto_offset_reset": "earliest"}
    options |= {"group_id": f"{app.name}-kafka-python", "heartbeat_interval_ms": 200}
    with closing(kafka.KafkaConsumer(app.name, **options)) as consumer:
        consumer.partitions_for_topic(app.name)  # Or it can stall as it joins: see docs/compatibility.md.
        while not app.ended.is_set():
            consumer.poll(100)


def transacts(app):
    while not app.ended.is_set():
        with suppress(KafkaException):  # It starts again, as a supervised process would.
            producer = app.transactional()
            while not app.ended.wait(0.1):
                app.transact(producer)


def test_sound_apps_raise_no_finding_under_chaos():
    ended, seen = threading.Event(), {}
    with Cluster(topics=["orders:4"]) as cluster, ThreadPoolExecutor(8) as threads:
        app = App(cluster, "orders", ended)
        app.settings["reconnect.backoff.max.ms"] = 200
        running = [
            threads.submit(writes, app),
            threads.submit(writes, app, enable_idempotence=True),
            threads.submit(transacts, app),
            threads.submit(commits_on_a_timer, app),
            threads.submit(commits_each_record, app, group_id="classic", heartbeat_interval_ms=200),
            threads.submit(commits_each_record, app, group_id="new", group_protocol="consumer"),
            threads.submit(reads_with_kafka_python, app),
        ]
        try:
            until(lambda: sum(bool(group.members) for group in cluster.snapshot().groups) == 4)
            mqhost = Mqhost("--data-dir", cluster.data_dir)
            with mqhost.process("chaos --seed 7 --interval 0.3 --count", len(SURVIVABLE)) as chaos:
                while chaos.poll() is None and not ended.wait(0.2):
                    seen |= {each.summary: str(each) for each in cluster.findings()}
                assert chaos.returncode == 0, chaos.stderr.read()
            target = cluster.partition("orders").high_watermark
            for group in ("classic", "new"):
                until(lambda: (cluster.group(group).offsets[0].committed_offset or 0) >= target)  # noqa: B023
            seen |= {each.summary: str(each) for each in cluster.findings()}
        finally:
            ended.set()
        for each in running:
            each.result()
    assert list(seen.values()) == []
