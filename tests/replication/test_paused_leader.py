"""The short session timeout may replace a paused leader sooner than Kafka would, but loses nothing by it."""

import pytest

from mqhost.protocol.error_codes import ErrorCode
from tests.simulation import cluster
from tests.simulation.stories import Story

pytestmark = pytest.mark.simulated


@pytest.mark.parametrize("seed", range(5))
def test_a_leader_that_wakes_within_kafkas_timeout_acknowledges_nothing_that_it_will_lose(monkeypatch, seed):
    monkeypatch.delitem(cluster._SETTINGS, "broker.session.timeout.ms")
    with Story(seed) as story:
        story.wait(story.up())
        orders = story.create_partition([1, 2, 3])
        story.do("pause", 1)
        write = orders.send(b"paid", acks=1, to=1)
        story.advance(5000)
        assert orders.leader != 1
        story.do("resume", 1)
        story.until(write.reply.done)
        assert write.result.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
