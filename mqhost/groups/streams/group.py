"""The streams type of group (KIP-1071): the requests that it answers, besides those in `heartbeat.py`."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.group import Client, Committer, GroupStore
from mqhost.groups.modern.group import State
from mqhost.groups.modern.partitions import Partition
from mqhost.groups.streams.member import Member
from mqhost.groups.streams.membership import StreamsMembership
from mqhost.groups.streams.tasks import Duty, Role, Task, task_ids
from mqhost.groups.streams.topology import converted
from mqhost.observe.events import EventKind
from mqhost.observe.snapshot import MemberInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import streams_group_describe as described
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.streams_group_records import StreamsGroupMetadataKey
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from mqhost.protocol.schema import Message

_MEMBER_EPOCH_COMMIT_VERSION = 9  # The first OffsetCommit that knows member epochs.


class StreamsGroup(StreamsMembership):
    TYPE = "streams"

    @classmethod
    def replay(cls, store: GroupStore, group_id: str, key: Message, value: Message | None) -> None:
        group = store.groups.get(group_id)
        if not isinstance(group, cls):
            if value is None:  # Compaction has already removed what this tombstone deletes.
                return
            group = store.groups[group_id] = cls(store, group_id)
        if isinstance(key, StreamsGroupMetadataKey) and value is None:
            del store.groups[group_id]
        else:
            group.apply(key, value)

    @property
    def state(self) -> State:
        if self.members and self.validated_topology_epoch != self.topology.epoch:
            return State.NOT_READY
        return super().state

    def remove_members(self, member_ids: Collection[str], cause: str) -> None:
        for member_id in member_ids:
            self.erase_member(member_id)
        self.raise_epoch(cause)
        if self.is_empty:
            self.shutdown_requester = None
            self.write_assignment_epoch()
            self.emit(EventKind.GROUP_REBALANCED, "became empty", cause)

    def delete(self) -> None:
        self.store.liveness_timers.cancel(self.initial_delay)  # It would hold up a new group of this id.
        super().delete()

    # The classic protocol. An app moves between the two only by stopping all its instances.

    def join(self, request: JoinGroupRequest, client: Client, ticket: int) -> JoinGroupResponse | None:
        if self.is_empty:
            return ClassicGroup.create_and_join(self.store, request, client, ticket)
        return JoinGroupResponse(
            error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL, member_id=request.member_id
        )

    def sync(self, request: SyncGroupRequest, ticket: int) -> SyncGroupResponse | None:
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)

    def heartbeat(self, request: HeartbeatRequest) -> ErrorCode:
        return ErrorCode.UNKNOWN_MEMBER_ID

    def leave(self, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
        return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)

    # Offsets

    @property
    def knows_subscriptions(self) -> bool:
        return True

    def is_subscribed_to(self, topic: str) -> bool:
        return bool(self.members) and topic in self.topology.readers

    def check_commit(self, committer: Committer, partitions: Iterable[Partition]) -> None:
        member = self.find_member(committer.member_id)
        if committer.version < _MEMBER_EPOCH_COMMIT_VERSION and not committer.is_transactional:
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
        if committer.epoch == member.current.epoch:
            return
        if committer.epoch > member.current.epoch:
            raise ApiError(ErrorCode.STALE_MEMBER_EPOCH)
        # A commit may cross with the heartbeat that raises the epoch. That is harmless for a task
        # that no other member has run since.
        held, known = member.current.held, self.store.image.topics_by_id
        for topic_id, index in partitions:
            reader = self.topology.readers.get(known[topic_id].name) if topic_id in known else None
            since = None if reader is None else held.get(Duty(Role.ACTIVE, Task(reader, index)))
            if since is None or since > committer.epoch:
                raise ApiError(ErrorCode.STALE_MEMBER_EPOCH)

    def check_fetch(self, member_id: str | None, member_epoch: int) -> None:
        if member_id is not None or member_epoch >= 0:
            member = self.find_member(member_id or "")
            if member_epoch != member.current.epoch:
                raise ApiError(ErrorCode.STALE_MEMBER_EPOCH)
            member.needs_offsets_since_ms = None

    def retention_start_ms(self, commit_ms: int) -> int:
        return commit_ms

    # Descriptions

    def describe(self) -> described.DescribedGroup:
        return described.DescribedGroup(
            group_id=self.id,
            group_state=self.state,
            group_epoch=self.epoch,
            assignment_epoch=self.assignment_epoch,
            assignor_name=self.assignor,
            topology=self._described_topology(),
            members=[self._described_member(member) for member in self.members.values()],
        )

    def _described_topology(self) -> described.Topology:
        """Once it is ready, it shows the partition counts that the coordinator chose."""
        widths = self.sizing.internal_widths if self.sizing and not self.sizing.problem else {}
        subtopologies = [converted(s, described.Subtopology) for s in self.topology.subtopologies.values()]
        for each in subtopologies:
            each.source_topics = sorted(each.source_topics)
            each.repartition_sink_topics = sorted(each.repartition_sink_topics)
            for topics in (each.repartition_source_topics, each.state_changelog_topics):
                topics.sort(key=lambda topic: topic.name)
                for topic in topics:
                    topic.partitions = widths.get(topic.name, topic.partitions)
        return described.Topology(epoch=self.topology.epoch, subtopologies=subtopologies)

    def _described_member(self, member: Member) -> described.Member:
        metadata, endpoint = member.metadata, member.metadata.user_endpoint
        return described.Member(
            member_id=member.id,
            member_epoch=member.current.epoch,
            instance_id=metadata.instance_id,
            rack_id=metadata.rack_id,
            client_id=metadata.client_id,
            client_host=metadata.client_host,
            topology_epoch=metadata.topology_epoch,
            process_id=metadata.process_id,
            user_endpoint=converted(endpoint, described.Endpoint) if endpoint else None,
            client_tags=[converted(tag, described.KeyValue) for tag in metadata.client_tags],
            task_offsets=_described_offsets(member.task_offsets),
            task_end_offsets=_described_offsets(member.task_end_offsets),
            assignment=_described_assignment(member.current.assigned),
            target_assignment=_described_assignment(self.target_of(member.id)),
        )

    def member_summaries(self) -> list[MemberInfo]:
        """A member's assignment is shown as the partitions that its active tasks read."""
        return [
            MemberInfo(
                member.id,
                member.metadata.client_id,
                member.metadata.client_host.removeprefix("/"),
                tuple(sorted(self.topology.readers)),
                tuple(self.partitions_of(member.current.held, Role.ACTIVE)),
                member.metadata.instance_id,
            )
            for member in self.members.values()
        ]


def _described_assignment(duties: Collection[Duty]) -> described.Assignment:
    return described.Assignment(
        active_tasks=task_ids(described.TaskIds, duties, Role.ACTIVE),
        standby_tasks=task_ids(described.TaskIds, duties, Role.STANDBY),
    )


def _described_offsets(offsets: Mapping[Task, int]) -> list[described.TaskOffset]:
    return [
        described.TaskOffset(subtopology_id=task.subtopology, partition=task.partition, offset=offset)
        for task, offset in sorted(offsets.items())
    ]
