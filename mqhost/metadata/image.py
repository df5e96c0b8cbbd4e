"""The metadata image: one process's copy of the cluster's metadata, at one version (KIP-631).

The metadata is a tree of JSON nodes (`nodes.py`), and the image adds typed views of its brokers and topics.
The controller numbers its decisions, and each broker applies them to an image of its own. So a broker
answers a client's Metadata request without asking anyone, though its answer may be a moment old.

Example: a broker at version 41 gets the changes of version 42, and applies them. If it then gets version
44, it has missed one, and asks for a full copy. Either way, `apply` returns a `Delta` that says what
changed, so that the broker visits only those partitions.

Invariant: an image changes only by the next decision or by a full copy, so two images with the same
version are equal.
"""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

from mqhost.config.broker import BrokerConfig, with_oauthbearer
from mqhost.metadata import nodes
from mqhost.metadata.nodes import BrokerRegistration, Changes, PartitionState, TopicPartition


class Topic(NamedTuple):
    name: str
    id: bytes
    partitions: dict[int, PartitionState]  # In order, from 0.

    @property
    def is_internal(self) -> bool:
        return self.name in nodes.INTERNAL_TOPICS


class Delta(NamedTuple):
    """What one step changed. A topic that was deleted and made again appears as both."""

    paths: list[str]
    partitions: list[TopicPartition]
    resized_topics: list[Topic]  # New ones too.
    deleted_topics: list[Topic]

    def touches(self, prefix: str) -> bool:
        return any(map(str.startswith, self.paths, repeat(prefix)))


class MetadataImage:
    def __init__(self) -> None:
        self.version = 0
        self.nodes: dict[str, Any] = {}
        self.brokers: dict[int, BrokerRegistration] = {}
        self.topics: dict[str, Topic] = {}
        self.topics_by_id: dict[bytes, Topic] = {}
        self._racks: dict[int, str | None] = {}
        self._configs: dict[int | None, BrokerConfig] = {}  # Kept, as each takes a hundred look-ups.

    @property
    def cluster_id(self) -> str:
        cluster_id: str = self.nodes[nodes.CLUSTER_ID]["id"]
        return cluster_id

    def children(self, prefix: str) -> dict[str, Any]:
        """The nodes under a prefix, by the rest of their paths. This scans the tree."""
        found = ((path, node) for path, node in self.nodes.items() if path.startswith(prefix))
        return {path.removeprefix(prefix): node for path, node in sorted(found)}

    def settings(self, path: str) -> dict[str, str]:
        overrides: dict[str, str] = self.nodes.get(path, {})
        return overrides

    def broker_config(self, broker_id: int | None = None) -> BrokerConfig:
        """One broker's settings, or with no id those that the whole cluster shares."""
        if broker_id not in self._configs:
            started_with = self.nodes[nodes.CLUSTER_CONFIG]
            settings = started_with["settings"]
            if broker_id is not None and started_with.get("racks"):
                settings = settings | {"broker.rack": self.rack_of(broker_id) or ""}
            self._configs[broker_id] = BrokerConfig.resolve(
                with_oauthbearer(settings) if started_with.get("oauth") else settings,
                brokers=started_with["brokers"],
                timings=started_with["timings"],
                cluster_dynamic=self.settings(nodes.DEFAULT_BROKER_CONFIG),
                broker_dynamic=self.settings(f"{nodes.BROKER_CONFIGS}{broker_id}"),
            )
        return self._configs[broker_id]

    def rack_of(self, broker_id: int) -> str | None:
        """Brokers take the racks in turn: by id, or in the order of the file that gave their ids."""
        if broker_id not in self._racks:
            started_with = self.nodes.get(nodes.CLUSTER_CONFIG, {})
            has_one_rack = "broker.rack" in started_with.get("settings", ())
            racks = started_with.get("racks") or [self.broker_config().broker_rack if has_one_rack else ""]
            described = [each["id"] for each in started_with.get("broker_ports", ())]
            turn = described.index(broker_id) if broker_id in described else broker_id - 1
            self._racks[broker_id] = racks[turn % len(racks)].strip() or None
        return self._racks[broker_id]

    def partition(self, topic: str, partition: int) -> PartitionState | None:
        found = self.topics.get(topic)
        return found.partitions.get(partition) if found else None

    def partitions(self) -> Iterator[tuple[TopicPartition, PartitionState]]:
        for topic in self.topics.values():
            for index, state in topic.partitions.items():
                yield (topic.name, index), state

    def unfenced_brokers(self) -> list[BrokerRegistration]:
        return [broker for _, broker in sorted(self.brokers.items()) if not broker.fenced]

    def changes_to(self, tree: dict[str, Any]) -> Changes:
        """The changes that turn this image into a full copy of another."""
        removed = {path: None for path in self.nodes if path not in tree}
        return removed | {path: node for path, node in tree.items() if self.nodes.get(path) != node}

    def apply(self, version: int, changes: Changes) -> Delta:
        self.version = version
        for path, node in changes.items():
            if node is None:
                self.nodes.pop(path, None)
            else:
                self.nodes[path] = node
        delta = Delta(list(changes), [], [], [])
        changed: dict[TopicPartition, None] = {}
        for path, node in changes.items():
            if path.startswith(nodes.BROKERS):
                self._apply_broker(int(path.removeprefix(nodes.BROKERS)), node)
            elif path.startswith(nodes.TOPICS):
                name, *below = path.removeprefix(nodes.TOPICS).split("/")
                if not below:
                    changed.update({(name, index): None for index in self._apply_topic(name, node, delta)})
                elif node is not None:
                    changed[name, int(below[1])] = None
            elif path.startswith((nodes.CLUSTER_CONFIG, nodes.BROKER_CONFIGS)):
                self._configs.clear()
                self._racks.clear()
        for name, index in sorted(changed):
            state = PartitionState.from_node(self.nodes[nodes.partition_path(name, index)])
            self.topics[name].partitions[index] = state
            delta.partitions.append((name, index))
        return delta

    def _apply_broker(self, broker_id: int, node: Any) -> None:
        if node is None:
            self.brokers.pop(broker_id, None)
        else:
            self.brokers[broker_id] = BrokerRegistration.from_node(node)

    def _apply_topic(self, name: str, node: Any, delta: Delta) -> range:
        """Return the partitions that the topic gained."""
        topic = self.topics.get(name)
        if topic and (node is None or node["id"] != topic.id.hex()):
            del self.topics[name], self.topics_by_id[topic.id]
            delta.deleted_topics.append(topic)
            topic = None
        if node is None:
            return range(0)
        if topic is None:
            topic = Topic(name, bytes.fromhex(node["id"]), {})
            self.topics[name] = self.topics_by_id[topic.id] = topic
        delta.resized_topics.append(topic)
        return range(len(topic.partitions), node["partitions"])
