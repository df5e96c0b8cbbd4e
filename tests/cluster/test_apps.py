import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mqhost import Cluster, ConfigError, NotRunningError, WaitTimeoutError
from mqhost.cluster import apps
from tools.waiting import until

# A child, and on Linux a grandchild that has left the process group and lost its parent.
TREE = """
import os, sys, time
if os.fork() == 0:
    if sys.platform == "linux":
        os.setsid()
        if os.fork():
            os._exit(0)
os.write(1, b"%d\\n" % os.getpid())
time.sleep(120)
"""


def tree_of(app, starts=1):
    return [int(pid) for pid in until(lambda: app.output.split(), lambda pids: len(pids) == 2 * starts)[-2:]]


def are_gone(pids):
    for pid in pids:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            continue
        return False
    return True


def test_a_shell_command_gets_the_variables_and_leaves_its_output_and_exit_code(cluster, tmp_path):
    command = 'echo "$KAFKA_BOOTSTRAP_SERVERS $OWN"; pwd -P >&2; printf "\\377"; exit 3'
    with cluster.run_app(command, env={"OWN": "x"}, cwd=tmp_path) as app:
        assert app.wait() == 3
    assert app.output == f"{cluster.bootstrap_servers} x\n{tmp_path.resolve()}\n\ufffd"


def test_another_handle_and_thread_can_kill_the_whole_tree_and_start_it_again(cluster):
    with cluster.run_app([sys.executable, "-c", TREE]) as app, ThreadPoolExecutor(1) as thread:
        first, other = tree_of(app), apps.App(app._path)
        assert Cluster.attach(cluster.data_dir).apps[-1] == app
        thread.submit(other.kill).result()
        assert are_gone(first) and (app.pid, app.exit_code) == (None, -signal.SIGKILL)
        thread.submit(other.start).result()
        second = tree_of(app, starts=2)
        with pytest.raises(WaitTimeoutError):
            app.wait(timeout=0)
    assert are_gone(second)


def test_a_restart_is_clean(cluster):
    with cluster.run_app("trap 'echo bye; exit' TERM; echo hi; sleep 60 & wait") as app:
        until(lambda: app.output)
        app.restart()
        until(lambda: app.output == "hi\nbye\nhi\n")


def test_only_the_end_of_a_flood_of_output_is_kept(cluster):
    with cluster.run_app("head -c 3000000 /dev/zero; echo end") as app:
        app.wait()
        assert len(app.output) < 270_000 and app.output.endswith("end\n") and "left out" in app.output


@pytest.mark.parametrize("command", [[], "", ["python", 3], None, ["no-such-command-here"]])
def test_a_bad_command_is_refused(cluster, command):
    before = cluster.apps
    with pytest.raises(ConfigError):
        cluster.run_app(command)
    assert cluster.apps == before


def test_a_reset_ends_an_app_for_good_and_starts_a_lasting_one_afresh(cluster):
    app = cluster.run_app([sys.executable, "-c", TREE])
    with apps.run_app(cluster._session, "exec sleep 60", {}, is_lasting=True) as lasting:
        pids = [*tree_of(app), lasting.pid]
        cluster.reset()
        assert are_gone(pids) and cluster.apps == [lasting] and lasting.is_running
    with pytest.raises(NotRunningError, match="run_app"):
        app.start()


def test_an_app_ends_when_its_owner_is_killed(cluster):
    owner = (
        "import sys, time, mqhost; "
        f"mqhost.Cluster.attach(sys.argv[1]).run_app([sys.executable, '-c', {TREE!r}]); time.sleep(120)"
    )
    before = cluster.apps
    with subprocess.Popen([sys.executable, "-c", owner, cluster.data_dir]) as process:
        try:
            (app,) = until(lambda: [each for each in cluster.apps if each not in before])
            pids = tree_of(app)
        finally:
            process.kill()
    until(lambda: are_gone(pids))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can be asked to kill the app")
def test_an_app_ends_when_its_keeper_is_killed(cluster):
    with cluster.run_app("sleep 60 & echo $$ $!; wait") as app:
        tree_of(app)
        app.restart()
        pids = tree_of(app, starts=2)
        app._keeper[0].kill()
        until(lambda: are_gone(pids))
        assert app.wait() == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.processes
def test_an_app_ends_when_its_cluster_is_killed():
    with Cluster(brokers=1) as cluster:
        app = cluster.run_app([sys.executable, "-c", TREE])
        pids = tree_of(app)
        cluster._process.kill()
        until(lambda: are_gone(pids))
        assert str(pids[0]) in app.output


@pytest.mark.slow
@pytest.mark.processes
def test_an_app_ends_with_its_test_and_is_in_the_report(tmp_path):
    (tmp_path / "test_it.py").write_text(
        """
import pytest
left = []

@pytest.fixture(scope="module")
def shared(kafka_cluster_session):
    return kafka_cluster_session.run_app("sleep 60")

def test_fails(kafka_cluster_session, shared):
    left.append(kafka_cluster_session.run_app("sleep 60"))
    with kafka_cluster_session.run_app("echo $((6 * 7)) things") as app:
        assert app.wait() == 1

def test_next(shared):
    assert shared.is_running and not left[0].is_running
"""
    )
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 1 passed" in run.stdout and "42 things\n[exited with status 0]" in run.stdout
