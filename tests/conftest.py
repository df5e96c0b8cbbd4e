import pytest

from mqhost import Cluster


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="start hundreds of clusters where a few stand in")


@pytest.fixture(scope="module")
def cluster():
    """Three brokers that a module's tests share. A test that breaks them mends them."""
    with Cluster() as started:
        yield started
