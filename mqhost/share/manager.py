"""All that one broker does for share groups. Kafka's `SharePartitionManager`, with the share coordinator.

    sessions       the members that fetch from this broker                     sessions.py
    partitions     each group's window on each partition that it leads         partition.py
    coordinator    the stored states that hash to this broker                  coordinator.py
    group_state    changes to those states, for the groups it coordinates      group_state.py

A broker makes its manager when the first share request arrives, or when __share_group_state exists.
"""

import asyncio

from mqhost.bus.messages.share import AppendDeadLetters, GetHighWatermarks, UseShareState
from mqhost.environment import Environment
from mqhost.groups.coordinator import GroupCoordinator
from mqhost.metadata import nodes
from mqhost.metadata.features import FEATURE_LEVELS, feature_level
from mqhost.metadata.image import Delta
from mqhost.observe.findings.archived import Archived
from mqhost.observe.reports import ShareReport
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.replication.manager import ReplicaManager
from mqhost.share.coordinator import ShareCoordinator
from mqhost.share.dead_letters import DeadLetters
from mqhost.share.group_state import GroupState
from mqhost.share.partition import PartitionHost, SharePartition, Write
from mqhost.share.persister import Persister
from mqhost.share.sessions import Partition, ShareSession, ShareSessions
from mqhost.share.summary import summarize
from mqhost.transactions.peers import Peers


class ShareManager:
    def __init__(self, environment: Environment, replicas: ReplicaManager, groups: GroupCoordinator) -> None:
        self.sessions = ShareSessions()
        self.coordinator = ShareCoordinator(environment, replicas)
        self._environment = environment
        self._replicas = replicas
        self._peers = Peers(
            environment,
            {
                UseShareState: self.coordinator.use_state,
                GetHighWatermarks: self.high_watermarks,
                AppendDeadLetters: lambda call: self.dead_letters.append(call),
            },
        )
        self.dead_letters: DeadLetters = DeadLetters(environment, replicas, self._peers)
        self.persister = Persister(environment, self._peers)
        self.group_state = GroupState(environment, groups, self.persister, self._peers)
        self._host = PartitionHost(environment, replicas.alarm, self.persister, self.dead_letters)

    def apply(self, delta: Delta) -> None:
        self.coordinator.apply(delta)
        if delta.touches(FEATURE_LEVELS) and not feature_level(self._environment.image, "share.version"):
            for session in self.sessions.all():
                self.close_session(session)
        if delta.touches(nodes.BROKERS):
            self._peers.on_brokers_changed()
        if any(topic.name == nodes.SHARE_STATE_TOPIC for topic in delta.deleted_topics):  # As in a reset.
            self._host.archived.clear()
            for group_id in list(self._host.partitions):
                self._drop_partitions(group_id)

    def find_partition(self, group_id: str, partition: Partition) -> SharePartition | None:
        return self._host.partitions.get(group_id, {}).get(partition)

    def load_partition(self, group_id: str, topic: str, partition: int) -> SharePartition:
        """A new one is not ready at once, and tells its watchers when it is."""
        replica = self._replicas.find_leader(topic, partition)
        return self.find_partition(group_id, replica.link_key) or SharePartition(
            self._host, group_id, replica
        )

    def close_session(self, session: ShareSession) -> list[Write]:
        """Release what the member holds in the session's partitions."""
        if not session.is_open:
            return []
        self.sessions.remove(session)
        partitions = (self.find_partition(session.group_id, key) for key in session.partitions)
        return [write for each in partitions if each and (write := each.release_all(session.member_id))]

    def expire_locks(self, group_id: str, member_id: str) -> None:
        for partition in self._host.partitions.get(group_id, {}).values():
            partition.expire_locks(member_id)

    def on_connection_closed(self, connection: object, group_id: str) -> None:
        for session in self.sessions.of_group(group_id):
            if session.connection is connection:
                self.close_session(session)
        if not self.sessions.of_group(group_id):
            self._environment.tasks.spawn(self._drop_when_stored(group_id))

    async def _drop_when_stored(self, group_id: str) -> None:
        """Keep no copy for a group that has gone, since an operator may now reset or delete its state."""
        while not self.sessions.of_group(group_id):
            partitions = self._host.partitions.get(group_id, {}).values()
            if not (writes := [write for each in partitions for write in each.writes]):
                return self._drop_partitions(group_id)
            await asyncio.wait(writes)

    def _drop_partitions(self, group_id: str) -> None:
        for partition in list(self._host.partitions.get(group_id, {}).values()):
            partition.close(ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER))

    async def high_watermarks(self, call: GetHighWatermarks) -> list[int]:
        replicas = (self._replicas.replicas.get(key) for key in call.partitions)
        return [replica.log.high_watermark if replica and replica.leader else -1 for replica in replicas]

    def summaries(self) -> list[ShareReport]:
        """The states that this broker stores, and the share-partitions that it leads for a reading group."""
        topics = self._environment.image.topics_by_id
        stored = [
            ShareReport(
                group_id, topics[t].name, index, state.start_offset, max(0, state.finished_count), None
            )
            for shard in self.coordinator.runtime.loaded_shards()
            for (group_id, t, index), state in shard.state.states.items()
            if t in topics
        ]
        return stored + [
            summarize(each.group_id, each.replica.key, each.window)
            for of_group in self._host.partitions.values()
            for each in of_group.values()
            if each.window
        ]

    def last_archived(self) -> list[Archived]:
        """The records that most recently ran out of deliveries on this broker, oldest first."""
        return list(self._host.archived)
