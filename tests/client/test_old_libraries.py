"""What confluent-kafka 2.3 lacks still works. `tests/interop/test_install.py` runs these on 2.3."""

import pytest

from mqhost import Cluster, MqhostError
from mqhost.client.admin import Admin
from mqhost.client.connection import library_release
from mqhost.client.groups import Groups
from mqhost.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from tools.waiting import until
from tools.wire import Client


def test_a_group_of_the_new_protocol_is_described_and_evicted(cluster, topic):
    cluster.create_topic(topic, 2)
    join = ConsumerGroupHeartbeatRequest(
        group_id="modern",
        member_id="m",
        rebalance_timeout_ms=60_000,
        subscribed_topic_names=[topic],
        topic_partitions=[],
    )
    with Client(cluster.bootstrap_servers, "app") as client, Admin(cluster.client_config()) as admin:
        until(lambda: client.coordinator("modern").call(join).error_code == 0)
        groups = Groups(admin)
        group = groups.describe("modern")
        assert (group.type, group.state, group.assignor) == ("consumer", "Stable", "uniform")
        [member] = group.members
        assert (member.client_id, member.assignment) == ("app", [(topic, 0), (topic, 1)])
        assert groups.evict("modern") == [member]
        assert groups.describe("modern").state == "Empty"
        with pytest.raises(MqhostError, match="no group 'other'"):
            groups.describe("other")
    with Admin(cluster.client_config() | {"ssl.cipher.suites": "HIGH"}) as admin:
        if library_release() >= (2, 10):
            assert Groups(admin).describe("modern").type == "consumer"
        else:
            with pytest.raises(MqhostError, match=r"2\.10 or later"):
                Groups(admin).describe_all()


@pytest.mark.processes
def test_a_topic_is_trimmed_on_each_leader_over_tls_and_scram():
    with Cluster(2, topics=["t:2:1"], tls=True, users={"ada": "secret"}) as cluster:
        settings = cluster.client_config() | {"sasl.mechanism": "SCRAM-SHA-256"}
        settings.pop("sasl.mechanisms", None)
        for partition in (0, 1, 1):
            cluster.produce("t", "v", partition=partition)
        with Admin(settings) as admin:
            assert admin.trim("t") == {("t", 0): 1, ("t", 1): 2}
        assert cluster.records("t") == []

        cluster.produce("t", "v", partition=0)
        with Admin(settings | {"ssl.cipher.suites": "HIGH"}) as admin:  # Only the library can follow this.
            if library_release() >= (2, 16):
                assert admin.trim("t") == {("t", 0): 2, ("t", 1): 2}
            else:
                with pytest.raises(MqhostError, match=r"2\.16 or later"):
                    admin.trim("t")
