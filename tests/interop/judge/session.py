"""What a scenario holds: a way to ask one cluster things, which writes down the answers."""

import importlib
import itertools
from contextlib import suppress
from typing import NamedTuple

from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import API_MODULES
from mqhost.protocol.schema import Struct
from tests.interop.judge import logins
from tests.interop.judge.stages import PASSWORDS
from tests.interop.judge.transcript import Transcript
from tools.waiting import until
from tools.wire import GROUP, Connection, ConnectionClosed, make

PATIENCE_SECONDS = 20
# "Not yet": a real client sends the same request again, and so does a session.
NOT_YET = {ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, ErrorCode.CONCURRENT_TRANSACTIONS}
METADATA_CHANGES = ("Create", "Alter", "IncrementalAlter", "DeleteTopics", "DeleteAcls", "ElectLeaders")
TOPIC_RESOURCE, BROKER_RESOURCE, GROUP_RESOURCE = 2, 4, 32
BARRIER_TOPIC = "j0000000-barrier"
_barrier_values = itertools.count(10**10)


class Topic(NamedTuple):
    name: str
    id: bytes


class Pending(NamedTuple):
    connection: Connection
    api: str
    version: int


def layout_of(api):
    return getattr(importlib.import_module(f"mqhost.protocol.messages.{API_MODULES[api]}"), f"{api}Request")


def error_codes(value):
    """Every error in a reply, at any depth."""
    if isinstance(value, list):
        return {code for element in value for code in error_codes(element)}
    if not isinstance(value, Struct):
        return set()
    own = {code for name, code in vars(value).items() if name.endswith("error_code") and code}
    return own | error_codes(list(vars(value).values()))


def succeeded(reply):
    return not error_codes(reply)


class Session:
    """One run of one scenario on one cluster. `age` is 0 for the oldest versions, -1 for the newest."""

    def __init__(self, stage, versions, age):
        self.stage = stage
        self.versions = versions
        self.age = age
        self.transcript = Transcript(stage.addresses)
        self.user = "admin"  # On the secured stage, who asks.
        self.running = set(stage.addresses)
        self._connections = []
        self._shared = {}

    def name(self, suffix):
        return self.transcript.prefix + suffix

    def time(self, delta_ms=0):
        return self.transcript.origin_ms + delta_ms

    def version(self, api):
        return self.versions[api][self.age]

    def note(self, label, value):
        self.transcript.add(label, value)

    def connect(self, broker_id=1, client_id="judge", *, log_in=True, user=None):
        connection = Connection(self.stage.addresses[broker_id], client_id, PATIENCE_SECONDS)
        self._connections.append(connection)
        if self.stage.is_secured and log_in:
            user = user or self.user
            logins.plain(connection, user, PASSWORDS[user])
        return connection

    def send(self, api, /, to=1, version=None, *, user=None, **fields):
        """Send to a connection, or to a broker by its id. Fields that the version lacks are dropped."""
        if not isinstance(to, Connection):
            key = to, user or self.user
            to = self._shared[key] = self._shared.get(key) or self.connect(to, user=user)
        version = self.version(api) if version is None else version
        with suppress(ConnectionClosed):  # Reading the reply finds it out.
            to.send(make(layout_of(api), **fields), version)
        return Pending(to, api, version)

    def receive(self, pending, blur=()):
        reply = self._read(pending)
        self.transcript.add_reply(pending.api, pending.version, reply, blur)
        return reply

    def ask(self, api, /, *, blur=(), wait_for=None, noted=True, **arguments):
        """Send a request and note its reply. With `wait_for`, repeat it until the reply is such."""

        def attempt():
            pending = self.send(api, **arguments)
            last[:] = pending, self._read(pending)
            return last[1]

        last = []
        with suppress(TimeoutError):  # The last reply then shows as a difference.
            until(attempt, wait_for or (lambda reply: not error_codes(reply) & NOT_YET), PATIENCE_SECONDS)
        if not last:
            raise TimeoutError(f"no reply to {api}")
        pending, reply = last
        if noted:
            self.transcript.add_reply(api, pending.version, reply, blur)
        if api.startswith(METADATA_CHANGES) and self.stage.is_kafka and not arguments.get("validate_only"):
            self.let_metadata_spread()
        return reply

    def arrange(self, api, /, wait_for=None, **arguments):
        """Set the scene: ask as the administrator, at the newest version, and insist on success."""
        arguments = {"version": self.versions[api][-1], "user": "admin"} | arguments
        reply = self.ask(api, wait_for=wait_for, noted=False, **arguments)
        assert isinstance(reply, Struct) and (wait_for or succeeded)(reply), reply
        return reply

    def topic(self, suffix="topic", replicas=((1,),), **settings):
        """Create a topic with a partition for each list of replicas. Settings have _ for their dots."""
        new = {
            "name": self.name(suffix),
            "num_partitions": -1,
            "replication_factor": -1,
            "assignments": [
                {"partition_index": i, "broker_ids": list(ids)} for i, ids in enumerate(replicas)
            ],
            "configs": configs(settings),
        }
        topic_id = self.arrange("CreateTopics", topics=[new]).topics[0].topic_id
        self.transcript.alias(topic_id, suffix)
        return Topic(new["name"], topic_id)

    def no_topic(self):
        self.transcript.alias(b"\x07" * 16, "missing")
        return Topic(self.name("missing"), b"\x07" * 16)

    def existing_topic(self, name):
        found = self.arrange("Metadata", topics=[{"name": name}], allow_auto_topic_creation=False)
        return Topic(name, found.topics[0].topic_id)

    def coordinator(self, key, key_type=GROUP):
        reply = self.arrange("FindCoordinator", succeeded, coordinator_keys=[key], key_type=key_type)
        return reply.coordinators[0].node_id

    def other_than(self, broker_id):
        return min(self.running - {broker_id})

    def let_metadata_spread(self):
        """Kafka answers a change before its brokers know of it. mqhost is given no such time.

        A broker shows a change before it has acted on it, but acts before it shows the next. Hence two.
        """
        resource = {"resource_type": TOPIC_RESOURCE, "resource_name": BARRIER_TOPIC}
        query = [resource | {"configuration_keys": ["retention.ms"]}]
        for value in (str(next(_barrier_values)), str(next(_barrier_values))):
            change = [resource | {"configs": configs({"retention.ms": value})}]
            self._read(self.send("IncrementalAlterConfigs", user="admin", resources=change))
            for broker_id in self.running:
                self.arrange(
                    "DescribeConfigs",
                    lambda reply, value=value: [c.value for c in reply.results[0].configs] == [value],
                    to=broker_id,
                    resources=query,
                )

    def stop_broker(self, broker_id):
        self.running.remove(broker_id)
        self._shared = {key: shared for key, shared in self._shared.items() if key[0] != broker_id}
        self.stage.stop_broker(broker_id)

    def start_broker(self, broker_id):
        self.stage.start_broker(broker_id)
        self.running.add(broker_id)

    def close(self):
        """Delete the scenario's topics, or thousands of partitions would slow the later ones."""
        for broker_id in self.stage.addresses.keys() - self.running:
            self.start_broker(broker_id)
        for connection in self._connections:
            connection.close()
        self._shared.clear()
        connection = self.connect(user="admin")
        with connection:
            topics = connection.call(layout_of("Metadata")(topics=None)).topics
            if names := [topic.name for topic in topics if topic.name.startswith(self.transcript.prefix)]:
                connection.call(layout_of("DeleteTopics")(topic_names=names, timeout_ms=30_000), 5)

    def _read(self, pending):
        try:
            return pending.connection.receive()
        except ConnectionClosed:
            self._shared = {key: c for key, c in self._shared.items() if c is not pending.connection}
            return "connection closed"


def configs(settings):
    return [
        {"name": name.replace("_", "."), "value": None if value is None else str(value)}
        for name, value in settings.items()
    ]
