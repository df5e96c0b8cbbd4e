"""`up`, `down` and `status`, with real processes."""

import json
import signal
import socket
import subprocess
from contextlib import suppress
from unittest.mock import ANY

import psutil
import pytest

from tests.support.commands import COMMAND, Mqhost
from tests.support.footprint import Footprint, is_alive
from tools.waiting import until

pytestmark = pytest.mark.processes


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MQHOST_DATA_DIR", raising=False)
    return tmp_path / "data"


@pytest.fixture
def mqhost(data_dir):
    runner = Mqhost("--data-dir", data_dir)
    yield runner
    runner("down")


def up(mqhost, *options):
    """As a process of its own, which must not hold on to the pipes that it was given."""
    with mqhost.process("up -d --json", *options) as process:
        out, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    return json.loads(out)


def kill_everything(footprint):
    for action in (psutil.Process.suspend, psutil.Process.kill):  # Frozen first, so that none can tidy up.
        for process in footprint.processes:
            with suppress(psutil.NoSuchProcess):
                action(process)
    footprint.await_exit()


@pytest.mark.parametrize("ending", ["down", "kill -9"])
def test_up_brings_everything_back(mqhost, data_dir, ending):
    started = up(mqhost, "--port", 0, "--topic", "orders:2:3")
    assert started == mqhost.json("status")
    assert started["bootstrap_servers"] == ",".join(
        f"127.0.0.1:{each['port']}" for each in started["brokers"]
    )
    assert [(each["id"], each["state"]) for each in started["brokers"]] == [(1, "up"), (2, "up"), (3, "up")]
    mqhost("produce orders -K :", stdin=b"".join(b"%d:v\n" % n for n in range(100)))
    mqhost("topic alter orders -c retention.ms=-1")
    mqhost("consume orders -g billing -n 40")
    records, footprint = mqhost.records("orders"), Footprint(data_dir)
    group = mqhost.json("group describe billing")
    assert group["lag"] > 0

    if ending == "down":
        mqhost("down")
        footprint.assert_released()
    else:
        kill_everything(footprint)
    assert "mqhost up" in mqhost.refusal("status")

    again = up(mqhost)
    assert (again["cluster_id"], again["bootstrap_servers"]) == (
        started["cluster_id"],
        started["bootstrap_servers"],
    )
    assert not footprint.runtime_dir.exists()
    assert mqhost.records("orders") == records
    assert mqhost.json("group describe billing") == group | {"coordinator": ANY}
    assert mqhost.json("topic describe orders")["config"] == {"retention.ms": "-1"}


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "down", "controller killed"])
def test_a_foreground_cluster_prints_events_and_leaves_nothing(mqhost, data_dir, ending):
    with mqhost.process("up -n 2 --port 0 --ephemeral") as process:
        assert process.stdout.readline().startswith(b"Bootstrap servers")
        footprint = Footprint(data_dir)
        mqhost("topic create orders")
        assert any(b"orders was created" in line for line in process.stdout)
        if ending == "down":
            mqhost("down")
        elif ending == "controller killed":
            footprint.controller.kill()
        else:
            process.send_signal(getattr(signal, ending))
        _, err = process.communicate(timeout=60)
    if ending == "controller killed":
        assert (process.returncode, b"controller died" in err) == (1, True)
    else:
        assert (process.returncode, err) == (0, b"Stopped the cluster.\n")
    footprint.assert_released()
    assert not (data_dir / "metadata.db").exists()


def test_ctrl_c_while_starting_leaves_nothing(mqhost):
    with mqhost.process("up --port 0") as process:
        (controller,) = until(psutil.Process(process.pid).children)
        until(controller.children)
        processes = [controller, *controller.children(recursive=True)]
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    until(lambda: not any(map(is_alive, processes)), timeout_seconds=10)


def test_up_on_a_running_cluster_adds_and_never_shrinks(mqhost):
    started = up(mqhost, "-n", 1, "--port", 0, "--topic", "orders:2")
    assert up(mqhost, "-n", 1, "--port", 0, "--topic", "orders:2") == started
    assert len(up(mqhost, "-n", 2, "--topic", "orders:3", "--topic", "audit")["brokers"]) == 2
    topics = mqhost.json("topic list")
    assert [(each["name"], each["partitions"]) for each in topics] == [("audit", 1), ("orders", 3)]
    assert "orders" in mqhost.refusal("up -d --topic orders:1 --topic more")
    assert "broker remove" in mqhost.refusal("up -d -n 1")
    assert "keeps its data" in mqhost.refusal("up -d --ephemeral")
    assert mqhost.json("topic list") == topics


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("--topic orders:1:4", ["4 replicas", "3 brokers", "fewer replicas"]),
        ("--topic a/b", ["a/b", "letters"]),
        ("-c min.insync.replica=2", ["min.insync.replica", "min.insync.replicas"]),
        ("--config-file missing.toml", ["missing.toml", "Check the path"]),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(mqhost, data_dir, mistake, words):
    message = mqhost.refusal(f"up -d --port 0 {mistake}")
    assert [word for word in words if word not in message] == [], message
    assert not data_dir.exists()


def test_a_port_in_use_is_named_and_changes_nothing(mqhost, data_dir):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = mqhost.refusal("up -d -n 1 --port", port)
    assert str(port) in message
    assert "--port" in message
    assert not data_dir.exists()


def test_a_project_has_its_own_cluster_and_purge_spares_other_files(data_dir, tmp_path):
    (tmp_path / "mqhost.toml").write_text("brokers = 1\nport = 0\n[topics.orders]\npartitions = 2\n")
    (tmp_path / "src").mkdir()
    mqhost = Mqhost()
    try:
        subprocess.run([*COMMAND, "up", "-d", "--topic", "orders:4"], cwd=tmp_path / "src", check=True)
        assert mqhost.json("status")["data_dir"] == str(tmp_path / ".mqhost")
        assert mqhost.json("topic list")[0]["partitions"] == 4
        assert (tmp_path / ".mqhost/.gitignore").read_text() == "*\n"
        (tmp_path / ".mqhost/notes.txt").write_text("mine")
    finally:
        mqhost("down --purge")
    assert [path.name for path in (tmp_path / ".mqhost").iterdir()] == ["notes.txt"]

    (tmp_path / "src/output").mkdir()
    assert "no data" in mqhost("down --purge --data-dir src").err
    assert (tmp_path / "src/output").exists()
