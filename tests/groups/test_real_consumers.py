"""confluent-kafka's consumers, of both protocols, on a real cluster."""

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tools.waiting import until
from tools.wire import Client

PARTITIONS = 4
PROTOCOLS = {
    "eager": {"heartbeat.interval.ms": 100},
    "cooperative": {"heartbeat.interval.ms": 100, "partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
}


class Team:
    """A group with a topic of the same name. Its members commit what they read, as they read it."""

    def __init__(self, cluster, name):
        cluster.create_topic(name, PARTITIONS)
        self.cluster, self.name = cluster, name
        self.members, self.read, self.revocations = [], [], []
        self._written = 0
        self._producer = Producer({**cluster.client_config(), "retry.backoff.ms": 10})

    def add(self, protocol, subscription=None, **settings):
        usual = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        member = Consumer(
            {
                **self.cluster.client_config(),
                "group.id": self.name,
                **usual,
                **PROTOCOLS[protocol],
                **settings,
            }
        )
        member.subscribe([subscription or self.name], on_revoke=lambda who, _: self.revocations.append(who))
        self.members.append(member)
        return member

    def remove(self, member):
        self.members.remove(member)
        member.close()

    def close(self):
        for client in [*self.members, self._producer]:
            client.close()

    def poll(self):
        for member in self.members:
            if records := member.consume(100, 0):
                assert not any(record.error() for record in records)
                self.read += [int(record.value()) for record in records]
                member.commit(asynchronous=False)
        return [len(member.assignment()) for member in self.members]

    def wait_for_shares(self, *sizes):
        until(self.poll, lambda shares: sorted(shares) == sorted(sizes))

    def pass_records(self):
        """Write to every partition, and see that all so far have been read exactly once."""
        for number in range(self._written, self._written + 5 * PARTITIONS):
            self._producer.produce(self.name, str(number), partition=number % PARTITIONS)
        self._written += 5 * PARTITIONS
        assert self._producer.flush(30) == 0
        until(lambda: self.poll() and len(self.read) >= self._written)
        assert sorted(self.read) == list(range(self._written))

    @property
    def summary(self):
        return self.cluster.snapshot().group(self.name)

    def events(self, kind):
        return [str(e) for e in self.cluster.events() if (e.kind, e.group) == (kind, self.name)]


@pytest.fixture
def team(cluster, request):
    team = Team(cluster, request.node.name[5:60].replace("[", "-") + str(len(cluster.snapshot().topics)))
    yield team
    team.close()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_two_members_share_and_one_takes_over_from_the_committed_offsets(team, protocol):
    first = team.add(protocol)
    team.wait_for_shares(4)
    team.pass_records()
    team.add(protocol)
    team.wait_for_shares(2, 2)
    team.pass_records()
    team.remove(first)
    team.wait_for_shares(4)
    team.pass_records()
    summary = until(lambda: team.summary, lambda group: group and (group.state, group.lag) == ("Stable", 0))
    assert [len(member.assignment) for member in summary.members] == [4]
    assert "rebalanced, because a member left" in team.events("group_rebalanced")[-1]


@pytest.mark.parametrize("protocol", ["eager", "consumer"])
def test_killing_the_coordinator_loses_no_offset_and_causes_no_rebalance(cluster, team, protocol):
    team.add(protocol)
    team.add(protocol)
    team.wait_for_shares(2, 2)
    team.pass_records()
    rebalances, revocations = team.events("group_rebalanced"), len(team.revocations)
    with Client(cluster.bootstrap_servers) as client:
        coordinator = cluster.broker(client.coordinator_id(team.name))
    coordinator.kill()
    try:
        found = team.members[0].committed([TopicPartition(team.name, p) for p in range(PARTITIONS)], 30)
        assert [partition.offset for partition in found] == [5] * PARTITIONS
        team.pass_records()  # Its commits pass only if the new coordinator knows both members.
        assert (team.events("group_rebalanced"), len(team.revocations)) == (rebalances, revocations)
    finally:
        coordinator.start()
        cluster.wait_until_healthy()


@pytest.mark.parametrize("protocol", ["eager", "cooperative"])
def test_a_live_group_migrates_to_the_consumer_protocol_and_back(team, protocol):
    old = team.add(protocol)
    team.wait_for_shares(4)
    team.pass_records()
    new = team.add("consumer")
    team.wait_for_shares(2, 2)
    team.pass_records()
    team.remove(old)
    team.wait_for_shares(4)
    team.add(protocol)
    team.wait_for_shares(2, 2)
    team.pass_records()
    team.remove(new)
    team.wait_for_shares(4)
    team.pass_records()
    assert [event.split()[4] for event in team.events("group_migrated")] == ["consumer", "classic"]


@pytest.mark.parametrize("protocol", ["eager", "consumer"])
def test_a_static_member_restarts_without_disturbing_the_other(team, protocol):
    other = team.add(protocol, **{"group.instance.id": "pod-0"})
    static = team.add(protocol, **{"group.instance.id": "pod-1"})
    team.wait_for_shares(2, 2)
    team.pass_records()
    team.revocations.clear()
    team.remove(static)
    team.add(protocol, **{"group.instance.id": "pod-1"})
    team.pass_records()
    assert other not in team.revocations


def test_a_pattern_on_the_broker_picks_up_new_topics_and_admin_calls_see_it(cluster, team):
    member = team.add("consumer", f"^{team.name}.*", **{"group.remote.assignor": "range"})
    team.wait_for_shares(4)
    cluster.create_topic(f"{team.name}-more", 2)
    team.wait_for_shares(6)

    admin = AdminClient(cluster.client_config())
    described = admin.describe_consumer_groups([team.name])[team.name].result()
    assert (described.type.name, described.partition_assignor) == ("CONSUMER", "range")
    assert len(described.members[0].target_assignment.topic_partitions) == 6
    team.remove(member)
    cluster.wait_for_group(team.name, members=0)
    admin.delete_consumer_groups([team.name])[team.name].result()
    assert team.name not in [group.group_id for group in admin.list_consumer_groups().result().valid]
