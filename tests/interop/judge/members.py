"""Members of groups, under either protocol, each with a connection of its own."""

from mqhost.protocol import codec
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)
from tools.wire import make


def subscription(*topics, version=0, **fields):
    message = make(ConsumerProtocolSubscription, topics=[topic.name for topic in topics], **fields)
    return version.to_bytes(2) + codec.encode(message, version)


def assignment(topic, *partitions):
    assigned = [{"topic": topic.name, "partitions": list(partitions)}]
    return bytes(2) + codec.encode(make(ConsumerProtocolAssignment, assigned_partitions=assigned), 0)


class ClassicMember:
    def __init__(self, s, client_id="a", group="group", instance=None, **join_fields):
        self.s, self.group, self.instance = s, s.name(group), instance
        self.connection = s.connect(s.coordinator(self.group), client_id)
        self.id, self.generation = "", -1
        self.join_fields = {
            "session_timeout_ms": 30_000,
            "rebalance_timeout_ms": 30_000,
            "protocol_type": "consumer",
            "protocols": [{"name": "range", "metadata": subscription()}],
        } | join_fields
        self._protocol = {"protocol_type": self.join_fields["protocol_type"], "protocol_name": "range"}
        self._pending = None

    def _fields(self, arguments):
        own = {"group_id": self.group, "member_id": self.id, "group_instance_id": self.instance}
        return {"to": self.connection} | own | arguments

    def ask_to_join(self, **arguments):
        """One JoinGroup, which must be answered without the help of other members."""
        return self._adopt(self.s.ask("JoinGroup", **self._fields(self.join_fields | arguments)))

    def start_joining(self, **arguments):
        version = arguments.get("version", self.s.version("JoinGroup"))
        if version >= 4 and not self.id and self.instance is None:
            self.ask_to_join(**arguments)
        self._pending = self.s.send("JoinGroup", **self._fields(self.join_fields | arguments))

    def finish(self):
        """Read the reply to the JoinGroup or SyncGroup that was started."""
        reply = self.s.receive(self._pending)
        return self._adopt(reply) if self._pending.api == "JoinGroup" else reply

    def join(self, **arguments):
        self.start_joining(**arguments)
        return self.finish()

    def start_syncing(self, shares=None, **arguments):
        given = [{"member_id": m.id, "assignment": share} for m, share in (shares or {}).items()]
        fields = {"generation_id": self.generation, "assignments": given} | self._protocol | arguments
        self._pending = self.s.send("SyncGroup", **self._fields(fields))

    def sync(self, shares=None, **arguments):
        self.start_syncing(shares, **arguments)
        return self.finish()

    def settle(self, share=b"share"):
        """Be the only member of a stable group."""
        self.join()
        self.sync({self: share})
        return self

    def heartbeat(self, **arguments):
        return self.s.ask("Heartbeat", **self._fields({"generation_id": self.generation} | arguments))

    def notice_rebalance(self):
        self.heartbeat(wait_for=lambda reply: reply.error_code == ErrorCode.REBALANCE_IN_PROGRESS)

    def commit(self, *topics, **arguments):
        fields = {"generation_id_or_member_epoch": self.generation, "topics": list(topics)}
        return self.s.ask("OffsetCommit", **self._fields(fields | arguments))

    def leave(self, **arguments):
        member = {"member_id": arguments.pop("member_id", self.id), "group_instance_id": self.instance}
        fields = {"to": self.connection, "group_id": self.group, "member_id": member["member_id"]}
        return self.s.ask("LeaveGroup", **fields | {"members": [member]} | arguments)

    def _adopt(self, reply):
        if reply.error_code in (ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED):
            self.id, self.generation = reply.member_id, reply.generation_id
            self._protocol["protocol_name"] = reply.protocol_name
        return reply


def add_second_member(leader, newcomer):
    """Take a stable group of one through the join phase, which leaves it waiting for assignments."""
    newcomer.start_joining()
    leader.notice_rebalance()
    leader.join()
    newcomer.finish()


def stable_pair(s, **join_fields):
    leader = ClassicMember(s, "a", **join_fields).settle()
    follower = ClassicMember(s, "b", **join_fields)
    add_second_member(leader, follower)
    leader.sync({leader: b"first", follower: b"second"})
    follower.sync()
    return leader, follower


class Consumer:
    """A member under KIP-848. The range assignor is the default here, as only its result is specified."""

    def __init__(self, s, member_id="a", group="group", instance=None):
        self.s, self.group, self.id, self.instance = s, s.name(group), member_id, instance
        self.connection = s.connect(s.coordinator(self.group), member_id)
        self.epoch, self.assigned = 0, []

    def heartbeat(self, **arguments):
        own = {"group_id": self.group, "member_id": self.id, "member_epoch": self.epoch}
        fields = {"to": self.connection, "instance_id": self.instance} | own | arguments
        reply = self.s.ask("ConsumerGroupHeartbeat", **fields)
        if not reply.error_code:
            self.epoch = reply.member_epoch
            if reply.assignment:
                self.assigned = [dict(vars(topic)) for topic in reply.assignment.topic_partitions]
        return reply

    def join(self, *topics, **arguments):
        fields = {
            "member_epoch": 0,
            "rebalance_timeout_ms": 30_000,
            "subscribed_topic_names": [topic.name for topic in topics],
            "server_assignor": "range",
            "topic_partitions": [],
        }
        return self.heartbeat(**fields | arguments)

    def acknowledge(self, **arguments):
        return self.heartbeat(topic_partitions=self.assigned, **arguments)

    def commit(self, *topics, **arguments):
        own = {"group_id": self.group, "member_id": self.id, "generation_id_or_member_epoch": self.epoch}
        return self.s.ask("OffsetCommit", **{"to": self.connection, "topics": list(topics)} | own | arguments)

    def describe(self, **arguments):
        return self.s.ask(
            "ConsumerGroupDescribe", **{"to": self.connection, "group_ids": [self.group]} | arguments
        )
