import pytest

from mqhost import Cluster
from tests.support.registry import Registry


@pytest.fixture(scope="module")
def cluster():
    with Cluster(schema_registry=True) as started:
        yield started


@pytest.fixture
def registry(cluster):
    """An empty registry. Its ids go on from those of earlier tests."""
    cluster.reset()
    return Registry(cluster.schema_registry_url)
