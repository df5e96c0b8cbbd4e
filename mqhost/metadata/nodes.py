"""The nodes of the metadata tree: where each lives and what it holds.

These are stored, so a field may be added only with a default, and none may be renamed.
"""

from typing import Any, NamedTuple

# A node's new value by its path. None deletes the node.
Changes = dict[str, Any]
TopicPartition = tuple[str, int]

NO_LEADER = -1
MAX_PARTITIONS = 10_000  # In the whole cluster. Each replica is a directory and some memory.
OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
SHARE_STATE_TOPIC = "__share_group_state"  # Made on first use.
INTERNAL_TOPICS = (OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC)
SCHEMAS_TOPIC = "_schemas"  # The Schema Registry's. To Kafka it is a topic like any other.

CLUSTER_ID = "/cluster/id"
CLUSTER_CONFIG = "/cluster/config"  # What the cluster was started with.
CONFIG_FILE = "/cluster/config-file"  # A `FileContents`. Missing until an `up` has read a file.
PLACEMENT = "/cluster/placement"  # The i of the next user partition, in (i + j) mod n.
MEMBERS = "/cluster/brokers/"  # Each broker that belongs to the cluster, up or down, and its ports.
SCHEMA_REGISTRY = "/cluster/schema-registry"  # The port that it had last.
TIME_JUMPS = "/cluster/time-jumps/"  # Each a `TimeJump`, numbered from 0.
BROKERS = "/brokers/ids/"
TOPICS = "/brokers/topics/"
TOPIC_CONFIGS = "/config/topics/"
BROKER_CONFIGS = "/config/brokers/"
DEFAULT_BROKER_CONFIG = BROKER_CONFIGS + "<default>"
GROUP_CONFIGS = "/config/groups/"
QUOTAS = "/config/quotas/"  # See `quotas.py`.


def partition_path(topic: str, partition: int) -> str:
    return f"{TOPICS}{topic}/partitions/{partition}/state"


class Endpoint(NamedTuple):
    host: str
    port: int


class BrokerRegistration(NamedTuple):
    """One incarnation (process) of a broker. A fenced broker may neither lead nor be in an ISR."""

    id: int
    epoch: int
    address: str  # On the bus. Each incarnation has a new one.
    listeners: dict[str, Endpoint]  # What clients are told, by listener name.
    fenced: bool = True
    shutting_down: bool = False

    @property
    def is_active(self) -> bool:
        return not self.fenced and not self.shutting_down

    def to_node(self) -> dict[str, Any]:
        return {**self._asdict(), "listeners": {name: e._asdict() for name, e in self.listeners.items()}}

    @classmethod
    def from_node(cls, node: dict[str, Any]) -> "BrokerRegistration":
        return cls(**{**node, "listeners": {name: Endpoint(**e) for name, e in node["listeners"].items()}})


class PartitionState(NamedTuple):
    replicas: tuple[int, ...]  # The first is the preferred leader.
    isr: tuple[int, ...]
    leader: int
    leader_epoch: int = 0  # Moves when the leader changes or a replica is taken away.
    partition_epoch: int = 0  # Moves on every change.
    # Out of the ISR, yet holding every committed record: they left while the high watermark was frozen.
    eligible_leaders: tuple[int, ...] = ()
    # Would be eligible, had they not restarted uncleanly: some of their log may be gone.
    last_known_eligible: tuple[int, ...] = ()
    adding_replicas: tuple[int, ...] = ()
    removing_replicas: tuple[int, ...] = ()

    @property
    def is_moving(self) -> bool:
        return bool(self.adding_replicas or self.removing_replicas)

    @property
    def target_replicas(self) -> tuple[int, ...]:
        """The replicas once the move under way, if any, has ended."""
        return tuple(b for b in self.replicas if b not in self.removing_replicas)

    def to_node(self) -> dict[str, Any]:
        return {name: list(v) if type(v) is tuple else v for name, v in zip(self._fields, self, strict=True)}

    @classmethod
    def from_node(cls, node: dict[str, Any]) -> "PartitionState":
        # Spelt out, which is three times quicker: a failover reads every partition in one turn of the loop.
        return cls(
            tuple(node["replicas"]),
            tuple(node["isr"]),
            node["leader"],
            node["leader_epoch"],
            node["partition_epoch"],
            tuple(node["eligible_leaders"]),
            tuple(node["last_known_eligible"]),
            tuple(node["adding_replicas"]),
            tuple(node["removing_replicas"]),
        )
