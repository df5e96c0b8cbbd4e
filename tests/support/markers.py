"""Keeps the `processes` and `simulated` markers true, so that `make test-quick` can go by them.

A test gets a marker from the fixtures below, or says it itself. One that starts a process without
`processes` fails, and so does one that uses a process which a shared fixture started for an earlier test.
"""

import multiprocessing.util
import sys

import pytest

MARKERS_OF_FIXTURES = {"cluster": "processes", "story": "simulated"}
_AUDIT_EVENTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system"}
_ADVICE = "Mark it with @pytest.mark.processes, or its whole file with `pytestmark`."


class ProcessWatch:
    def __init__(self):
        self.is_forbidden = False
        self.starts = 0
        self.refusals = 0
        self.starting_fixtures = set()

    def on_audit_event(self, event, arguments):
        if event in _AUDIT_EVENTS:
            self.on_start()

    def on_start(self):
        if self.is_forbidden:
            self.refusals += 1
            pytest.fail(f"This test starts a process. {_ADVICE}")
        self.starts += 1


_watch = ProcessWatch()


def pytest_configure(config):
    config.addinivalue_line("markers", "processes: starts a process, so `make test-quick` leaves it out")
    config.addinivalue_line("markers", "slow: takes seconds, so it is in `make test-slow`, not `make test`")
    config.addinivalue_line("markers", "simulated: runs brokers and a controller in simulated time")
    sys.addaudithook(_watch.on_audit_event)
    spawn = multiprocessing.util.spawnv_passfds

    def watched_spawn(*arguments):  # The one way to start a process that raises no audit event.
        _watch.on_start()
        return spawn(*arguments)

    multiprocessing.util.spawnv_passfds = watched_spawn


def pytest_itemcollected(item):
    for fixture, marker in MARKERS_OF_FIXTURES.items():
        if fixture in item.fixturenames:
            item.add_marker(marker)
    if item.path.is_relative_to(item.config.rootpath / "tests/interop"):
        item.add_marker("processes")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    _watch.is_forbidden, _watch.refusals = not item.get_closest_marker("processes"), 0


def pytest_runtest_logfinish():
    _watch.is_forbidden = False


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    starts = _watch.starts
    try:
        return (yield)
    finally:
        if _watch.starts > starts and fixturedef.scope != "function":
            _watch.starting_fixtures.add(fixturedef)


@pytest.fixture(autouse=True)
def _only_marked_tests_have_processes(request):
    """Set up after the shared fixtures and torn down before them: they may be ending other tests' work."""
    if _watch.is_forbidden:
        for fixture in _watch.starting_fixtures:
            is_in_reach = request.node.nodeid.startswith(fixture.baseid)
            if is_in_reach and fixture.argname in request.fixturenames:
                pytest.fail(f"This test's fixture `{fixture.argname}` started a process. {_ADVICE}")
    yield
    _watch.is_forbidden = False
    if _watch.refusals:  # The first failure may have been caught, or raised in another thread.
        pytest.fail(f"This test tried to start a process. {_ADVICE}")
