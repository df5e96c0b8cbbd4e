import json
import signal
import time
from itertools import islice

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from mqhost.chaos import HARSH, SURVIVABLE, schedule
from tests.support.commands import Mqhost
from tools.waiting import until


def steps(seed, count=27):
    return list(islice(schedule(seed, [1, 2, 3], list(SURVIVABLE), 2), count))


def test_the_same_seed_gives_the_same_schedule():
    assert steps(7) == steps(7) != steps(8)
    assert {step.broker for step in steps(7)} == {1, 2, 3}
    assert sorted(step.kind for step in steps(7, len(SURVIVABLE))) == sorted(SURVIVABLE)


def test_a_seed_gives_the_released_schedule_for_the_released_kinds():
    kinds = "kill stop pause isolate slow-replica delay disconnect lost-reply error-reply"
    first = [(step.kind, step.broker) for step in islice(schedule(7, [1, 2, 3], kinds.split(), 2), 3)]
    assert first == [("stop", 2), ("pause", 2), ("isolate", 1)]


def test_a_correct_producer_survives_every_default_kind(cluster):
    cluster.create_topic("orders", partitions=3)
    settings = {"enable.idempotence": True, "log_level": 0, "reconnect.backoff.max.ms": 100}
    producer, errors, count = Producer(cluster.client_config() | settings), [], 0
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    with mqhost.process("chaos --json --seed 7 --interval 0.05 --count", len(SURVIVABLE)) as chaos:
        while chaos.poll() is None:
            producer.produce(
                "orders", str(count), on_delivery=lambda error, _: error and errors.append(error)
            )
            producer.poll(0)
            count += 1
            time.sleep(0.005)  # Paces the traffic.
        printed = [json.loads(line) for line in chaos.stdout]
        assert chaos.returncode == 0, chaos.stderr.read()
    assert printed == [
        vars(step) for step in islice(schedule(7, [1, 2, 3], list(SURVIVABLE), 0.05), len(SURVIVABLE))
    ]
    assert mqhost.json("fault list") == []
    assert (producer.flush(60), errors) == (0, [])
    assert sorted(int(record.value) for record in cluster.records("orders")) == list(range(count))
    kinds = {event.kind for event in cluster.events()}
    assert {"broker_killed", "broker_stopped", "broker_paused", "broker_isolated", "fault_added"} <= kinds
    assert any("HoldPartition(topic='orders'" in event.text for event in cluster.events())
    assert "fault_never_hit" not in [finding.name for finding in cluster.findings()]


def test_an_interrupt_heals_the_failure_under_way(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    with mqhost.process("chaos --seed 1 --kinds kill --interval 0.5") as chaos:
        assert b"1: kill broker" in chaos.stdout.readline()
        until(lambda: "down" in [broker.state for broker in cluster.brokers])
        chaos.send_signal(signal.SIGTERM)
        assert chaos.wait(60) == 0
    cluster.wait_until_healthy(timeout=0)


def test_the_harsh_kinds_are_healed_too(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    assert len(mqhost("chaos --interval 0.01 --count 5 --kinds", ",".join(HARSH)).lines) == len(HARSH)
    assert sum("had not flushed" in event.text for event in cluster.events()) == 3
    cluster.wait_until_healthy(timeout=0)
    assert mqhost("chaos --duration 0.01").out == b""
    assert "Did you mean 'pause'?" in mqhost.refusal("chaos --kinds kill,puase", status=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"heartbeat.interval.ms": 50}, {"group.protocol": "consumer"}], ids=["classic", "new"]
)
def test_an_exactly_once_app_survives_what_happens_to_its_group(cluster, mqhost, topic, settings):
    source, target = f"{topic}in", f"{topic}out"
    for name in (source, target):
        cluster.create_topic(name, partitions=2)
    common = cluster.client_config() | {"log_level": 0, "retry.backoff.ms": 10}
    consumer = Consumer(
        common | settings | {"group.id": topic, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    )
    producer, feeder = (
        Producer(common | {"transactional.id": topic}),
        Producer(common | {"enable.idempotence": True}),
    )
    producer.init_transactions(30)
    consumer.subscribe([source])

    def copy():
        if (record := consumer.poll(0.05)) is not None and not record.error():
            membership = consumer.consumer_group_metadata()
            producer.begin_transaction()
            producer.produce(target, record.value())
            try:
                following = TopicPartition(source, record.partition(), record.offset() + 1)
                producer.send_offsets_to_transaction([following], membership, 30)
                producer.commit_transaction(30)
            except KafkaException as error:
                assert error.args[0].txn_requires_abort(), error
                producer.abort_transaction(30)
                consumer.seek(TopicPartition(source, record.partition(), record.offset()))

    count = 0
    until(lambda: copy() or consumer.assignment())
    kinds = "rebalance,evict,move-leader,move-coordinator"
    with mqhost.process("chaos --seed 3 --interval 0.2 --count 4 --kinds", kinds) as chaos:
        while chaos.poll() is None:
            if count < 100:
                feeder.produce(source, str(count))
                count += 1
            copy()
        assert chaos.returncode == 0, chaos.stderr.read()
    assert feeder.flush(30) == 0
    until(lambda: copy() or cluster.group(topic).lag == 0)
    consumer.close()
    assert sorted(int(record.value) for record in cluster.wait_for_records(target, count)) == list(
        range(count)
    )
    caused = {event.kind for event in cluster.events() if event.cause.startswith("chaos chose it")}
    assert caused >= {"rebalance_requested", "member_evicted", "leader_changed"}


@pytest.mark.slow
def test_the_named_kinds_reach_groups_and_transactions(cluster, mqhost, topic):
    cluster.create_topic(topic, partitions=1)
    cluster.produce(topic, "again")
    settings = cluster.client_config() | {"log_level": 0}
    consumer = Consumer(
        settings | {"group.id": topic, "auto.offset.reset": "earliest", "heartbeat.interval.ms": 50}
    )
    consumer.subscribe([topic])
    consumer.commit(consumer.poll(30), asynchronous=False)
    producer = Producer(settings | {"transactional.id": topic})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, "aborted")
    assert producer.flush(30) == 0
    for kind, state in (("abort-transaction", "CompleteAbort"), ("fence-producer", "Empty")):
        mqhost("chaos --interval 0.01 --count 1 --kinds", kind)
        assert [each.state for each in cluster.transactions() if each.transactional_id == topic] == [state]
    mqhost("chaos --interval 0.01 --count 1 --kinds redeliver")
    assert consumer.poll(30).value() == b"again"
    consumer.close()
