import gc
import re
import signal

import pytest

from mqhost import Cluster
from tests.support.commands import Mqhost

pytest_plugins = ["tests.support.markers"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="use many clusters and records, not just a few")


def pytest_configure():
    # `make test &` in a script, and nohup, ignore these. The commands that tests signal would inherit that,
    # whereas a handler is not inherited.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    """Files with processes go first. The others are short, so the workers then finish together."""
    slow_files = {item.path for item in items if item.get_closest_marker("processes")}
    items.sort(key=lambda item: item.path not in slow_files)


def pytest_collection_finish():
    # By default, a tenth of the tests' time goes to searching all that they imported for garbage.
    gc.freeze()
    gc.set_threshold(20_000)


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
