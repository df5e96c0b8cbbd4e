"""The members and the topology of a streams group, and the records that store them.

As in a consumer group, each member has three records: its metadata, its target and its current assignment.
One more holds the topology. The record of the group epoch also says what that epoch was based on, so that
a new coordinator can tell whether anything has changed since.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from mqhost.coordinator.timers import Timer
from mqhost.groups.group import GroupStore
from mqhost.groups.modern import member_timers
from mqhost.groups.modern.group import ModernGroup
from mqhost.groups.modern.member_timers import Timeout
from mqhost.groups.streams.assignor import Candidate, assign
from mqhost.groups.streams.member import CurrentAssignment, CurrentRecord, Member, MemberMetadata, MemberState
from mqhost.groups.streams.tasks import Duty, Role, Task, read_duties, task_ids
from mqhost.groups.streams.topology import Sizing, Topology
from mqhost.protocol.messages import streams_group_records as stored
from mqhost.protocol.schema import Message

TargetRecord = stored.StreamsGroupTargetAssignmentMemberValue
NOT_VALIDATED = -1


@dataclass(slots=True)
class TopicCreation:
    """How the attempts to create the internal topics are going."""

    is_running: bool = False
    failures: dict[str, str] = field(default_factory=dict)  # Of the last attempt, by topic.


class StreamsMembership(ModernGroup[Member, Duty]):
    """The data of a `StreamsGroup`, on which the other modules of this package work."""

    protocol_type = "streams"

    def __init__(self, store: GroupStore, group_id: str) -> None:
        super().__init__(store, group_id)
        self.topology = Topology(stored.StreamsGroupTopologyValue())
        self.validated_topology_epoch = NOT_VALIDATED  # The topology's epoch, while its topics are all right.
        self.assignment_settings: dict[str, str] = {}

        # Not stored.
        self.sizing: Sizing | None = None  # As of the last heartbeat.
        self.creation = TopicCreation()
        self.endpoints_epoch = 0
        self.shutdown_requester: str | None = None
        self.initial_delay = Timer("initial rebalance delay", group_id)
        # Tallies over all members, so that a heartbeat need not look at other members.
        self.holders: Counter[Duty] = Counter()
        self.holders_in_process: Counter[tuple[str, Duty]] = Counter()

    @property
    def topics(self) -> set[str]:
        return self.topology.topics

    def widths(self, names: Iterable[str]) -> dict[str, int]:
        """The partition counts of those of the topics that exist."""
        known = self.store.image.topics
        return {name: len(known[name].partitions) for name in names if name in known}

    def partitions_of(self, duties: Iterable[Duty], role: Role) -> list[tuple[str, int]]:
        tasks = [duty.task for duty in duties if duty.role is role]
        return self.topology.partitions_of(tasks, self.widths(self.topology.readers))

    # The target assignment

    @property
    def assignor(self) -> str:
        return self.settings.streams_assignor_name

    @property
    def assignment_interval_ms(self) -> int:
        return self.settings.streams_assignment_interval_ms

    def assign(self) -> dict[str, set[Duty]]:
        counts = self.sizing.task_counts if self.sizing and not self.sizing.problem else {}
        tasks = [Task(name, partition) for name, count in counts.items() for partition in range(count)]
        stateful = [t for t in tasks if self.topology.subtopologies[t.subtopology].state_changelog_topics]
        candidates = [
            Candidate(member.id, member.metadata.process_id, member.current.assigned, member.task_offsets)
            for _, member in sorted(self.members.items())
        ]
        return assign(candidates, tasks, stateful, self.settings.streams_num_standby_replicas)

    def has_reached_target(self, member: Member) -> bool:
        return member.current.state is MemberState.STABLE and member.current.epoch == self.assignment_epoch

    # Timeouts

    def resume(self) -> None:
        for member in self.members.values():
            self.extend_session(member)
            self._restart_revocation_timeout(member)

    def extend_session(self, member: Member) -> None:
        member_timers.extend_session(self, member.id, self.settings.streams_session_timeout_ms)

    def _restart_revocation_timeout(self, member: Member) -> None:
        member_timers.cancel(self, member.id, Timeout.REVOKE)
        if member.current.revoking:
            member_timers.start(self, member.id, Timeout.REVOKE, member.metadata.rebalance_timeout_ms)

    # Records

    def write_epoch(self, epoch: int) -> None:
        self.write_basis(epoch, self.topics_hash, self.validated_topology_epoch, self.assignment_settings)

    def write_basis(
        self, epoch: int, topics_hash: int, topology_epoch: int, settings: dict[str, str]
    ) -> None:
        value = stored.StreamsGroupMetadataValue(
            epoch=epoch,
            metadata_hash=topics_hash,
            validated_topology_epoch=topology_epoch,
            last_assignment_configs=[
                stored.LastAssignmentConfig(key=k, value=v) for k, v in settings.items()
            ],
        )
        self.store.write(stored.StreamsGroupMetadataKey(group_id=self.id), value)

    def write_topology(self, topology: Topology) -> None:
        self.store.write(stored.StreamsGroupTopologyKey(group_id=self.id), topology.record)

    def write_assignment_epoch(self, assigned_at_ms: int = 0) -> None:
        value = stored.StreamsGroupTargetAssignmentMetadataValue(
            assignment_epoch=self.epoch, assignment_timestamp=assigned_at_ms
        )
        self.store.write(stored.StreamsGroupTargetAssignmentMetadataKey(group_id=self.id), value)

    def write_metadata(self, member_id: str, metadata: MemberMetadata) -> None:
        self.store.write(
            stored.StreamsGroupMemberMetadataKey(group_id=self.id, member_id=member_id), metadata
        )

    def write_target(self, member_id: str, target: Iterable[Duty]) -> None:
        duties, layout = list(target), stored.StreamsGroupTargetAssignmentMemberValueTaskIds
        value = TargetRecord(
            active_tasks=task_ids(layout, duties, Role.ACTIVE),
            standby_tasks=task_ids(layout, duties, Role.STANDBY),
        )
        key = stored.StreamsGroupTargetAssignmentMemberKey(group_id=self.id, member_id=member_id)
        self.store.write(key, value)

    def write_current(self, member: Member, current: CurrentAssignment) -> None:
        if current != member.current:
            key = stored.StreamsGroupCurrentMemberAssignmentKey(group_id=self.id, member_id=member.id)
            self.store.write(key, current.to_record())
            self._restart_revocation_timeout(member)

    def erase_member(self, member_id: str) -> None:
        member_timers.cancel(self, member_id, *Timeout)
        self.must_revoke_all.discard(member_id)
        for key in self._member_keys(member_id):
            self.store.write(key, None)

    def record_keys(self) -> list[Message]:
        return [
            *(key for member_id in self.members for key in self._member_keys(member_id)),
            stored.StreamsGroupTargetAssignmentMetadataKey(group_id=self.id),
            stored.StreamsGroupTopologyKey(group_id=self.id),
            stored.StreamsGroupMetadataKey(group_id=self.id),
        ]

    def _member_keys(self, member_id: str) -> list[Message]:
        return [
            stored.StreamsGroupCurrentMemberAssignmentKey(group_id=self.id, member_id=member_id),
            stored.StreamsGroupTargetAssignmentMemberKey(group_id=self.id, member_id=member_id),
            stored.StreamsGroupMemberMetadataKey(group_id=self.id, member_id=member_id),
        ]

    def apply(self, key: Message, value: Message | None) -> None:
        match key, value:
            case _, stored.StreamsGroupMetadataValue():
                self.epoch, self.topics_hash = value.epoch, value.metadata_hash
                self.validated_topology_epoch = value.validated_topology_epoch
                self.assignment_settings = {e.key: e.value for e in value.last_assignment_configs or ()}
            case _, stored.StreamsGroupTopologyValue():
                self.topology = Topology(value)
            case _, stored.StreamsGroupTargetAssignmentMetadataValue():
                self.assignment_epoch = value.assignment_epoch
                self.assigned_at_ms = value.assignment_timestamp
            case stored.StreamsGroupMemberMetadataKey(), MemberMetadata():
                self._change(key.member_id, metadata=value)
            case stored.StreamsGroupMemberMetadataKey(), None if key.member_id in self.members:
                self._tally(self.members.pop(key.member_id), -1)
            case stored.StreamsGroupCurrentMemberAssignmentKey(), CurrentRecord():
                self._change(key.member_id, current=CurrentAssignment.from_record(value))
            case stored.StreamsGroupCurrentMemberAssignmentKey(), None if key.member_id in self.members:
                self._change(key.member_id, current=CurrentAssignment())
            case stored.StreamsGroupTargetAssignmentMemberKey(), TargetRecord():
                self.targets[key.member_id] = frozenset(read_duties(value.active_tasks, value.standby_tasks))
            case stored.StreamsGroupTargetAssignmentMemberKey(), None:
                self.targets.pop(key.member_id, None)

    def _change(
        self, member_id: str, metadata: MemberMetadata | None = None, current: CurrentAssignment | None = None
    ) -> None:
        member = self.members.setdefault(member_id, Member(member_id))
        self._tally(member, -1)
        member.metadata, member.current = metadata or member.metadata, current or member.current
        self._tally(member, +1)

    def _tally(self, member: Member, step: int) -> None:
        for duty in member.current.held:
            self.holders[duty] += step
            self.holders_in_process[key := (member.metadata.process_id, duty)] += step
            if not self.holders_in_process[key]:  # Processes come and go, so their ids must not pile up.
                del self.holders_in_process[key]
        if (instance_id := member.metadata.instance_id) is not None:
            if step > 0:
                self.static_members[instance_id] = member.id
            elif self.static_members.get(instance_id) == member.id:
                del self.static_members[instance_id]
