"""A test that stops or moves its own clock changes nothing about how long mqhost waits."""

import asyncio
import socket
import time
from contextlib import contextmanager

import freezegun
import pytest
import time_machine

from mqhost import MqhostError, WaitTimeoutError
from mqhost.bus.calls import NoReplyError
from mqhost.bus.client import call_controller
from mqhost.bus.messages.observer import GetSnapshot
from mqhost.client.admin import Admin

pytestmark = pytest.mark.timeout(30)


@contextmanager
def frozen_by_freezegun():
    with freezegun.freeze_time("2020-01-01") as frozen:
        yield frozen.tick


@contextmanager
def frozen_by_time_machine():
    with time_machine.travel("2020-01-01", tick=False) as frozen:
        yield frozen.shift


@pytest.fixture(params=[frozen_by_freezegun, frozen_by_time_machine])
def frozen(request):
    """A context manager that stops the clock, and gives a function that moves it on by some seconds."""
    return request.param


def test_a_wait_times_out_under_a_stopped_clock(cluster, frozen):
    started = time.monotonic()
    with frozen(), pytest.raises(WaitTimeoutError, match=r"Waited 0\.2 s"):
        cluster.wait_for_records("absent", 1, timeout=0.2)
    assert time.monotonic() - started >= 0.2


def test_an_awaited_wait_times_out_under_a_stopped_clock(cluster, frozen):
    with frozen(), pytest.raises(WaitTimeoutError, match=r"Waited 0\.2 s"):
        asyncio.run(cluster.aio.wait_for_records("absent", 1, timeout=0.2))


def test_a_wait_outlasts_a_clock_that_jumps_ahead(cluster, frozen, monkeypatch):
    topic = frozen.__name__
    cluster.create_topic(topic, 1)
    sleep = time.sleep
    with frozen() as move_on:

        def jump_while_the_wait_pauses(seconds):
            pauses.append(seconds)
            move_on(3600)
            if len(pauses) == 2:
                monkeypatch.setattr(time, "sleep", sleep)
                cluster.produce(topic, "late")

        pauses = []
        monkeypatch.setattr(time, "sleep", jump_while_the_wait_pauses)
        assert [record.value for record in cluster.wait_for_records(topic, 1)] == [b"late"]


def test_a_client_gives_up_on_a_silent_server_under_a_stopped_clock(frozen):
    with socket.create_server(("127.0.0.1", 0)) as silent, frozen():
        settings = {"bootstrap.servers": f"127.0.0.1:{silent.getsockname()[1]}"}
        with pytest.raises(MqhostError, match="did not answer"):
            Admin(settings, timeout_seconds=0.2)


def test_a_call_gives_up_on_a_silent_controller_under_a_stopped_clock(frozen, monkeypatch):
    monkeypatch.setattr("mqhost.bus.client.is_locked", lambda *_: True)
    with frozen(), pytest.raises(NoReplyError):
        call_controller("/nonexistent", GetSnapshot(), 0.1)
