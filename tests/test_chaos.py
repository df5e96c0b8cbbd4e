import json
import signal
import time
from itertools import islice

from confluent_kafka import Producer

from mqhost.chaos import HARSH, SURVIVABLE, schedule
from tests.support.commands import Mqhost
from tools.waiting import until


def steps(seed, count=27):
    return list(islice(schedule(seed, [1, 2, 3], list(SURVIVABLE), 2), count))


def test_the_same_seed_gives_the_same_schedule():
    assert steps(7) == steps(7) != steps(8)
    assert {step.broker for step in steps(7)} == {1, 2, 3}
    assert sorted(step.kind for step in steps(7, len(SURVIVABLE))) == sorted(SURVIVABLE)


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
    assert printed == [vars(step) for step in islice(schedule(7, [1, 2, 3], list(SURVIVABLE), 0.05), 9)]
    assert mqhost.json("fault list") == []
    assert (producer.flush(60), errors) == (0, [])
    assert sorted(int(record.value) for record in cluster.records("orders")) == list(range(count))
    kinds = {event.kind for event in cluster.events()}
    assert {"broker_killed", "broker_stopped", "broker_paused", "broker_isolated", "fault_added"} <= kinds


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
    assert len(mqhost("chaos --interval 0.01 --count 2 --kinds", ",".join(HARSH)).lines) == 2
    assert sum("had not flushed" in event.text for event in cluster.events()) == 3
    cluster.wait_until_healthy(timeout=0)
    assert mqhost("chaos --duration 0.01").out == b""
    assert "Did you mean 'pause'?" in mqhost.refusal("chaos --kinds kill,puase", status=2)
