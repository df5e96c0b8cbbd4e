"""Share groups as the command line, `Cluster`, the dashboard and the doctor show them."""

import json

import pytest

from mqhost import Cluster
from mqhost.client.export import ExportedGroup, export
from mqhost.control import live_clients
from mqhost.errors import MqhostError, WaitTimeoutError
from tests.support.dashboard import top
from tests.support.share import ACCEPT, REJECT, RELEASE, ShareMember, commit_one_record_twice
from tools.waiting import until


@pytest.fixture
def member(cluster, topic):
    cluster.create_topic(topic, 1)
    cluster.alter_group(topic, {"share.auto.offset.reset": "earliest", "share.delivery.count.limit": 2})
    with ShareMember(cluster, topic, topic).join() as member:
        yield member


def deliveries(group):
    return [(each.delivery_count, each.records, each.member_id) for each in group.deliveries]


def test_a_group_shows_its_lag_and_deliveries_until_it_has_finished(cluster, topic, member):
    member.produce(*[b"x"] * 6)
    assert member.fetch() == [(0, 5, 1)]
    assert not member.acknowledge((1, 1, ACCEPT), (2, 3, RELEASE))
    group = cluster.group(topic)
    assert (group.type, group.lag, group.in_flight) == ("share", 5, 3)
    assert deliveries(group) == [(1, 2, None), (1, 3, "a")]
    with pytest.raises(WaitTimeoutError, match=f"offset 0 of {topic}-0 is not finished"):
        cluster.wait_until_consumed(topic, timeout=0)

    assert member.fetch() == [(2, 3, 2)]
    assert deliveries(cluster.group(topic)) == [(1, 3, "a"), (2, 2, "a")]
    assert not member.acknowledge((0, 0, ACCEPT), (2, 5, ACCEPT))
    cluster.wait_until_consumed(topic, timeout=0)

    member.connection.close()  # Now only the stored state tells.
    cluster.produce(topic, "later")
    assert (cluster.group(topic).lag, cluster.snapshot().group(topic).lag) == (1, 1)


def test_a_marker_that_nobody_acknowledges_delays_no_wait_and_is_no_finding(cluster, topic, member):
    cluster.move_leader(topic)  # So that the stored leader epoch is not 0.
    member.connect()
    commit_one_record_twice(cluster, topic, member)
    assert not member.acknowledge((0, 0, ACCEPT))
    with pytest.raises(WaitTimeoutError, match=f"offset 2 of {topic}-0 is not finished"):
        cluster.wait_until_consumed(topic, timeout=0)
    assert not member.acknowledge((2, 2, ACCEPT))  # So the wait's look did not fence the leader.
    assert cluster.group(topic).lag == 2  # As on Kafka.
    cluster.wait_until_consumed(topic, timeout=0)

    cluster.advance_time(seconds=31)
    assert member.fetch() == [(1, 1, 2), (3, 3, 2)]
    cluster.advance_time(seconds=31)
    assert cluster.group(topic).lag == 0
    assert not [each for each in cluster.findings() if each.group == topic]


def test_the_doctor_counts_no_marker_among_the_records_that_a_group_gave_up(cluster, topic, member):
    commit_one_record_twice(cluster, topic, member)
    assert not member.acknowledge((0, 0, ACCEPT), (1, 3, RELEASE))
    assert member.fetch() == [(1, 3, 2)]
    cluster.advance_time(seconds=31)
    [finding] = [each for each in cluster.findings() if each.group == topic]
    assert finding.evidence.startswith(f"Offset 2 of {topic}-0")
    assert "more" not in finding.evidence


def test_waiting_for_a_new_group_ends_only_once_it_would_skip_no_record(cluster, topic, member):
    cluster.wait_for_group(topic, 1, timeout=0)
    cluster.alter_group(topic, {"share.auto.offset.reset": None})
    with pytest.raises(WaitTimeoutError, match=f"no member has fetched from {topic}-0"):
        cluster.wait_for_group(topic, 1, timeout=0)
    assert member.fetch(max_wait_ms=0) == []
    cluster.wait_for_group(topic, 1)
    member.produce(b"first")
    assert member.fetch() == [(0, 0, 1)]


@pytest.mark.slow
def test_after_an_export_a_group_gets_just_the_records_that_it_had_not_finished(cluster, topic, member):
    member.produce(b"trimmed")
    cluster.trim(topic)  # So the target's offsets are one lower.
    member.produce(b"0", b"1", b"2", b"3")
    assert member.fetch() == [(1, 4, 1)]
    assert not member.acknowledge((1, 2, ACCEPT))
    assert not member.acknowledge((3, 3, RELEASE))
    with Cluster(1) as target:

        def exported_groups():
            return export(cluster.client_config(), target.client_config(), [topic]).groups

        assert exported_groups() == [ExportedGroup(topic, 1)]
        assert exported_groups() == [ExportedGroup(topic, 0)]
        with ShareMember(target, topic, topic).join() as moved:
            assert moved.fetch() == [(2, 3, 1)]
            moved.heartbeat(member_epoch=-1)

        assert member.fetch() == [(3, 3, 2)]
        assert not member.acknowledge((3, 4, ACCEPT))  # The stored start offset trails this.
        assert exported_groups() == [ExportedGroup(topic, 1)]
        until(lambda: target.group(topic).offsets, lambda offsets: offsets[0].committed_offset == 4)


@pytest.mark.slow
def test_an_export_repeats_no_finished_record_behind_an_unacknowledged_marker(cluster, topic, member):
    commit_one_record_twice(cluster, topic, member)
    assert not member.acknowledge((0, 0, ACCEPT), (2, 2, ACCEPT))
    member.produce(b"unread")
    with Cluster(1) as target:
        export(cluster.client_config(), target.client_config(), [topic])
        with ShareMember(target, topic, topic).join() as moved:
            assert moved.fetch() == [(2, 2, 1)]  # The target has no markers.


@pytest.mark.slow
@pytest.mark.processes
def test_a_member_that_stays_gets_the_next_tests_record_once_though_it_was_behind(monkeypatch):
    monkeypatch.setattr(live_clients, "_PATIENCE_SECONDS", 0.1)
    with Cluster(1, topics=["jobs:1"]) as cluster, ShareMember(cluster, "workers", "jobs").join() as member:
        assert member.fetch(max_wait_ms=0) == []
        cluster.wait_for_group("workers")
        member.produce(b"finished")
        assert member.fetch() == [(0, 0, 1)]
        assert not member.acknowledge((0, 0, ACCEPT))
        member.produce(b"unread")

        live_clients.clear_records(cluster, cluster.snapshot(), spared_topics=())
        member.produce(b"next")
        assert member.fetch() == [(2, 2, 1)]
        assert not member.acknowledge((2, 2, ACCEPT))
        assert member.fetch(max_wait_ms=0) == []
        cluster.wait_until_consumed("workers", timeout=0)


def test_a_bad_setting_is_named(cluster):
    with pytest.raises(MqhostError, match="earliest"):
        cluster.alter_group("workers", {"share.auto.offset.reset": "oldest"})


def test_the_doctor_names_a_record_whose_last_lock_expired_and_not_a_rejected_one(cluster, topic, member):
    def findings():
        return [each for each in cluster.findings() if each.group == topic]

    cluster.produce_many(topic, ["bad", "slow"], ["order-1", "order-2"])
    assert member.fetch()
    assert not member.acknowledge((0, 0, REJECT))
    member.fetch(max_wait_ms=0)  # In case the two were written apart.
    cluster.advance_time(seconds=31)
    assert deliveries(cluster.group(topic)) == [(1, 1, None)]
    assert findings() == []
    assert member.fetch() == [(1, 1, 2)]
    cluster.advance_time(seconds=31)
    [finding] = findings()
    assert finding.name == "archived_after_last_attempt"
    assert f"Offset 1 of {topic}-0, with key 'order-2', was delivered 2 times" in finding.evidence


@pytest.mark.slow
def test_the_group_commands(cluster, mqhost, topic, member):
    member.produce(b"0", b"1", b"2")
    assert member.fetch() == [(0, 2, 1)]
    assert not member.acknowledge((0, 0, ACCEPT))
    described = json.loads(mqhost(f"group describe {topic} --json").out)
    assert (described["type"], described["lag"], described["in_flight"]) == ("share", 2, 2)
    assert described["deliveries"][0]["delivery_count"] == 1
    assert b"HELD BY" in mqhost(f"group describe {topic}").out.upper()
    listed = json.loads(mqhost("group list --json").out)
    assert [each["lag"] for each in listed if each["name"] == topic] == [2]

    mqhost(f"group evict {topic}")
    member.connection.close()
    mqhost(f"group seek {topic} --to start --topic {topic}")
    assert until(lambda: cluster.group(topic).lag == 3)
    mqhost(f"group alter {topic} -c share.isolation.level=read_committed")
    mqhost(f"group delete {topic}")
    assert cluster.snapshot().group(topic) is None


@pytest.mark.slow
def test_consume_takes_only_what_it_prints(cluster, mqhost, topic):
    cluster.create_topic(topic, 2)
    cluster.alter_group(topic, {"share.delivery.count.limit": 2})
    values = [str(number) for number in range(20)]
    cluster.produce_many(topic, values)
    printed = []
    for _ in range(3):  # More often than a record may be delivered.
        printed += mqhost(f"consume {topic} --share -g {topic} -n 1").out.decode().split()
    assert len(printed) == 3
    cluster.move_leader(topic)
    printed += mqhost(f"consume {topic} --share -g {topic} -e").out.decode().split()
    assert sorted(printed) == sorted(values)
    group = cluster.group(topic)
    assert (group.state, group.lag) == ("Empty", 0)


@pytest.mark.slow
def test_the_dashboard_shows_records_in_flight_and_their_deliveries(cluster):
    cluster.reset()
    cluster.create_topic("jobs", 1)
    cluster.alter_group("workers", {"share.auto.offset.reset": "earliest"})
    with ShareMember(cluster, "workers", "jobs").join() as member, top(cluster) as terminal:
        member.produce(b"0", b"1", b"2")
        assert member.fetch() == [(0, 2, 1)]
        terminal.press("3")
        terminal.wait_for("IN FLIGHT", "#1: 3")
        assert not member.acknowledge((0, 0, RELEASE))
        assert member.fetch() == [(0, 0, 2)]
        terminal.wait_for("#2: 1, #1: 2")
