"""Kafka's broker settings that would do nothing here, so that a refusal can say why."""

from __future__ import annotations

from fnmatch import fnmatchcase

from mqhost.config.topic import NO_QUOTAS, NO_SHARE_GROUPS, NO_TIERED_STORAGE

# The first match wins. Settings that mqhost has are never looked up here.
PATTERNS_BY_REASON = {
    "mqhost keeps its logs in its data directory (see --data-dir)": "log.dir* cordoned.log.dirs",
    "mqhost runs the controller and numbers the brokers itself": (
        "node.id broker.id process.roles controller.* metadata.* internal.metadata.* zookeeper.* "
        "early.start.listeners initial.broker.* server.max.startup.* unstable.*"
    ),
    "all brokers are on one host": "broker.rack replica.selector.class",
    NO_TIERED_STORAGE: "remote.* follower.fetch.last.tiered.*",
    NO_SHARE_GROUPS: "group.share.* share.* group.streams.* errors.deadletterqueue.*",
    NO_QUOTAS: "*quota* *.throttled.rate *.io.max.bytes.per.second max.connection.creation.rate",
    "brokers replicate through shared memory, not over a listener": (
        "*inter.broker* replica.fetch.* replica.socket.* num.replica.* request.timeout.ms socket.connection.*"
    ),
    "a broker is one event loop, and sizes its own buffers and queues": (
        "*threads* queued.* *.purgatory.* *buffer* socket.listen.* *.linger.ms *.offload.enable"
    ),
    "mqhost has no JMX or client metrics (see mqhost top)": "metric* kafka.metrics.* telemetry.*",
    "mqhost has no delegation tokens": "delegation.*",
    "users are declared with --user, and log in with PLAIN or SCRAM": "sasl.* listener.name.*.sasl.*",
    "mqhost reads unencrypted PEM files, named by ssl.keystore.location and ssl.truststore.location": (
        "ssl.key* ssl.trust*"
    ),
    "the ssl and sasl settings, without this prefix, apply to every listener": "listener.name.*",
    "mqhost leaves this to Python's ssl module": "ssl.*",
    "mqhost loads no Java classes": "*.class *.class.name config.providers* security.providers",
    "mqhost always works one way here": (
        "*.checkpoint.interval.ms add.partitions.to.txn.* controlled.shutdown.* log.cleaner.enable "
        "log.flush.scheduler.* log.initial.task.* max.incremental.fetch.* max.connections.per.ip* "
        "offsets.topic.compression.codec transaction.two.phase.* unclean.leader.election.interval.ms "
        "group.consumer.regex.*"
    ),
}


def why_unsupported(name: str) -> str | None:
    for reason, patterns in PATTERNS_BY_REASON.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return reason
    return None
