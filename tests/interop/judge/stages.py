"""The two clusters that scenarios run on, each as Apache Kafka and as mqhost with the same settings."""

import json
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import mqhost
from mqhost.config.broker import RACK_AWARE_SELECTOR
from tests.support.oauth import EXPECTED, Signer
from tools.reference_kafka import QUICK_JVM_FLAGS, ReferenceKafka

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
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
    "delegation.token.secret.key": "token-secret",
}
SIGNERS = {"ES256": Signer("elliptic"), "RS256": Signer("rsa", "RS256")}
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
    key_set_address: str = ""  # If it is secured: where OAuth tokens must be signed by one of SIGNERS.


def _addresses(bootstrap_servers):
    return dict(enumerate(bootstrap_servers.split(","), 1))


def _kafka_logins():
    users = " ".join(f'user_{name}="{password}"' for name, password in PASSWORDS.items())
    modules = {
        "plain": f"plain.PlainLoginModule required {users};",
        "scram-sha-256": "scram.ScramLoginModule required;",
        "scram-sha-512": "scram.ScramLoginModule required;",
        "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="kafka";',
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


def _key_set(cleanup):
    """The settings for a file of keys, which lasts until the cleanup."""
    file = cleanup.enter_context(tempfile.NamedTemporaryFile("w", suffix=".json"))  # noqa: SIM115
    json.dump({"keys": [signer.public_key for signer in SIGNERS.values()]}, file)
    file.flush()
    url = f"file:{file.name}"
    return EXPECTED | {"sasl.enabled.mechanisms": "OAUTHBEARER", "sasl.oauthbearer.jwks.endpoint.url": url}


def _secured_kafka(cleanup):
    logins, arguments = _kafka_logins()
    package, key_set = "org.apache.kafka.common.security.oauthbearer", _key_set(cleanup)
    key_set |= {
        "oauthbearer.sasl.jaas.config": logins["listener.name.login.oauthbearer.sasl.jaas.config"],
        "oauthbearer.sasl.server.callback.handler.class": f"{package}.OAuthBearerValidatorCallbackHandler",
    }
    allowed = (
        f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={key_set['sasl.oauthbearer.jwks.endpoint.url']}"
    )
    logins |= {f"listener.name.signed.{name}": text for name, text in key_set.items()}
    return ReferenceKafka(
        1,
        SECURED_SETTINGS | QUICKER_KAFKA | logins,
        listeners=dict.fromkeys(["LOGIN", "SIGNED"], "SASL_PLAINTEXT"),
        format_arguments=arguments,
        jvm_flags=[*QUICK_JVM_FLAGS, allowed],
    )


@contextmanager
def kafka_stage(secured):
    cleanup = ExitStack()
    kafka = (
        _secured_kafka(cleanup) if secured else ReferenceKafka(3, OPEN_SETTINGS | QUICKER_KAFKA, racks=RACKS)
    )

    def shut_down(node_id):
        process = kafka.nodes[node_id].process
        process.terminate()
        process.wait()
        kafka.kill(node_id)

    with cleanup, kafka:
        addresses = _addresses(kafka.addresses("LOGIN" if secured else "PLAINTEXT"))
        signed = kafka.addresses("SIGNED") if secured else ""
        yield Stage(addresses, True, secured, shut_down, kafka.start, key_set_address=signed)


@contextmanager
def mqhost_stage(secured, changes=()):
    if secured:
        cluster = mqhost.Cluster(1, config=SECURED_SETTINGS | dict(changes), users=PASSWORDS)
    else:
        cluster = mqhost.Cluster(3, racks=RACKS, config=OPEN_SETTINGS | dict(changes))
    with cluster, ExitStack() as cleanup:
        signed = ""
        if secured:  # All of a cluster's listeners have one validator, so the second needs another cluster.
            other = mqhost.Cluster(1, config=_key_set(cleanup), users=PASSWORDS)
            signed = cleanup.enter_context(other).bootstrap_servers
        yield Stage(
            _addresses(cluster.bootstrap_servers),
            False,
            secured,
            lambda broker_id: cluster.broker(broker_id).stop(),
            lambda broker_id: cluster.broker(broker_id).start(),
            cluster,
            signed,
        )
