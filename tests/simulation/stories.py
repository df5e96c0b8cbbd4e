"""The words in which scenario tests are told. Unlike the cluster's own verbs, these wait for their effect."""

import pytest

from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import build_batch
from tests.simulation.checker import read_log
from tests.simulation.clients import ALL, trim_request
from tests.simulation.cluster import PATIENCE_MS, SimulatedCluster
from tests.support.requests import fetch_request, produce_request
from tools.wire import read_records

MOMENT_MS = 150  # Enough for a few messages and a flush, and far below every timeout.


class Story(SimulatedCluster):
    def create_partition(self, replicas, settings=None, *, topic="orders"):
        self.wait(self.create_topic(topic, [replicas], settings))
        self.advance(MOMENT_MS)
        return Partition(self, (topic, 0))

    def do(self, action, *broker_ids):
        for broker_id in broker_ids:
            self.wait(self.act(action, broker_id))
            self.advance(MOMENT_MS)

    def kill_and_lose_unflushed(self, broker_id):
        self.do("kill", broker_id)
        self.cut_power(broker_id)


class Write:
    def __init__(self, reply):
        self.reply = reply

    @property
    def is_waiting(self):
        return not self.reply.done()

    @property
    def result(self):
        return self.reply.result().responses[0].partition_responses[0]

    @property
    def is_acknowledged(self):
        return self.reply.done() and self.result.error_code == ErrorCode.NONE


class Partition:
    def __init__(self, story, key):
        self.key = key
        self._story = story

    @property
    def state(self):
        return self._story.image.partition(*self.key)

    @property
    def leader(self):
        return self.state.leader

    @property
    def isr(self):
        return set(self.state.isr)

    def log(self, broker_id):
        return self._story.replica(broker_id, self.key).log

    def send(self, *values, acks=ALL, to=None, **producer):
        """Let a moment pass, whether or not the answer has come by then."""
        story = self._story
        batch = build_batch([(None, value) for value in values], story.world.wall_ms, **producer)
        request = produce_request(self.key[0], batch, self.key[1], acks=acks, timeout_ms=PATIENCE_MS)
        write = Write(story.request(to or self.leader, request, 12, PATIENCE_MS))
        story.advance(MOMENT_MS)
        return write

    def produce(self, *values, **options):
        write = self.send(*values, **options)
        self._story.until(write.reply.done)
        assert write.is_acknowledged, write.result
        return write.result.base_offset

    def consume(self, offset=0):
        request = fetch_request(self.key[0], offset, first_partition=self.key[1])
        reply = self._story.request(self.leader, request, 12, PATIENCE_MS)
        data = self._story.wait(reply).responses[0].partitions[0]
        assert data.error_code == ErrorCode.NONE
        return [record.value for record in read_records(data.records or b"")]

    def stored_on(self, broker_id):
        log = self.log(broker_id)
        entries = read_log(log, log.log_start_offset)
        return [entries[offset].value(offset) for offset in range(log.log_start_offset, log.log_end_offset)]

    def trim(self, offset):
        self._story.checker.history(self.key).deletable_offset = offset
        self._story.wait(self._story.request(self.leader, trim_request(self.key, offset), 2, PATIENCE_MS))

    def move(self, replicas):
        (outcome,) = self._story.wait(self._story.move(self.key, replicas))
        return outcome.error_code

    def wait_for_isr(self, *broker_ids):
        self._story.until(lambda: self.isr == set(broker_ids))
        self._story.advance(MOMENT_MS)


@pytest.fixture
def story(request):
    """Five brokers, with the checker watching. `@with_cluster(...)` gives them another shape."""
    with Story(**{"brokers": 5, **getattr(request, "param", {})}) as started:
        started.wait(started.up())
        yield started


def with_cluster(**shape):
    return pytest.mark.parametrize("story", [shape], indirect=True, ids=[""])
