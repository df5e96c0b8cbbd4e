"""The classic type of group: the requests that it answers. `rebalance.py` explains the protocol."""

from collections.abc import Iterable, Sequence

from mqhost.groups.classic import join, rebalance
from mqhost.groups.classic.membership import ClassicMembership, Member, State
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE, read_assignment, read_subscribed_topics
from mqhost.groups.group import Client, Committer, GroupStore
from mqhost.observe.snapshot import MemberInfo
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.describe_groups import DescribedGroup, DescribedGroupMember
from mqhost.protocol.messages.group_records import GroupMetadataValue
from mqhost.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from mqhost.protocol.messages.leave_group import MemberIdentity


class ClassicGroup(ClassicMembership):
    TYPE = "classic"

    @classmethod
    def replay(cls, store: GroupStore, group_id: str, record: GroupMetadataValue | None) -> None:
        group = store.groups.get(group_id)
        if record is None:
            if isinstance(group, cls):
                del store.groups[group_id]
        # Keep a live group that wrote this record: it also knows whose requests are parked.
        elif not (isinstance(group, cls) and group.to_record() == record):
            store.groups[group_id] = loaded = cls(store, group_id)
            loaded.load(record)

    @classmethod
    def create_and_join(
        cls, store: GroupStore, request: JoinGroupRequest, client: Client, ticket: int
    ) -> JoinGroupResponse | None:
        """The first JoinGroup makes the group. It replaces an empty group of another type."""
        if request.member_id:
            return JoinGroupResponse(error_code=ErrorCode.UNKNOWN_MEMBER_ID, member_id=request.member_id)
        if replaced := store.groups.get(request.group_id):
            replaced.delete()
        store.groups[request.group_id] = group = cls(store, request.group_id)
        group.save()
        return group.join(request, client, ticket)

    def resume(self) -> None:
        for member in self.members.values():
            rebalance.extend_session(self, member)
        if len(self.members) > self.store.config.group_max_size:
            rebalance.request_rebalance(self, "it has more members than group.max.size allows")

    def on_topics_changed(self) -> None:
        """Nothing to do: the group's leader watches the topics, and rejoins when they change."""

    join = join.join
    sync = rebalance.sync
    heartbeat = rebalance.heartbeat

    def leave(self, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
        outcomes = []
        cause = ""
        for leaver in leavers:
            try:
                cause = self._remove_leaver(leaver)
                outcomes.append(ErrorCode.NONE)
            except ApiError as error:
                outcomes.append(error.code)
        if cause and not self.is_empty:
            rebalance.request_rebalance(self, cause)
        return outcomes

    def _remove_leaver(self, leaver: MemberIdentity) -> str:
        """Return the cause of the rebalance that follows."""
        member_id, instance_id = leaver.member_id, leaver.group_instance_id
        if member_id in self.pending_ids:
            self.pending_ids.remove(member_id)
            return "a member left before it had joined"
        if not member_id and instance_id is not None:  # Admin tools know only the instance id.
            member_id = self.static_members.get(instance_id, "")
        member = self.find_member(member_id, instance_id)
        rebalance.remove_member(self, member)
        return f"a member left ({leaver.reason or f'client {member.client_id!r}'})"

    def check_commit(self, committer: Committer, partitions: Iterable[tuple[bytes, int]]) -> None:
        member = self.member_of_generation(committer.member_id, committer.instance_id, committer.epoch)
        if not committer.is_transactional:
            if self.state is State.COMPLETING:  # It has the new generation, but not yet its partitions.
                raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
            rebalance.extend_session(self, member)  # A commit counts as a heartbeat.

    def check_fetch(self, member_id: str | None, member_epoch: int) -> None:
        """Anyone may fetch a classic group's offsets."""

    @property
    def assignor(self) -> str:
        """Empty during a rebalance, which may choose another."""
        return (self.protocol or "") if self.state is State.STABLE else ""

    def describe(self) -> DescribedGroup:
        is_stable = self.state is State.STABLE
        return DescribedGroup(
            group_id=self.id,
            group_state=self.state,
            protocol_type=self.protocol_type,
            protocol_data=self.assignor,
            members=[
                DescribedGroupMember(
                    member_id=member.id,
                    group_instance_id=member.instance_id,
                    client_id=member.client_id,
                    client_host=member.client_host,
                    member_metadata=self.metadata_of(member) if is_stable else b"",
                    member_assignment=member.assignment,
                )
                for member in self.members.values()
            ],
        )

    def member_summaries(self) -> list[MemberInfo]:
        return [self._summary(member) for member in self.members.values()]

    def _summary(self, member: Member) -> MemberInfo:
        is_readable = self.protocol_type == CONSUMER_PROTOCOL_TYPE
        topics = read_subscribed_topics(self.subscription_of(member)) if is_readable else None
        assignment = read_assignment(member.assignment) if is_readable else None
        assigned = assignment.assigned_partitions if assignment else ()
        return MemberInfo(
            member.id,
            member.client_id,
            member.client_host.removeprefix("/"),
            tuple(sorted(topics or ())),
            tuple(sorted((topic.topic, index) for topic in assigned for index in topic.partitions)),
            member.instance_id,
        )
