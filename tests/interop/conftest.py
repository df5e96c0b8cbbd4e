import pytest

from tools.reference_kafka import ReferenceKafka


@pytest.fixture(scope="session")
def reference_kafka():
    """Three nodes of Apache Kafka on its default settings, shared by every test that asks."""
    with ReferenceKafka(nodes=3) as kafka:
        yield kafka
