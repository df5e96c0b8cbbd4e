import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from mqhost import Cluster, ConfigError, MqhostError, faults
from mqhost.client.admin import Admin
from mqhost.cluster.session import Session
from mqhost.protocol.messages.alter_user_scram_credentials import AlterUserScramCredentialsRequest
from mqhost.protocol.messages.create_acls import CreateAclsRequest
from mqhost.protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest
from mqhost.protocol.messages.list_groups import ListGroupsRequest
from tests.support.commands import Mqhost
from tools.waiting import until
from tools.wire import Client, make

CONFIG = """
[config]
"authorizer.class.name" = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
"allow.everyone.if.no.acl.found" = true

[topics.idle]

[topics.orders]
partitions = 2
config = { "retention.ms" = 86400000 }
records_file = "orders.jsonl"
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    path = tmp_path_factory.mktemp("project")
    (path / "mqhost.toml").write_text(CONFIG)
    (path / "orders.jsonl").write_text('{"value": "seed", "partition": 1}\n')
    return path


@pytest.fixture(scope="module")
def cluster(project):
    with Cluster(config_file=project / "mqhost.toml") as started:
        yield started


@pytest.fixture(scope="module", autouse=True)
def at_start(cluster):
    return state_of(cluster)


def state_of(cluster):
    """All that a client could tell, but for the ids of topics and the epochs of brokers."""
    nodes = Session(cluster.data_dir).image().nodes
    snapshot = cluster.snapshot()
    return {
        "nodes": {
            path: {name: value for name, value in node.items() if name not in ("id", "epoch", "address")}
            for path, node in nodes.items()
        },
        "brokers": [(each.id, each.port, each.state, each.fenced) for each in snapshot.brokers],
        "rest": (snapshot.controller.paused, snapshot.groups, snapshot.transactions, snapshot.findings),
        "records": [(each.partition, each.offset, each.value) for each in cluster.records("orders")],
        "faults": Mqhost("--data-dir", cluster.data_dir).json("fault list"),
    }


def test_nothing_that_clients_did_is_left(cluster, at_start):
    pids = [broker.pid for broker in cluster.brokers]
    cluster.produce("auto-created", "a")
    with Admin(cluster.client_config()) as admin:
        admin.add_partitions("orders", 3)
        admin.alter_topic("orders", {"retention.ms": None, "max.message.bytes": 5000})
    consumer = Consumer(cluster.client_config() | {"group.id": "billing"})
    consumer.commit(offsets=[TopicPartition("orders", 1, 1)], asynchronous=False)
    consumer.close()
    with Client(cluster.bootstrap_servers) as client:
        setting = {"resource_type": 4, "configs": [{"name": "min.insync.replicas", "value": "3"}]}
        user = {"name": "eve", "mechanism": 1, "iterations": 4096, "salt": b"s", "salted_password": bytes(32)}
        acl = {"resource_type": 2, "resource_name": "orders", "resource_pattern_type": 3, "host": "*"}
        acl |= {"principal": "User:eve", "operation": 2, "permission_type": 3}
        connection = client.any_broker()
        connection.call(make(IncrementalAlterConfigsRequest, resources=[setting]))
        connection.call(make(AlterUserScramCredentialsRequest, upsertions=[user]))
        connection.call(make(CreateAclsRequest, creations=[acl]))
        added = " ".join(state_of(cluster)["nodes"].keys() - at_start["nodes"].keys())
        assert all(path in added for path in ("/config/brokers/", "/security/users/", "/security/acls/"))

        cluster.reset()
        assert connection.is_closed()
    assert [event.kind for event in cluster.events()] == ["cluster_reset"]
    assert cluster.snapshot().requests == ()
    assert state_of(cluster) == at_start
    assert [broker.pid for broker in cluster.brokers] == pids


def test_a_topic_is_made_anew_only_if_it_was_used(cluster, at_start):
    def is_made_anew(use):
        before = Session(cluster.data_dir).image().topics["idle"].id
        use()
        cluster.reset()
        assert state_of(cluster) == at_start
        assert cluster.partition("idle").high_watermark == 0
        return Session(cluster.data_dir).image().topics["idle"].id != before

    cluster.reset()
    with Admin(cluster.client_config()) as admin:
        assert is_made_anew(lambda: admin.alter_topic("idle", {"retention.ms": 1}))
    with Admin(cluster.client_config()) as admin:
        assert is_made_anew(lambda: admin.add_partitions("idle", 2))
    assert not is_made_anew(lambda: (cluster.produce("orders", "a"), cluster.records("idle")))
    assert is_made_anew(lambda: (cluster.produce("idle", "a"), cluster.clear_records()))
    assert is_made_anew(cluster.broker(cluster.partition("idle").leader).restart)


def test_nothing_of_a_wreck_is_left(cluster, at_start):
    def begin():
        producer = Producer(cluster.client_config() | {"transactional.id": "checkout", "log_level": 0})
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.produce("orders", "a", partition=0)
        assert producer.flush(30) == 0
        return producer

    begin()
    cluster.inject(faults.Disconnect())
    cluster.inject(faults.DiskFull(2))
    cluster.inject(faults.SlowReplica(3, 3600))
    cluster.broker(3).isolate()
    cluster.broker(2).isolate()
    cluster.broker(2).pause()
    cluster.pause_controller()
    cluster.broker(1).kill()

    cluster.reset()
    assert state_of(cluster) == at_start
    begin().commit_transaction(30)
    assert cluster.wait_for_records("orders", 2)[0].offset == 0


def test_the_same_brokers_come_back_on_their_ports(cluster, at_start):
    cluster.add_broker()
    cluster.broker(2).remove()
    cluster.reset()
    assert state_of(cluster) == at_start
    assert not (cluster.data_dir / "broker-4").exists()


def test_a_removal_under_way_ends_with_the_reset():
    with Cluster(3, topics=["orders:3:2"]) as cluster, ThreadPoolExecutor() as pool:
        for partition in range(3):
            cluster.produce("orders", "a", partition=partition)
        cluster.broker(1).pause()  # So that the moves cannot finish.
        removal = pool.submit(cluster.broker(3).remove)
        until(lambda: "reassignment_started" in [event.kind for event in cluster.events()])
        cluster.reset()
        with pytest.raises(MqhostError, match="Broker 3 was not removed, as the cluster was reset"):
            removal.result(30)
        assert [broker.state for broker in cluster.brokers] == ["up"] * 3
        assert any(3 in cluster.partition("orders", index).replicas for index in range(3))


def test_deaths_before_a_reset_do_not_delay_a_restart_after_it(cluster):
    for _ in range(2):
        os.kill(cluster.broker(2).pid, signal.SIGKILL)
        (died,) = until(lambda: [event for event in cluster.events() if event.kind == "broker_died"])
        assert "restarts in 0.1 s" in died.text
        cluster.reset()


def test_signals_from_outside_are_undone(cluster, at_start):
    os.kill(cluster.broker(1).pid, signal.SIGSTOP)
    os.kill(cluster.broker(2).pid, signal.SIGKILL)
    cluster.reset()
    assert state_of(cluster) == at_start


def test_a_records_file_that_has_gone_bad_resets_nothing(cluster, project):
    record = cluster.produce("orders", "a", partition=0)
    good = (project / "orders.jsonl").read_text()
    (project / "orders.jsonl").write_text(good + "{\n")
    with pytest.raises(ConfigError, match="line 2"):
        cluster.reset()
    (project / "orders.jsonl").write_text(good)
    assert record in cluster.records("orders")


def test_on_kept_data_the_latest_up_is_the_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster, mqhost = Cluster(1, data_dir="data", timings="kafka"), Mqhost("--data-dir", "data")
    with cluster:
        cluster.produce("earlier", "a")
    with cluster:
        mqhost("up -d --topic declared:2")
        cluster.produce("later", "a")
        cluster.pause_controller()  # Else the kill would wait out the broker's session.
        cluster.broker(1).kill()
        mqhost("reset --yes")
        assert [t.name for t in cluster.snapshot().topics if t.name[0] != "_"] == ["declared", "earlier"]
        assert cluster.records("earlier") == []


def test_what_earlier_runs_stored_goes_only_once_that_is_confirmed(tmp_path):
    cluster, mqhost = Cluster(1, topics=["idle"], data_dir=tmp_path), Mqhost("--data-dir", tmp_path)
    with cluster:
        cluster.produce("first", "a")
        cluster.reset()  # All of it is this run's own.
        for topic in ("orders", "orders", "trimmed", "deleted"):
            cluster.produce(topic, "old")
        mqhost("consume orders -e -g billing")
    with cluster:
        cluster.produce("orders", "new")
        cluster.delete_topic("deleted")
        with Admin(cluster.client_config()) as admin:
            admin.add_partitions("orders", 2)
        mqhost("topic trim trimmed -o end")
        listed = "earlier runs stored: 2 records of orders; the groups and their committed offsets."
        assert listed in mqhost.refusal("reset")
        with pytest.raises(MqhostError, match=r"mqhost reset --yes`, or reset\(force=True\)"):
            cluster.reset()
        assert len(cluster.records("orders")) == 3

        cluster.reset(force=True)
        assert cluster.records("orders") == []
        cluster.produce("orders", "newer")
        cluster.reset()
    with cluster:  # Topics alone are no reason to ask, as a reset keeps them.
        mqhost("reset")


def test_a_group_that_has_written_no_record_is_gone_too(cluster):
    cluster.reset()
    join = {"session_timeout_ms": 60_000, "rebalance_timeout_ms": 60_000, "protocol_type": "consumer"}
    with Client(cluster.bootstrap_servers) as client:
        request = make(JoinGroupRequest, group_id="forming", protocols=[{"name": "range"}], **join)
        assert client.coordinator("forming").call(request, 3).generation_id == 1
    assert [group.name for group in cluster.snapshot().groups] == ["forming"]
    cluster.reset()
    with Client(cluster.bootstrap_servers) as client:
        assert client.coordinator("forming").call(ListGroupsRequest()).groups == []
