"""Kafka's settings that mqhost does not obey, each with Kafka's type, default and range.

Together with `BrokerConfig` and `TopicConfig`, these are all the settings of Kafka 4.4.0, and those that
2.8 and 3.9 had. `tests/interop/test_settings.py` holds them against Kafka's jars. `kinds.py` applies them,
and imports this module only for a setting that mqhost does not obey.
"""

import sys
from typing import Any

from mqhost.config.setting import (
    LONG_MAX,
    Setting,
    ValueType,
    boolean,
    double,
    integer,
    long,
    short,
    string,
    strings,
)

Table = dict[str, Setting[Any]]

NO_KERBEROS = "mqhost has no Kerberos"
# Settings of vendors' builds and of plug-ins, which Apache Kafka passes over.
VENDOR_PREFIXES = (
    *("confluent.", "strimzi.", "cruise.control.", "ldap.", "kafka.rest.", "kafka.csv.", "log4j."),
    *("config.providers.", "metrics.context.", "rsm.config.", "rlmm.config.", "remote.log.metadata.topic."),
)

# Kafka takes an empty host for its own machine, as in 1@:9093.
_ADDRESS = (r"[^@]*:[0-9]+", "HOST:PORT")
_VOTER = (r"[0-9]+@.*:[0-9]+", "ID@HOST:PORT")


def password() -> Setting[str]:
    return Setting(ValueType.PASSWORD, "")


def java_class(default: str = "") -> Setting[str]:
    return Setting(ValueType.CLASS, default)


# An app could observe these, and mqhost cannot do them. Any value but the default is refused, with a reason.
REFUSED: dict[str, Table] = {
    "mqhost loads no Java plug-ins": {
        "alter.config.policy.class.name": java_class(),
        "client.quota.callback.class": java_class(),
        "create.topic.policy.class.name": java_class(),
        "group.share.dlq.manager.class.name": string(
            "org.apache.kafka.server.share.dlq.DefaultShareGroupDLQManager"
        ),
        "group.share.persister.class.name": string(
            "org.apache.kafka.server.share.persister.DefaultStatePersister"
        ),
        "group.streams.topology.description.plugin.class": java_class(),
        "principal.builder.class": java_class(
            "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"
        ),
        "sasl.oauthbearer.jwt.validator.class": java_class(
            "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator"
        ),
        "sasl.server.callback.handler.class": java_class(),
        "ssl.engine.factory.class": java_class(),
    },
    "mqhost numbers its brokers from 1, unless a Compose file or a server.properties gives their ids": {
        "broker.id": integer(-1),
        "node.id": Setting(ValueType.INT, None, minimum=0),
    },
    "addresses are given with --port, --advertise or listeners": {
        "advertised.host.name": string(""),
        "advertised.port": Setting(ValueType.INT, None),
        "host.name": string(""),
        "port": integer(9092),
    },
    "users are declared with --user": {
        "sasl.jaas.config": password(),
    },
    "mqhost reads keys and certificates from the PEM files that ssl.*store.location name": {
        "ssl.keystore.certificate.chain": password(),
        "ssl.keystore.key": password(),
        "ssl.truststore.certificates": password(),
    },
    "mqhost offers the ciphers of Python's ssl module": {
        "ssl.cipher.suites": strings(),
    },
    "Kafka 3.0 removed it: use `mqhost quota set --client-defaults`": {
        "quota.consumer.default": long(LONG_MAX, minimum=1),
        "quota.producer.default": long(LONG_MAX, minimum=1),
    },
    "mqhost has no two-phase commit": {
        "transaction.two.phase.commit.enable": boolean(False),
    },
    NO_KERBEROS: {
        "sasl.kerberos.kinit.cmd": string("/usr/bin/kinit"),
        "sasl.kerberos.min.time.before.relogin": long(60_000),
        "sasl.kerberos.principal.to.local.rules": strings("DEFAULT"),
        "sasl.kerberos.service.name": string(""),
        "sasl.kerberos.ticket.renew.jitter": double(0.05),
        "sasl.kerberos.ticket.renew.window.factor": double(0.8),
    },
}

# These tune a feature that mqhost lacks. An app that does not ask for the feature works the same, and
# Kafka's own sample files set them, so they are taken, with a notice that says what is missing.
OF_ABSENT_FEATURES: dict[str, Table] = {
    "mqhost has none of Kafka's unreleased API versions and features": {
        "unstable.api.versions.enable": boolean(False),
        "unstable.feature.versions.enable": boolean(False),
    },
}

# No app can observe these.
NO_EFFECT: Table = {
    # Directories. The logs are in mqhost's data directory, whatever these say.
    "cordoned.log.dirs": strings(),
    "log.dir": strings("/tmp/kafka-logs", not_empty=True),
    "log.dir.failure.timeout.ms": long(30_000, minimum=1),
    "log.dirs": strings(not_empty=True),
    # The quorum and its log. mqhost runs its own controller.
    "controller.listener.names": strings(not_empty=True),
    "controller.performance.always.log.threshold.ms": long(2000, minimum=0),
    "controller.performance.sample.period.ms": long(60_000, minimum=100),
    "controller.quorum.append.linger.ms": integer(25, minimum=0),
    "controller.quorum.auto.join.enable": boolean(False),
    "controller.quorum.bootstrap.servers": strings(each=_ADDRESS),
    "controller.quorum.election.backoff.max.ms": integer(1000, minimum=0),
    "controller.quorum.election.timeout.ms": integer(1000, minimum=0),
    "controller.quorum.fetch.max.bytes": integer(1_048_576, minimum=1),
    "controller.quorum.fetch.snapshot.max.bytes": integer(1_048_576, minimum=1),
    "controller.quorum.fetch.timeout.ms": integer(2000, minimum=0),
    "controller.quorum.request.timeout.ms": integer(2000, minimum=0),
    "controller.quorum.retry.backoff.ms": integer(20, minimum=0),
    "controller.quorum.voters": strings(each=_VOTER),
    "controller.socket.timeout.ms": integer(30_000),
    "early.start.listeners": strings(),
    "initial.broker.registration.timeout.ms": integer(60_000),
    "internal.metadata.delete.delay.millis": long(60_000),
    "internal.metadata.log.segment.bytes": Setting(ValueType.INT, None),
    "internal.metadata.max.batch.size.in.bytes": integer(8_388_608),
    "metadata.log.dir": string(""),
    "metadata.log.max.record.bytes.between.snapshots": long(20_971_520, minimum=1),
    "metadata.log.max.snapshot.interval.ms": long(3_600_000, minimum=0),
    "metadata.log.segment.bytes": integer(1_073_741_824, minimum=8388608),
    "metadata.log.segment.ms": long(604_800_000),
    "metadata.max.idle.interval.ms": integer(500, minimum=0),
    "metadata.max.retention.bytes": long(104_857_600),
    "metadata.max.retention.ms": long(604_800_000),
    "process.roles": strings(choices=("broker", "controller"), not_empty=True),
    "server.max.startup.time.ms": long(LONG_MAX, minimum=0),
    # Tiered storage moves segments elsewhere, and a consumer reads the same records.
    "follower.fetch.last.tiered.offset.enable": boolean(False, dynamic=True),
    "remote.fetch.max.wait.ms": integer(500, minimum=1, dynamic=True),
    "remote.list.offsets.request.timeout.ms": long(30_000, minimum=1, dynamic=True),
    "remote.log.index.file.cache.total.size.bytes": long(1_073_741_824, minimum=1, dynamic=True),
    "remote.log.index.file.cache.ttl.ms": long(900_000, minimum=-1),
    "remote.log.manager.copier.thread.pool.size": integer(10, minimum=1, dynamic=True),
    "remote.log.manager.copy.max.bytes.per.second": long(LONG_MAX, minimum=1, dynamic=True),
    "remote.log.manager.copy.quota.window.num": integer(11, minimum=1),
    "remote.log.manager.copy.quota.window.size.seconds": integer(1, minimum=1),
    "remote.log.manager.expiration.thread.pool.size": integer(10, minimum=1, dynamic=True),
    "remote.log.manager.fetch.max.bytes.per.second": long(LONG_MAX, minimum=1, dynamic=True),
    "remote.log.manager.fetch.quota.window.num": integer(11, minimum=1),
    "remote.log.manager.fetch.quota.window.size.seconds": integer(1, minimum=1),
    "remote.log.manager.follower.thread.pool.size": integer(2, minimum=1, dynamic=True),
    "remote.log.manager.task.interval.ms": long(30_000, minimum=1),
    "remote.log.manager.task.retry.backoff.max.ms": long(30_000, minimum=1),
    "remote.log.manager.task.retry.backoff.ms": long(500, minimum=1),
    "remote.log.manager.task.retry.jitter": double(0.2, minimum=0, maximum=0.5),
    "remote.log.manager.thread.pool.size": integer(2, minimum=1),
    "remote.log.metadata.custom.metadata.max.bytes": integer(128, minimum=0),
    "remote.log.metadata.manager.class.name": string(
        "org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager",
        not_empty=True,
    ),
    "remote.log.metadata.manager.class.path": string(""),
    "remote.log.metadata.manager.impl.prefix": string("rlmm.config.", not_empty=True),
    "remote.log.metadata.manager.listener.name": string("", not_empty=True),
    "remote.log.reader.max.pending.tasks": integer(100, minimum=1),
    "remote.log.reader.threads": integer(10, minimum=1, dynamic=True),
    "remote.log.storage.manager.class.name": string("", not_empty=True),
    "remote.log.storage.manager.class.path": string(""),
    "remote.log.storage.manager.impl.prefix": string("rsm.config.", not_empty=True),
    # Share groups' threads and buffers, and the switches of the releases that previewed them.
    "group.share.assignor.offload.enable": boolean(True),
    "group.streams.assignor.offload.enable": boolean(True),
    "group.share.enable": boolean(False),
    "group.share.initialize.retry.interval.ms": integer(30_000, minimum=1),
    "group.share.max.groups": short(10, minimum=1, maximum=100),
    "share.coordinator.append.linger.ms": integer(-1, minimum=-1),
    "share.coordinator.cached.buffer.max.bytes": integer(1_048_588, minimum=524288, dynamic=True),
    "share.coordinator.cold.partition.snapshot.interval.ms": integer(300_000, minimum=1),
    "share.coordinator.load.buffer.size": integer(5_242_880, minimum=1),
    "share.coordinator.state.topic.compression.codec": integer(0),
    "share.coordinator.threads": integer(1, minimum=1),
    "share.coordinator.write.timeout.ms": integer(5000, minimum=1),
    "share.fetch.purgatory.purge.interval.requests": integer(1000),
    # Requests between brokers, which here go through shared memory and the bus.
    "add.partitions.to.txn.retry.backoff.max.ms": integer(100, minimum=0),
    "add.partitions.to.txn.retry.backoff.ms": integer(20, minimum=1),
    "inter.broker.listener.name": string(""),
    "replica.fetch.backoff.ms": integer(1000, minimum=0),
    "replica.fetch.max.bytes": integer(1_048_576, minimum=0),
    "replica.fetch.min.bytes": integer(1),
    "replica.fetch.response.max.bytes": integer(10_485_760, minimum=0),
    "replica.fetch.wait.max.ms": integer(500),
    "replica.socket.receive.buffer.bytes": integer(65_536),
    "replica.socket.timeout.ms": integer(30_000),
    "request.timeout.ms": integer(30_000),
    "sasl.mechanism.controller.protocol": string("GSSAPI"),
    "sasl.mechanism.inter.broker.protocol": string("GSSAPI"),
    "security.inter.broker.protocol": string(
        "PLAINTEXT", choices=("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
    ),
    "socket.connection.setup.timeout.max.ms": long(30_000),
    "socket.connection.setup.timeout.ms": long(10_000),
    # A broker's own login to other brokers, and retries of a key set, which each login here sets off.
    "sasl.client.callback.handler.class": java_class(),
    "sasl.login.callback.handler.class": java_class(),
    "sasl.login.class": java_class(),
    "sasl.login.connect.timeout.ms": Setting(ValueType.INT, None),
    "sasl.login.read.timeout.ms": Setting(ValueType.INT, None),
    "sasl.login.refresh.buffer.seconds": short(300),
    "sasl.login.refresh.min.period.seconds": short(60),
    "sasl.login.refresh.window.factor": double(0.8),
    "sasl.login.refresh.window.jitter": double(0.05),
    "sasl.login.retry.backoff.max.ms": long(10_000),
    "sasl.login.retry.backoff.ms": long(100),
    "sasl.oauthbearer.assertion.algorithm": string("rs256", choices=("es256", "rs256"), ignore_case=True),
    "sasl.oauthbearer.assertion.claim.aud": string(""),
    "sasl.oauthbearer.assertion.claim.exp.seconds": integer(300, minimum=0, maximum=86400),
    "sasl.oauthbearer.assertion.claim.iss": string(""),
    "sasl.oauthbearer.assertion.claim.jti.include": boolean(False),
    "sasl.oauthbearer.assertion.claim.nbf.seconds": integer(60, minimum=0, maximum=3600),
    "sasl.oauthbearer.assertion.claim.sub": string(""),
    "sasl.oauthbearer.assertion.file": string(""),
    "sasl.oauthbearer.assertion.private.key.file": string(""),
    "sasl.oauthbearer.assertion.private.key.passphrase": password(),
    "sasl.oauthbearer.assertion.template.file": string(""),
    "sasl.oauthbearer.client.credentials.client.id": string(""),
    "sasl.oauthbearer.client.credentials.client.secret": password(),
    "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms": long(10_000),
    "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms": long(100),
    "sasl.oauthbearer.jwt.retriever.class": java_class(
        "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever"
    ),
    "sasl.oauthbearer.scope": string(""),
    "sasl.oauthbearer.token.endpoint.url": string(""),
    # Java's TLS machinery, and passwords that unencrypted PEM files do not need.
    "security.providers": string(""),
    "ssl.allow.dn.changes": boolean(False),
    "ssl.allow.san.changes": boolean(False),
    "ssl.endpoint.identification.algorithm": string("https"),
    "ssl.key.password": password(),
    "ssl.keymanager.algorithm": string("SunX509"),
    "ssl.keystore.password": password(),
    "ssl.protocol": string("TLSv1.3"),
    "ssl.provider": string(""),
    "ssl.secure.random.implementation": string(""),
    "ssl.trustmanager.algorithm": string("PKIX"),
    "ssl.truststore.password": password(),
    # Threads, buffers and queues. A broker is one event loop, and sizes its own.
    "background.threads": integer(10, minimum=1, dynamic=True),
    "delete.records.purgatory.purge.interval.requests": integer(1),
    "fetch.purgatory.purge.interval.requests": integer(1000),
    "group.consumer.assignor.offload.enable": boolean(True),
    "group.coordinator.append.linger.ms": integer(-1, minimum=-1),
    "group.coordinator.background.threads": integer(2, minimum=1),
    "group.coordinator.cached.buffer.max.bytes": integer(1_048_588, minimum=524288, dynamic=True),
    "group.coordinator.threads": integer(4, minimum=1),
    "log.cleaner.dedupe.buffer.size": long(134_217_728, dynamic=True),
    "log.cleaner.io.buffer.load.factor": double(0.9, dynamic=True),
    "log.cleaner.io.buffer.size": integer(524_288, minimum=0, dynamic=True),
    "log.cleaner.threads": integer(1, minimum=0),  # But for 0, which turns the cleaner off.
    "max.incremental.fetch.session.cache.slots": integer(1000, minimum=0),
    "num.io.threads": integer(8, minimum=1, dynamic=True),
    "num.network.threads": integer(3, minimum=1, dynamic=True),
    "num.recovery.threads.per.data.dir": integer(2, minimum=1, dynamic=True),
    "num.replica.alter.log.dirs.threads": Setting(ValueType.INT, None),
    "num.replica.fetchers": integer(1, minimum=1, dynamic=True),
    "offsets.load.buffer.size": integer(5_242_880, minimum=1),
    "offsets.topic.compression.codec": integer(0),
    "producer.purgatory.purge.interval.requests": integer(1000),
    "queued.max.request.bytes": long(-1),
    "queued.max.requests": integer(500, minimum=1),
    "socket.listen.backlog.size": integer(50, minimum=1),
    "socket.receive.buffer.bytes": integer(102_400),
    "socket.send.buffer.bytes": integer(102_400),
    "transaction.state.log.load.buffer.size": integer(5_242_880, minimum=1),
    # Throttles and timers that could only make an app wait longer.
    "alter.log.dirs.replication.quota.window.num": integer(11, minimum=1),
    "alter.log.dirs.replication.quota.window.size.seconds": integer(1, minimum=1),
    "controlled.shutdown.enable": boolean(True),
    "group.consumer.regex.refresh.interval.ms": integer(600_000, minimum=10000),
    "log.cleaner.io.max.bytes.per.second": double(sys.float_info.max, dynamic=True),
    "log.initial.task.delay.ms": long(30_000, minimum=0),
    "replication.quota.window.num": integer(11, minimum=1),
    "replication.quota.window.size.seconds": integer(1, minimum=1),
    "unclean.leader.election.interval.ms": long(300_000, minimum=1),
    # When files are written.
    "log.flush.offset.checkpoint.interval.ms": integer(60_000, minimum=0),
    "log.flush.scheduler.interval.ms": long(LONG_MAX),
    "log.flush.start.offset.checkpoint.interval.ms": integer(60_000, minimum=0),
    "replica.high.watermark.checkpoint.interval.ms": long(5000),
    # JMX and other metrics.
    "kafka.metrics.polling.interval.secs": integer(10, minimum=1),
    "kafka.metrics.reporters": strings(),
    "metric.reporters": strings("org.apache.kafka.common.metrics.JmxReporter", dynamic=True),
    "metrics.num.samples": integer(2, minimum=1),
    "metrics.recording.level": string("INFO"),
    "metrics.sample.window.ms": long(30_000, minimum=1),
    "telemetry.max.bytes": integer(1_048_576, minimum=1),
    # Providers fill in other settings' values, and mqhost checks those as they are written.
    "config.providers": strings(),
}

# Throttles that kafka-reassign-partitions sets on running brokers. Kafka lists them apart from the others.
REASSIGNMENT_THROTTLES: Table = {
    "follower.replication.throttled.rate": long(LONG_MAX, minimum=0, dynamic=True),
    "leader.replication.throttled.rate": long(LONG_MAX, minimum=0, dynamic=True),
    "replica.alter.log.dirs.io.max.bytes.per.second": long(LONG_MAX, minimum=0, dynamic=True),
}

# No app can observe these either. Kafka 4 no longer has them, and files still do.
OLDER: Table = {
    # ZooKeeper, and what a cluster on it needed.
    "broker.id.generation.enable": boolean(True),
    "control.plane.listener.name": string(""),
    "controlled.shutdown.max.retries": integer(3),
    "controlled.shutdown.retry.backoff.ms": long(5000),
    "inter.broker.protocol.version": string("3.9-IV0"),
    "leader.imbalance.per.broker.percentage": integer(10),
    "password.encoder.cipher.algorithm": string("AES/CBC/PKCS5Padding"),
    "password.encoder.iterations": integer(4096, minimum=1024),
    "password.encoder.key.length": integer(128, minimum=8),
    "password.encoder.keyfactory.algorithm": string(""),
    "password.encoder.old.secret": password(),
    "password.encoder.secret": password(),
    "reserved.broker.max.id": integer(1000, minimum=0),
    "zookeeper.clientCnxnSocket": string(""),
    "zookeeper.connect": string(""),
    "zookeeper.connection.timeout.ms": Setting(ValueType.INT, None),
    "zookeeper.max.in.flight.requests": integer(10, minimum=1),
    "zookeeper.metadata.migration.enable": boolean(False),
    "zookeeper.metadata.migration.min.batch.size": integer(200, minimum=1),
    "zookeeper.session.timeout.ms": integer(18_000),
    "zookeeper.set.acl": boolean(False),
    "zookeeper.ssl.cipher.suites": strings(),
    "zookeeper.ssl.client.enable": boolean(False),
    "zookeeper.ssl.crl.enable": boolean(False),
    "zookeeper.ssl.enabled.protocols": strings(),
    "zookeeper.ssl.endpoint.identification.algorithm": string("HTTPS"),
    "zookeeper.ssl.keystore.location": string(""),
    "zookeeper.ssl.keystore.password": password(),
    "zookeeper.ssl.keystore.type": string(""),
    "zookeeper.ssl.ocsp.enable": boolean(False),
    "zookeeper.ssl.protocol": string("TLSv1.2"),
    "zookeeper.ssl.truststore.location": string(""),
    "zookeeper.ssl.truststore.password": password(),
    "zookeeper.ssl.truststore.type": string(""),
    "zookeeper.sync.time.ms": integer(2000),
    # Formats that no client of Kafka 4 can use.
    "log.message.downconversion.enable": boolean(True),
    "log.message.format.version": string("3.0-IV1"),
    # Others that Kafka 4 dropped.
    "auto.include.jmx.reporter": boolean(True),
    "delegation.token.master.key": password(),  # Read as delegation.token.secret.key.
    "eligible.leader.replicas.enable": boolean(False),
    "group.coordinator.new.enable": boolean(False),
    "metadata.log.segment.min.bytes": integer(8_388_608, minimum=12),
    "offsets.commit.required.acks": short(-1),
}
OLDER_FOR_TOPICS: Table = {
    "message.downconversion.enable": boolean(True),
    "message.format.version": string("3.0-IV1"),
}

REASONS = {name: reason for reason, table in (REFUSED | OF_ABSENT_FEATURES).items() for name in table}
NOT_OBEYED: Table = {
    name: setting
    for table in (*REFUSED.values(), *OF_ABSENT_FEATURES.values(), NO_EFFECT, REASSIGNMENT_THROTTLES, OLDER)
    for name, setting in table.items()
}
for _name, _setting in (NOT_OBEYED | OLDER_FOR_TOPICS).items():
    _setting.name = _name
