"""A cluster and its directories come apart: they are copied, moved, deleted, or raced for."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from mqhost import Cluster, MqhostError, NotRunningError
from mqhost.bus.client import call_controller
from mqhost.bus.locator import locate
from mqhost.bus.messages.controller import CreateTopics, NewTopic
from mqhost.bus.runtime_directory import refresh
from tests.support.commands import Mqhost
from tests.support.footprint import Footprint, is_alive
from tools.waiting import until


def values(cluster):
    return [record.value for record in cluster.records("t")]


@pytest.fixture
def running(tmp_path):
    with Cluster(1, topics=["t"], data_dir=tmp_path / "data") as cluster:
        cluster.produce("t", "kept")
        yield cluster


@pytest.mark.processes
def test_commands_in_a_copy_do_not_reach_the_original(running, tmp_path):
    for name, copy_function in {"copied": shutil.copy, "linked": os.link}.items():
        shutil.copytree(running.data_dir, tmp_path / name, copy_function=copy_function)
        in_copy = Mqhost("--data-dir", tmp_path / name)
        for command in ("status", "reset --yes"):
            assert "No cluster is running" in in_copy.refusal(command)
        assert "No cluster is running" in in_copy("down").err
    Mqhost("--data-dir", tmp_path / "copied")("down --purge")
    (tmp_path / "alias").symlink_to(running.data_dir)
    assert values(Cluster.attach(tmp_path / "alias")) == [b"kept"]


@pytest.mark.processes
def test_down_stops_a_cluster_whose_directory_is_gone(running):
    footprint = Footprint(running.data_dir)
    footprint.controller.suspend()  # So that it cannot stop by itself.
    shutil.rmtree(running.data_dir)
    assert "Stopped the cluster" in Mqhost("--data-dir", running.data_dir)("down").err
    footprint.assert_released()
    assert not running.data_dir.exists()


@pytest.mark.processes
def test_no_record_is_acknowledged_into_a_deleted_directory(running):
    footprint, address = Footprint(running.data_dir), running.bootstrap_servers
    footprint.controller.suspend()  # The broker must notice by itself.
    shutil.rmtree(running.data_dir)
    result = Mqhost("-b", address).attempt("produce t --timeout-ms 1000", stdin=b"lost\n")
    footprint.controller.resume()
    assert result.status == 1
    footprint.assert_released()
    assert not running.data_dir.exists()


@pytest.mark.processes
def test_no_topic_is_acknowledged_into_a_deleted_database(running):
    footprint = Footprint(running.data_dir)
    (running.data_dir / "metadata.db-wal").unlink()
    with pytest.raises(MqhostError, match=r"metadata\.db-wal was deleted|has stopped"):
        call_controller(str(footprint.runtime_dir), CreateTopics([NewTopic("lost", 1, 1)], ""), 30)
    footprint.assert_released()


@pytest.mark.processes
def test_a_moved_directory_keeps_its_records_and_starts_at_once_in_its_new_place(running, tmp_path):
    footprint, port = Footprint(running.data_dir), running.broker(1).port
    footprint.controller.suspend()
    running.data_dir.rename(tmp_path / "moved")
    with Cluster(data_dir=tmp_path / "moved", port=port) as moved:
        assert values(moved) == [b"kept"]
    footprint.assert_released()
    assert not running.data_dir.exists()


@pytest.mark.processes
def test_cleaning_temporary_files_stops_the_cluster_cleanly_and_up_says_why(tmp_path):
    data_dir = tmp_path / "data"
    with Mqhost("--data-dir", data_dir).process("up -n 1 --port 0") as up:
        until(lambda: locate(str(data_dir)))
        footprint = Footprint(data_dir)
        shutil.rmtree(footprint.runtime_dir)
        assert "Stopped the cluster" in Mqhost("--data-dir", data_dir)("down").err
        assert not any(is_alive(each) for each in footprint.processes[2:])
        assert up.wait(30) == 1
        assert "temporary directory was deleted" in up.stderr.read().decode()
    footprint.assert_released()
    assert (data_dir / "broker-1" / ".clean-shutdown").exists()
    assert "was deleted" in (data_dir / "output" / "controller.log").read_text()


@pytest.mark.processes
@pytest.mark.parametrize("suffix", ["", ".link"])
def test_a_broker_whose_socket_is_deleted_restarts(running, suffix):
    pid = running.broker(1).pid
    (link,) = Footprint(running.data_dir).runtime_dir.glob("broker-1.*.link")
    link.with_name(link.stem + suffix).unlink()
    until(lambda: running.broker(1).pid not in (None, pid) and running.broker(1).state == "up")
    assert values(running) == [b"kept"]


@pytest.mark.processes
def test_a_runtime_directory_is_kept_from_cleaners(running):
    runtime_dir = Footprint(running.data_dir).runtime_dir
    with pytest.raises(BlockingIOError), ExitStack() as stack:  # How systemd-tmpfiles asks.
        descriptor = os.open(runtime_dir, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    paths = [runtime_dir, *runtime_dir.iterdir()]
    for path in paths:
        os.utime(path, (0, 0))
    refresh(str(runtime_dir))
    assert all(path.stat().st_mtime > 0 for path in paths)


@pytest.mark.processes
def test_a_broker_whose_own_directory_is_deleted_copies_it_back(tmp_path):
    with Cluster(2, topics=["t:1:2"], data_dir=tmp_path) as cluster:
        cluster.produce("t", "before")
        follower = 3 - cluster.partition("t").leader
        shutil.rmtree(tmp_path / f"broker-{follower}")
        cluster.produce("t", "after")
        segment = tmp_path / f"broker-{follower}" / "t-0" / f"{0:020d}.log"
        until(lambda: segment.exists() and b"before" in (data := segment.read_bytes()) and b"after" in data)


@pytest.mark.processes
def test_ups_that_race_agree_on_one_cluster(tmp_path):
    mqhost = Mqhost("--data-dir", tmp_path / "new" / "data")
    with ExitStack() as stack:
        stack.callback(mqhost, "down")
        ups = [stack.enter_context(mqhost.process(f"up -d -n 1 --port 0 --json -t t{n}")) for n in range(3)]
        outputs = [up.communicate(timeout=60) for up in ups]
        assert [up.returncode for up in ups] == [0, 0, 0], outputs
        assert len({json.loads(out)["controller"]["pid"] for out, _ in outputs}) == 1
        snapshot = Cluster.attach(tmp_path / "new" / "data").snapshot()
        assert all(snapshot.topic(f"t{n}") for n in range(3))


def test_a_location_file_that_a_power_cut_emptied_means_no_cluster(tmp_path):
    (tmp_path / "running.json").touch()
    with pytest.raises(NotRunningError):
        Cluster.attach(tmp_path)


# It adopts orphans and never waits for them, like the first process of many containers.
NEVER_REAPS = """
import ctypes, psutil
from mqhost import Cluster

ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
with Cluster(1) as cluster:
    broker = psutil.Process(cluster.broker(1).pid)
    broker.parent().kill()
    cluster.broker(1).kill()
    assert broker.status() == psutil.STATUS_ZOMBIE
    cluster.broker(1).start()
    cluster.produce("t", "served again")
"""


@pytest.mark.processes
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
def test_a_broker_that_nobody_reaps_counts_as_dead():
    subprocess.run([sys.executable, "-c", NEVER_REAPS], check=True, timeout=45)
