import asyncio
import base64
import json
import signal
import socket
import struct
import uuid
from contextlib import contextmanager

import pytest
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from mqhost import Cluster
from mqhost.bus.messages.trace import ReadTrace, TraceFilter
from mqhost.clock import Clock
from mqhost.cluster.session import Session
from mqhost.controller.history import History
from mqhost.observe.events import Event
from tests.support.commands import Mqhost
from tests.support.dashboard import HOSTILE, SPELT_OUT, assert_nothing_acted_on, top
from tools.waiting import until


@contextmanager
def tracing(cluster, *options):
    with Mqhost("--data-dir", cluster.data_dir).process("trace", *options) as process:
        assert b"Tracing" in process.stderr.readline()
        yield process


def write(cluster, topic, count=1, value=b"v", **settings):
    producer = Producer(cluster.client_config() | {"linger.ms": 0, "batch.num.messages": 1} | settings)
    for _ in range(count):
        producer.produce(topic, value)
    assert producer.flush(60) == 0


def test_events_tell_a_failover_with_its_cause(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    cluster.create_topic("orders", 1, 3)
    old = cluster.partition("orders").leader
    with mqhost.process("events --follow --json --topic orders") as following:
        assert json.loads(following.stdout.readline())["kind"] == "topic_created"
        cluster.broker(old).kill()
        events = [json.loads(following.stdout.readline()) for _ in range(2)]
    assert [(e["kind"], e["partition"]) for e in events] == [("isr_shrunk", 0), ("leader_changed", 0)]
    new = cluster.partition("orders").leader
    (line,) = mqhost("events --topic orders -n 1").lines
    assert line.endswith(f"orders-0: leader {old} to {new}, because broker {old} was killed")

    snapshot = cluster.snapshot()
    assert [broker.id for broker in snapshot.brokers if broker.stale] == [old]
    assert not snapshot.partition("orders", 0).stale
    cluster.broker(old).start()
    cluster.wait_until_healthy()


@pytest.mark.parametrize("turns", range(4))
def test_an_event_wakes_a_follower_however_soon_it_comes(turns):
    async def follow():
        history = History(Clock())
        waiting = asyncio.create_task(history.after(0, wait_ms=3_600_000))
        for _ in range(turns):
            await asyncio.sleep(0)
        history.record(Event("cluster_ready", "ready"))
        return await asyncio.wait_for(waiting, 5)

    assert [event.number for event in asyncio.run(follow())] == [1]


def test_a_snapshot_counts_records_and_requests_and_does_not_wait_for_a_frozen_broker(cluster):
    cluster.create_topic("counted", 1, 3)
    write(cluster, "counted", 5, **{"client.id": "counter"})
    snapshot = cluster.snapshot()
    partition = snapshot.partition("counted", 0)
    assert (partition.high_watermark, [log.lag for log in partition.logs]) == (5, [0, 0, 0])
    (produced,) = (r for r in snapshot.requests if (r.client_id, r.api) == ("counter", "Produce"))
    assert (produced.requests, produced.errors) == (5, 0)

    leader = cluster.broker(partition.leader)
    leader.pause()
    snapshot = cluster.snapshot()
    leader.resume()
    assert snapshot.broker(leader.id).stale
    assert snapshot.partition("counted", 0).high_watermark == 5
    cluster.wait_until_healthy()


def test_trace_shows_only_what_its_filters_ask_for(cluster):
    cluster.create_topic("small", 1, config={"max.message.bytes": 200})
    cluster.create_topic("other", 1)
    with (
        tracing(
            cluster, "--api", "produce", "--topic", "small", "--client", "b", "--json", "-n", 1
        ) as chosen,
        tracing(cluster, "--errors", "--topic", "small", "-v", "-n", 1) as errors,
    ):
        write(cluster, "small", **{"client.id": "a"})
        write(cluster, "other", **{"client.id": "b"})
        write(cluster, "small", value=b"private", **{"client.id": "b"})
        write(cluster, "small", value=bytes(500), **{"client.id": "c"})
        output, lines = chosen.stdout.read(), errors.stdout.read().decode().splitlines()
        assert (chosen.wait(), errors.wait()) == (0, 0)
    traced = json.loads(output)
    assert (traced["api"], traced["client_id"], traced["topics"]) == ("Produce", "b", ["small"])
    assert traced["request"]["topic_data"][0]["partition_data"][0]["records"]["count"] == 1
    assert traced["response"]["responses"][0]["partition_responses"][0]["base_offset"] == 1
    assert traced["latency_ms"] > 0 and b"private" not in output
    assert lines[0].endswith("ms topic=small records=1 MESSAGE_TOO_LARGE")
    assert any("error_code='MESSAGE_TOO_LARGE'" in line for line in lines[1:])


def test_trace_refuses_filters_that_could_match_nothing(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    assert "Did you mean 'Produce'" in mqhost.refusal("trace --api Prodce", status=2)
    assert "no broker 7" in mqhost.refusal("trace --broker 7")


def test_a_reader_that_stops_reading_holds_up_no_producer_and_is_told_what_it_missed(cluster):
    cluster.create_topic("flood", 1, 1)
    session, read = Session(cluster.data_dir), ReadTrace(uuid.uuid4().hex, TraceFilter(apis=["Produce"]))
    write(cluster, "flood")  # Before the trace, so it is not kept.
    assert session.call(read).requests == []
    write(cluster, "flood", 2000)
    page = session.call(ReadTrace(read.trace_id, read.filter, last=True))
    assert page.dropped > 0 and len(page.requests) + page.dropped == 2000

    write(cluster, "flood")
    page = session.call(ReadTrace(read.trace_id, read.filter, resumed=True, last=True))
    assert (page.requests, page.lapsed) == ([], True)


def test_other_peoples_text_stays_text_in_events_trace_and_doctor(cluster):
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    cluster.create_topic("skipped", 1)
    cluster.produce("skipped", "v")
    settings = {"group.id": HOSTILE, "client.id": HOSTILE, "fetch.wait.max.ms": 10}
    with tracing(cluster, "--group", HOSTILE, "--api", "JoinGroup", "-v", "-n", 1) as trace:
        consumer = Consumer(cluster.client_config() | settings)
        consumer.subscribe(["skipped"])
        until(lambda: consumer.poll(0) or any(finding.group == HOSTILE for finding in cluster.findings()))
        consumer.close()
        (joins,) = (r for r in cluster.snapshot().requests if (r.client_id, r.api) == (HOSTILE, "JoinGroup"))
        assert joins.requests >= 2 and joins.errors == 0  # Being asked for a member id is no error.
        outputs = [trace.stdout.read(), mqhost("events").out, mqhost("doctor").out]
    for output in outputs:
        assert SPELT_OUT.encode() in output
        assert_nothing_acted_on(output)


def test_a_group_and_a_client_named_in_invalid_utf_8_are_shown_as_text(cluster):
    """No library will send such names, so this is an OffsetCommit v2 by hand."""
    mqhost = Mqhost("--data-dir", cluster.data_dir)
    cluster.create_topic("t", 1)
    name, shown = b"\0\x08[b]\x1b[2J\xff", "[b]\\x1b[2J\ufffd"
    offset = struct.pack(">qih1siiqh", -1, 1, 1, b"t", 1, 0, 0, 0)
    request = struct.pack(">hhi", 8, 2, 1) + name + name + struct.pack(">ih", -1, 0) + offset
    with tracing(cluster, "--api", "OffsetCommit", "-v", "-n", 1) as trace:
        for broker in cluster.snapshot().brokers:
            with socket.create_connection((broker.host, broker.port)) as connection:
                connection.sendall(struct.pack(">i", len(request)) + request)
                assert connection.recv(4)
        outputs = [trace.stdout.read(), mqhost("group list").out]
    with top(cluster) as terminal:
        for keys, heading in ((["3"], "COORDINATOR"), (["5", "/", "OffsetCommit"], "LAST ERROR")):
            terminal.press(*keys)
            terminal.wait_for(heading, shown)
    for output in (*outputs, terminal.output):
        assert shown.encode() in output
        assert_nothing_acted_on(output)


@pytest.mark.processes
def test_no_secret_is_traced():
    password, new_password = "correct-horse-battery", b"another-secret-staple"
    with Cluster(1, topics=["t"], users={"ada": password}) as cluster, tracing(cluster, "--json") as trace:
        for mechanism in ("PLAIN", "SCRAM-SHA-256"):
            write(cluster, "t", **{"sasl.mechanism": mechanism})
        admin = AdminClient(cluster.client_config())
        upsertion = UserScramCredentialUpsertion(
            "bo", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096), new_password
        )
        admin.alter_user_scram_credentials([upsertion])["bo"].result()
        traced = []
        while not traced or traced[-1]["api"] != "AlterUserScramCredentials":
            traced.append(json.loads(trace.stdout.readline()))
        trace.send_signal(signal.SIGINT)
        assert trace.wait() == 130
    logins = [each for each in traced if each["api"] == "SaslAuthenticate"]
    assert len(logins) >= 3
    for login in logins:
        assert (login["request"], login["request_bytes"]) == ({"auth_bytes": "<hidden>"}, 0)
        assert login["response"]["auth_bytes"] == "<hidden>"
    (credential,) = traced[-1]["request"]["upsertions"]
    assert credential["salt"] == credential["salted_password"] == "<hidden>"
    for secret in (password.encode(), new_password):
        for spelling in (secret.decode(), secret.hex(), base64.b64encode(secret).decode()):
            assert spelling not in json.dumps(traced)
