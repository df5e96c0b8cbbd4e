"""What real clients see when a test makes something happen to their group, transaction or leader."""

import asyncio
import random
from contextlib import closing

import pytest
from aiokafka import AIOKafkaConsumer
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from mqhost import ConfigError, MqhostError, faults
from mqhost.bus.messages.disturbances import MoveCoordinator
from mqhost.cluster.session import Session
from tools.waiting import until

slow = pytest.mark.slow
CLASSIC = {"heartbeat.interval.ms": 20}
COOPERATIVE = CLASSIC | {"partition.assignment.strategy": "cooperative-sticky"}
NEW = {"group.protocol": "consumer"}
STATIC = {"group.instance.id": "one"}
PROTOCOLS = [
    pytest.param(CLASSIC, id="eager", marks=slow),
    pytest.param(COOPERATIVE, id="cooperative", marks=slow),
    pytest.param(COOPERATIVE | STATIC, id="static", marks=slow),
    pytest.param(NEW, id="new"),
    pytest.param(NEW | STATIC, id="new-static", marks=slow),
]


class App:
    """A consumer that commits all it can: on a timer, and when it gives up or loses partitions."""

    def __init__(self, cluster, topic, settings):
        self.values, self.calls = [], []
        quick = {"auto.commit.interval.ms": 10, "fetch.wait.max.ms": 10, "log_level": 0}
        own = {"group.id": topic, "auto.offset.reset": "earliest"}
        self.consumer = Consumer(cluster.client_config() | quick | own | settings)
        listeners = {f"on_{name}": self._listener(name) for name in ("assign", "revoke", "lost")}
        self.consumer.subscribe([topic], **listeners)
        self.close = self.consumer.close

    def _listener(self, name):
        def listen(consumer, partitions):
            self.calls.append((name, len(partitions)))
            if name != "assign":
                positions = [each for each in consumer.position(partitions) if each.offset >= 0]
                if positions:
                    consumer.commit(offsets=positions)

        return listen

    def poll_until(self, condition):
        def poll():
            self.values += [
                int(each.value()) for each in self.consumer.consume(100, 0.01) if not each.error()
            ]
            return condition()

        until(poll)


def transactional(cluster, name):
    producer = Producer(cluster.client_config() | {"transactional.id": name, "log_level": 0})
    producer.list_topics(name)
    producer.init_transactions(30)
    return producer


def write(producer, topic, *values):
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, str(value))
    assert producer.flush(30) == 0


def told(cluster, kind, name):
    return [str(event) for event in cluster.events() if event.kind == kind and name in event.text]


@pytest.mark.parametrize("settings", PROTOCOLS)
def test_librdkafka_rebalances_is_evicted_and_gets_its_last_records_again(cluster, topic, settings):
    cluster.create_topic(topic, partitions=1)
    for value in range(3):
        cluster.produce(topic, str(value))
    with closing(App(cluster, topic, settings)) as app:
        app.poll_until(lambda: len(app.values) == 3)
        cluster.wait_until_consumed(topic)

        app.calls.clear()
        cluster.rebalance(topic)
        keeps_partitions = "partition.assignment.strategy" in settings
        expected = [("assign", 0)] if keeps_partitions else [("revoke", 1), ("assign", 1)]
        app.poll_until(lambda: app.calls[-1:] == expected[-1:])
        assert [call for call in app.calls if call[1] or keeps_partitions] == expected

        app.calls.clear()
        (member,) = cluster.wait_for_group(topic).members
        assert cluster.evict(topic, member.instance_id or member.client_id) == [member.member_id]
        app.poll_until(lambda: ("assign", 1) in app.calls)
        assert [call for call in app.calls if call[1]] == [("lost", 1), ("assign", 1)]

        assert cluster.redeliver(topic, 2) == [(topic, 0, 1)]
        app.poll_until(lambda: len(app.values) >= 5)
        cluster.wait_until_consumed(topic)
        assert app.values == [0, 1, 2, 1, 2]
    assert told(cluster, "offsets_rewound", topic) == [
        f"{topic} went back in {topic}-0 from 3 to 1, because a Cluster asked for it"
    ]
    assert len(told(cluster, "member_evicted", topic)) == 2


def test_redelivery_counts_no_marker_and_no_aborted_record(cluster, topic):
    cluster.create_topic(topic, partitions=1)
    producer = transactional(cluster, topic)
    write(producer, topic, 0, 1)
    producer.commit_transaction()
    write(producer, topic, 3, 4)
    producer.abort_transaction()
    write(producer, topic, 6)
    producer.commit_transaction()
    write(producer, topic, 8)
    cluster.abort_transaction(topic)
    cluster.seek(topic, "end", topic=topic)
    assert cluster.redeliver(topic) == [(topic, 0, 6)]
    assert cluster.redeliver(topic) == [(topic, 0, 1)]
    assert cluster.redeliver(topic, 1000) == [(topic, 0, 0)]
    with pytest.raises(MqhostError, match="has no members, and has committed no record"):
        cluster.redeliver(topic)
    for call in (cluster.rebalance, cluster.evict):
        with pytest.raises(MqhostError, match="has no members to"):
            call(topic)


@pytest.mark.parametrize("call", ["abort_transaction", "fence_producer"])
def test_librdkafka_cannot_commit_an_aborted_transaction(cluster, topic, call):
    cluster.create_topic(topic, partitions=1)
    producer = transactional(cluster, topic)
    with pytest.raises(MqhostError, match="has no open transaction"):
        cluster.abort_transaction(topic)
    write(producer, topic, 1)
    getattr(cluster, call)(topic)
    assert cluster.partition(topic).high_watermark == 2
    (after,) = [each for each in cluster.transactions() if each.transactional_id == topic]
    assert (after.state, after.producer_epoch) == (("Empty", 2) if "fence" in call else ("CompleteAbort", 1))
    assert len(told(cluster, "transaction_aborted", topic)) == 1
    assert len(told(cluster, "producer_fenced", topic)) == ("fence" in call)
    with pytest.raises(KafkaException) as refusal:
        producer.commit_transaction(30)
    assert refusal.value.args[0].code() == KafkaError._FENCED


@slow
def test_a_leader_moves_through_the_replicas_and_loses_nothing(cluster, topic):
    cluster.create_topic(topic, partitions=1)
    first = cluster.partition(topic)
    producer = Producer(cluster.client_config() | {"enable.idempotence": True, "retry.backoff.ms": 5})
    for turn in (1, 2, 3):
        producer.produce(topic, str(turn))
        assert cluster.move_leader(topic, 0) == first.replicas[turn % 3] == cluster.partition(topic).leader
        assert producer.flush(30) == 0
    assert [record.value for record in cluster.records(topic)] == [b"1", b"2", b"3"]
    assert cluster.move_leader(topic, to=first.replicas[2]) == first.replicas[2]
    assert told(cluster, "leader_changed", topic)[-1].endswith("because a Cluster asked for it")
    with pytest.raises(MqhostError, match="Broker 9 cannot lead"):
        cluster.move_leader(topic, to=9)
    cluster.create_topic(f"{topic}-alone", replication_factor=1)
    with pytest.raises(MqhostError, match="it has only one replica"):
        cluster.move_leader(f"{topic}-alone")


@slow
def test_unknown_names_are_refused_with_the_nearest(cluster, topic):
    cluster.create_topic(topic, partitions=1)
    transactional(cluster, topic)
    for call in (cluster.rebalance, cluster.evict, cluster.redeliver):
        with pytest.raises(MqhostError, match="There is no group 'nobody'"):
            call("nobody")
    for call in (cluster.abort_transaction, cluster.fence_producer):
        with pytest.raises(MqhostError, match=f"no transactional id '{topic}x'. Did you mean '{topic}'"):
            call(f"{topic}x")
    with pytest.raises(MqhostError, match="has no partition 1"):
        cluster.move_leader(topic, 1)
    for call, *wrong in [
        (cluster.rebalance, ""),
        (cluster.evict, "billing", ""),
        (cluster.redeliver, "billing", 0),
        (cluster.redeliver, "billing", "2"),
        (cluster.fence_producer, "\udc80"),
    ]:
        with pytest.raises(ConfigError):
            call(*wrong)


@slow
def test_the_commands_follow_a_coordinator_that_moves(cluster, mqhost, topic):
    cluster.create_topic(topic, partitions=1)
    producer, session = transactional(cluster, topic), Session(cluster.data_dir)
    write(producer, topic, 0)
    producer.commit_transaction()
    with closing(App(cluster, topic, CLASSIC)) as app:
        app.poll_until(lambda: app.values)
        cluster.wait_until_consumed(topic)
        before = cluster.group(topic).coordinator
        assert before != session.call(MoveCoordinator("group", topic, "")) == cluster.group(topic).coordinator
        assert "has no member 'nobody'" in mqhost.refusal("group evict", topic, "nobody")
        mqhost("group rebalance", topic)
        assert mqhost.json("group redeliver", topic) == [{"topic": topic, "partition": 0, "offset": 0}]
        app.poll_until(lambda: app.values == [0, 0])
    write(producer, topic, 1)
    moved_to = session.call(MoveCoordinator("transaction", topic, ""))
    (listed,) = [each for each in mqhost.json("transaction list") if each["transactional_id"] == topic]
    assert (listed["state"], listed["coordinator"]) == ("Ongoing", moved_to)
    assert f"{topic}-0" in mqhost("transaction list").out.decode()
    mqhost("transaction abort", topic)
    assert "has no open transaction" in mqhost.refusal("transaction abort", topic)
    mqhost("transaction fence", topic)
    assert "`mqhost transaction fence` asked for it" in told(cluster, "producer_fenced", topic)[0]
    leader = cluster.partition(topic).leader
    assert mqhost.json("partition move-leader", topic, "0")[0]["leader"] != leader


def test_after_a_redelivery_another_client_with_the_same_id_may_commit(cluster, topic):
    cluster.create_topic(topic, partitions=1)
    cluster.produce(topic, "1")
    with closing(App(cluster, topic, NEW | {"client.id": "shared"})) as app:
        app.poll_until(lambda: app.values)
        cluster.wait_until_consumed(topic)
        with cluster.inject(faults.Disconnect(api="ConsumerGroupHeartbeat"), must_hit=False):  # No rejoining.
            cluster.redeliver(topic)
            settings = {
                "bootstrap.servers": cluster.bootstrap_servers,
                "group.id": topic,
                "client.id": "shared",
            }
            with closing(Consumer(settings)) as other:
                other.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)
            assert cluster.group(topic).lag == 0


def test_aiokafka_cannot_undo_a_redelivery_by_committing_as_a_non_member(cluster, topic):
    cluster.create_topic(topic, partitions=1)
    cluster.produce(topic, "again")

    async def consume():
        async with AIOKafkaConsumer(
            topic,
            bootstrap_servers=cluster.bootstrap_servers,
            group_id=topic,
            auto_offset_reset="earliest",
            heartbeat_interval_ms=20,
            fetch_max_wait_ms=10,
            retry_backoff_ms=10,
        ) as consumer:
            await consumer.getone()
            await consumer.commit()
            cluster.redeliver(topic)
            return await consumer.getone()

    assert asyncio.run(asyncio.wait_for(consume(), 30)).value == b"again"


@slow
def test_a_consumer_that_began_at_the_end_and_has_not_committed_gets_its_records_again(cluster, topic):
    cluster.create_topic(topic, partitions=1)
    cluster.produce(topic, "0")
    settings = {"auto.offset.reset": "latest", "enable.auto.commit": False, "enable.partition.eof": True}
    with closing(App(cluster, topic, CLASSIC | settings)) as app:
        assert app.consumer.poll(30).error().code() == KafkaError._PARTITION_EOF
        cluster.produce(topic, "1")
        app.poll_until(lambda: app.values)
        assert cluster.redeliver(topic) == [(topic, 0, 1)]
        app.poll_until(lambda: len(app.values) > 1)
        assert app.values == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_redelivery_steps_back_over_any_mixture_of_transactions(cluster, topic, seed):
    cluster.create_topic(topic, partitions=1)
    chance, producer = random.Random(seed), transactional(cluster, topic)
    for _ in range(12):
        write(producer, topic, *["x" * 9000] * chance.randint(1, 9))
        producer.commit_transaction() if chance.random() < 0.5 else producer.abort_transaction()
    cluster.fence_producer(topic)  # It returns once the last marker is written.
    offsets = [record.offset for record in cluster.records(topic)]
    for count in (1, 2, 7, len(offsets), 10**6):
        cluster.seek(topic, "end", topic=topic)
        assert cluster.redeliver(topic, count) == [(topic, 0, offsets[-count:][0])]
