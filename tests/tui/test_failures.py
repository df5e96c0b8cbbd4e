"""The real program on a terminal, while the cluster or the program itself is broken."""

import os
import shlex
import signal

import pytest

from mqhost import Cluster
from tests.support.commands import COMMAND, Mqhost
from tests.support.dashboard import assert_restored, line_with, top
from tools.virtual_terminal import VirtualTerminal

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    config = {"auto.leader.rebalance.enable": False, "min.insync.replicas": 2}
    with Cluster(topics=["orders:1:3"], config=config, data_dir=tmp_path_factory.mktemp("data")) as cluster:
        cluster.produce("orders", "first")
        yield cluster


def row(terminal):
    """The grid, the ISR and the offsets of the one partition."""
    return " ".join(line_with(terminal, " orders-0  ").split()[1:7])


def test_a_kill_by_key_shows_the_election_and_the_way_back(cluster):
    with top(cluster) as terminal:
        terminal.wait_until(lambda: row(terminal) == "● ○ ○ 1,2,3 1 1")
        terminal.press("\x1b[200~K\x1b[201~", "k", "right")  # Neither a paste nor a slip kills broker 1.
        terminal.press("K")
        terminal.wait_for("Broker 2 was killed", "▼ broker 2 down", "under-replicated")
        terminal.wait_until(lambda: row(terminal) == "● ✗ ○ 1,3 1 1")
        terminal.press("left", "K")
        terminal.wait_for(
            "orders-0: leader 1 to 3, because broker 1 was killed", "acks=all writes are refused"
        )
        terminal.wait_until(lambda: row(terminal) == "✗ ✗ ● 3 1 1")
        terminal.press("S", "right", "S")
        terminal.wait_until(lambda: row(terminal) == "○ ○ ● 1,2,3 1 1")
        terminal.wait_for("● healthy")


def test_a_paused_or_isolated_broker_freezes_nothing(cluster):
    cluster.wait_until_healthy()
    leader = cluster.partition("orders").leader
    with top(cluster) as terminal:
        terminal.wait_until(lambda: row(terminal).endswith(" 1 1"))
        terminal.press(*["right"] * (leader - 1), "P")
        terminal.wait_for(f"▼ broker {leader} paused", "P resume")
        terminal.wait_until(lambda: "~" in line_with(terminal, " paused   "))
        terminal.press("4", "2")  # Records has to ask the frozen broker.
        terminal.wait_for("Replicas of orders-0", "~1")
        terminal.press("1", "P")
        terminal.wait_for("● healthy", without=["~"])
        terminal.press("I")
        terminal.wait_for(f"▼ broker {leader} isolated", "I heal")
        terminal.press("I")
        terminal.wait_for("● healthy")


def test_a_paused_or_frozen_controller_freezes_nothing(cluster):
    pid = cluster.snapshot().controller.pid
    with top(cluster) as terminal:
        cluster.pause_controller()
        terminal.wait_for("The controller is paused")
        cluster.resume_controller()
        terminal.wait_for(without=["The controller is paused"])
        os.kill(pid, signal.SIGSTOP)
        try:
            terminal.press("2")
            terminal.wait_for("Replicas of orders-0")
            terminal.wait_for("The controller has not answered", "~ stale", "~1")
        finally:
            os.kill(pid, signal.SIGCONT)
        terminal.wait_for("● healthy", without=["stale"])


def test_it_outlives_a_restart_of_the_cluster(cluster):
    with top(cluster) as terminal:
        terminal.press("4")
        terminal.wait_for("first")
        cluster.stop()
        terminal.wait_for("The cluster has stopped", "~ stale")
        cluster.start()
        cluster.produce("orders", "second")
        terminal.wait_for("first", "second", "● healthy")
        terminal.press("1")
        terminal.wait_until(lambda: row(terminal).endswith(" 2 2"))


@pytest.mark.parametrize(("ending", "status"), [("q", 0), ("\x03", 130), (signal.SIGTERM, 130)], ids=repr)
def test_the_terminal_is_restored_however_it_ends(cluster, ending, status):
    with top(cluster) as terminal:
        terminal.press("4")
        terminal.wait_for("first")
        assert terminal.modes() != terminal.first_modes
        terminal.press(ending) if isinstance(ending, str) else terminal.process.send_signal(ending)
        assert terminal.wait_for_exit() == status
        assert_restored(terminal)


def test_the_terminal_is_restored_before_a_bug_is_reported(cluster):
    program = (
        "import sys, mqhost.tui, mqhost.tui.cluster_source as source; source.merge = lambda *_: 1 / 0; "
        "mqhost.tui.show_dashboard(sys.argv[1], owns_cluster=False)"
    )
    with VirtualTerminal([COMMAND[0], "-c", program, cluster.data_dir]) as terminal:
        assert terminal.wait_for_exit() == 1
        assert_restored(terminal)
        assert b"ZeroDivisionError" in terminal.output.rpartition(b"\x1b[?1049l")[2]


def test_it_can_be_suspended_and_brought_back(cluster):
    command = shlex.join([*COMMAND, "top", "--data-dir", str(cluster.data_dir)])
    with VirtualTerminal(["sh", "-mc", f"{command}; echo at the shell; read line; fg"]) as terminal:
        terminal.wait_for("q quit")
        terminal.press("\x1a")
        terminal.wait_until(lambda: b"at the shell" in terminal.output)
        assert_restored(terminal)
        terminal.screen.erase_in_display(2)
        terminal.press("enter")
        terminal.wait_for("Brokers", "q quit")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0


@pytest.mark.parametrize(("answer", "keeps_running"), [("s", False), ("l", True)])
def test_up_asks_what_is_to_become_of_its_cluster(tmp_path, answer, keeps_running):
    mqhost = Mqhost("--data-dir", tmp_path)
    with VirtualTerminal([*COMMAND, *mqhost.words("up -n 1 --port 0", ())]) as terminal:
        try:
            terminal.wait_for("No topics yet")
            terminal.press("q")
            terminal.wait_for("leave it running")
            terminal.press(answer)
            assert terminal.wait_for_exit() == 0
            assert_restored(terminal)
            assert (mqhost.attempt("status").status == 0) == keeps_running
        finally:
            mqhost.attempt("down")


def test_top_says_what_it_lacks(cluster, tmp_path):
    assert "needs a terminal" in Mqhost("--data-dir", cluster.data_dir).refusal("top")
    assert "mqhost up" in Mqhost("--data-dir", tmp_path).refusal("top")


def test_top_shows_any_kafka_through_the_protocol(cluster):
    cluster.wait_until_healthy()
    Mqhost("--data-dir", cluster.data_dir)("consume orders -e -g billing")
    with VirtualTerminal([*COMMAND, "top", "-b", cluster.bootstrap_servers]) as terminal:
        terminal.wait_for("orders-0", "billing", "● healthy", without=["K kill", "MEMORY"])
        leader = cluster.partition("orders").leader
        cluster.broker(leader).stop()
        terminal.wait_for(f"Broker {leader} is down", f"orders-0: leader {leader} to ")
        terminal.press("4")
        terminal.wait_for("first")
    cluster.broker(leader).start()
