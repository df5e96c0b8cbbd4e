"""Other requests wait while the controller works, so its work on many partitions must be small or sliced."""

import asyncio
import cProfile
import random
from unittest.mock import Mock

import pytest

from mqhost.bus.messages.controller import CreateTopics, NewTopic
from mqhost.clock import Clock
from mqhost.config.broker import BrokerConfig
from mqhost.controller.broker_registration import fence
from mqhost.controller.controller import Controller
from mqhost.controller.topics import TOPICS_PER_DECISION, create_in_batches
from mqhost.errors import MqhostError
from mqhost.metadata import nodes
from mqhost.observe.snapshot_builder import PARTS_PER_TURN, SnapshotBuilder
from mqhost.tasks import Tasks

TOPICS = 4 * TOPICS_PER_DECISION
REQUEST = CreateTopics([NewTopic(f"t{number}", 1, 3) for number in range(TOPICS)], "a test asked")


@pytest.fixture
def controller():
    tree = {f"{nodes.BROKERS}{b}": nodes.BrokerRegistration(b, 1, "", {}, False).to_node() for b in (1, 2, 3)}
    tree[nodes.CLUSTER_CONFIG] = {"settings": {}, "brokers": 3, "timings": "fast"}
    return Controller(Mock(load=lambda: (1, tree)), Mock(), Clock(), Tasks(), random.Random(0))


def calls_per_partition(work):
    with cProfile.Profile() as profile:
        asyncio.run(work)
    return sum(entry.callcount for entry in profile.getstats()) / TOPICS


def test_another_decision_waits_for_only_one_batch_of_new_topics(controller):
    async def create_beside_a_bystander():
        bystander = controller.decide(lambda decision: len(decision.image.topics))
        return await asyncio.gather(create_in_batches(controller, REQUEST), bystander)

    created, topics_seen_by_bystander = asyncio.run(create_beside_a_bystander())
    assert topics_seen_by_bystander == TOPICS_PER_DECISION
    assert [each.id for each in created] == [controller.image.topics[t.name].id for t in REQUEST.topics]


def test_a_reset_ends_the_batches_that_are_left(controller):
    controller.subscribe(lambda delta: controller.note_reset())
    with pytest.raises(MqhostError, match="was reset"):
        asyncio.run(create_in_batches(controller, REQUEST))
    assert len(controller.image.topics) == TOPICS_PER_DECISION


def test_creation_and_failover_take_few_calls_for_each_partition(controller):
    assert calls_per_partition(create_in_batches(controller, REQUEST)) < 100
    assert calls_per_partition(controller.decide(fence, [1], "it died")) < 65
    assert not any(1 in state.isr for _, state in controller.image.partitions())


def test_a_snapshot_is_built_in_slices_while_the_metadata_changes(controller, monkeypatch):
    asyncio.run(create_in_batches(controller, REQUEST))
    image, builder = controller.image, SnapshotBuilder(controller.image)
    monkeypatch.setattr(BrokerConfig, "resolve", resolve := Mock(wraps=BrokerConfig.resolve))

    async def count_turns():
        update, turns = asyncio.create_task(builder.update()), 0
        await asyncio.sleep(0)
        image.apply(image.version + 1, {nodes.TOPICS + "t7": None, nodes.partition_path("t7", 0): None})
        while not update.done():
            turns += 1
            await asyncio.sleep(0)
        return turns

    assert asyncio.run(count_turns()) >= TOPICS / PARTS_PER_TURN
    assert len(builder.topics) == TOPICS
    assert resolve.call_count == 0
    asyncio.run(builder.update())
    assert set(builder.topics) == set(image.topics)
