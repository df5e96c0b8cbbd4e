"""A question put to a broker that has just hung is answered by its successor, or fails. It never lies."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from mqhost import Cluster
from mqhost.client.admin import Admin
from mqhost.client.errors import ClientError
from mqhost.client.groups import Groups
from mqhost.client.reader import read_records
from tools.waiting import until

pytestmark = pytest.mark.processes

KEYS = [("t", 0), ("t", 1), ("t", 2)]


def new_coordinator(admin):
    with suppress(ClientError):
        return Groups(admin).describe("g").coordinator


def test_reading_outlasts_a_hung_leader():
    config = {"broker.session.timeout.ms": 1500, "broker.heartbeat.interval.ms": 200}
    with Cluster(topics=["t:3:3"], config=config) as cluster, ThreadPoolExecutor(4) as threads:
        for _, partition in KEYS:
            cluster.produce("t", "v", partition=partition)
        settings = cluster.client_config()
        with Admin(settings) as admin, Admin(settings, timeout_seconds=1) as hasty:
            Groups(admin).seek("g", dict.fromkeys(KEYS, 0))
            coordinator = Groups(admin).describe("g").coordinator
            cluster.pause_controller()
            cluster.broker(coordinator).pause()
            spans = threads.submit(admin.spans, KEYS)
            groups = threads.submit(lambda: Groups(Admin(settings)).describe_all())
            records = threads.submit(read_records, settings, "t")
            with pytest.raises(ClientError, match="Check that the brokers"):
                hasty.spans(KEYS)
            with pytest.raises(ClientError, match="Check that the brokers"):
                Groups(hasty).describe("g")
            cluster.resume_controller()
            assert spans.result() == dict.fromkeys(KEYS, (0, 1))
            assert [(group.name, group.lag) for group in groups.result()] == [("g", 3)]
            assert len(records.result()) == 3
            # Had librdkafka timed the hasty request out, it would abort on finding the new coordinator.
            until(lambda: new_coordinator(hasty) not in (None, coordinator))
