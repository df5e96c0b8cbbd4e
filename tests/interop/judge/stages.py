"""The two clusters that scenarios run on, each as Apache Kafka and as mqhost with the same settings."""

from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

import mqhost
from mqhost.config.broker import RACK_AWARE_SELECTOR
from tools.reference_kafka import ReferenceKafka

PASSWORDS = {"admin": "admin-secret", "alice": "alice-secret"}

# Where mqhost's defaults only save waiting, Kafka gets them too. Leaders move only when a scenario says so.
SETTINGS = {
    "offsets.topic.num.partitions": 6,
    "transaction.state.log.num.partitions": 6,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 100,
    "group.consumer.min.session.timeout.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 200,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.assignment.interval.ms": 0,
    "share.coordinator.state.topic.num.partitions": 6,
    "group.share.min.session.timeout.ms": 500,
    "group.share.min.heartbeat.interval.ms": 200,
    "group.share.heartbeat.interval.ms": 200,
    "group.share.assignment.interval.ms": 0,
    "group.share.min.record.lock.duration.ms": 1000,
    "group.streams.min.session.timeout.ms": 500,
    "group.streams.min.heartbeat.interval.ms": 200,
    "group.streams.heartbeat.interval.ms": 200,
    "group.streams.initial.rebalance.delay.ms": 0,
    "group.streams.assignment.interval.ms": 0,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 200,
    "log.segment.delete.delay.ms": 0,
    "auto.leader.rebalance.enable": "false",
    # A busy machine must not cost a broker its session or its place in an ISR.
    "broker.session.timeout.ms": 30_000,
    "replica.lag.time.max.ms": 30_000,
}
RACKS = ("a", "b", "c")  # Of the open stage. The secured one has none.
OPEN_SETTINGS = SETTINGS | {"replica.selector.class": RACK_AWARE_SELECTOR, "default.replication.factor": 3}
SECURED_SETTINGS = SETTINGS | {
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:admin;User:ANONYMOUS",  # Kafka's nodes talk to each other anonymously.
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
}
QUICKER_KAFKA = {
    "controller.quorum.append.linger.ms": 0,
    "controller.quorum.fetch.timeout.ms": 10_000,
    "group.coordinator.append.linger.ms": 0,
    "share.coordinator.append.linger.ms": 0,
    "replica.fetch.wait.max.ms": 100,
    "replica.fetch.backoff.ms": 20,
}


class Stage(NamedTuple):
    """A running cluster."""

    addresses: dict[int, str]  # by broker id
    is_kafka: bool
    is_secured: bool
    stop_broker: Callable[[int], None]
    start_broker: Callable[[int], None]
    cluster: mqhost.Cluster | None = None  # For what Kafka can be brought to only by its real cause.


def _addresses(bootstrap_servers):
    return dict(enumerate(bootstrap_servers.split(","), 1))


def _kafka_logins():
    users = " ".join(f'user_{name}="{password}"' for name, password in PASSWORDS.items())
    modules = {
        "plain": f"plain.PlainLoginModule required {users};",
        "scram-sha-256": "scram.ScramLoginModule required;",
        "scram-sha-512": "scram.ScramLoginModule required;",
    }
    config = {
        f"listener.name.login.{mechanism}.sasl.jaas.config": f"org.apache.kafka.common.security.{module}"
        for mechanism, module in modules.items()
    }
    arguments = [
        f"--add-scram=SCRAM-SHA-{bits}=[name={name},password={password}]"
        for name, password in PASSWORDS.items()
        for bits in (256, 512)
    ]
    return config, arguments


@contextmanager
def kafka_stage(secured):
    if secured:
        logins, arguments = _kafka_logins()
        config, listeners = SECURED_SETTINGS | QUICKER_KAFKA | logins, {"LOGIN": "SASL_PLAINTEXT"}
        kafka = ReferenceKafka(1, config, listeners=listeners, format_arguments=arguments)
    else:
        kafka = ReferenceKafka(3, OPEN_SETTINGS | QUICKER_KAFKA, racks=RACKS)

    def shut_down(node_id):
        process = kafka.nodes[node_id].process
        process.terminate()
        process.wait()
        kafka.kill(node_id)

    with kafka:
        addresses = _addresses(kafka.addresses("LOGIN" if secured else "PLAINTEXT"))
        yield Stage(addresses, True, secured, shut_down, kafka.start)


@contextmanager
def mqhost_stage(secured, changes=()):
    if secured:
        cluster = mqhost.Cluster(1, config=SECURED_SETTINGS | dict(changes), users=PASSWORDS)
    else:
        cluster = mqhost.Cluster(3, racks=RACKS, config=OPEN_SETTINGS | dict(changes))
    with cluster:
        yield Stage(
            _addresses(cluster.bootstrap_servers),
            False,
            secured,
            lambda broker_id: cluster.broker(broker_id).stop(),
            lambda broker_id: cluster.broker(broker_id).start(),
            cluster,
        )
