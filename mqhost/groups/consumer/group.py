"""The consumer type of group (KIP-848): the requests that it answers, besides those in `heartbeat.py`."""

from collections.abc import Collection, Iterable

from mqhost.groups.classic.group import ClassicGroup
from mqhost.groups.consumer import classic_members, patterns
from mqhost.groups.consumer.member import Member
from mqhost.groups.consumer.membership import ConsumerMembership
from mqhost.groups.consumer.migration import downgrade, may_downgrade
from mqhost.groups.group import Client, Committer, GroupStore
from mqhost.groups.modern.partitions import Partition, by_name
from mqhost.observe.events import EventKind
from mqhost.observe.snapshot import MemberInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import consumer_group_describe as described
from mqhost.protocol.messages.group_records import ConsumerGroupMetadataKey
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.schema import Message

_MEMBER_EPOCH_COMMIT_VERSION = 9  # The first OffsetCommit that knows member epochs.
_CLASSIC_MEMBER, _CONSUMER_MEMBER = 0, 1


class ConsumerGroup(ConsumerMembership):
    TYPE = "consumer"

    @classmethod
    def replay(cls, store: GroupStore, group_id: str, key: Message, value: Message | None) -> None:
        group = store.groups.get(group_id)
        if not isinstance(group, cls):
            if value is None:  # Compaction has already removed what this tombstone deletes.
                return
            group = store.groups[group_id] = cls(store, group_id)
        if isinstance(key, ConsumerGroupMetadataKey) and value is None:
            del store.groups[group_id]
        else:
            group.apply(key, value)

    def remove_members(self, member_ids: Collection[str], cause: str) -> None:
        for member_id in member_ids:
            pattern = self.members[member_id].metadata.subscribed_topic_regex
            self.erase_member(member_id)
            patterns.forget_if_unused(self, pattern)
        if may_downgrade(self):
            downgrade(self, self.epoch, cause)
            return
        self.raise_epoch(cause)
        if self.is_empty:
            self.write_assignment_epoch()
            self.emit(EventKind.GROUP_REBALANCED, "became empty", cause)

    def join(self, request: JoinGroupRequest, client: Client, ticket: int) -> JoinGroupResponse | None:
        if self.is_empty:
            return ClassicGroup.create_and_join(self.store, request, client, ticket)
        return classic_members.join(self, request, client)

    sync = classic_members.sync
    heartbeat = classic_members.heartbeat
    leave = classic_members.leave

    def check_commit(self, committer: Committer, partitions: Iterable[Partition]) -> None:
        member = self.find_member(committer.member_id)
        is_too_old = committer.version < _MEMBER_EPOCH_COMMIT_VERSION and not committer.is_transactional
        if is_too_old and not member.is_classic:
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
        if committer.epoch == member.current.epoch:
            return
        # A commit may cross with the heartbeat that raises the epoch. That is harmless for a partition
        # that no other member has had since.
        held = member.current.held
        if committer.epoch > member.current.epoch or not all(
            partition in held and held[partition] <= committer.epoch for partition in partitions
        ):
            raise _wrong_epoch(member)

    def check_fetch(self, member_id: str | None, member_epoch: int) -> None:
        if member_id is not None or member_epoch >= 0:
            member = self.find_member(member_id or "")
            if member_epoch != member.current.epoch:
                raise _wrong_epoch(member)
            member.needs_offsets_since_ms = None

    def retention_start_ms(self, commit_ms: int) -> int:
        return commit_ms

    def describe(self) -> described.DescribedGroup:
        def listed(partitions: Iterable[Partition]) -> described.Assignment:
            topics = [
                described.TopicPartitions(
                    topic_id=self.store.image.topics[name].id, topic_name=name, partitions=indexes
                )
                for name, indexes in by_name(self.store.image, partitions).items()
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
                    instance_id=member.metadata.instance_id,
                    rack_id=member.metadata.rack_id,
                    member_epoch=member.current.epoch,
                    client_id=member.metadata.client_id,
                    client_host=member.metadata.client_host,
                    subscribed_topic_names=member.metadata.subscribed_topic_names,
                    subscribed_topic_regex=member.metadata.subscribed_topic_regex,
                    assignment=listed(member.current.held),
                    target_assignment=listed(self.target_of(member.id)),
                    member_type=_CLASSIC_MEMBER if member.is_classic else _CONSUMER_MEMBER,
                )
                for member in self.members.values()
            ],
        )

    def member_summaries(self) -> list[MemberInfo]:
        return [self._summary(member) for member in self.members.values()]

    def _summary(self, member: Member) -> MemberInfo:
        assigned = by_name(self.store.image, member.current.held)
        return MemberInfo(
            member.id,
            member.metadata.client_id,
            member.metadata.client_host.removeprefix("/"),
            tuple(sorted(self.topics_of(member))),
            tuple(sorted((topic, index) for topic, indexes in assigned.items() for index in indexes)),
            member.metadata.instance_id,
        )


def _wrong_epoch(member: Member) -> ApiError:
    return ApiError(ErrorCode.ILLEGAL_GENERATION if member.is_classic else ErrorCode.STALE_MEMBER_EPOCH)
