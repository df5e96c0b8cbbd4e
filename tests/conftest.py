import pytest

from mqhost import Cluster


@pytest.fixture(scope="module")
def cluster():
    """Three brokers that a module's tests share. A test that breaks them mends them."""
    with Cluster() as started:
        yield started
