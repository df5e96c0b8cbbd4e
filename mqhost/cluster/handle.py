"""`Cluster`: the public handle on a cluster."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, overload

from mqhost.bus.messages.controller import CreateTopics, DeleteTopics, NewTopic
from mqhost.bus.messages.observer import GetSnapshot
from mqhost.bus.messages.supervisor import AddBroker, RunCleanup, SetControllerPaused
from mqhost.bus.messages.time import AdvanceTime
from mqhost.client.records import Record
from mqhost.cluster import arguments, launch, waits
from mqhost.cluster.arguments import Headers, Users
from mqhost.cluster.brokers import Broker, find_broker
from mqhost.cluster.disturbances import Disturbing
from mqhost.cluster.partitions import describe_partition, find_topic
from mqhost.cluster.session import Session, check_outcomes
from mqhost.cluster.waits import DEFAULT_TIMEOUT_SECONDS
from mqhost.config.cluster import ClusterSpec, TopicSpec
from mqhost.errors import ConfigError, NotRunningError
from mqhost.observe.events import Event
from mqhost.observe.snapshot import Finding, GroupInfo, PartitionInfo, Snapshot

if TYPE_CHECKING:
    import subprocess
    from datetime import datetime, timedelta

    from mqhost.client.quotas import QuotaInfo
    from mqhost.client.serdes import DecodedRecord
    from mqhost.cluster.acls import AclInfo
    from mqhost.cluster.administration import Place
    from mqhost.cluster.aio import AsyncWaits
    from mqhost.cluster.apps import App, Command
    from mqhost.cluster.injection import Injection
    from mqhost.faults import Fault

_CAUSE = "a Cluster asked for it"


class Cluster(Disturbing):
    """A Kafka cluster of real broker processes, which ends with the process that started it.

        with Cluster(brokers=3, topics=["orders:6:3"]) as cluster:
            app = MyApp(cluster.bootstrap_servers)

    A call returns once its effect is visible to clients. Any thread may make one, and every error is an
    `MqhostError`.
    """

    def __init__(
        self,
        brokers: int | None = None,
        *,
        topics: Iterable[str] = (),
        config: Mapping[str, object] | None = None,
        port: int | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        config_file: str | os.PathLike[str] | None = None,
        timings: Literal["fast", "kafka"] | None = None,
        advertise: str | None = None,
        all_interfaces: bool | None = None,
        tls: bool | None = None,
        users: Users | None = None,
        oauth: bool | None = None,
        oauth_port: int | None = None,
        schema_registry: bool | None = None,
        schema_registry_port: int | None = None,
        schema_compatibility: str | None = None,
        racks: list[str] | tuple[str, ...] | None = None,
    ) -> None:
        """Describe a cluster. `with` or `start()` starts it.

        Args:
            brokers: How many; 3 by default.
            topics: Each as `NAME[:PARTITIONS[:REPLICATION]]`.
            config: Broker settings, by Kafka's names.
            port: Broker 1's; the others follow it. By default, free ports.
            data_dir: Where to keep the data. By default a temporary directory, removed at the end.
            config_file: An `mqhost.toml`, a Compose file, a `server.properties` or a `.env` file, which the
                other arguments override. `port=0` frees its ports. By default none is read.
            timings: `"kafka"` brings back Kafka's own waits.
            advertise: The host by which containers reach a second listener.
            all_interfaces: Open that listener to other machines too.
            tls: Require TLS, with certificates from a private CA.
            users: Passwords by name. With any, every listener requires a login.
            oauth: Let those users log in by OAUTHBEARER, as the clients of `oauth_token_url`.
            oauth_port: That token endpoint's. By default a free one.
            schema_registry: Run a Schema Registry, at `schema_registry_url`.
            schema_registry_port: That registry's. By default 8081 if `port` is given, and else a free one.
            schema_compatibility: That registry's default level; `BACKWARD` by default.
            racks: Their names, which the brokers take in turn.
        """
        spec = ClusterSpec(
            brokers=brokers,
            port=port,
            topics=arguments.topics(topics),
            config=arguments.settings(config),
            timings=timings,
            advertise=arguments.expect("advertise", advertise, str | None, "a host's name"),
            all_interfaces=arguments.expect("all_interfaces", all_interfaces, bool | None, "True or False"),
            tls=arguments.expect("tls", tls, bool | None, "True or False"),
            users=arguments.users(users),
            racks=arguments.racks(racks),
            oauth=arguments.expect("oauth", oauth, bool | None, "True or False"),
            oauth_port=oauth_port,
            schema_registry=arguments.expect(
                "schema_registry", schema_registry, bool | None, "True or False"
            ),
            schema_registry_port=schema_registry_port,
            schema_compatibility=arguments.expect(
                "schema_compatibility", schema_compatibility, str | None, "a level's name"
            ),
        )
        declared = ClusterSpec()
        if config_file is not None:
            from mqhost.config.file import read_config_file

            declared = read_config_file(arguments.path("config_file", config_file), spec)
        spec = declared.overlay(spec)
        self._spec = replace(spec, port=spec.port or 0)
        self._data_dir = None if data_dir is None else arguments.data_dir(data_dir)
        self._attached = False
        self._process: subprocess.Popen[bytes] | None = None
        self._current: Session | None = None

    @classmethod
    def attach(cls, data_dir: str | os.PathLike[str] | None = None) -> Self:
        """Drive a cluster that already runs, found as the command line finds it.

        Leaving a `with` block leaves it running; `stop()` stops it.
        """
        session = Session.attach(data_dir and arguments.data_dir(data_dir))
        cluster = cls(data_dir=session.data_dir)
        cluster._attached, cluster._current = True, session
        return cluster

    @classmethod
    def _from_spec(cls, spec: ClusterSpec) -> Self:
        cluster = cls()
        cluster._spec = spec
        return cluster

    @property
    def _session(self) -> Session:
        if self._current is None:
            raise NotRunningError("This Cluster is not running. Use it in a `with` block, or call start().")
        return self._current

    def __repr__(self) -> str:
        return f"<Cluster on {self._current.data_dir}>" if self._current else "<Cluster, not running>"

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        if not self._attached:
            self.stop()

    def start(self, *, force: bool = False) -> Self:
        """Start it unless it runs, and return once the first produce and group join will succeed.

        Settings that `config_file` no longer gives return to their defaults. If those would delete
        records in `data_dir`, this raises a `ConfigError`, unless `force=True`.
        """
        spec = replace(self._spec, force=arguments.expect("force", force, bool, "True or False"))
        if self._current is None or not self._current.is_running:
            self.stop()
            for notice in spec.all_notices():
                import logging

                # Nearly every Compose file has one, so a warning would fail a project that forbids warnings.
                logging.getLogger("mqhost").warning("%s", notice)
            started = launch.launch(spec, self._data_dir, ephemeral=self._data_dir is None)
            self._attached, self._current, self._process = False, started.session, started.process
            for warning in started.warnings:
                warnings.warn(warning, stacklevel=2)
        return self

    def stop(self) -> None:
        """Stop it cleanly, and wait until its processes are gone. Only a `data_dir` keeps its data."""
        if self._current is not None:
            from mqhost.cluster.apps import close_apps

            close_apps(self._current)
        if self._process is not None:
            launch.end_process(self._process)
        elif self._current is not None:
            launch.stop(self._current)
        self._process = self._current = None

    @property
    def bootstrap_servers(self) -> str:
        """Every broker's address, joined by commas."""
        return self._session.overview().bootstrap_servers

    @property
    def schema_registry_url(self) -> str:
        """The Schema Registry's address, such as `http://127.0.0.1:8081`."""
        registry = self._session.overview().schema_registry
        if registry is None:
            raise ConfigError("This cluster has no Schema Registry. Start it with schema_registry=True.")
        return registry.url

    @property
    def oauth_token_url(self) -> str:
        """The token endpoint's address, for `sasl.oauthbearer.token.endpoint.url`."""
        url = self._session.oauth_token_url(self._session.overview())
        if url is None:
            raise ConfigError("This cluster has no token endpoint. Start it with oauth=True.")
        return url

    @property
    def cluster_id(self) -> str:
        """The id that clients see. It stays the same through a reset."""
        return self._session.overview().cluster_id

    @property
    def data_dir(self) -> Path:
        """What to give the command line as `--data-dir`, and `attach`."""
        return Path(self._session.data_dir)

    def client_config(self) -> dict[str, str]:
        """librdkafka settings that reach the cluster: the address, and any CA and first user's login."""
        from mqhost.security.client_settings import app_settings

        return app_settings(self._session.image(), next(iter(self._spec.users.items()), None))

    def schema_registry_config(self) -> dict[str, str]:
        """Settings for confluent-kafka's `SchemaRegistryClient`: the URL, and any CA and login."""
        from mqhost.security.client_settings import registry_settings

        return registry_settings(self.schema_registry_url, self.client_config())

    def run_app(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> App:
        """Start the app as a process, with `mqhost run`'s variables and `env`. Text is a shell command.

        with cluster.run_app(["python", "billing.py"]) as app:
            app.kill()
            app.start()
        """
        from mqhost.cluster.app_variables import app_variables
        from mqhost.cluster.apps import run_app

        variables = app_variables(self._session, next(iter(self._spec.users.items()), None))
        return run_app(self._session, command, variables, env, cwd)

    @property
    def apps(self) -> list[App]:
        """The apps that `run_app` has started since the last reset, running or not, oldest first."""
        from mqhost.cluster.apps import find_apps

        return find_apps(self._session)

    def broker(self, broker_id: int | None) -> Broker:
        """A broker, to stop, kill, start, restart, pause, resume, isolate, heal or remove."""
        return Broker(self._session, find_broker(self._session, broker_id).id)

    @property
    def brokers(self) -> list[Broker]:
        """Every broker, up or not, in order of id."""
        return [Broker(self._session, broker.id) for broker in self._session.overview().brokers]

    def add_broker(self) -> Broker:
        """Start one more broker. Existing partitions stay where they are."""
        return Broker(self._session, self._session.call(AddBroker(), 120))

    def pause_controller(self) -> None:
        """Stop elections and every other change of metadata. Produce and fetch go on."""
        self._session.call(SetControllerPaused(True))

    def resume_controller(self) -> None:
        """End the controller's pause."""
        self._session.call(SetControllerPaused(False))

    def inject(self, fault: Fault, *, must_hit: bool = True) -> Injection:
        """Arm one of `mqhost.faults`, until the end of a `with` block, its `clear()`, or a reset.

        with cluster.inject(faults.LostReply(api="Produce", times=1)) as fault:
            app.place_order(43)
        assert fault.hits == 1

        A fault that hits nothing is the finding `fault_never_hit`, unless `must_hit` is False.
        """
        from mqhost.cluster.injection import Injection

        return Injection(self._session, fault, must_hit=must_hit)

    def clear_faults(self) -> None:
        """Disarm every fault."""
        from mqhost.bus.messages.faults import ClearFaults

        self._session.call(ClearFaults())

    def reset(self, *, force: bool = False) -> None:
        """Bring back the state just after start, at a fraction of the cost of a restart.

        The topics of that moment come back holding only their `records_file`. Other topics, groups,
        transactions, faults, events, undeclared schemas, and changes to settings, users and ACLs are gone,
        and the same brokers are up.
        Clients are disconnected; for those that must carry on, use `clear_records()`.

        If the data directory holds records or offsets of earlier runs, this raises an `MqhostError`
        that lists them, and changes nothing. `force=True` deletes them too.
        """
        launch.reset(self._session, force=arguments.expect("force", force, bool, "True or False"))

    def advance_time(
        self,
        duration: timedelta | None = None,
        *,
        weeks: float = 0,
        days: float = 0,
        hours: float = 0,
        minutes: float = 0,
        seconds: float = 0,
        milliseconds: float = 0,
        microseconds: float = 0,
        force: bool = False,
    ) -> None:
        """Act as if that long had passed, with connected members heartbeating and nobody writing.

        It returns once retention, compaction, expiry and transaction timeouts have caught up. Clients keep
        their own clocks, and what they write afterwards is new. A reset undoes it.

        If the data directory holds records or offsets of earlier runs, this raises an `MqhostError`
        that lists them, and changes nothing. `force=True` ages them too.
        """
        parts = {"weeks": weeks, "days": days, "hours": hours, "minutes": minutes, "seconds": seconds}
        parts |= {"milliseconds": milliseconds, "microseconds": microseconds}
        by_ms = arguments.duration_ms(duration, parts)
        self._session.call(AdvanceTime(by_ms, arguments.expect("force", force, bool, "True or False")), 600)

    def create_topic(
        self,
        name: str,
        partitions: int | None = None,
        replication_factor: int | None = None,
        config: Mapping[str, object] | None = None,
    ) -> None:
        """Create a topic, with the cluster's defaults for what is not given."""
        settings = arguments.settings(config)
        TopicSpec(arguments.topic_name(name), partitions, replication_factor, settings).check()
        topic = NewTopic(name, partitions or -1, replication_factor or -1, settings=settings)
        (created,) = self._session.call(CreateTopics([topic], _CAUSE))
        check_outcomes(f"create topic '{name}'", [created.outcome])

    def delete_topic(self, name: str) -> None:
        """Delete a topic and its records."""
        topic = find_topic(self._session.image(), arguments.topic_name(name))
        check_outcomes(f"delete topic '{name}'", self._session.call(DeleteTopics([topic.id], _CAUSE)))

    def alter_topic(self, name: str, config: Mapping[str, object]) -> None:
        """Change these settings, all or none. A value of None brings back the default."""
        from mqhost.cluster.administration import alter_topic

        alter_topic(self._session, name, config)

    def add_partitions(self, name: str, total: int | None = None, *, count: int | None = None) -> int:
        """Grow a topic to `total` partitions, as in Kafka, or else by `count`. Returns the new total."""
        from mqhost.cluster.administration import add_partitions

        return add_partitions(self._session, name, count, total)

    def trim(
        self, topic: str, before: int | str | datetime = "end", *, partition: int | None = None
    ) -> list[Place]:
        """Delete the records before a position, as in `seek`. Returns each partition's new first offset."""
        from mqhost.cluster.administration import trim

        return trim(self._session, topic, before, partition)

    def seek(
        self, group: str, to: int | str | datetime, *, topic: str | None = None, partition: int | None = None
    ) -> list[Place]:
        """Move an empty group's offsets to "start", "end", an offset, -N from the end, or a time.

        Without `topic`, in the topics that it has offsets for. Returns the new offsets.
        """
        from mqhost.cluster.administration import seek

        return seek(self._session, group, to, topic, partition)

    def create_acls(
        self,
        principal: str,
        operation: str,
        *,
        topic: str | None = None,
        group: str | None = None,
        transactional_id: str | None = None,
        cluster: bool = False,
        prefixed: bool = False,
        deny: bool = False,
        host: str = "*",
    ) -> list[AclInfo]:
        """Allow or deny an operation, or all that a "producer" or "consumer" needs, on each resource."""
        from mqhost.cluster import acls

        named = acls.resources(topic, group, transactional_id, cluster)
        return acls.create(self._session, principal, operation, named, prefixed, deny, host)

    def acls(self) -> list[AclInfo]:
        """Every access rule."""
        from mqhost.cluster import acls

        return acls.find(self._session)

    def delete_acls(
        self,
        principal: str,
        operation: str | None = None,
        *,
        topic: str | None = None,
        group: str | None = None,
        transactional_id: str | None = None,
        cluster: bool = False,
    ) -> list[AclInfo]:
        """Delete a principal's rules that match all that is given, and return them."""
        from mqhost.cluster import acls

        named = acls.resources(topic, group, transactional_id, cluster)
        return acls.delete(self._session, principal, operation, named)

    def set_quota(
        self,
        *,
        user: str | None = None,
        client_id: str | None = None,
        ip: str | None = None,
        producer_byte_rate: int | None = None,
        consumer_byte_rate: int | None = None,
        request_percentage: float | None = None,
        controller_mutation_rate: float | None = None,
        connection_creation_rate: int | None = None,
    ) -> list[QuotaInfo]:
        """Limit a user, a client id, both, or an address. `"<default>"` names each of the rest."""
        from mqhost.cluster import quotas

        rates = producer_byte_rate, consumer_byte_rate, request_percentage, controller_mutation_rate
        return quotas.set_values(
            self._session, quotas.entity(user, client_id, ip), *rates, connection_creation_rate
        )

    def quotas(self) -> list[QuotaInfo]:
        """Every quota that is set."""
        from mqhost.cluster import quotas

        return quotas.find(self._session)

    def delete_quota(
        self,
        key: str | None = None,
        *,
        user: str | None = None,
        client_id: str | None = None,
        ip: str | None = None,
    ) -> list[QuotaInfo]:
        """Delete one quota, such as `"producer_byte_rate"`, or all of these names, and return them."""
        from mqhost.cluster import quotas

        return quotas.delete(self._session, quotas.entity(user, client_id, ip), key)

    def partition(self, topic: str, partition: int = 0) -> PartitionInfo:
        """A partition as it is now: `leader`, `replicas`, `isr`, `leader_epoch` and `high_watermark`."""
        arguments.expect("A partition", partition, int, "a whole number")
        return describe_partition(self._session, arguments.topic_name(topic), partition)

    def run_cleanup(self, topic: str) -> None:
        """Roll the topic's segments, and apply retention and compaction now."""
        find_topic(self._session.image(), arguments.topic_name(topic))
        self._session.call(RunCleanup(topic), 600)

    def produce(
        self,
        topic: str,
        value: object,
        key: object = None,
        *,
        headers: Headers | None = None,
        partition: int | None = None,
        timestamp: int | datetime | None = None,
        schema: str | None = None,
        key_schema: str | None = None,
        message: str | None = None,
    ) -> Record:
        """Write one record with `acks=all`, and return it with its place.

        Text is sent as UTF-8, and a dict, list, number or bool as JSON. `timestamp` is in milliseconds.
        `schema` and `key_schema` name subjects, whose latest schemas encode a Python value and key. None
        stays null. `message` chooses a Protobuf message for the value, other than the file's first.
        """
        from mqhost.cluster.producing import produce

        shared = headers, partition, timestamp, schema, key_schema, message
        return produce(self._session, topic, [value], [key], *shared)[0]

    def produce_many(
        self,
        topic: str,
        values: Iterable[object],
        keys: Iterable[object] | None = None,
        *,
        headers: Headers | None = None,
        partition: int | None = None,
        timestamp: int | datetime | None = None,
        schema: str | None = None,
        key_schema: str | None = None,
        message: str | None = None,
    ) -> list[Record]:
        """As `produce` for each value and its key, in batches. Those with no key are spread evenly."""
        from mqhost.cluster.producing import produce

        shared = headers, partition, timestamp, schema, key_schema, message
        return produce(self._session, topic, values, keys, *shared)

    @overload
    def records(self, topic: str, *, decode: Literal[False] = False) -> list[Record]: ...

    @overload
    def records(self, topic: str, *, decode: Literal[True]) -> list[DecodedRecord]: ...

    def records(self, topic: str, *, decode: bool = False) -> list[Record] | list[DecodedRecord]:
        """The topic's committed records, by partition and then offset.

        With `decode=True`, each key and value that a registry's schema wrote is a Python value.
        """
        from mqhost.client.reader import read_records

        waits.leaders(self._session, arguments.topic_name(topic)).block()
        records = read_records(self._session.owner_settings(), topic)
        if not decode:
            return records
        from mqhost.client.serdes import Decoder

        return list(map(Decoder(self._session.registry()).decode, records))

    def register_schema(
        self, subject: str, file: str | os.PathLike[str], *, references: Mapping[str, str] | None = None
    ) -> int:
        """Add the schema in an .avsc, .proto or .json file to a subject, and return its id.

        If the subject refuses it, the error says which field broke which rule. `references` gives, for each
        type, import or `$ref` that the schema names, the subject whose latest version defines it.
        """
        from mqhost.cluster.schemas import register

        return register(self._session, subject, file, references)

    def clear_records(self) -> None:
        """Delete every topic's records. Topics, groups and offsets stay, so connected clients carry on."""
        from mqhost.client.admin import Admin

        waits.leaders(self._session).block()
        with Admin(self._session.owner_settings()) as admin:
            admin.clear_records()

    def group(self, name: str) -> GroupInfo:
        """A group as it is now: `state`, `members`, `offsets`, `lag`, and a share group's `in_flight`."""
        from mqhost.client.admin import Admin

        arguments.group_name(name)
        waits.leaders(self._session).block()
        with Admin(self._session.owner_settings()) as admin:
            return waits.describe_group(self._session, admin, name)

    def alter_group(self, name: str, config: Mapping[str, object]) -> None:
        """Change a group's settings, such as `share.auto.offset.reset`, even before it exists.

        All change or none. A value of None brings back the default.
        """
        from mqhost.cluster.administration import alter_group

        alter_group(self._session, name, config)

    def events(self) -> list[Event]:
        """What has happened lately, oldest first. `str(event)` is a sentence with its cause."""
        return self._session.events()

    def snapshot(self) -> Snapshot:
        """An immutable view of the whole cluster: brokers, topics, groups, transactions and findings."""
        return self._session.call(GetSnapshot())

    def findings(self) -> list[Finding]:
        """Likely mistakes in how clients use the cluster, each with its evidence and fix."""
        return self._session.findings(self.snapshot(), lambda text: warnings.warn(text, stacklevel=4))

    def wait_until_healthy(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Wait until every broker is up and every ISR is full. Timeouts are in seconds."""
        waits.healthy(self._session, timeout).block()

    def wait_for_records(
        self, topic: str, count: int, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[Record]:
        """Wait until the topic holds at least `count` committed records, and return them all."""
        return waits.records(self._session, topic, count, timeout).block()

    def wait_for_group(
        self, name: str, members: int | None = None, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> GroupInfo:
        """Wait until the group has finished rebalancing, with exactly `members` members or else any."""
        return waits.group(self._session, name, members, timeout).block()

    def wait_until_consumed(self, group: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Wait until the group has committed past, or finished, every committed record of its topics."""
        waits.consumed(self._session, group, timeout).block()

    @property
    def aio(self) -> AsyncWaits:
        """The waits as coroutines: `await cluster.aio.wait_for_records("orders", 3)`."""
        from mqhost.cluster.aio import AsyncWaits

        return AsyncWaits(self._session)
