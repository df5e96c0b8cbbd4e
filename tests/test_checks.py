"""The checks that keep the markers and the clocks in order do notice what they are for."""

import pytest

from tests.support.projects import ROOT, outcomes
from tools.check_clocks import complaints

PROJECT = """
import contextlib, multiprocessing, os, subprocess, pytest

@pytest.fixture(scope="module")
def shared():
    subprocess.run(["true"])

@pytest.mark.processes
def test_marked(shared): subprocess.run(["true"])
def test_sharing(shared): pass
def test_running(): subprocess.run(["true"])
def test_forking(): os.fork() or os._exit(0)
def test_spawning(): multiprocessing.get_context("spawn").Process().start()
def test_hiding():
    with contextlib.suppress(BaseException):
        subprocess.run(["true"])
def test_quick(): pass
"""


@pytest.mark.processes
def test_a_test_with_a_process_fails_unless_it_is_marked(tmp_path):
    (tmp_path / "test_it.py").write_text(PROJECT)
    (tmp_path / "conftest.py").write_text((ROOT / "tests/support/markers.py").read_text())
    seen, printed = outcomes(tmp_path)
    assert len(seen) == 7, printed
    assert {name for name in seen if seen[name] == "PASSED"} == {"test_marked", "test_quick"}, printed


@pytest.mark.parametrize(
    "line",
    [
        "self._loop.call_later(1, ring)",
        "later = asyncio.get_running_loop().call_later",
        "loop.call_at(1, ring)",
        "asyncio.get_running_loop().time()",
        "now = self._loop.time",
        "asyncio.wait(tasks, timeout=1)",
    ],
)
def test_a_raw_timer_is_refused_in_a_broker_only(line):
    assert list(complaints("server/connection.py", line))
    assert not list(complaints("tui/loop.py", line))


def test_a_clock_that_a_users_test_can_freeze_is_refused_in_their_process():
    assert list(complaints("cluster/waits.py", "time.monotonic()"))
    assert not list(complaints("cluster/waits.py", "real_seconds()"))
