import signal

import pytest

from mqhost import Cluster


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
