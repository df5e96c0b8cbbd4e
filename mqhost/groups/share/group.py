"""The share type of group (KIP-932): the requests that it answers, besides those in `heartbeat.py`."""

from collections.abc import Collection, Iterable, Sequence
from typing import Self

from mqhost.groups.group import Client, Committer, GroupStore
from mqhost.groups.modern import member_timers
from mqhost.groups.modern.group import FIRST_EPOCH, State
from mqhost.groups.modern.partitions import Partition, by_name
from mqhost.groups.share.membership import Member, ShareMembership
from mqhost.observe.events import EventKind
from mqhost.observe.snapshot import MemberInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import share_group_describe as described
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.share_group_records import ShareGroupMetadataKey
from mqhost.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from mqhost.protocol.schema import Message

UNDECIDED_OFFSET = -1  # The partition's leader picks the start offset, by `share.auto.offset.reset`.


class ShareGroup(ShareMembership):
    TYPE = "share"
    COMMITS_OFFSETS = False

    @classmethod
    def replay(cls, store: GroupStore, group_id: str, key: Message, value: Message | None) -> None:
        group = store.groups.get(group_id)
        if not isinstance(group, cls):
            if value is None:  # Compaction has already removed what this tombstone deletes.
                return
            group = store.groups[group_id] = cls(store, group_id)
        if isinstance(key, ShareGroupMetadataKey) and value is None:
            del store.groups[group_id]
        else:
            group.apply(key, value)

    @classmethod
    def find_or_create(cls, store: GroupStore, group_id: str) -> Self:
        if group_id not in store.groups:
            group = store.groups[group_id] = cls(store, group_id)
            group.write_epoch(FIRST_EPOCH)
        return store.group_of_type(group_id, cls)

    @property
    def state(self) -> State:
        return State.STABLE if self.members else State.EMPTY

    def remove_members(self, member_ids: Collection[str], cause: str) -> None:
        """This frees no record. Only a lock's expiry, or the end of a share session, does."""
        for member_id in member_ids:
            member_timers.cancel(self, member_id, member_timers.Timeout.SESSION)
            for key in self.member_keys(member_id):
                self.store.write(key, None)
        self.raise_epoch(cause)
        self.must_review_topics = True
        if self.is_empty:
            self.write_assignment_epoch()
            self.emit(EventKind.GROUP_REBALANCED, "became empty", cause)

    def delete(self) -> None:
        if (
            self.initializing or self.initialized or self.deleting
        ):  # A member came after its state was deleted.
            raise ApiError(ErrorCode.NON_EMPTY_GROUP)
        super().delete()

    # The steps before and after each change of the stored state: see `share/group_state.py`.

    def uninitialized(self) -> list[Partition]:
        """The subscribed partitions that have no state yet."""
        subscribed = ((t, index) for t, count in self.partition_counts().items() for index in range(count))
        return sorted(partition for partition in subscribed if partition not in self.initialized)

    def begin_initializing(self) -> tuple[int, dict[Partition, int]]:
        """Return the state epoch, and the start offsets. All of a partition that was added later is read."""
        known_topic_ids = {topic_id for topic_id, _ in self.initialized}
        start_offsets = {
            partition: 0 if partition[0] in known_topic_ids else UNDECIDED_OFFSET
            for partition in self.uninitialized()
        }
        self._announce(start_offsets)
        return self.epoch, start_offsets

    def begin_reset(self, partitions: Collection[Partition]) -> int:
        self._require_empty()
        self._announce(partitions)
        return self.epoch

    def _announce(self, partitions: Collection[Partition]) -> None:
        deleting = self.deleting - {topic_id for topic_id, _ in partitions}
        self.write_partitions(self.initializing.union(partitions), self.initialized, deleting)

    def finish_initializing(self, partitions: Collection[Partition]) -> None:
        initialized = self.initialized.union(partitions)
        self.write_partitions(self.initializing - initialized, initialized, self.deleting)
        self.must_review_topics = True

    def begin_deleting(self, topic_ids: Collection[bytes] | None) -> set[bytes]:
        """Return those of the topics that may have a state. None stands for all."""
        self._require_empty()
        doomed = {topic_id for topic_id, _ in self.initializing | self.initialized} | self.deleting
        if topic_ids is not None:
            doomed.intersection_update(topic_ids)
        self.write_partitions(
            frozenset(each for each in self.initializing if each[0] not in doomed),
            frozenset(each for each in self.initialized if each[0] not in doomed),
            self.deleting | doomed,
        )
        return doomed

    def finish_deleting(self, topic_ids: set[bytes]) -> None:
        self.write_partitions(self.initializing, self.initialized, self.deleting - topic_ids)

    def _require_empty(self) -> None:
        if self.members:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, f"Share group {self.id} has members: stop them first.")

    # The requests of other types of group

    def join(self, request: JoinGroupRequest, client: Client, ticket: int) -> JoinGroupResponse | None:
        return JoinGroupResponse(
            error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL, member_id=request.member_id
        )

    def sync(self, request: SyncGroupRequest, ticket: int) -> SyncGroupResponse | None:
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)

    def heartbeat(self, request: HeartbeatRequest) -> ErrorCode:
        return ErrorCode.UNKNOWN_MEMBER_ID

    def leave(self, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
        return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)

    def check_commit(self, committer: Committer, partitions: Iterable[Partition]) -> None:
        self.require_offsets()

    def check_fetch(self, member_id: str | None, member_epoch: int) -> None:
        """Anyone may ask, and is told that there are no offsets."""

    def retention_start_ms(self, commit_ms: int) -> None:
        return None

    # Descriptions

    def describe(self) -> described.DescribedGroup:
        def assignment(member: Member) -> described.Assignment:
            image = self.store.image
            topics = [
                described.TopicPartitions(topic_id=image.topics[name].id, topic_name=name, partitions=indexes)
                for name, indexes in by_name(image, member.assigned).items()
            ]
            return described.Assignment(topic_partitions=topics)

        return described.DescribedGroup(
            group_id=self.id,
            group_state=self.state,
            group_epoch=self.epoch,
            assignment_epoch=self.assignment_epoch,
            assignor_name=self.assignor,
            members=[
                described.Member(
                    member_id=member.id,
                    rack_id=member.metadata.rack_id,
                    member_epoch=member.epoch,
                    client_id=member.metadata.client_id,
                    client_host=member.metadata.client_host,
                    subscribed_topic_names=member.metadata.subscribed_topic_names,
                    assignment=assignment(member),
                )
                for member in self.members.values()
            ],
        )

    def member_summaries(self) -> list[MemberInfo]:
        return [self._summary(member) for member in self.members.values()]

    def _summary(self, member: Member) -> MemberInfo:
        assigned = by_name(self.store.image, member.assigned)
        return MemberInfo(
            member.id,
            member.metadata.client_id,
            member.metadata.client_host.removeprefix("/"),
            tuple(member.metadata.subscribed_topic_names),
            tuple(sorted((topic, index) for topic, indexes in assigned.items() for index in indexes)),
        )
