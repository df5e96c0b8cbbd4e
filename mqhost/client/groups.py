"""Consumer groups: their members and lag, and moving, evicting and deleting them."""

import itertools
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import confluent_kafka
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException
from confluent_kafka.admin import ConsumerGroupDescription  # type: ignore[attr-defined]

from mqhost.client import direct, share_groups, streams_groups
from mqhost.client.admin import Admin
from mqhost.client.connection import BROKER_LOST, COORDINATOR_UNSETTLED, library_release, require_release
from mqhost.client.errors import ClientError, explained, failure, not_found
from mqhost.client.lookups import committed_offsets
from mqhost.client.positions import Position, TopicPartition
from mqhost.config.setting import setting_text
from mqhost.observe.snapshot import GroupInfo, MemberInfo, group_offsets, share_offsets
from mqhost.protocol.messages import incremental_alter_configs as alter
from mqhost.protocol.messages.find_coordinator import FindCoordinatorRequest
from mqhost.real_time import real_seconds
from mqhost.text import counted

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_TIMEOUT_SECONDS = 3600  # The most that librdkafka accepts.
_GROUP_RESOURCE, _SET, _DELETE = 32, 0, 1
_STATES = {"PREPARING_REBALANCING": "PreparingRebalance", "COMPLETING_REBALANCING": "CompletingRebalance"}


class _Description(NamedTuple):
    state: str
    type: str
    assignor: str
    members: list[MemberInfo]
    coordinator_id: int
    coordinator: direct.Address


def _follows_coordinator(
    method: "Callable[Concatenate[Groups, P], T]",
) -> "Callable[Concatenate[Groups, P], T]":
    """Retry while a group's coordinator moves, with a new client: librdkafka caches the old coordinator."""

    def retrying(groups: "Groups", /, *arguments: P.args, **options: P.kwargs) -> T:
        deadline = real_seconds() + groups._admin.timeout_seconds
        while True:
            try:
                return method(groups, *arguments, **options)
            except ClientError as error:
                if error.code not in (*COORDINATOR_UNSETTLED, *BROKER_LOST) or real_seconds() > deadline:
                    raise
            time.sleep(0.1)
            groups._admin.reconnect()

    return retrying


class Groups:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin

    def names(self) -> list[str]:
        attempts = itertools.count()

        def look_up(seconds: float) -> list[str]:
            if next(attempts) and library_release() < (2, 10):
                self._admin.reconnect()  # Old releases never forget a broker, and go on asking a dead one.
            listing = self._admin.result(self._admin.client.list_consumer_groups(request_timeout=seconds))
            if listing.errors:
                raise KafkaException(listing.errors[0])
            return sorted({group.group_id for group in listing.valid}.union(self._newer_group_names(seconds)))

        with explained("list the groups of every broker"):
            return self._admin.ask(look_up)

    def _newer_group_names(self, timeout_seconds: float) -> list[str]:
        settings = self._admin.settings
        if not direct.follows(settings):
            return []
        brokers = self._admin.client.list_topics(timeout=timeout_seconds).brokers.values()
        try:
            return [
                name
                for each in brokers
                for name in direct.list_newer_groups(settings, (str(each.host), each.port), timeout_seconds)
            ]
        except ClientError as error:  # As librdkafka would report it, so that it is tried again alike.
            raise KafkaException(KafkaError(getattr(KafkaError, error.code), str(error))) from None

    def describe(self, name: str) -> GroupInfo:
        return self.describe_all([name])[0]

    @_follows_coordinator
    def describe_all(self, names: Sequence[str] | None = None) -> list[GroupInfo]:
        """These groups, each of which must exist, or all that there are."""
        descriptions = {}
        for name in self.names() if names is None else names:
            if (description := self._description(name)) is not None:
                descriptions[name] = description
            elif names is not None:
                raise self._not_found(name)
        members = {name: description.members for name, description in descriptions.items()}
        shared = {name: self._progress(name, d) for name, d in descriptions.items() if d.type == "share"}
        committed = self._committed({name: d for name, d in descriptions.items() if name not in shared})
        wanted = {key for offsets in committed.values() for key in offsets}.union(*shared.values())
        wanted |= {key for group in members.values() for member in group for key in member.assignment}
        online = [key for topic in self._admin.topics().values() for key in topic.online() if key in wanted]
        spans = self._admin.spans(online)
        return [
            GroupInfo(
                name,
                state=each.state,
                type=each.type,
                members=members[name],
                offsets=share_offsets(members[name], shared[name], spans)
                if name in shared
                else group_offsets(members[name], committed[name], spans),
                assignor=each.assignor,
                coordinator=each.coordinator_id,
            )
            for name, each in descriptions.items()
        ]

    @_follows_coordinator
    def committed(self, name: str) -> dict[TopicPartition, int]:
        description = self._description(name)
        if description and description.type == "share":
            return {key: start for key, (start, _) in self._progress(name, description).items() if start >= 0}
        return self._committed({name: description})[name] if description else {}

    @_follows_coordinator
    def seek(self, name: str, offsets: Mapping[TopicPartition, int]) -> None:
        """Commit offsets for a group that has no members, or does not exist yet."""
        description = self._description(name)
        if description is not None and description.members:
            raise ClientError(
                f"Group '{name}' has {counted(len(description.members), 'member')}, and only an empty group "
                "can be moved. Stop its consumers; `mqhost group evict` removes dead ones.",
                "NON_EMPTY_GROUP",
            )
        if description is not None and description.type == "share":
            admin = self._admin
            return share_groups.seek(
                admin.settings, description.coordinator, name, offsets, admin.timeout_seconds
            )
        doing = f"move group '{name}'"
        with explained(doing):
            wanted = [confluent_kafka.TopicPartition(*key, offset) for key, offset in offsets.items()]
            request = ConsumerGroupTopicPartitions(name, wanted)
            moved = self._ask_coordinator(self._admin.client.alter_consumer_group_offsets, request)
            for each in moved.topic_partitions:
                if each.error is not None:
                    raise failure(doing, each.error)

    @_follows_coordinator
    def begin_sharing(self, name: str, keys: Collection[TopicPartition], start: Position) -> None:
        """Give a share group with no members a start in each of these partitions where it has none."""
        description = self._share_description(name)
        if description is not None and description.members:
            return
        stored = self._progress(name, description) if description else {}
        if new := [key for key in keys if stored.get(key, (-1, -1))[0] < 0]:
            try:
                self._seek_share_group(name, self._admin.locate(new, start))
            except ClientError as error:
                if error.code != "NON_EMPTY_GROUP":  # Another member was quicker.
                    raise

    @_follows_coordinator
    def share_starts(self, name: str, keys: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """Offsets before which a share group has finished every record. Any other group has none."""
        description = self._description(name)
        if description is None or description.type != "share":
            return {}
        from mqhost.client.share_state import first_unfinished

        spans = self._admin.spans(list(keys), committed=True)  # First, so that what is read next covers them.
        starts = {}
        for key, (start, lag) in self._progress(name, description).items():
            if key in spans and start >= 0:
                left = first_unfinished(self._admin, name, {key: spans[key].clamp(start)}) if lag else None
                starts[key] = left.offset if left else max(start, spans[key].end)
        return starts

    @_follows_coordinator
    def advance_share_group(self, name: str, starts: Mapping[TopicPartition, int]) -> int:
        """Move a share group forwards only, making it if need be. Returns how many partitions moved."""
        direct.require_following(self._admin.settings, f"move share group '{name}'")
        description = self._share_description(name)
        stored = self._progress(name, description) if description else {}
        if moves := {key: start for key, start in starts.items() if start > stored.get(key, (-1, -1))[0]}:
            self._seek_share_group(name, moves)
        return len(moves)

    def _share_description(self, name: str) -> _Description | None:
        description = self._description(name)
        if description is not None and description.type != "share":
            raise ClientError(
                f"Group '{name}' is a {description.type} group. Give a share group another name."
            )
        return description

    def _seek_share_group(self, name: str, starts: Mapping[TopicPartition, int]) -> None:
        admin, request = self._admin, FindCoordinatorRequest(key=name)
        found = direct.call(admin.settings, admin.broker_addresses()[0], request, 2, admin.timeout_seconds)
        direct.check(f"find the coordinator of group '{name}'", found.error_code)
        share_groups.seek(admin.settings, (found.host, found.port), name, starts, admin.timeout_seconds)

    @_follows_coordinator
    def alter(self, name: str, changes: Mapping[str, object]) -> None:
        """Change these settings, all or none. None brings back the default. The group need not exist."""
        admin, doing = self._admin, f"change the settings of group '{name}'"
        direct.require_following(admin.settings, doing)
        configs = [
            alter.AlterableConfig(name=key, config_operation=_DELETE, value=None)
            if value is None
            else alter.AlterableConfig(name=key, config_operation=_SET, value=setting_text(value))
            for key, value in changes.items()
        ]
        resource = alter.AlterConfigsResource(
            resource_type=_GROUP_RESOURCE, resource_name=name, configs=configs
        )
        request = alter.IncrementalAlterConfigsRequest(resources=[resource])
        reply = direct.call(admin.settings, admin.broker_addresses()[0], request, 1, admin.timeout_seconds)
        direct.check(doing, reply.responses[0].error_code, reply.responses[0].error_message)

    @_follows_coordinator
    def evict(self, name: str, members: Collection[str] = ()) -> list[MemberInfo]:
        """Remove members, named by member, instance or client id, or all. A live one will join again."""
        description = self._description(name)
        if description is None:
            raise self._not_found(name)
        present = description.members
        for wanted in members:
            if not any(wanted in _names(member) for member in present):
                raise ClientError(
                    f"Group '{name}' has no member '{wanted}'. `mqhost group describe` lists its members.",
                    "UNKNOWN_MEMBER_ID",
                )
        chosen = [member for member in present if not members or not _names(member).isdisjoint(members)]
        if description.type in ("share", "streams"):
            settings, member_ids = self._admin.settings, [member.member_id for member in chosen]
            remove = (share_groups if description.type == "share" else streams_groups).remove_members
            remove(settings, description.coordinator, name, member_ids, self._admin.timeout_seconds)
        elif chosen:
            identities = [(member.member_id, member.instance_id) for member in chosen]
            direct.remove_members(self._admin.settings, description.coordinator, name, identities)
        return chosen

    @_follows_coordinator
    def delete(self, name: str) -> None:
        try:
            with explained(f"delete group '{name}'"):
                self._ask_coordinator(self._admin.client.delete_consumer_groups, name)
        except ClientError as error:
            if error.code == "GROUP_ID_NOT_FOUND":
                raise self._not_found(name) from None
            raise

    def _not_found(self, name: str) -> ClientError:
        error = not_found("group", name, self.names())
        if direct.follows(self._admin.settings):
            return error
        return ClientError(f"{error} {direct.UNSEEN_GROUPS}", error.code)

    def _progress(self, name: str, description: _Description) -> dict[TopicPartition, tuple[int, int]]:
        admin = self._admin
        return share_groups.progress(admin.settings, description.coordinator, name, admin.timeout_seconds)

    def _committed(self, descriptions: Mapping[str, _Description]) -> dict[str, dict[TopicPartition, int]]:
        """The admin client can crash on this (see `direct`). The fallback, a consumer per group, is slow."""
        admin = self._admin
        if not direct.follows(admin.settings):
            keys = [
                (topic.name, each.partition) for topic in admin.topics().values() for each in topic.partitions
            ]
            return {
                name: committed_offsets(admin.settings, name, keys) if keys else {} for name in descriptions
            }
        by_coordinator: dict[direct.Address, list[str]] = {}
        for name, each in descriptions.items():
            by_coordinator.setdefault(each.coordinator, []).append(name)
        found: dict[str, dict[TopicPartition, int]] = {}
        for address, names in by_coordinator.items():
            found |= direct.fetch_offsets(admin.settings, address, names, admin.timeout_seconds)
        return found

    def _ask_coordinator(self, method: Callable[..., Mapping[str, Future[Any]]], request: object) -> Any:
        """Enforce the timeout here, and give librdkafka its longest.

        librdkafka aborts the process if a request that it has timed out finds its coordinator afterwards.
        """
        (future,) = method([request], request_timeout=_LONGEST_TIMEOUT_SECONDS).values()
        if not wait([future], self._admin.timeout_seconds).done:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "its coordinator did not answer"))
        return future.result()

    def _description(self, name: str) -> _Description | None:
        try:
            with explained(f"describe group '{name}'"):
                found: ConsumerGroupDescription = self._ask_coordinator(
                    self._admin.client.describe_consumer_groups, name
                )
        except ClientError as error:
            if error.code == "GROUP_ID_NOT_FOUND":
                return None
            raise
        coordinator = found.coordinator.id, (found.coordinator.host, found.coordinator.port)
        if found.state.name != "DEAD":
            state = _STATES.get(found.state.name, found.state.name.title())
            # Releases before 2.10 describe only classic groups, whatever type they report.
            kind = found.type.name.lower() if library_release() >= (2, 10) else "classic"
            return _Description(state, kind, found.partition_assignor, _members(found), *coordinator)
        if direct.follows(self._admin.settings) and (
            newer := self._share_group(name, *coordinator) or self._streams_group(name, *coordinator)
        ):
            return newer
        if library_release() >= (2, 10):
            return None
        if direct.follows(self._admin.settings):
            return self._consumer_group(name, *coordinator)
        if name in self.names():  # Calling it missing would leave its offsets out of an export.
            require_release((2, 10), f"describe group '{name}', which uses the new consumer protocol,")
        return None

    def _share_group(self, name: str, coordinator_id: int, address: direct.Address) -> _Description | None:
        group = share_groups.describe(self._admin.settings, address, name, self._admin.timeout_seconds)
        if group is None:
            return None
        members = share_groups.members(group)
        return _Description(group.group_state, "share", group.assignor_name, members, coordinator_id, address)

    def _streams_group(self, name: str, coordinator_id: int, address: direct.Address) -> _Description | None:
        group = streams_groups.describe(self._admin.settings, address, name, self._admin.timeout_seconds)
        if group is None:
            return None
        counts = {topic.name: len(topic.partitions) for topic in self._admin.topics().values()}
        members = streams_groups.members(group, counts)
        return _Description(
            group.group_state, "streams", group.assignor_name or "", members, coordinator_id, address
        )

    def _consumer_group(self, name: str, coordinator_id: int, address: direct.Address) -> _Description | None:
        """A group of the new protocol, which an old library has reported as dead."""
        group = direct.describe_consumer_group(
            self._admin.settings, address, name, self._admin.timeout_seconds
        )
        if group is None:
            return None
        members = [
            MemberInfo(
                member.member_id,
                member.client_id,
                member.client_host.removeprefix("/"),
                sorted(member.subscribed_topic_names),
                sorted(
                    (topic.topic_name, partition)
                    for topic in member.assignment.topic_partitions
                    for partition in topic.partitions
                ),
                member.instance_id,
            )
            for member in sorted(group.members, key=lambda member: member.member_id)
        ]
        return _Description(
            group.group_state, "consumer", group.assignor_name, members, coordinator_id, address
        )


def _names(member: MemberInfo) -> set[str | None]:
    return {member.member_id, member.instance_id, member.client_id}


def _members(description: ConsumerGroupDescription) -> list[MemberInfo]:
    return [
        MemberInfo(
            member.member_id,
            member.client_id,
            member.host.removeprefix("/"),
            # librdkafka does not pass on a member's subscription, so its assigned topics stand in.
            sorted({each.topic for each in member.assignment.topic_partitions}),
            sorted((each.topic, each.partition) for each in member.assignment.topic_partitions),
            member.group_instance_id,
        )
        for member in sorted(description.members, key=lambda member: member.member_id)
    ]
