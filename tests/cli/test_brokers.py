"""`broker`, `controller`, `partition` and `meta`."""

import pytest

from mqhost import Cluster
from tests.support.commands import Mqhost
from tools.waiting import until


@pytest.fixture(scope="module")
def cluster():
    with Cluster(config={"auto.leader.rebalance.enable": False}) as started:
        yield started


@pytest.fixture
def mqhost(cluster):
    yield Mqhost("--data-dir", cluster.data_dir)
    cluster.wait_until_healthy()


def states(mqhost):
    return [broker["state"] for broker in mqhost.json("broker list")]


def test_each_failure_shows_in_the_list_and_can_be_undone(mqhost):
    pairs = [("stop", "down", "start"), ("kill --lose-unflushed", "down", "start")]
    for harm, state, cure in [*pairs, ("pause", "paused", "resume"), ("isolate", "isolated", "heal")]:
        mqhost(f"broker {harm} 2")
        assert states(mqhost) == ["up", state, "up"]
        assert state in mqhost("status").lines[-2].split()
        mqhost(f"broker {cure} 2")
        assert states(mqhost) == ["up", "up", "up"]
    before = mqhost.json("broker list")[0]
    mqhost("broker restart 1")
    after = mqhost.json("broker list")[0]
    assert (after["port"], after["pid"] != before["pid"]) == (before["port"], True)


def test_an_unknown_broker_spares_the_others_named(mqhost):
    assert "ids are 1, 2, 3" in mqhost.refusal("broker kill 1 9")
    assert states(mqhost) == ["up", "up", "up"]


def test_a_terminal_gets_colour_unless_told_otherwise(mqhost):
    assert "\x1b[32mup" in mqhost.on_terminal("status")
    assert "\x1b" not in mqhost.on_terminal("status", NO_COLOR="1")


def test_elect_gives_a_partition_back(mqhost, cluster):
    cluster.create_topic("elected")
    preferred = cluster.partition("elected").leader
    mqhost("broker kill", preferred)
    assert "preferred leader is not in sync" in mqhost.refusal("partition elect elected")
    mqhost("broker start", preferred)
    cluster.wait_until_healthy()
    assert [each["leader"] for each in mqhost.json("partition elect elected 0")] == [preferred]
    assert mqhost.json("partition elect elected") == []


def test_an_offline_partition_is_named_by_each_command(mqhost, cluster):
    cluster.create_topic("single", replication_factor=1)
    holder = cluster.partition("single").leader
    mqhost("broker kill", holder)
    described = mqhost.json("topic describe single")
    assert (described["state"], described["partitions"][0]["leader"]) == ("offline", None)
    assert "single-0 has no leader" in mqhost.refusal("consume -e single")
    message = mqhost.refusal("produce single --timeout-ms 200", stdin=b"a\nb\n")
    assert "2 of 2 records" in message
    assert "has no leader" in message
    assert "none of its replicas is up" in mqhost.refusal("partition elect single --unclean")
    mqhost("broker start", holder)


def test_a_move_keeps_the_records_and_can_be_cancelled(mqhost, cluster):
    cluster.create_topic("moved", replication_factor=1)
    record = cluster.produce("moved", "a")
    (first,) = cluster.partition("moved").replicas
    second, third = sorted({1, 2, 3} - {first})
    (moved,) = mqhost.json("partition move moved 0 --to", second)
    assert (moved["leader"], moved["replicas"], cluster.records("moved")) == (second, [second], [record])
    assert "9" in mqhost.refusal("partition move moved 0 --to 9")

    mqhost("broker stop", third)
    assert f"Broker {third} is down" in mqhost.refusal("partition move moved 0 --to", third)
    assert mqhost.json("partition move moved 0 --cancel")[0]["replicas"] == [second]
    mqhost("broker start", third)


def test_a_broker_is_added_given_its_share_and_removed(mqhost, cluster):
    cluster.create_topic("spread", partitions=8)
    record = cluster.produce("spread", "a")
    assert mqhost.json("broker add")["id"] == 4
    assert mqhost.json("partition balance")
    added = mqhost.json("broker list")[3]
    assert added["in_sync"] == added["replicas"] > 0
    assert added["leaders"] > 0
    mqhost("broker remove 4")
    assert states(mqhost) == ["up", "up", "up"]
    assert cluster.records("spread") == [record]


def test_records_flow_while_the_controller_is_paused(mqhost, cluster):
    cluster.create_topic("flowing")
    mqhost("controller pause")
    assert mqhost.json("status")["controller"]["state"] == "paused"
    mqhost("produce flowing", stdin=b"a")
    assert mqhost("consume -e flowing").lines == ["a"]
    mqhost("controller resume")
    assert mqhost.json("status")["controller"]["state"] == "up"


def test_meta_browses_the_tree(mqhost, cluster):
    cluster.create_topic("browsed", partitions=11)
    assert {"brokers", "cluster"} <= set(mqhost("meta ls").lines)
    assert mqhost.json("meta ls /brokers/topics/browsed/partitions/") == [str(n) for n in range(11)]
    path = "/brokers/topics/browsed/partitions/0/state"
    assert path in mqhost("meta ls -R /brokers").lines
    assert mqhost.json("meta get", path)["leader"] == cluster.partition("browsed").leader
    assert "Did you mean 'topics'?" in mqhost.refusal("meta get /brokers/topic/browsed")
    assert "no value" in mqhost.refusal("meta get /brokers")


def test_logs_are_shown_and_followed(mqhost, cluster):
    log = next(cluster.data_dir.rglob("broker-3.log"))
    with log.open("ab", buffering=0) as file:
        file.write(b"one\ntwo\n")
        assert mqhost("broker logs 3 -n 1").lines == ["two"]
        with mqhost.process("broker logs 3 -n 1 -f") as follower:
            assert follower.stdout.readline() == b"two\n"
            file.write(b"three\n")
            until(lambda: follower.stdout.readline() == b"three\n")
    assert "no log of broker-9" in mqhost.refusal("broker logs 9")
