"""Share consumers of three libraries, and Kafka's tools for share groups."""

import re
from contextlib import ExitStack

import pytest

from tests.interop.clients import CLIENTS, kafka_tool
from tools.reference_kafka import run_checked

pytestmark = pytest.mark.timeout(600)  # The first test builds the drivers.

SHARERS = [client for client in CLIENTS if client.name in ("java", "confluent-kafka", "franz-go")]


def add_jobs(cluster, keys):
    cluster.produce_many("orders", ["job"] * len(keys), keys=keys)


@pytest.fixture(autouse=True)
def start_at_the_earliest(cluster):
    cluster.alter_group("workers", {"share.auto.offset.reset": "earliest"})


@pytest.mark.parametrize("client", SHARERS, ids=str)
def test_it_accepts_releases_and_rejects_and_outlives_a_leader(cluster, connection, client):
    add_jobs(cluster, ["good", "flaky", "bad"])
    with client.start("share", connection, topic="orders", group="workers") as worker:
        worker.wait_for_lines(["flaky:2"])
        cluster.wait_until_consumed("workers")
        cluster.broker(cluster.partition("orders").leader).kill()
        add_jobs(cluster, later := [f"later-{number}" for number in range(30)])
        cluster.wait_until_consumed("workers", timeout=60)
        deliveries = worker.stop()
    assert sorted(deliveries[:4]) == ["bad:1", "flaky:1", "flaky:2", "good:1"]
    assert {each.split(":")[0] for each in deliveries[4:]} == set(later)


def test_the_three_share_one_group_and_each_record_goes_to_one(cluster, connection):
    keys = []
    with ExitStack() as stack:
        started = (each.start("share", connection, topic="orders", group="workers") for each in SHARERS)
        workers = list(map(stack.enter_context, started))
        cluster.wait_for_group("workers", members=3, timeout=60)

        def each_has_worked():
            add_jobs(cluster, more := [f"job-{len(keys) + number}" for number in range(30)])
            keys.extend(more)
            return all(worker.lines() for worker in workers)

        workers[0].wait_until(each_has_worked)
        cluster.wait_until_consumed("workers")
        deliveries = [line for worker in workers for line in worker.stop()]
    assert sorted(each.split(":")[0] for each in deliveries) == sorted(keys)


def test_kafkas_tools_read_describe_reset_and_delete(cluster):
    def tool(name, arguments):
        return run_checked(
            kafka_tool(name, "--bootstrap-server", cluster.bootstrap_servers, *arguments.split())
        )

    def groups(arguments):
        return tool("consumer.group.ShareGroupCommand", arguments)

    def read(count):
        arguments = f"--topic jobs --group workers --max-messages {count}"
        return tool("consumer.ConsoleShareConsumer", arguments).split()

    cluster.create_topic("jobs", 1)
    cluster.produce_many("jobs", ["a", "b", "c"])
    assert read(3) == ["a", "b", "c"]
    cluster.produce("jobs", "d")
    assert re.search(r"workers +Empty", groups("--list --state"))
    assert re.search(r"workers +jobs +0 +0 +\d +1\b", groups("--describe --group workers --verbose"))
    groups("--reset-offsets --group workers --topic jobs --to-earliest --execute")
    assert read(4) == ["a", "b", "c", "d"]
    assert "Successful" in groups("--delete-offsets --group workers --topic jobs")
    assert "was successful" in groups("--delete --group workers")
    assert groups("--list").split() == []
