"""A group coordinator on a desk: the real state machine, with a list for a log and a clock moved by hand."""

import random
from itertools import count

from mqhost.config.broker import BrokerConfig
from mqhost.coordinator.state_machine import Now
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.consumer.heartbeat import heartbeat
from mqhost.groups.consumer_protocol import read_assignment, write_assignment
from mqhost.groups.group import Client, Committer
from mqhost.groups.offsets.requests import NewOffset, commit_offsets, fetch_offsets
from mqhost.groups.state_machine import GroupStateMachine
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.codec import encode
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from mqhost.protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from mqhost.protocol.messages.heartbeat import HeartbeatRequest
from mqhost.protocol.messages.join_group import JoinGroupRequest
from mqhost.protocol.messages.leave_group import MemberIdentity
from mqhost.protocol.messages.offset_fetch import OffsetFetchRequestGroup
from mqhost.protocol.messages.sync_group import SyncGroupRequest
from mqhost.records.batch import build_batch, iter_batches, iter_records
from mqhost.records.markers import Marker
from tests.support.timers import due_in_ms, later
from tools.wire import make

GROUP = "billing"
SESSION_MS = 10_000
REBALANCE_MS = 30_000
CONSUMER_SESSION_MS = 45_000


class Desk:
    def __init__(self, settings=None, **topics):
        self.config = BrokerConfig.resolve({name: str(value) for name, value in (settings or {}).items()})
        self.image = MetadataImage()
        self.random = random.Random(0)
        self.now = Now(0, 1_700_000_000_000)
        self.machine = GroupStateMachine(self)
        self.log = []  # Of (producer id, key, value), and (producer id, None, marker).
        self.events = []
        self.hidden_topics = set()
        self._parked = {}
        self._tickets = count(1)
        for name, partitions in (topics or {"orders": 4}).items():
            self.set_topic(name, partitions)

    @property
    def group(self):
        return self.machine.groups.get(GROUP)

    def may_describe(self, topic):
        return topic not in self.hidden_topics

    def set_topic(self, name, partitions):
        topic_id = self.image.topics[name].id if name in self.image.topics else self.random.randbytes(16)
        state = nodes.PartitionState((1,), (1,), 1).to_node()
        states = {nodes.partition_path(name, index): state for index in range(partitions)}
        self.change({nodes.TOPICS + name: {"id": topic_id.hex(), "partitions": partitions}} | states)

    def delete_topic(self, name):
        self.change({nodes.TOPICS + name: None})

    def change(self, changes):
        delta = self.image.apply(self.image.version + 1, changes)
        self.run(lambda machine: machine.on_topics_changed(delta))

    def run(self, action, producer_id=-1):
        """The reply, or the code of the refusal."""
        reply = self._carry_out(self.machine.decide(self.now, action), producer_id)
        return reply.code if isinstance(reply, ApiError) else reply

    def run_or_park(self, action, on_reply):
        ticket = next(self._tickets)
        self._parked[ticket] = on_reply
        if (reply := self.run(lambda machine: action(machine, ticket))) is not None:
            self._parked.pop(ticket)(reply)

    def advance(self, time_ms):
        while (wait_ms := due_in_ms(self.machine, self.now)) is not None and wait_ms <= time_ms:
            self.now, time_ms = later(self.now, wait_ms), time_ms - wait_ms
            self.run(GroupStateMachine.run_due_timers)
        self.now = later(self.now, time_ms)

    def end_transaction(self, producer_id, *, committed):
        self.log.append((producer_id, None, Marker(committed=committed, coordinator_epoch=0)))
        replay(self.machine, self.log[-1:])

    def fail_over(self):
        """Another broker loads the partition, after compaction has kept the last record of each key."""
        last = {key: place for place, (producer_id, key, _) in enumerate(self.log) if producer_id == -1}
        self.log = [entry for place, entry in enumerate(self.log) if place >= last.get(entry[1], 0)]
        self.machine = GroupStateMachine(self)
        replay(self.machine, self.log)
        while self._parked:
            self._parked.popitem()[1](ErrorCode.NOT_COORDINATOR)
        self.run(GroupStateMachine.on_loaded)

    def commit(self, offset, member_id="", epoch=-1, *, topic="orders", partition=0, version=9, **options):
        producer_id = options.get("producer_id", -1)
        committer = Committer(member_id, None, epoch, producer_id != -1, version)
        new = NewOffset(
            topic, self.image.topics[topic].id, partition, offset, -1, options.pop("metadata", "")
        )
        codes = self.run(
            lambda machine: commit_offsets(machine, GROUP, committer, [new], **options), producer_id
        )
        return codes[0] if isinstance(codes, list) else codes

    def committed(self, topic="orders", partition=0, *, require_stable=False):
        wanted = [{"name": topic, "partition_indexes": [partition]}]
        request = make(OffsetFetchRequestGroup, group_id=GROUP, topics=wanted)
        (found,) = self.run(lambda machine: fetch_offsets(machine, request, require_stable=require_stable))
        return found.partitions[0].error_code or found.partitions[0].committed_offset

    def describe(self):
        return self.run(lambda machine: machine.group_of_type(GROUP, ConsumerGroup).describe())

    def _carry_out(self, decision, producer_id=-1):
        self.log += [(producer_id, *record) for record in decision.records]
        self.events += map(str, decision.events)
        for ticket, reply in decision.parked_replies:
            self._parked.pop(ticket)(reply)
        return decision.reply


def replay(machine, entries):
    for producer_id, key, value in entries:
        ((header, batch),) = iter_batches(
            build_batch([(key, value if key else b"")], 0, producer_id=producer_id)
        )
        if key is None:
            machine.replay_marker(header, value)
        else:
            machine.replay(header, next(iter_records(batch)))


def code_of(reply):
    return reply if isinstance(reply, ErrorCode) else reply.error_code


class Classic:
    """A client of the classic protocol. `joined` and `synced` are None while its request is parked."""

    software = ""

    def __init__(self, desk, name, instance_id=None, protocols=("range",), rebalance_ms=REBALANCE_MS):
        self.desk, self.name, self.instance_id = desk, name, instance_id
        self.protocols, self.rebalance_ms = protocols, rebalance_ms
        self.id, self.generation, self.topics, self.owned = "", -1, ["orders"], set()
        self.joined = self.synced = None
        self.is_waiting = self.has_joined = False

    @property
    def subscription(self):
        owned = [{"topic": topic, "partitions": [index]} for topic, index in sorted(self.owned)]
        return b"\0\1" + encode(
            make(ConsumerProtocolSubscription, topics=self.topics, owned_partitions=owned), 1
        )

    def join(self, version=9, *, come_back=True, protocol_type="consumer"):
        request = make(
            JoinGroupRequest,
            group_id=GROUP,
            member_id=self.id,
            group_instance_id=self.instance_id,
            session_timeout_ms=SESSION_MS,
            rebalance_timeout_ms=self.rebalance_ms,
            protocol_type=protocol_type,
            protocols=[{"name": name, "metadata": self.subscription} for name in self.protocols],
        )
        client = Client(self.name, "/host", version, self.desk.may_describe, self.software)
        self.joined, self.is_waiting = None, True
        self.desk.run_or_park(
            lambda machine, ticket: machine.join_group(request, client, ticket),
            self._on_join,
        )
        if come_back and self.joined and code_of(self.joined) == ErrorCode.MEMBER_ID_REQUIRED:
            return self.join(version)
        return self.joined

    def sync(self, shares=None, user_data=b""):
        """A leader gives each member's partitions of "orders"."""
        assignments = []
        for member, indexes in (shares or {}).items():
            data = write_assignment({"orders": indexes}, self.subscription)
            data = data[:-4] + len(user_data).to_bytes(4) + user_data
            assignments.append({"member_id": member.id, "assignment": data})
        request = make(SyncGroupRequest, **self._claim(), assignments=assignments)
        self.synced, self.is_waiting = None, True
        self.desk.run_or_park(
            lambda machine, ticket: machine.group_of_member(GROUP).sync(request, ticket), self._on_sync
        )
        return self.synced

    def heartbeat(self):
        return self.desk.run(
            lambda machine: machine.group_of_member(GROUP).heartbeat(HeartbeatRequest(**self._claim()))
        )

    def leave(self):
        leaver = MemberIdentity(member_id=self.id, group_instance_id=self.instance_id)
        return self.desk.run(lambda machine: machine.leave_group(GROUP, [leaver]))[0]

    def commit(self, offset, **options):
        return self.desk.commit(offset, self.id, self.generation, **options)

    def _claim(self):
        return {
            "group_id": GROUP,
            "member_id": self.id,
            "group_instance_id": self.instance_id,
            "generation_id": self.generation,
        }

    def _on_join(self, reply):
        self.joined, self.is_waiting, self.has_joined = reply, False, not code_of(reply)
        if code_of(reply) in (ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED):
            self.id, self.generation = reply.member_id, reply.generation_id

    def _on_sync(self, reply):
        self.synced, self.is_waiting = reply, False
        if not code_of(reply):
            topics = read_assignment(reply.assignment).assigned_partitions if reply.assignment else ()
            self.owned = {(topic.topic, index) for topic in topics for index in topic.partitions}


def form_classic_group(desk, *members):
    """The first member leads, and deals out the four partitions of "orders" in turn."""
    for member in members:
        member.join()
    desk.advance(0)
    members[0].sync({member: range(place, 4, len(members)) for place, member in enumerate(members)})
    for member in members[1:]:
        member.sync()
    return members


class Consumer:
    """A client of the consumer protocol. It owns whatever it was last told."""

    def __init__(self, desk, member_id, instance_id=None):
        self.desk, self.id, self.instance_id = desk, member_id, instance_id
        self.epoch, self.held, self.reply = 0, set(), None

    @property
    def owned(self):
        topics = self.desk.image.topics_by_id
        return {(topics[topic_id].name, index) for topic_id, index in self.held if topic_id in topics}

    @property
    def indexes(self):
        return sorted(index for _, index in self.held)

    def send(self, **fields):
        usual = {"member_id": self.id, "member_epoch": self.epoch, "instance_id": self.instance_id}
        request = make(ConsumerGroupHeartbeatRequest, group_id=GROUP, **usual | fields)
        client = Client(self.id, "/host", 1, self.desk.may_describe)
        self.reply = self.desk.run(lambda machine: heartbeat(machine, request, client))
        if not code_of(self.reply):
            self.epoch = self.reply.member_epoch
            if self.reply.assignment:
                topics = self.reply.assignment.topic_partitions
                self.held = {(topic.topic_id, index) for topic in topics for index in topic.partitions}
        return code_of(self.reply)

    def join(self, topics=("orders",), **fields):
        self.epoch, self.held = 0, set()
        return self.heartbeat(
            rebalance_timeout_ms=REBALANCE_MS, subscribed_topic_names=list(topics), **fields
        )

    def heartbeat(self, **fields):
        owned = [{"topic_id": topic_id, "partitions": [index]} for topic_id, index in sorted(self.held)]
        return self.send(topic_partitions=owned, **fields)

    def leave(self, epoch=-1):
        self.held = set()
        return self.send(member_epoch=epoch)

    def commit(self, offset, **options):
        return self.desk.commit(offset, self.id, self.epoch, **options)


def settle(*members):
    """Enough rounds of heartbeats to learn of a change, give partitions up, and take them."""
    for _ in range(4):
        for member in members:
            code = member.heartbeat()
            if code and isinstance(member, Classic):
                member.join()
                member.sync()
            else:
                assert not code
