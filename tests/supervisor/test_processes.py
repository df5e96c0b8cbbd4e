"""Brokers are restarted when they die, and never outlive their controller."""

import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from mqhost import Cluster
from tests.support.footprint import Footprint
from tools.waiting import until

pytestmark = pytest.mark.processes


def test_a_broker_that_keeps_dying_is_restarted_ever_more_slowly():
    with Cluster(1) as cluster:
        broker = cluster.broker(1)
        for _ in range(3):
            pid = broker.pid
            os.kill(pid, signal.SIGKILL)
            until(lambda pid=pid: broker.pid not in (pid, None) and broker.state == "up")
        texts = [event.text for event in cluster.events() if event.kind == "broker_died"]
    assert texts == [f"Broker 1 died, and restarts in {seconds} s" for seconds in (0.1, 0.2, 0.4)]


def test_brokers_outlive_their_forkserver_and_can_still_be_restarted():
    with Cluster(2, topics=["orders:1:2"]) as cluster:
        pids = [broker.pid for broker in cluster.brokers]
        psutil.Process(pids[0]).parent().kill()
        cluster.produce("orders", b"one")
        assert [broker.pid for broker in cluster.brokers] == pids
        cluster.broker(1).kill()
        cluster.broker(1).start()
        cluster.wait_until_healthy()


def test_a_killed_controller_takes_even_a_paused_broker_with_it():
    with Cluster(2) as cluster:
        footprint = Footprint(cluster.data_dir)
        cluster.broker(1).pause()
        footprint.controller.kill()
        footprint.assert_released()


def test_a_paused_broker_ends_with_its_controller_even_with_no_forkserver_to_end_it():
    with Cluster(2) as cluster:
        footprint = Footprint(cluster.data_dir)
        paused = psutil.Process(cluster.broker(1).pid)
        forkserver = paused.parent()
        cluster.broker(1).pause()
        forkserver.suspend()
        footprint.controller.kill()
        try:
            until(lambda: not paused.is_running() or paused.status() == psutil.STATUS_ZOMBIE)
        finally:
            with suppress(psutil.NoSuchProcess):
                forkserver.resume()
        footprint.assert_released()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals through the lifeline")
def test_each_life_of_a_broker_has_a_lifeline_of_its_own():
    """Before Linux 5.6, a pipe signals its readers when any one of them ends, and this signal is SIGKILL."""

    def pipes(pid):
        found = {}
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError), open(f"/proc/{pid}/fdinfo/{descriptor}") as details:
                flags = int(details.read().split("flags:")[1].split()[0], 8)
                found[os.readlink(f"/proc/{pid}/fd/{descriptor}")] = flags
        return found

    def lifeline(broker_id):
        (name,) = (name for name, flags in pipes(cluster.broker(broker_id).pid).items() if flags & os.O_ASYNC)
        return name

    with Cluster(2) as cluster:
        first = lifeline(1)
        assert first != lifeline(2)
        forkserver = psutil.Process(cluster.broker(1).pid).parent()
        cluster.broker(1).kill()
        cluster.broker(1).start()
        assert lifeline(1) not in (first, lifeline(2))
        assert first not in pipes(forkserver.pid) | pipes(forkserver.ppid())
