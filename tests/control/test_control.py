"""`mqhost control` as a kit sees it: a process, and lines of JSON."""

import itertools
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Consumer

from mqhost import Cluster
from mqhost.bus.locator import locate
from tests.support.commands import COMMAND
from tools.waiting import until

pytestmark = pytest.mark.processes


class Control:
    def __init__(self, process):
        self.process, self.ids = process, itertools.count(1)

    def write(self, line):
        self.process.stdin.write((line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def send(self, method, /, **params):
        self.write({"jsonrpc": "2.0", "id": (id := next(self.ids)), "method": method, "params": params})
        return id

    def attempt(self, method, /, **params):
        id, reply = self.send(method, **params), self.read()
        assert reply["id"] == id
        return reply

    def __call__(self, method, /, **params):
        reply = self.attempt(method, **params)
        assert "error" not in reply, reply
        return reply["result"]


@contextmanager
def started(*options, before=(), **environment):
    command = [*before, *COMMAND, "control", *options]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        yield Control(process)


@pytest.fixture(scope="module")
def control():
    with started("--topic", "orders:1:3") as running:
        yield running


def test_bad_lines_get_their_errors_and_the_cluster_stays(control):
    def request(method, params):
        return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}

    lines = [
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"NaN", -32700),
        (b"[" * 100_000, -32700),
        ([], -32600),
        (3, -32600),
        ({"id": 7, "method": "status"}, -32600),
        ({"jsonrpc": "2.0", "id": {}, "method": "status"}, -32600),
        (request("status", "x"), -32600),
        (request("_session", {}), -32601),
        (request("broker.kill", [1]), -32602),
        (request("broker.kill", {}), -32602),
        (request("broker.kill", {"id": True}), -32602),
        (request("records", {"topic": "orders", "topik": 1}), -32602),
        (request("records", {"topic": "\ud800"}), -32602),
        (request("produce", {"topic": "orders", "value_base64": "?"}), -32602),
        (request("inject", {"fault": "lost-replay"}), -32602),
        (request("inject", {"fault": "delay"}), -32602),
        (request("inject", {"fault": "lost-reply", "times": "1"}), -32602),
        (request("advance_time", {"duration": "soon"}), -32602),
        (request("broker.kill", {"id": 9}), -32000),
        (request("wait_for_records", {"topic": "orders", "count": 9, "timeout": 0}), -32002),
    ]
    for line, code in lines:
        control.write(line)
        assert (reply := control.read())["error"]["code"] == code, (line, reply)
    assert reply["id"] == 7 and reply["error"]["data"] == {"kind": "WaitTimeoutError"}
    assert "9 records in 'orders'" in reply["error"]["message"]
    assert [broker["state"] for broker in control("status")["brokers"]] == ["up"] * 3


def test_notifications_and_batches(control, topic):
    create = {"jsonrpc": "2.0", "method": "create_topic", "params": {"name": topic}}
    control.write([create, {"jsonrpc": "2.0", "method": "nothing"}])
    control.write(b"\r")
    control.write(b'\xef\xbb\xbf[1, {"jsonrpc": "2.0", "id": null, "method": "version"}]\r')
    invalid, version = control.read()
    assert (invalid["error"]["code"], version["id"], version["result"]["protocol"]) == (-32600, None, 1)
    assert control("records", topic=topic) == []


def test_a_wait_holds_up_no_call_and_bytes_survive(control, topic):
    waiting = control.send("wait_for_records", topic=topic, count=1)
    headers = [{"key": "a", "value_base64": "/w=="}]
    writing = control.send("produce", topic=topic, value_base64="/wA=", key={"é": 1}, headers=headers)
    replies = {reply["id"]: reply["result"] for reply in (control.read(), control.read())}
    assert replies[waiting] == [record := replies[writing]]
    assert (record["value_base64"], record["key"], record["headers"]) == ("/wA=", '{"é":1}', headers)


def test_a_test_breaks_things_reads_its_report_and_the_next_starts_clean(control):
    before = control("begin_test")
    fault = control("inject", fault="lost-reply", api="Produce", times=1, topic=None)
    app = control("run_app", command="echo at $KAFKA_BOOTSTRAP_SERVERS; exec sleep 60")
    control("produce", topic="orders", value="42")
    control("broker.kill", id=control("partition", topic="orders")["leader"])
    control("advance_time", duration="1h")
    until(lambda: control("app.output", id=app["id"]))
    assert control("injection.hits", id=fault["id"]) == 0
    assert "LostReply" in (report := control("report")) and f"at {before['bootstrap_servers']}" in report
    assert all(event["sentence"] for event in control("events")) and control("snapshot")["topics"]
    control("end_test")
    assert not control("app.is_running", id=app["id"])

    after = control("begin_test")
    assert after["java"]["bootstrap.servers"] == after["bootstrap_servers"] != before["bootstrap_servers"]
    assert control("records", topic="orders") == [] and control("report") == ""
    assert {broker["state"] for broker in control("brokers")} == {"up"}


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["lag", "kill", "redeliver", "stuck"])
def test_a_listener_that_stays_up_gets_each_record_of_the_next_test_once(control, mishap):
    settings = control("begin_test")["librdkafka"] | {"group.id": "billing", "auto.offset.reset": "latest"}
    consumer = Consumer(settings | {"heartbeat.interval.ms": 200, "auto.commit.interval.ms": 50})
    got, is_over, may_read = [], threading.Event(), threading.Event()

    def listen():
        while not is_over.wait(0.02):
            may_read.wait()
            if (message := consumer.poll(0.05)) and not message.error():
                got.append(message.value().decode())
        consumer.close()

    control("seek", group="billing", to=0, topic="orders")
    control("seek", group="idle", to=0, topic="orders")
    consumer.subscribe(["orders"])
    may_read.set()
    (listener := threading.Thread(target=listen)).start()
    try:
        control("wait_for_group", name="billing", members=1)
        if mishap == "stuck":
            may_read.clear()
            threading.Timer(6.5, may_read.set).start()
        control("produce_many", topic="orders", values=["old"] * 10)
        if mishap == "kill":
            control("broker.kill", id=control("partition", topic="orders")["leader"])
        elif mishap == "redeliver":
            control("wait_until_consumed", group="billing")
            control("redeliver", group="billing", count=3)
        assert control("begin_test", keep_clients=True)["bootstrap_servers"] == settings["bootstrap.servers"]
        assert control("group", name="idle")["offsets"][0]["committed_offset"] == 10
        got.clear()
        control("produce_many", topic="orders", values=["a", "b"])
        control("wait_until_consumed", group="billing")
        assert got == [record["value"] for record in control("records", topic="orders")] == ["a", "b"]
    finally:
        is_over.set()
        may_read.set()
        listener.join()


@pytest.mark.slow
@pytest.mark.parametrize("security", [[], ["--user", "ada:secret", "--tls"]], ids=["plain", "login"])
def test_with_clients_kept_the_next_test_does_not_see_what_the_last_one_changed(tmp_path, security):
    (tmp_path / "seed.jsonl").write_text('{"value": "seeded"}\n')
    (file := tmp_path / "mqhost.toml").write_text('[topics.seeds]\nrecords_file = "seed.jsonl"\n')
    with started("-n", "1", "-t", "orders:2,doomed:3", "--config-file", str(file), *security) as control:

        def state():
            topics = [topic for topic in control("snapshot")["topics"] if not topic["internal"]]
            shapes = {topic["name"]: (len(topic["partitions"]), topic["config"]) for topic in topics}
            values = [each["value"] for name in shapes for each in control("records", topic=name)]
            return shapes, values, control("quotas"), [each["name"] for each in control("snapshot")["groups"]]

        control("alter_topic", name="orders", config={"max.message.bytes": 5000})  # Between tests: it lasts.
        before = state()
        for _ in range(2):
            control("begin_test", keep_clients=True)
            assert state() == before and before[1] == ["seeded"]
            control("create_topic", name="mine", config={"cleanup.policy": "compact"})
            assert "already exists" in control.attempt("create_topic", name="mine")["error"]["message"]
            control("alter_topic", name="orders", config={"retention.ms": 1000, "max.message.bytes": None})
            control("delete_topic", name="doomed")
            control("set_quota", client_id="shop", producer_byte_rate=1)
            control("advance_time", days=8)
            assert control("records", topic="seeds") == []
            control("produce", topic="orders", value="old")
            control("seek", group="checker", to="end", topic="orders")
            control("pause_controller")
        control("begin_test", keep_clients=True)
        assert state() == before

        for name in ("same", "other"):
            control("produce", topic=name, value="It makes the topic.")
        control("begin_test", keep_clients=True)
        control("create_topic", name="same", config={"retention.ms": 9000})
        control("create_topic", name="other", partitions=4)
        shapes, values, *_ = state()
        assert (shapes["same"][1], shapes["other"][0], values) == ({"retention.ms": "9000"}, 4, ["seeded"])

        control("end_test")
        control("create_topic", name="same")  # As a later class's set-up would.
        for _ in range(2):
            control("begin_test", keep_clients=True)
            assert state()[0].keys() & {"same", "other"} == {"same"}


@pytest.mark.slow
def test_with_clients_kept_a_tests_schemas_and_brokers_go(tmp_path):
    def register(subject, kind):
        (file := tmp_path / "order.avsc").write_text(json.dumps(kind))
        return control("register_schema", subject=subject, file=str(file))

    with started("-n", "1", "-t", "orders", "--schema-registry") as control:
        control("begin_test", keep_clients=True)
        control("end_test")
        register("lasting", "int")
        ids = []
        for kind in ("string", "boolean", "string"):  # Each is incompatible with the one before it.
            control("begin_test", keep_clients=True)
            assert len(control("brokers")) == 1
            assert "error" in control.attempt("produce", topic="orders", value=2**40, schema="lasting")
            register("lasting", "int")
            register("lasting", "long")
            control("produce", topic="orders", value=2**40, schema="lasting")
            ids.append(register("mine", kind))
            if kind == "boolean":
                control("add_broker")
                control("create_topic", name="wide", replication_factor=2)
        assert ids[0] == ids[2] != ids[1]
        control("end_test")
        control("produce", topic="orders", value=1, schema="lasting")


@pytest.mark.slow
def test_piped_lines_act_as_a_script_and_a_wait_does_not_outlast_them():
    calls = [
        ("status", {}),
        ("produce", {"topic": "orders", "value": "42"}),
        ("records", {"topic": "orders"}),
        ("wait_for_records", {"topic": "orders", "count": 2, "timeout": 600}),
    ]
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": name, "method": name, "params": each}) for name, each in calls
    ]
    run = subprocess.run(
        [*COMMAND, "control", "-n", "1"], input="\n".join(lines), capture_output=True, text=True
    )
    status, _, records, *_ = map(json.loads, run.stdout.splitlines())
    assert run.returncode == 0 and [record["value"] for record in records["result"]] == ["42"]
    assert not os.path.exists(status["result"]["data_dir"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "before", [[], [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]]
)
def test_nothing_is_left_after_kill_9_of_it_or_of_its_parent(before):
    with started("-n", "1", before=before) as control:
        data_dir, app = control("data_dir"), control("run_app", command=["sleep", "60"])
        runtime_dir = locate(data_dir).runtime_dir
        control.process.kill()
        until(lambda: not any(map(os.path.exists, (data_dir, runtime_dir, f"/proc/{app['pid']}"))))


@pytest.mark.slow
def test_under_run_it_drives_that_cluster_with_the_kits_topics_and_schemas(tmp_path):
    fields = [{"name": "blob", "type": "bytes"}, {"name": "n", "type": "int"}]
    (schema := tmp_path / "order.avsc").write_text(
        json.dumps({"type": "record", "name": "O", "fields": fields})
    )
    run = [*COMMAND, "run", "-n", "1", "--user", "ada:secret", "--topic", "theirs", "--"]
    with started("--topic", "ours:2", "--schema-registry", before=run) as control:
        settings = control("begin_test")
        assert control("version")["attached"] and 'username="ada"' in settings["java"]["sasl.jaas.config"]
        assert not settings["schema_registry_url"].endswith(":8081")
        assert control("partition", topic="ours", partition=1) and control("partition", topic="theirs")
        assert "belongs to" in control.attempt("stop")["error"]["message"]
        control("register_schema", subject="ours-value", file=str(schema))
        control("produce", topic="ours", value={"blob": "x", "n": 1}, schema="ours-value")
        assert control("records", topic="ours", decode=True)[0]["value"] == {"blob": "x", "n": 1}


@pytest.mark.slow
def test_two_processes_take_turns_on_a_cluster_and_only_under_run():
    with Cluster(1) as cluster:
        environment = {"MQHOST_DATA_DIR": str(cluster.data_dir)}
        with started("-n", "1", **environment) as alone:
            assert Path(alone("data_dir")) != cluster.data_dir
        with (
            started(MQHOST_RUN="1", **environment) as first,
            started(MQHOST_RUN="1", **environment) as second,
        ):
            first("begin_test")
            first("produce", topic="orders", value="first")
            second.send("begin_test")
            assert second("version")  # It is answered while begin_test waits.
            assert len(first("records", topic="orders")) == 1
            first("end_test")
            assert second.read()["result"]["bootstrap_servers"] == cluster.bootstrap_servers
        assert cluster.snapshot().topic("orders") is None
