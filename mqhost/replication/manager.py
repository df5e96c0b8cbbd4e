"""All the replicas that one broker holds, kept in step with the metadata. Kafka's `ReplicaManager`.

The controller sends a broker no orders. It publishes each partition's replicas, leader and ISR, and this
class makes the broker match: it creates a log, makes it lead or follow, or deletes it.

One decision of the controller can touch 10,000 partitions, as when a topic is created or a broker fails.
Making that many directories takes seconds. Done in one turn of the event loop, it would hold up every client
and every heartbeat, and the controller would fence a healthy broker. So the metadata image changes at once,
and the replicas follow a few in each turn. Until its turn, a replica acts on its old state, like one whose
broker has not heard the news, which leader epochs make safe. A replica that is not made yet answers
NOT_LEADER_OR_FOLLOWER, and clients retry.

Invariant: an update brings a replica to the newest image, not to that of the change that asked for it.
Updates may therefore run in any order, and a small change never waits behind a large one.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

from mqhost.disk.damage import DamagedLogError
from mqhost.disk.log import Log
from mqhost.disk.log_manager import LogManager
from mqhost.environment import Environment
from mqhost.metadata import nodes
from mqhost.metadata.image import Delta
from mqhost.metadata.nodes import TopicPartition
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication.links.protocol import LinkKey, LinkTransport
from mqhost.replication.links.table import Links
from mqhost.replication.mending import Mender
from mqhost.replication.replica import Replica, ReplicaHost

MAX_PARTITIONS_AT_ONCE = 128  # A change up to this size is applied whole, in the turn in which it arrives.
PARTITIONS_PER_TURN = 16  # Few, because a replicated write takes several turns on each of its brokers.


class ReplicaManager:
    def __init__(
        self, environment: Environment, logs: LogManager, transport: LinkTransport, address: str
    ) -> None:
        self.replicas: dict[TopicPartition, Replica] = {}
        self._environment = environment
        self._logs = logs
        self._host = ReplicaHost(environment, logs)
        self._by_link_key: dict[LinkKey, Replica] = {}
        self._unmade: dict[TopicPartition, None] = {}  # Assigned here, but damaged, or the disk had no room.
        # Replicas of deleted topics. No request finds them, and each is removed when its turn comes.
        self._deleted: dict[TopicPartition, Replica] = {}
        self.changed = self._host.changed
        self.alarm = self._host.alarm
        self.links = Links(self._host, self._by_link_key, transport, address)
        self.mender = Mender(self._host, self._by_link_key)

    def find(self, topic: str, partition: int) -> Replica:
        if replica := self.replicas.get((topic, partition)):
            return replica
        if (topic, partition) in self._unmade:
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR)
        if self._environment.image.partition(topic, partition):
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

    def find_leader(self, topic: str, partition: int) -> Replica:
        replica = self.find(topic, partition)
        replica.require_leader()
        return replica

    def of_topic(self, name: str) -> list[Replica]:
        topic = self._environment.image.topics.get(name)
        partitions = topic.partitions if topic else {}
        return [self.replicas[name, index] for index in partitions if (name, index) in self.replicas]

    def begin_change(self, delta: Delta) -> list[list[TopicPartition]]:
        """Hide the replicas of deleted topics. Return the partitions to `update` in each turn of the loop."""
        touched: dict[TopicPartition, None] = {}
        for topic in delta.deleted_topics:
            for index in topic.partitions:
                key = (topic.name, index)
                self._unmade.pop(key, None)
                if replica := self.replicas.pop(key, None):
                    self._deleted[key] = replica
                    touched[key] = None
                elif key in self._logs.unopened:
                    touched[key] = None
        touched |= dict.fromkeys(delta.partitions)
        if any(map(delta.touches, (nodes.BROKERS, nodes.BROKER_CONFIGS, nodes.CLUSTER_CONFIG))):
            touched |= dict.fromkeys(self.replicas)
        for path in delta.paths:
            if path.startswith(nodes.TOPIC_CONFIGS):
                touched |= {r.key: None for r in self.of_topic(path.removeprefix(nodes.TOPIC_CONFIGS))}
        return _portions(touched)

    def update(self, keys: Iterable[TopicPartition]) -> None:
        """Bring these partitions' replicas in line with the newest metadata."""
        updated = [replica.link_key for key in keys if (replica := self._update(key))]
        self.links.on_replicas_updated(updated)

    def delete_strays(self) -> None:
        """Remove the logs of partitions that were deleted or moved away while this broker was down."""
        for key, log in list(self._logs.logs.items()):
            if key not in self.replicas:
                self._logs.delete(log)
        for key in list(self._logs.unopened):
            if self._assigned_state(key) is None:
                self._logs.delete_unopened(key)

    def on_tick(self) -> list[TopicPartition]:
        """Check ISRs, and retry what failed. If the disk has room again, return partitions to `update`."""
        now_ms = self._environment.clock.liveness.now_ms()
        for replica in list(self._host.isr_checks_due):
            replica.check_isr(now_ms)
        self.mender.on_tick()
        # Try to make only a few replicas, to see if the disk has room. Those that fail go to the back.
        tried = list(islice(self._unmade, PARTITIONS_PER_TURN))
        if tried:
            self.update(tried)
        made = [key for key in tried if key in self.replicas]
        return [*made, *self._unmade] if made else []

    def resign_all(self) -> None:
        self.links.set_cut(True)
        self._unmade.clear()
        for replica in self._by_link_key.values():
            replica.resign(ErrorCode.NOT_LEADER_OR_FOLLOWER)

    def _assigned_state(self, key: TopicPartition) -> nodes.PartitionState | None:
        """The partition's state, if it exists and this broker is one of its replicas."""
        state = self._environment.image.partition(*key)
        return state if state and self._environment.broker_id in state.replicas else None

    def _update(self, key: TopicPartition) -> Replica | None:
        self._unmade.pop(key, None)
        # This comes first, because a new topic of the same name needs the directory.
        if deleted := self._deleted.pop(key, None):
            self._remove(deleted, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        name, index = key
        if (state := self._assigned_state(key)) is None:
            if moved := self.replicas.pop(key, None):
                self._remove(moved, ErrorCode.NOT_LEADER_OR_FOLLOWER)
            with suppress(OSError):  # If this fails, `delete_strays` removes it at the next start.
                self._logs.delete_unopened(key)
            return None
        topic_id = self._environment.image.topics[name].id
        self.mender.on_metadata(key, topic_id, state)
        config = self._environment.topic_config(name)
        replica = self.replicas.get(key)
        if replica is None:
            try:
                log = self._logs.create(name, index, topic_id, config)
            except OSError as error:
                self._unmade[key] = None
                if isinstance(error, DamagedLogError):
                    self.mender.on_unopened(key, topic_id, error)
                else:
                    self.alarm.report(key, error, "create")
                return None
            replica = self.replicas[key] = Replica(self._host, log, state)
            self._by_link_key[replica.link_key] = replica
        elif replica.log.config is not config:
            replica.log.configure(config)
        replica.on_metadata(state)
        self.links.route(replica)
        return replica

    def _remove(self, replica: Replica, reason: ErrorCode) -> None:
        del self._by_link_key[replica.link_key]
        self.links.route(replica)
        replica.resign(reason)
        with suppress(OSError):  # If this fails, `delete_strays` removes it at the next start.
            self._logs.delete(replica.log)

    def on_log_start_moved(self, log: Log) -> None:
        if replica := self.replicas.get((log.topic, log.partition)):
            replica.announce()
            self.links.fetch_again(replica)


def _portions(keys: Collection[TopicPartition]) -> list[list[TopicPartition]]:
    """The partitions to update in each turn. There is always a first portion, though it may be empty."""
    if len(keys) <= MAX_PARTITIONS_AT_ONCE:
        return [list(keys)]
    # Coordinators first, then small topics, so that one huge topic does not delay their failover.
    sizes = Counter(topic for topic, _ in keys)
    ordered = sorted(keys, key=lambda key: 0 if key[0] in nodes.INTERNAL_TOPICS else sizes[key[0]])
    starts = range(0, len(ordered), PARTITIONS_PER_TURN)
    return [ordered[start : start + PARTITIONS_PER_TURN] for start in starts]
