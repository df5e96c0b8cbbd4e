"""Who is in a classic group, which protocol they have agreed on, and the one record that stores both.

Only the outcome of a rebalance is stored. If the coordinator moves in the middle of a rebalance, its
successor starts from the last outcome, and the members join again.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from mqhost.coordinator.partitioning import java_hash
from mqhost.groups.consumer_protocol import CONSUMER_PROTOCOL_TYPE, read_subscribed_topics
from mqhost.groups.group import Group, GroupStore
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.group_records import GroupMetadataKey, GroupMetadataValue, MemberMetadata
from mqhost.protocol.messages.join_group import JoinGroupRequestProtocol
from mqhost.protocol.schema import Message

# What a member can do, best first: for consumers, the name of an assignor with a subscription.
Protocols = Mapping[str, bytes]

_RECORD_VERSION = 3


class State(StrEnum):
    EMPTY = "Empty"  # Anyone may commit.
    PREPARING = "PreparingRebalance"  # Joins wait for each other. Heartbeats say so, and commits are taken.
    COMPLETING = "CompletingRebalance"  # Syncs wait for the leader's. Heartbeats pass, and commits fail.
    STABLE = "Stable"


_NEXT_STATES = {
    State.EMPTY: {State.PREPARING},
    State.PREPARING: {State.COMPLETING, State.EMPTY},
    State.COMPLETING: {State.STABLE, State.PREPARING},
    State.STABLE: {State.PREPARING},
}


@dataclass(slots=True)
class Member:
    id: str
    instance_id: str | None  # Only static members have one (KIP-345).
    client_id: str
    client_host: str
    rebalance_timeout_ms: int
    session_timeout_ms: int
    protocols: Protocols
    assignment: bytes = b""
    is_new: bool = False  # It has not been through a rebalance.
    skipped_delay_ms: int = 0  # The part of Kafka's initial delay that it may need: see `kafka_python.py`.


def protocols_of(offered: Sequence[JoinGroupRequestProtocol]) -> Protocols:
    protocols: dict[str, bytes] = {}
    for protocol in offered:
        protocols.setdefault(protocol.name, bytes(protocol.metadata))
    return protocols


class ClassicMembership(Group[Member]):
    """The data of a `ClassicGroup`, on which `join.py` and `rebalance.py` work."""

    def __init__(self, store: GroupStore, group_id: str) -> None:
        super().__init__(store, group_id)
        self.protocol_type = ""  # It stays empty in a group that only keeps offsets.
        self.protocol: str | None = None
        self.epoch = 0  # The generation.
        self.leader_id: str | None = None
        self.pending_ids: set[str] = set()  # Member ids that were handed out, and not yet used to join.
        self.parked_joins: dict[str, int] = {}  # The ticket of each waiting JoinGroup, by member id.
        self.parked_syncs: dict[str, int] = {}
        self.unsynced_ids: set[str] = set()  # Members that have not asked for their assignment.
        self.state_since_ms = -1
        self.is_first_rebalance = False  # It was empty, so it waits for more members to arrive.
        self.is_repeating_first_rebalance = False  # See `kafka_python.py`.
        self.rebalance_cause = ""
        self._state = State.EMPTY
        self._supporters: Counter[str] = Counter()  # How many members offer each protocol.
        self._subscribed_topics: set[str] | None = None  # None if unknown.

    def load(self, record: GroupMetadataValue) -> None:
        self.protocol_type, self.protocol = record.protocol_type, record.protocol
        self.epoch, self.leader_id = record.generation, record.leader
        self.state_since_ms = record.current_state_timestamp
        for stored in record.members:
            self.add(
                Member(
                    id=stored.member_id,
                    instance_id=stored.group_instance_id,
                    client_id=stored.client_id,
                    client_host=stored.client_host,
                    rebalance_timeout_ms=stored.rebalance_timeout,
                    session_timeout_ms=stored.session_timeout,
                    protocols={record.protocol or "": bytes(stored.subscription)},
                    assignment=bytes(stored.assignment),
                )
            )
        self._state = State.STABLE if self.members else State.EMPTY
        self._read_subscriptions()

    def save(self) -> None:
        self.store.write(GroupMetadataKey(group=self.id), self.to_record(), _RECORD_VERSION)

    def to_record(self) -> GroupMetadataValue:
        return GroupMetadataValue(
            protocol_type=self.protocol_type,
            generation=self.epoch,
            protocol=self.protocol,
            leader=self.leader_id,
            current_state_timestamp=self.state_since_ms,
            members=[
                MemberMetadata(
                    member_id=member.id,
                    group_instance_id=member.instance_id,
                    client_id=member.client_id,
                    client_host=member.client_host,
                    rebalance_timeout=member.rebalance_timeout_ms,
                    session_timeout=member.session_timeout_ms,
                    subscription=self.metadata_of(member),
                    assignment=member.assignment,
                )
                for member in self.members.values()
            ],
        )

    def record_keys(self) -> list[Message]:
        return [GroupMetadataKey(group=self.id)]

    @property
    def state(self) -> State:
        return self._state

    @property
    def is_empty(self) -> bool:
        return self._state is State.EMPTY

    @property
    def rebalance_timeout_ms(self) -> int:
        return max([0, *(member.rebalance_timeout_ms for member in self.members.values())])

    @property
    def have_all_joined(self) -> bool:
        """A first rebalance does not wait for an id that was given out but not used. Nor does its repeat."""
        awaits_ids = bool(self.pending_ids) and not self.is_repeating_first_rebalance
        return len(self.parked_joins) == len(self.members) and not awaits_ids

    def move_to(self, state: State) -> None:
        assert state in _NEXT_STATES[self._state], f"{self._state} to {state}"
        self.is_first_rebalance, self.is_repeating_first_rebalance = self.is_empty, False
        self._state, self.state_since_ms = state, self.store.now.kafka_ms

    def add(self, member: Member) -> None:
        self.members[member.id] = member
        self.pending_ids.discard(member.id)
        self.leader_id = self.leader_id or member.id
        self._supporters.update(member.protocols.keys())
        if member.instance_id is not None:
            self.static_members[member.instance_id] = member.id

    def remove(self, member: Member) -> None:
        del self.members[member.id]
        self.unsynced_ids.discard(member.id)
        self._supporters -= Counter(member.protocols.keys())
        if member.instance_id is not None:
            del self.static_members[member.instance_id]
        if self.leader_id == member.id:
            self.leader_id = next(iter(self.members), None)

    def set_protocols(self, member: Member, protocols: Protocols) -> None:
        self._supporters -= Counter(member.protocols.keys())
        self._supporters.update(protocols.keys())
        member.protocols = protocols

    def metadata_of(self, member: Member) -> bytes:
        return member.protocols.get(self.protocol or "", b"")

    def subscription_of(self, member: Member) -> bytes:
        """The member's metadata for the elected protocol or, before an election, for its first choice."""
        return self.metadata_of(member) or next(iter(member.protocols.values()), b"")

    def supports(self, protocol_type: str, protocols: Protocols) -> bool:
        if self.is_empty:
            return bool(protocol_type and protocols)
        is_shared = any(self._supporters[name] == len(self.members) for name in protocols)
        return protocol_type == self.protocol_type and is_shared

    def elect_protocol(self) -> str:
        """Each member votes for its favourite among those that all support."""
        votes = Counter(
            next(name for name in member.protocols if self._supporters[name] == len(self.members))
            for member in self.members.values()
        )
        return min(votes, key=lambda name: (-votes[name], _java_map_position(name)))

    def start_generation(self) -> None:
        self.epoch += 1
        self.protocol = self.elect_protocol() if self.members else None
        self.unsynced_ids = set(self.members)
        self._read_subscriptions()
        self.move_to(State.COMPLETING if self.members else State.EMPTY)

    def member_of_generation(self, member_id: str, instance_id: str | None, generation: int) -> Member:
        member = self.find_member(member_id, instance_id)
        if generation != self.epoch:
            raise ApiError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def is_subscribed_to(self, topic: str) -> bool:
        if self._subscribed_topics is None:
            return self.protocol_type == CONSUMER_PROTOCOL_TYPE
        return topic in self._subscribed_topics

    def retention_start_ms(self, commit_ms: int) -> int | None:
        if self.protocol_type and self.is_empty and self.state_since_ms != -1:
            return self.state_since_ms
        knows_subscriptions = self._state is State.STABLE and self._subscribed_topics is not None
        return commit_ms if self.is_empty or knows_subscriptions else None

    def _read_subscriptions(self) -> None:
        self._subscribed_topics = None
        if self.protocol_type == CONSUMER_PROTOCOL_TYPE:
            subscriptions = [read_subscribed_topics(self.metadata_of(m)) for m in self.members.values()]
            if None not in subscriptions:
                self._subscribed_topics = {topic for topics in subscriptions for topic in topics or ()}


def _java_map_position(name: str) -> int:
    """Kafka breaks a tie by the order of a small HashMap, so a mixed group gets the same assignor here."""
    hash_code = java_hash(name)
    return (hash_code ^ hash_code >> 16) % 16
