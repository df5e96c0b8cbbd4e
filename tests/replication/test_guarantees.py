"""What each acks level survives, and what it does not. docs/guarantees.md names these tests."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from mqhost import Cluster
from mqhost.protocol.error_codes import ErrorCode
from tests.support.clusters import (
    Stream,
    connect,
    log_directory,
    roles,
    values,
    wait_for_equal_replicas,
    wait_for_event,
    wait_for_isr,
    write,
)
from tests.support.requests import outcome, produce_request
from tools.waiting import until
from tools.wire import batch


@pytest.fixture(scope="module")
def cluster():
    with Cluster(config={"auto.leader.rebalance.enable": False}) as started:
        yield started


@pytest.fixture(autouse=True)
def mend(cluster):
    yield
    cluster.resume_controller()
    for broker in cluster.brokers:
        broker.resume()
        broker.heal()
        broker.start()
    cluster.wait_until_healthy()


def test_acks_all_survives_the_leaders_death(cluster, topic):
    cluster.create_topic(topic, 6, 3)
    leader = cluster.broker(cluster.partition(topic, 0).leader)
    with Stream(cluster, topic) as stream:
        os.kill(leader.pid, signal.SIGKILL)
        election = wait_for_event(cluster, "leader_changed", topic=topic, partition=0)
        stream.progress()
        cluster.wait_until_healthy()  # Nobody asked for this death, so the broker is started again.
        stream.progress()
    assert election.cause == f"broker {leader.id} was killed"
    assert wait_for_event(cluster, "isr_expanded", topic=topic).cause == f"broker {leader.id} caught up"
    wait_for_equal_replicas(cluster, topic)


@pytest.mark.parametrize("deaths", [1, 2, 4])
def test_f_plus_one_replicas_survive_f_deaths(deaths):
    with (
        Cluster(deaths + 1, topics=[f"orders:1:{deaths + 1}"]) as cluster,
        Stream(cluster, "orders") as stream,
    ):
        for _ in range(deaths):
            cluster.broker(cluster.partition("orders").leader).kill()
            stream.progress()
            acknowledged = set(stream.acknowledged)
            assert acknowledged <= {record.key for record in cluster.records("orders")}


def test_acks_all_survives_a_rolling_restart(cluster, topic):
    cluster.create_topic(topic, 3, 3, {"min.insync.replicas": 2})
    with Stream(cluster, topic) as stream:
        for broker in cluster.brokers:
            broker.restart()
            cluster.wait_until_healthy()
            stream.progress()


def test_acks_all_survives_one_power_cut_at_a_time(cluster, topic):
    cluster.create_topic(topic, 1, 3, {"min.insync.replicas": 2})
    with Stream(cluster, topic) as stream:
        for _ in range(3):
            leader = roles(cluster, topic)[0]
            leader.kill(lose_unflushed=True)
            stream.progress()
            leader.start()
            cluster.wait_until_healthy()
    wait_for_equal_replicas(cluster, topic)


@pytest.mark.parametrize(("settings", "kept"), [({"flush.messages": 1}, [b"paid"]), ({}, [])])
def test_only_flushed_writes_survive_a_power_cut_of_every_replica(cluster, topic, settings, kept):
    cluster.create_topic(topic, 1, 3, settings)
    cluster.produce(topic, b"paid")
    for broker in cluster.brokers:
        broker.kill(lose_unflushed=True)
    for broker in cluster.brokers:
        broker.start()
    cluster.wait_until_healthy()
    assert values(cluster, topic) == kept


def test_an_eligible_replica_leads_when_the_last_in_sync_one_lost_its_tail(cluster, topic):
    cluster.create_topic(topic, 1, 3, {"min.insync.replicas": 2})
    cluster.produce(topic, b"paid")
    leader, first, second = roles(cluster, topic)
    first.stop()
    second.stop()
    assert write(leader, topic, b"refused") == ErrorCode.NOT_ENOUGH_REPLICAS
    leader.kill(lose_unflushed=True)
    leader.start()
    assert cluster.partition(topic).leader is None
    second.start()
    assert cluster.partition(topic).leader == second.id
    wait_for_isr(cluster, topic, [leader, second])
    assert values(cluster, topic) == [b"paid"]


def test_a_replica_that_lost_its_directory_refills_from_the_leader(cluster, topic):
    cluster.create_topic(topic, 1, 3, {"segment.bytes": 2**20})
    with Stream(cluster, topic, padding_bytes=10_000) as stream:
        stream.progress(300)
        leader = roles(cluster, topic)[0]
        leader.stop()
        shutil.rmtree(log_directory(cluster, leader.id))
        leader.start()
        cluster.wait_until_healthy()
    wait_for_equal_replicas(cluster, topic)


def test_a_stale_leader_acknowledges_nothing_and_truncates_when_healed(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    cluster.produce(topic, b"before")
    stale, *others = roles(cluster, topic)
    stale.isolate()
    with connect(stale) as connection:
        connection.send(produce_request(topic, batch(b"never committed"), timeout_ms=120_000), 9)
        wait_for_isr(cluster, topic, others)
        cluster.produce(topic, b"after")
        assert write(stale, topic, b"nor this", timeout_ms=50) == ErrorCode.REQUEST_TIMED_OUT
        stale.heal()
        assert outcome(connection.receive()) == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert "offsets 1 to 2" in wait_for_event(cluster, "log_truncated", topic=topic, broker=stale.id).text
    assert values(cluster, topic) == [b"before", b"after"]
    wait_for_equal_replicas(cluster, topic)


def test_a_paused_leader_is_replaced_and_comes_back_as_a_follower(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    paused, *others = roles(cluster, topic)
    with Stream(cluster, topic) as stream:
        paused.pause()
        wait_for_isr(cluster, topic, others)
        assert paused.state == "paused"
        paused.resume()
        stream.progress()
    assert cluster.partition(topic).leader != paused.id
    wait_for_equal_replicas(cluster, topic)


def test_records_flow_while_the_controller_is_paused_but_no_leader_is_elected(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    leader = roles(cluster, topic)[0]
    cluster.pause_controller()
    with Stream(cluster, topic) as stream:
        stream.progress()
    leader.kill()
    assert cluster.partition(topic).leader == leader.id
    cluster.resume_controller()
    assert cluster.partition(topic).leader not in (leader.id, None)


def test_acks_1_is_lost_with_its_leader(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    cluster.produce(topic, b"replicated")
    leader = roles(cluster, topic)[0]
    leader.isolate()
    assert write(leader, topic, b"acknowledged", acks=1) == ErrorCode.NONE
    leader.kill()
    leader.start()
    wait_for_equal_replicas(cluster, topic)
    assert values(cluster, topic) == [b"replicated"]


def test_acks_all_is_lost_with_an_isr_of_one(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    cluster.produce(topic, b"replicated")
    leader, *followers = roles(cluster, topic)
    for follower in followers:
        follower.stop()
    assert write(leader, topic, b"acknowledged") == ErrorCode.NONE
    leader.kill(lose_unflushed=True)
    for broker in (*followers, leader):
        broker.start()
    cluster.wait_until_healthy()
    assert b"acknowledged" not in values(cluster, topic)


@pytest.mark.parametrize("unclean", [False, True])
def test_an_unclean_election_trades_records_for_availability(cluster, topic, unclean):
    cluster.create_topic(topic, 1, 2, {"unclean.leader.election.enable": unclean})
    cluster.produce(topic, b"replicated")
    leader, follower = roles(cluster, topic)
    follower.stop()
    cluster.produce(topic, b"acknowledged")
    leader.kill()
    follower.start()
    assert cluster.partition(topic).leader == (follower.id if unclean else None)
    leader.start()
    until(lambda: cluster.partition(topic).isr, lambda isr: len(isr) == 2)
    assert values(cluster, topic) == [b"replicated"] + [b"acknowledged"] * (not unclean)
    if unclean:
        assert "offset 1, on broker" in wait_for_event(cluster, "unclean_election", topic=topic).text


def test_acks_0_is_lost_without_a_word(cluster, topic):
    cluster.create_topic(topic, 1, 3)
    leader = roles(cluster, topic)[0]
    with connect(leader) as connection:
        leader.pause()
        connection.send(produce_request(topic, batch(b"sent"), acks=0), 9, expect_reply=False)
        leader.kill()
    assert values(cluster, topic) == []


def test_the_docs_name_every_test_here():
    named = set(
        re.findall(r"`(test_\w+)` \|", (Path(__file__).parents[2] / "docs/guarantees.md").read_text())
    )
    assert named == {name for name in globals() if name.startswith("test_")} - {
        "test_the_docs_name_every_test_here"
    }
