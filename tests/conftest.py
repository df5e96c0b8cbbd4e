import re
import signal

import pytest

from mqhost import Cluster
from tests.support.commands import Mqhost

pytest_plugins = ["tests.support.markers"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="start hundreds of clusters where a few stand in")


def pytest_configure():
    # `make test &` in a script, and nohup, ignore these. The commands that tests signal would inherit that,
    # whereas a handler is not inherited.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="module")
def cluster():
    """Three brokers that a module's tests share. A test that breaks them mends them."""
    with Cluster() as started:
        yield started


@pytest.fixture
def mqhost(cluster):
    """The `mqhost` command, aimed at `cluster`."""
    return Mqhost("--data-dir", cluster.data_dir)


@pytest.fixture
def topic(request):
    """A name that no other test uses."""
    return re.sub(r"\W", "-", request.node.name.removeprefix("test_"))
