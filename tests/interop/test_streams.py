import re
from collections import Counter

import pytest
from confluent_kafka import Producer

from tests.interop.clients import java, kafka_tool
from tests.interop.programs import Program
from tests.interop.records import by_key, stored, streaming
from tools.reference_kafka import run_checked


def sentence(line):
    number = int(line.split(":")[1])
    return f"every odd-{number % 2} seventh-{number % 7} every"


@pytest.mark.timeout(600)
def test_a_word_count_is_exact_while_brokers_and_the_app_are_killed(cluster, connection, tmp_path):
    cluster.create_topic("lines", partitions=3)
    cluster.create_topic("counts", partitions=3)
    word_count = [*java("WordCount"), cluster.bootstrap_servers, tmp_path, "classic"]
    producer = Producer(connection | {"enable.idempotence": True})

    def write(lines):
        for line in lines:
            producer.produce("lines", sentence(line))

    def wait_for_progress(app):
        before = len(stored(cluster, "counts"))
        app.wait_until(lambda: len(stored(cluster, "counts")) > before, timeout_seconds=120)

    with streaming(write, records_per_second=100) as sent:
        for victims in ([1, 2], [3]):
            with Program(word_count) as app:
                wait_for_progress(app)
                for victim in victims:
                    cluster.broker(victim).kill()
                    wait_for_progress(app)
                    cluster.broker(victim).start()
                    cluster.wait_until_healthy()
    assert producer.flush(60) == 0

    totals = Counter(word for line in sent for word in sentence(line).split())
    with Program(word_count) as app:
        app.wait_until(lambda: len(stored(cluster, "counts")) >= totals.total(), timeout_seconds=120)

    each_step = [f"{word}:{count}" for word, total in totals.items() for count in range(1, total + 1)]
    assert by_key(stored(cluster, "counts")) == by_key(each_step)


@pytest.mark.timeout(600)
def test_a_streams_group_counts_exactly_through_its_coordinators_death(cluster, connection, tmp_path):
    cluster.create_topic("lines", partitions=3)
    cluster.create_topic("counts", partitions=3)
    producer = Producer(connection | {"enable.idempotence": True})

    def write(lines):
        for line in lines:
            producer.produce("lines", sentence(line))

    def wait_for_progress():
        before = len(stored(cluster, "counts"))
        app.wait_until(lambda: len(stored(cluster, "counts")) > before, timeout_seconds=120)

    def tool(arguments):
        address = ("--bootstrap-server", cluster.bootstrap_servers, "--group", "word-count")
        return run_checked(kafka_tool("streams.StreamsGroupCommand", *address, *arguments.split()))

    with Program([*java("WordCount"), cluster.bootstrap_servers, tmp_path, "streams"]) as app:
        with streaming(write, records_per_second=50) as sent:
            wait_for_progress()
            group = cluster.wait_for_group("word-count", members=1)
            assert (group.type, len(group.members[0].assignment)) == ("streams", 6)
            cluster.broker(group.coordinator).kill()
            wait_for_progress()
            cluster.broker(group.coordinator).start()
            cluster.wait_until_healthy()
            for disturb in (cluster.rebalance, cluster.evict):
                disturb("word-count")
                cluster.wait_for_group("word-count", members=1)
                wait_for_progress()
        assert producer.flush(60) == 0
        totals = Counter(word for line in sent for word in sentence(line).split())
        app.wait_until(lambda: len(stored(cluster, "counts")) >= totals.total(), timeout_seconds=120)
        assert re.search(r"ACTIVE: 0:\[0,1,2\]; 1:\[0,1,2\]", tool("--describe --members"))

    each_step = [f"{word}:{count}" for word, total in totals.items() for count in range(1, total + 1)]
    assert by_key(stored(cluster, "counts")) == by_key(each_step)

    cluster.evict("word-count")
    assert "successful" in tool("--delete --delete-all-internal-topics")
    assert [name for name in producer.list_topics().topics if name.startswith("word-count")] == []
