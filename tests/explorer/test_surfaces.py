"""The pytest options and the commands, as a user runs them."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from tests.support.commands import COMMAND, Mqhost
from tests.support.projects import ENVIRONMENT, PYTEST, outcomes, run_in
from tools.waiting import until

pytestmark = pytest.mark.processes

WRITER = """
import os, sys, time
from confluent_kafka import Producer
from mqhost import Cluster

producer = Producer({"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"], "retry.backoff.ms": 1})
producer.produce("orders", "42")
producer.flush(30)
print("written")
assert len(Cluster.attach().records("orders")) == 1
"""

PINNED = """
import threading
import pytest
from confluent_kafka import Producer
import apps

def write(cluster):
    apps.publish(Producer(cluster.client_config() | {"retry.backoff.ms": 1}), "single", [b"a"])
    return len(cluster.records("single"))

@pytest.mark.mqhost_replay("lost-reply@single:1")
def test_reached(kafka_cluster):
    assert write(kafka_cluster) == 2

@pytest.mark.mqhost_replay("lost-reply@single:2")
def test_not_reached(kafka_cluster):
    write(kafka_cluster)

@pytest.mark.mqhost_replay("lost-reply@single:1")
def test_hangs(kafka_cluster):
    write(kafka_cluster)
    threading.Event().wait()
"""

STUCK = """
import ctypes, signal, time
from mqhost.explorer import pytest_limits

def test_stuck(kafka_cluster):
    pytest_limits._STUCK_SECONDS, pytest_limits._INTERRUPT_AGAIN_SECONDS = 3, 0.1
    time.sleep(0.5)  # For the watcher to take these.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])  # As if the call went on after each signal.
    ctypes.{library}(None).sleep(600)
"""

CARELESS = """
import pathlib, subprocess, threading
import pytest

@pytest.mark.mqhost_replay("lost-reply@single:1")
def test_careless(kafka_cluster):
    threading.Thread(target=threading.Event().wait).start()
    pathlib.Path("pid").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    assert False
"""


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(Path(__file__).with_name("project"), tmp_path / "project")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("explore", "give a command"),
        ("explore --kinds lost-replay -- true", "lost-reply"),
        ("explore --budget nan -- true", "above 0"),
        ("run --replay orders -- true", "is not a point"),
        ("run --ignore-client a -- true", "no effect without --replay"),
    ],
)
def test_wrong_usage_starts_nothing(words, message):
    assert message in Mqhost().refusal(words, status=2)


@pytest.mark.slow
def test_pytest_reports_a_failure_through_xdist_and_junit_and_its_replay_fails(project):
    options = "-k", "sequence", "-n", "1", "--junit-xml", "junit.xml", "--mqhost-kinds", "offset-gap"
    results, printed = outcomes(project, "--mqhost-explore", *options)
    assert results == {"test_sequence[4]": "FAILED"}, printed
    assert "Left alone, as the test's own: writes to 'single'." in printed
    story = ElementTree.parse(project / "junit.xml").find(".//failure").text
    replay = shlex.split(story.partition("Replay: ")[2].splitlines()[0])
    assert replay[-1] == "offset-gap@single:4"
    assert "A record is missing before offset 4." in run_in(project, *replay).stdout


@pytest.mark.slow
def test_a_pinned_point_must_be_reached_and_a_hang_is_ended(project):
    (project / "check_pinned.py").write_text(PINNED)
    results, printed = outcomes(project, "check_pinned.py", "--mqhost-timeout", "4")
    assert results == {"test_reached": "PASSED", "test_not_reached": "FAILED", "test_hangs": "FAILED"}, (
        printed
    )
    assert "lost-reply@single:2 was not reached" in printed
    assert "still running after" in printed


@pytest.mark.slow
@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])  # The second keeps the interpreter's lock.
def test_a_hang_inside_c_ends_pytest_and_says_where(project, library):
    (project / "check_stuck.py").write_text(STUCK.format(library=library))
    options = "--mqhost-explore", "--mqhost-timeout=2", "--junit-xml=junit.xml"
    ended = run_in(project, *PYTEST, "check_stuck.py", *options)
    assert ended.returncode == 1
    if library == "CDLL":
        assert "hangs in a call that cannot be interrupted" in ended.stdout
        assert "in test_stuck" in ElementTree.parse(project / "junit.xml").find(".//failure").text
    else:
        assert "in test_stuck" in ended.stderr


@pytest.mark.slow
def test_a_failed_run_leaves_no_process_and_no_thread_to_wait_for(project):
    (project / "check_careless.py").write_text(CARELESS)
    assert outcomes(project, "check_careless.py")[0] == {"test_careless": "FAILED"}
    until(lambda: not psutil.pid_exists(int((project / "pid").read_text())))


@pytest.mark.slow
def test_a_killed_app_is_started_again_unnoticed_by_a_test_that_waits_for_its_end(project):
    printed = run_in(project, *PYTEST, "-k", "copy", "--mqhost-replay", "kill-before-commit@copy:1").stdout
    assert "assert [b'a', b'a', b'b'] == [b'a', b'b']" in printed
    assert "committed outside the transaction" in printed


@pytest.mark.slow
def test_the_command_prints_json_and_a_replay_that_fails_again(tmp_path):
    (tmp_path / "write.py").write_text(WRITER)
    options = "--json", "--topic", "orders", "-n1", "--budget=60", "--kinds", "lost-reply"
    ended = run_in(tmp_path, "mqhost", "explore", *options, "--", sys.executable, "write.py")
    found = json.loads(ended.stdout)
    assert (ended.returncode, found["unexplored"], found["runs"][0]["outcome"]) == (1, 0, "failed")
    replay = shlex.split(found["failures"][0]["replay"])
    assert replay[:7] == ["mqhost", "run", "--replay", "lost-reply@orders:1", "--topic", "orders", "-n1"]
    replayed = run_in(tmp_path, *replay)
    assert (replayed.returncode, replayed.stdout) == (1, "written\n")
    assert "holds it twice" in replayed.stderr


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["limit", "interrupt"])
def test_a_command_that_hangs_ends_with_its_whole_tree(tmp_path, ending):
    script = "(setsid sleep 600 & echo $! > pid.new; mv pid.new pid); sleep 600"
    limit = "1" if ending == "limit" else "600"
    words = [*COMMAND, "explore", "-n1", "--timeout", limit, "--", "sh", "-c", script]
    with subprocess.Popen(words, cwd=tmp_path, env=ENVIRONMENT, stdout=subprocess.PIPE) as process:
        until((tmp_path / "pid").exists)
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == (3 if ending == "limit" else 130)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
