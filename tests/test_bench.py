"""The benchmarks' read-back notices records that are wrong or missing. Nothing here is timed."""

import pytest

from bench import workloads


def test_the_read_back_refuses_other_values_and_too_few_records(cluster, topic, monkeypatch):
    cluster.create_topic(topic)
    servers = cluster.bootstrap_servers
    workloads.write_many(workloads.new_producer(servers, topic), topic, [b"sent"], 10)
    assert workloads.count_stored(servers, topic) == 10
    workloads.read_many(servers, topic, [b"sent"], 10)
    with pytest.raises(AssertionError):
        workloads.read_many(servers, topic, [b"other"], 10)
    monkeypatch.setattr(workloads, "_READ_TIMEOUT_S", 0.2)
    with pytest.raises(AssertionError):
        workloads.read_many(servers, topic, [b"sent"], 11)
