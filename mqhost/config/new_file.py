"""What `mqhost init` makes of a team's files: one description that mqhost.toml can hold, and that starts."""

from __future__ import annotations

from bisect import bisect
from dataclasses import replace
from pathlib import Path

from mqhost.config import MAX_BROKERS
from mqhost.config.broker import BrokerConfig
from mqhost.config.cluster import DEFAULT_BROKERS, INTERNAL_TOPICS, ClusterSpec, TopicSpec
from mqhost.config.file_kind import FileKind
from mqhost.config.kafka_files.addresses import ADDRESS_SETTINGS
from mqhost.config.kafka_files.assemble import within_brokers
from mqhost.config.kafka_files.formats import read_yaml
from mqhost.config.kafka_files.reader import read_kafka_file
from mqhost.config.kafka_files.report import Report, listed
from mqhost.config.kafka_files.strimzi import are_manifests, topics_in_manifests
from mqhost.config.listeners import MAX_PORT, BrokerPorts
from mqhost.config.paths import absolute_path
from mqhost.errors import ConfigError
from mqhost.text import counted


def read_source(path: str) -> ClusterSpec:
    """A Compose file, a server.properties, KAFKA_* lines or Strimzi manifests."""
    absolute = Path(absolute_path("a file to read", path))
    kind, report = FileKind.of(absolute), Report()
    if kind is FileKind.COMPOSE or absolute.suffix == ".json":
        documents = read_yaml(absolute, report.notices)
        if not any(documents):
            raise ConfigError("It is empty. Give a Compose file or KafkaTopic manifests.")
        if are_manifests(documents):
            topics = tuple(topics_in_manifests(documents, report))
            report.raise_problems()
            return ClusterSpec(
                topics=topics, notices=tuple(report.notices), no_effect=tuple(report.no_effect)
            )
    if kind is FileKind.TOML:
        raise ConfigError("Its name does not say what it is: give a .yml, .yaml, .properties or .env file.")
    return read_kafka_file(absolute)


def combine(sources: list[ClusterSpec], max_partitions: int) -> ClusterSpec:
    """Each source over the one before, but the addresses are those of the first that has any."""
    report, spec = Report(), ClusterSpec()
    for source in sources:
        spec = spec.overlay(source)
    # Kafka makes its own topics, and listings include them.
    topics = [topic for topic in spec.topics if topic.name not in INTERNAL_TOPICS]
    described = [source for source in sources if source.broker_ports]
    if described:  # Several server.properties may each describe another broker.
        broker_ids = {source.broker_ports[0].id for source in described if source.broker_ports}
        racks = {
            each.broker_ports[0].id: each.racks for each in described if each.broker_ports and each.racks
        }
        spec = replace(spec, racks=[rack for _, own in sorted(racks.items()) for rack in own] or None)
        brokers = max(len(broker_ids), *(source.brokers or 1 for source in described))
    else:
        brokers = max([spec.brokers or DEFAULT_BROKERS, *(topic.replication_factor or 1 for topic in topics)])
    brokers = min(brokers, MAX_BROKERS)
    config = {name: text for name, text in spec.config.items() if name not in ADDRESS_SETTINGS}
    config, topics = within_brokers(brokers, config, topics, report)
    spec = replace(spec, brokers=brokers, config=config, topics=tuple(topics), broker_ports=None)
    if first := next((source for source in described if "listeners" in source.config), None):
        spec = spec.overlay(_addresses(first, brokers, report))
    spec.check()
    topics = _within_partitions(max_partitions, spec, report)
    return replace(spec, topics=tuple(topics), notices=(*spec.notices, *report.notices))


def _within_partitions(max_partitions: int, spec: ClusterSpec, report: Report) -> list[TopicSpec]:
    """A production cluster may have more partitions than one machine holds. Lower the largest topics."""
    config = BrokerConfig.resolve(spec.config)
    room = max_partitions - config.offsets_topic_num_partitions - config.transaction_state_log_num_partitions
    counts = [topic.partitions or config.num_partitions for topic in spec.topics]
    if sum(counts) <= room:
        return list(spec.topics)
    limit = bisect(range(1, room + 1), room, key=lambda limit: sum(min(count, limit) for count in counts))
    if not limit:
        raise ConfigError(
            f"A cluster holds {max_partitions:,} partitions, too few for {counted(len(counts), 'topic')} and "
            "its own. Give only the topics that the app uses."
        )
    report.notices.append(
        f"Larger topics are lowered to {counted(limit, 'partition')}, as a cluster holds {max_partitions:,}."
    )
    return [
        replace(topic, partitions=limit) if count > limit else topic
        for topic, count in zip(spec.topics, counts, strict=True)
    ]


def _addresses(source: ClusterSpec, brokers: int, report: Report) -> ClusterSpec:
    """mqhost.toml gives only the first broker's ports. Ids count from 1, and the other ports count up."""
    assert source.broker_ports
    ports: dict[str, int] = {}
    for name, port in source.broker_ports[0].ports.items():
        collides = any(other and abs(port - other) < brokers for other in ports.values())
        ports[name] = 0 if collides or port + brokers - 1 > MAX_PORT else port
    counted_up = [
        BrokerPorts(index + 1, {name: port and port + index for name, port in ports.items()})
        for index in range(len(source.broker_ports))
    ]
    if tuple(counted_up) != source.broker_ports:
        starts = listed(str(port) if port else "a free port" for port in ports.values())
        report.notices.append(
            f"In mqhost.toml, broker ids count from 1, and ports from {starts}. "
            "To keep the file's own, give that file to `mqhost up --config-file`."
        )
    protocols = source.config["listener.security.protocol.map"]
    if len(ports) == 1 and protocols.endswith(":PLAINTEXT"):
        return ClusterSpec(port=next(iter(ports.values())))
    listeners = ",".join(f"{name}://localhost:{port}" for name, port in ports.items())
    return ClusterSpec(config={"listeners": listeners, "listener.security.protocol.map": protocols})
