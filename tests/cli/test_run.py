"""`mqhost run`, as a real process."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from mqhost import Cluster
from mqhost.cli.run import _run_command
from tests.support.commands import COMMAND, Mqhost
from tests.support.footprint import Footprint
from tools.waiting import until

# Says where it is, counts SIGINTs until a SIGTERM, and shows that the cluster outlasts both.
PATIENT = """
import os, signal, socket, sys
signal.pthread_sigmask(signal.SIG_BLOCK, wanted := [signal.SIGINT, signal.SIGTERM])
print(os.environ["MQHOST_DATA_DIR"], flush=True)
while signal.sigwait(wanted) == signal.SIGINT:
    print("interrupted", flush=True)
socket.create_connection(os.environ["KAFKA_BOOTSTRAP_SERVERS"].split(":")).close()
sys.exit(7)
"""


@contextmanager
def run(directory, options, *command, launcher=(), stdin=subprocess.DEVNULL):
    words = [*launcher, *COMMAND, "run", "-n", "1", *options.split(), "--", *command]
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, cwd=directory, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.processes
def test_a_failed_command_had_the_address_and_may_keep_its_cluster(tmp_path):
    (tmp_path / "mqhost.toml").write_text("port = 1\n[topics.orders]\npartitions = 2\n")
    script = (
        "import json, os, sys; print(json.dumps([dict(os.environ), sys.argv[1:]]), flush=True);"
        "os.kill(os.getpid(), 9)"
    )
    command = [sys.executable, "-c", script, "--", "-n", "a b"]
    with run(tmp_path, "--env BROKERS --keep-on-failure", *command) as process:
        out, err = process.communicate()
    variables, arguments = json.loads(out)
    down, data_dir = re.search(r"`mqhost (down --data-dir (\S+))`", err).groups()
    cluster = Cluster.attach(data_dir)
    try:
        footprint = Footprint(cluster.data_dir)
        names = ("KAFKA_BOOTSTRAP_SERVERS", "SPRING_KAFKA_BOOTSTRAP_SERVERS", "BROKERS")
        assert {variables[name] for name in names} == {cluster.bootstrap_servers} != {"127.0.0.1:1"}
        assert cluster.partition("orders", 1).leader == 1
        for number in range(500):  # As much data would, these make the removal take a while.
            (footprint.runtime_dir / str(number)).mkdir()
    finally:
        Mqhost()(down)
    assert not footprint.runtime_dir.exists()
    assert (process.returncode, arguments) == (128 + 9, ["--", "-n", "a b"])
    assert os.listdir(tmp_path) == ["mqhost.toml"]
    footprint.assert_released()


@pytest.mark.processes
def test_signals_are_passed_on_under_chaos_and_nothing_is_left(tmp_path):
    options = "--chaos --seed 3 --kinds delay --interval 0.05"
    with run(tmp_path, options, sys.executable, "-c", PATIENT) as process:
        footprint = Footprint(process.stdout.readline().strip())
        assert "--seed 3" in process.stderr.readline()
        assert "chaos 1: delay some replies of broker 1" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        process.terminate()
        assert process.wait() == 7
    footprint.assert_released()


@pytest.mark.processes
def test_ctrl_c_reaches_the_command_once(tmp_path):
    keyboard, terminal = pty.openpty()
    adopt = "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); "
    adopt += "os.execv(sys.argv[1], sys.argv[1:])"
    launcher = [sys.executable, "-c", adopt]
    with run(tmp_path, "", sys.executable, "-c", PATIENT, launcher=launcher, stdin=terminal) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)  # Else the kernel might merge two SIGINTs into one.
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "interrupted\n"
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", 7)
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("run", 2, "give a command"),
        ("run --seed 1 -- true", 2, "without --chaos"),
        ("run --env A=b -- true", 2, "only a variable's name"),
        ("run -- no-such-command", 127, "no command 'no-such-command'"),
        ("run --topic a:0 -- true", 1, "at least 1"),
    ],
)
def test_a_wrong_run_is_refused(tmp_path, monkeypatch, words, status, message):
    monkeypatch.chdir(tmp_path)
    assert message in Mqhost().refusal(words, status=status)


@pytest.mark.processes
def test_a_signal_that_does_not_interrupt_the_wait_is_passed_on_too(tmp_path):
    started = tmp_path / "started"

    def take_the_signal_on_another_thread():
        until(started.exists)
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

    thread = threading.Thread(target=take_the_signal_on_another_thread)
    thread.start()
    status = _run_command(["sh", "-c", 'touch "$0"; exec sleep 10', str(started)], {})
    thread.join()
    assert status == 128 + signal.SIGTERM
