"""One decision of the controller while it is being made: the metadata image, with changes laid over it.

The rules in this package are plain functions that read a `Decision` and add changes and events to it. They
touch no file, socket or clock. `Controller.decide` then stores all the changes in one transaction, so a
whole failover happens entirely or not at all. Kafka calls this a `ControllerResult`.
"""

import random
from collections import Counter
from functools import cached_property, lru_cache
from typing import Any

from mqhost.bus.messages.controller import WriteNodes
from mqhost.config.broker import BrokerConfig
from mqhost.config.topic import TopicConfig
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage, Topic
from mqhost.metadata.nodes import BrokerRegistration, Changes, PartitionState, TopicPartition
from mqhost.observe.events import Event, EventKind

# Nodes are replaced, never changed in place, so partitions in the same state can share one.
_to_node = lru_cache(1024)(PartitionState.to_node)


class Decision:
    def __init__(self, image: MetadataImage, config: BrokerConfig, chance: random.Random) -> None:
        self.image = image
        self.config = config
        self.random = chance
        self.changes: Changes = {}
        self.events: list[Event] = []
        self.brokers = dict(image.brokers)
        # Unfenced and not shutting down. Only these may lead or be in an ISR.
        self.active_brokers = {broker.id for broker in image.brokers.values() if broker.is_active}
        self._partitions: dict[TopicPartition, PartitionState] = {}

    @property
    def version(self) -> int:
        return self.image.version + 1

    def set_broker(self, broker: BrokerRegistration) -> None:
        self.brokers[broker.id] = broker
        (self.active_brokers.add if broker.is_active else self.active_brokers.discard)(broker.id)
        self.changes[f"{nodes.BROKERS}{broker.id}"] = broker.to_node()

    def remove_broker(self, broker_id: int) -> None:
        self.brokers.pop(broker_id, None)
        self.active_brokers.discard(broker_id)
        for prefix in (nodes.BROKERS, nodes.BROKER_CONFIGS, nodes.MEMBERS):
            self.changes[f"{prefix}{broker_id}"] = None

    def partition(self, key: TopicPartition) -> PartitionState | None:
        return self._partitions.get(key) or self.image.partition(*key)

    def partitions(self) -> list[tuple[TopicPartition, PartitionState]]:
        return [(key, self._partitions.get(key, state)) for key, state in self.image.partitions()]

    def set_partition(self, key: TopicPartition, state: PartitionState) -> None:
        if "leaderships" in vars(self):  # Counted only once an election needs it.
            if old := self.partition(key):
                self.leaderships[old.leader] -= 1
            self.leaderships[state.leader] += 1
        self._partitions[key] = state
        self.changes[nodes.partition_path(*key)] = _to_node(state)

    @cached_property
    def leaderships(self) -> Counter[int]:
        """How many partitions each broker leads."""
        return Counter(state.leader for _, state in self.partitions())

    def apply_settings(self) -> list[Topic]:
        """Put the changed settings in force. Return the remaining topics that they may affect."""
        topics = self.image.topics
        names = [
            p.removeprefix(nodes.TOPIC_CONFIGS) for p in self.changes if p.startswith(nodes.TOPIC_CONFIGS)
        ]
        if nodes.CLUSTER_CONFIG in self.changes or nodes.DEFAULT_BROKER_CONFIG in self.changes:
            started_with = self.node(nodes.CLUSTER_CONFIG)
            self.config = BrokerConfig.resolve(
                started_with["settings"],
                brokers=started_with["brokers"],
                timings=started_with["timings"],
                cluster_dynamic=self.node(nodes.DEFAULT_BROKER_CONFIG),
            )
            names = list(topics)
        return [
            topics[name]
            for name in names
            if name in topics and self.node(nodes.TOPICS + name).get("id") == topics[name].id.hex()
        ]

    def node(self, path: str) -> dict[str, Any]:
        """A node as this decision leaves it. Empty if there is none."""
        return self.changes.get(path, self.image.nodes.get(path)) or {}

    def topic_config(self, topic: str) -> TopicConfig:
        return self.config.topic_config(self.node(nodes.TOPIC_CONFIGS + topic))

    def report(self, kind: EventKind, key: TopicPartition, text: str, cause: str) -> None:
        topic, partition = key
        self.events.append(
            Event(kind, f"{topic}-{partition}: {text}", cause, topic=topic, partition=partition)
        )


def write_nodes(decision: Decision, call: WriteNodes) -> bool:
    """Compare and set, as in ZooKeeper. Brokers change settings, ACLs and users this way."""
    if any(decision.image.nodes.get(path) != node for path, node in call.expected.items()):
        return False
    decision.changes |= call.changes
    decision.events += call.events
    return True
