"""Replicas, the ISR and leadership on a cluster that changes under load."""

import os
import signal

import psutil
import pytest

from mqhost import Cluster, faults
from mqhost.cluster.session import Session
from mqhost.protocol.error_codes import ErrorCode
from tests.support.clusters import (
    Stream,
    log_directory,
    roles,
    segments,
    wait_for_equal_replicas,
    wait_for_event,
    wait_for_isr,
    write,
)
from tests.support.commands import Mqhost
from tests.support.dashboard import top
from tests.support.footprint import Footprint
from tools.waiting import until

pytestmark = pytest.mark.processes

# Loaded by every process of a cluster: copies to a file whatever they send on links and the bus.
WIRETAP = """
import os, socket, zmq

def tap(owner, name):
    original = getattr(owner, name)
    def tapped(self, data, *rest):
        with open(os.environ["WIRETAP"], "ab") as copy:
            copy.write(b"".join(data) if isinstance(data, (list, tuple)) else data)
        return original(self, data, *rest)
    setattr(owner, name, tapped)

for name in ("send", "sendall", "sendmsg"):
    tap(socket.socket, name)
tap(zmq.Socket, "send_multipart")
"""


def test_record_bytes_pass_between_brokers_only_through_rings(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WIRETAP)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("WIRETAP", str(tmp_path / "sent"))
    value = b"payload!" * 100_000
    with Cluster(topics=["orders:1:3"]) as cluster:
        leader, follower, late_follower = roles(cluster, "orders")
        late_follower.stop()
        for _ in range(4):
            assert write(leader, "orders", value) == ErrorCode.NONE
        late_follower.start()  # This one is served from segments.
        wait_for_equal_replicas(cluster, "orders")
        assert b"".join(segments(cluster, follower.id, "orders").values()).count(value) == 4
        ports = {broker.port for broker in cluster.brokers}
        for broker in cluster.brokers:
            assert {each.laddr.port for each in psutil.Process(broker.pid).net_connections("tcp")} <= ports
        topic_id = Session(cluster.data_dir).image().topics["orders"].id
    sent = (tmp_path / "sent").read_bytes()
    assert topic_id in sent and b"MetadataChanged" in sent  # Pulls, and calls.
    assert b"payload!" not in sent and len(sent) < len(value) / 2


def test_the_dashboard_shows_each_step_after_kill_9_of_a_leader():
    with Cluster(topics=["orders:1:3"]) as cluster, top(cluster) as terminal:
        with Stream(cluster, "orders") as stream:
            os.kill(cluster.broker(1).pid, signal.SIGKILL)
            terminal.wait_for(
                "Broker 1 died",
                "orders-0: leader 1 to 2, because broker 1 was killed",
                "because broker 1 caught up",
                "● healthy",
            )
            stream.progress()
        wait_for_equal_replicas(cluster, "orders")


def test_a_batch_larger_than_a_ring_streams_through_it(cluster, topic):
    cluster.create_topic(topic, 1, 3, {"max.message.bytes": 6_000_000})
    assert write(roles(cluster, topic)[0], topic, os.urandom(5_000_000)) == ErrorCode.NONE
    wait_for_equal_replicas(cluster, topic)


def test_a_batch_that_waits_for_room_in_a_ring_is_not_overwritten_by_later_requests():
    topics = [f"topic-{number}" for number in range(6)]
    # On two brokers, three of these topics share a ring, which holds only one of their batches.
    with Cluster(brokers=2, topics=[f"{name}:1:2" for name in topics]) as cluster:
        leader, follower = roles(cluster, topics[0])
        led = [name for name in topics if roles(cluster, name)[0].id == leader.id]
        for name in led:
            assert write(leader, name, b"makes the ring") == ErrorCode.NONE
        follower.pause()
        for name in led * 3:
            assert write(leader, name, os.urandom(700_000), acks=1) == ErrorCode.NONE
        follower.resume()
        for name in led:
            wait_for_equal_replicas(cluster, name)
        assert len(led) == 3 and not [event for event in cluster.events() if event.kind == "storage_failed"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"replica.lag.time.max.ms": 500}, "had not caught up for 0.5 s"),
        ({"replica.lag.time.max.ms": 600_000, "replica.lag.max.messages": 5}, "records behind"),
    ],
)
def test_a_slow_follower_leaves_the_isr_and_comes_back(setting, cause):
    with Cluster(2, topics=["orders:1:2"], config=setting) as cluster:
        leader, follower = roles(cluster, "orders")
        assert write(leader, "orders", b"first") == ErrorCode.NONE
        with cluster.inject(faults.SlowReplica(follower.id, 3)):
            for _ in range(10):
                assert write(leader, "orders", b"more", acks=1) == ErrorCode.NONE
            assert cause in wait_for_event(cluster, "isr_shrunk", topic="orders").cause
        wait_for_isr(cluster, "orders", [leader, follower])


def test_leadership_goes_back_to_the_preferred_replica():
    with Cluster(2, topics=["orders:1:2"], config={"leader.imbalance.check.interval.seconds": 1}) as cluster:
        preferred = roles(cluster, "orders")[0]
        preferred.restart()
        until(lambda: cluster.partition("orders").leader == preferred.id)
        assert "preferred leader" in wait_for_event(cluster, "leader_changed", topic="orders").cause


def test_brokers_and_partitions_come_and_go_under_load(cluster, mqhost, topic):
    cluster.create_topic(topic, 4, 2)
    with Stream(cluster, topic) as stream:
        added = cluster.add_broker()
        mqhost("partition balance")
        assert any(added.id in each.replicas for each in cluster.snapshot().topic(topic).partitions)
        mqhost("topic add-partitions", topic, "-p", 6)
        until(lambda: cluster.partition(topic, 5).high_watermark)
        added.remove()
        stream.progress()
    assert [broker.id for broker in cluster.brokers] == [1, 2, 3]
    assert not log_directory(cluster, added.id).exists()
    wait_for_equal_replicas(cluster, topic)


@pytest.mark.parametrize("victim", ["source", "target", "everything"])
def test_a_move_survives_a_crash_in_its_middle(tmp_path, victim):
    mqhost = Mqhost("--data-dir", tmp_path)
    with Cluster(2, topics=["orders:1:1"], data_dir=tmp_path) as cluster:
        with Stream(cluster, "orders", padding_bytes=10_000) as stream:
            stream.progress(300)
        records = cluster.records("orders")
        source, target = cluster.broker(1), cluster.broker(2)
        with cluster.inject(faults.SlowReplica(target.id, 1)):
            mqhost("partition move orders 0 --to 2 --no-wait")
            until(lambda: any(segments(cluster, target.id, "orders").values()))
            assert cluster.partition("orders").replicas == [2, 1]
            crashed = source if victim == "source" else target
            crashed.kill()
        if victim == "everything":
            footprint = Footprint(tmp_path)
            footprint.controller.kill()
            footprint.await_exit()
        else:
            crashed.start()
            until(lambda: cluster.partition("orders").replicas == [2])
    with Cluster(data_dir=tmp_path) as cluster:
        until(lambda: cluster.partition("orders").replicas == [2])
        assert cluster.records("orders") == records
        until(lambda: not segments(cluster, 1, "orders"))
