"""One decision of the controller while it is being made: the image, with changes laid over it.

Deciding touches no file, socket or clock. The changes are then stored in one transaction,
applied and announced, so a whole failover happens entirely or not at all.
"""

from collections import Counter
from functools import cached_property
from typing import Any

from mqhost.config.broker import BrokerConfig
from mqhost.config.topic import TopicConfig
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage, Topic
from mqhost.metadata.nodes import BrokerRegistration, Changes, PartitionState, TopicPartition
from mqhost.observe.events import Event, EventKind


class Draft:
    def __init__(self, image: MetadataImage, config: BrokerConfig) -> None:
        self.image = image
        self.config = config
        self.changes: Changes = {}
        self.events: list[Event] = []
        self.brokers = dict(image.brokers)
        self._partitions: dict[TopicPartition, PartitionState] = {}

    @property
    def version(self) -> int:
        return self.image.version + 1

    def is_active(self, broker_id: int) -> bool:
        return broker_id in self.brokers and self.brokers[broker_id].is_active

    def set_broker(self, broker: BrokerRegistration) -> None:
        self.brokers[broker.id] = broker
        self.changes[f"{nodes.BROKERS}{broker.id}"] = broker.to_node()

    def partition(self, key: TopicPartition) -> PartitionState | None:
        return self._partitions.get(key) or self.image.partition(*key)

    def partitions(self) -> list[tuple[TopicPartition, PartitionState]]:
        return [(key, self._partitions.get(key, state)) for key, state in self.image.partitions()]

    def set_partition(self, key: TopicPartition, state: PartitionState) -> None:
        if "leaderships" in vars(self):
            if old := self.partition(key):
                self.leaderships[old.leader] -= 1
            self.leaderships[state.leader] += 1
        self._partitions[key] = state
        self.changes[nodes.partition_path(*key)] = state.to_node()

    @cached_property
    def leaderships(self) -> Counter[int]:
        return Counter(state.leader for _, state in self.partitions())

    def take_up_settings(self) -> list[Topic]:
        """Put the changed settings in force. Return the topics, deleted ones aside, that they may bear on."""
        topics = self.image.topics
        names = [
            p.removeprefix(nodes.TOPIC_CONFIGS) for p in self.changes if p.startswith(nodes.TOPIC_CONFIGS)
        ]
        if nodes.CLUSTER_CONFIG in self.changes or nodes.DEFAULT_BROKER_CONFIG in self.changes:
            started_with = self._node(nodes.CLUSTER_CONFIG)
            self.config = BrokerConfig.resolve(
                started_with["settings"],
                brokers=started_with["brokers"],
                timings=started_with["timings"],
                cluster_dynamic=self._node(nodes.DEFAULT_BROKER_CONFIG),
            )
            names = list(topics)
        return [
            topics[name]
            for name in names
            if name in topics and self._node(nodes.TOPICS + name).get("id") == topics[name].id.hex()
        ]

    def _node(self, path: str) -> dict[str, Any]:
        return self.changes.get(path, self.image.nodes.get(path)) or {}

    def topic_config(self, topic: str) -> TopicConfig:
        return self.config.topic_config(self._node(nodes.TOPIC_CONFIGS + topic))

    def report(self, kind: EventKind, key: TopicPartition, text: str, cause: str) -> None:
        topic, partition = key
        self.events.append(
            Event(kind, f"{topic}-{partition}: {text}", cause, topic=topic, partition=partition)
        )
