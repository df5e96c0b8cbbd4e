"""Each client, unmodified, against a cluster of three brokers."""

import pytest
from confluent_kafka.admin import AdminClient

from tests.interop.clients import CLIENTS, kcat
from tests.interop.programs import TIMEOUT_SECONDS, Program
from tests.interop.records import by_key, numbered, store, stored, streaming
from tools.reference_kafka import run_checked

pytestmark = pytest.mark.timeout(600)  # the first use of a driver builds it


def coordinator_of(group, connection):
    admin = AdminClient(connection)
    return admin.describe_consumer_groups([group])[group].result().coordinator.id


def records_written(cluster, topic):
    """Aborted records and transaction markers count too."""
    return sum(cluster.partition(topic, index).high_watermark for index in range(3))


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_stream_survives_the_death_of_a_leader_and_coordinator(client, cluster, connection):
    with (
        client.start("produce", connection, topic="orders") as producer,
        client.start("consume", connection, topic="orders", group="billing") as consumer,
    ):
        with streaming(producer.write, records_per_second=300) as sent:
            consumer.wait_until(lambda: len(consumer.lines()) >= 100)
            victim = coordinator_of("billing", connection)
            [partition] = [index for index in range(3) if cluster.partition("orders", index).leader == victim]
            cluster.broker(victim).kill()
            offset_at_death = cluster.partition("orders", partition).high_watermark
            producer.wait_until(
                lambda: cluster.partition("orders", partition).high_watermark > offset_at_death
            )
        producer.finish()
        in_log = stored(cluster, "orders")
        assert set(in_log) == set(sent)
        consumer.wait_for_lines(sent)
        cluster.wait_until_consumed("billing", timeout=TIMEOUT_SECONDS)
        received = consumer.stop()

    assert set(received) == set(sent)
    assert by_key(dict.fromkeys(received)) == by_key(dict.fromkeys(in_log))
    if client.idempotent:
        assert by_key(in_log) == by_key(sent)

    cluster.broker(victim).start()
    later = numbered(len(sent), len(sent) + 20)
    store(cluster, "orders", later)
    with client.start("consume", connection, topic="orders", group="billing") as successor:
        successor.wait_for_lines(later)
        assert by_key(successor.stop()) == by_key(later)


@pytest.mark.parametrize(
    "client",
    [each for each in CLIENTS if each.name in ("confluent-kafka", "kafka-python-3", "aiokafka")],
    ids=str,
)
def test_two_members_share_and_one_takes_over_from_the_committed_offsets(client, cluster, connection):
    def has_shares(sizes):
        group = cluster.snapshot().group("billing")
        return group and group.state == "Stable" and sorted(len(m.assignment) for m in group.members) == sizes

    shared, later = numbered(0, 40), numbered(40, 80)
    with (
        client.start("consume", connection, topic="orders", group="billing") as leaver,
        client.start("consume", connection, topic="orders", group="billing") as stayer,
    ):
        stayer.wait_until(lambda: has_shares([1, 2]))
        store(cluster, "orders", shared)
        stayer.wait_until(lambda: set(leaver.lines() + stayer.lines()) == set(shared))
        cluster.wait_until_consumed("billing")
        assert leaver.lines() and stayer.lines()
        before_leaving = leaver.stop()
        store(cluster, "orders", later)
        stayer.wait_for_lines(later)
        assert by_key(before_leaving + stayer.stop()) == by_key(shared + later)


@pytest.mark.parametrize("client", [client for client in CLIENTS if client.transactions], ids=str)
def test_transactions_commit_and_abort_with_their_offsets(client, cluster, connection):
    cluster.create_topic("invoices", partitions=3)
    orders = numbered(0, 8)
    store(cluster, "orders", orders)

    with client.start("copy", connection, topic="orders", target="invoices", group="billing") as copier:
        copier.wait_until(lambda: len(stored(cluster, "invoices")) >= len(orders))
        cluster.wait_until_consumed("billing")
        copier.stop()

    assert by_key(stored(cluster, "invoices")) == by_key(orders)
    uncommitted = kcat_output(cluster, "-C", "-e", "-t", "invoices", "-Xisolation.level=read_uncommitted")
    assert len(uncommitted.splitlines()) > len(orders)


@pytest.mark.parametrize("client", [client for client in CLIENTS if client.admin], ids=str)
def test_admin_calls_take_effect(client, cluster, connection):
    store(cluster, "orders", numbered(0, 1))
    kcat_output(cluster, "-c", "1", "-Xauto.offset.reset=earliest", "-G", "billing", "orders")

    client.run("create", connection, topic="audit")
    description = client.run("describe", connection, topic="audit")
    client.run("delete", connection, topic="audit")

    assert {"partitions 4", "retention.ms 2000000", "group billing"} <= set(description)
    assert '"audit"' not in kcat_output(cluster, "-L")


def test_kcat_commits_a_transaction_when_its_input_ends(cluster):
    orders = numbered(0, 500)  # more than kcat reads at once
    produce = ["-P", "-t", "orders", "-K", ":", "-Xtransactional.id=import"]
    with Program([kcat(), "-b", cluster.bootstrap_servers, *produce]) as producer:
        producer.write(orders)
        producer.wait_until(lambda: records_written(cluster, "orders") > 0)
        assert kcat_output(cluster, "-C", "-e", "-t", "orders") == ""
        producer.finish()

    assert by_key(kcat_output(cluster, "-C", "-c", "500", "-t", "orders", "-K", ":").split()) == by_key(
        orders
    )


def kcat_output(cluster, *arguments):
    command = [kcat(), "-b", cluster.bootstrap_servers, "-Xfetch.wait.max.ms=10", *arguments]
    return run_checked(command, timeout_seconds=TIMEOUT_SECONDS)
