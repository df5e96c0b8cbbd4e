"""From the Kafka nodes that a file describes to one ClusterSpec."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

from mqhost.config import MAX_BROKERS
from mqhost.config.broker import BROKER_SETTINGS, BrokerConfig
from mqhost.config.checks import broker_config_problems
from mqhost.config.cluster import REPLICA_COUNTS, ClusterSpec, TopicSpec
from mqhost.config.kafka_files.addresses import ADDRESS_SETTINGS, Addresses, plan_addresses
from mqhost.config.kafka_files.images import Node
from mqhost.config.kafka_files.logins import (
    find_users,
    note_missing_acls,
    security_settings,
    with_super_users_first,
)
from mqhost.config.kafka_files.report import Report, listed
from mqhost.config.kafka_files.shell import Script
from mqhost.config.kafka_files.topics import find_topics
from mqhost.config.kinds import sort_settings, sort_topic_settings
from mqhost.config.listeners import BrokerPorts
from mqhost.config.setting import INT_MAX, quoted
from mqhost.errors import ConfigError
from mqhost.text import counted

_NEED_BROKERS = (*REPLICA_COUNTS, "min.insync.replicas", "transaction.state.log.min.isr")
_IDENTITY_SETTINGS = ("node.id", "broker.id", "broker.rack")  # Each broker has its own.


def assemble(
    nodes: list[Node], scripts: Mapping[str, Script], directory: Path, given: ClusterSpec, report: Report
) -> ClusterSpec:
    """`given` is what will be laid over the result. Its brokers, port and settings replace the file's."""
    brokers = given.brokers or (len(nodes) if nodes[0].service else _brokers_around(nodes[0]))
    if brokers > MAX_BROKERS:
        report.problems.append(f"It needs more than {MAX_BROKERS} brokers: ask for fewer with --brokers.")
        brokers = MAX_BROKERS
    nodes = nodes[:brokers]
    addresses = plan_addresses(nodes, brokers, given.port, report)
    config = _settings(nodes, addresses, directory, given, report)
    racks = _racks(nodes, given)
    topics = []
    for topic in find_topics(nodes, scripts, report):
        settings = sort_topic_settings(topic.config, written_for_kafka=True)
        topics.append(replace(topic, config=report.keep(settings, f"Topic {topic.name}: ")))
    config, topics = within_brokers(brokers, config, topics, report)
    for topic in topics:
        with report.collecting():
            topic.check()

    users: dict[str, str] = {}
    if with_login := [each.name for each in addresses.listeners if each.security_protocol.startswith("SASL")]:
        with report.collecting():
            users = with_super_users_first(find_users(nodes, scripts.values()), config)
        takes_tokens = "OAUTHBEARER" in config.get("sasl.enabled.mechanisms", "") and not given.oauth
        if not (users or given.users or takes_tokens):
            report.notices.append(
                f"Nobody can log in to {listed(with_login)}, as no user is in this file or in a JAAS file "
                "beside it: add --user NAME:PASSWORD."
            )
    note_missing_acls(config | given.config, report)
    gives_addresses = nodes[0].service or any(name in nodes[0].settings for name in ADDRESS_SETTINGS)
    ports: list[dict[str, int]] = [{} for _ in range(brokers)]
    if gives_addresses and "listeners" not in given.config:
        config, ports = config | addresses.settings(), addresses.ports
    broker_ports = tuple(map(BrokerPorts, islice(_broker_ids(nodes, report), brokers), ports))
    if report.problems:  # Otherwise the check of the whole cluster finds these.
        with suppress(ConfigError):  # An invalid flag has a message of its own.
            resolved = BrokerConfig.resolve(
                config | given.config, brokers=brokers, timings=given.timings or "fast"
            )
            report.problems += broker_config_problems(resolved)
    return ClusterSpec(
        brokers, racks=racks, topics=tuple(topics), config=config, users=users, broker_ports=broker_ports
    )


def _racks(nodes: list[Node], given: ClusterSpec) -> list[str] | None:
    racks = [node.settings.get("broker.rack", "").strip() for node in nodes]
    return racks if any(racks) and "broker.rack" not in given.config else None


def _brokers_around(node: Node) -> int:
    """The size of the smallest cluster in which one broker's file works as it is written."""
    replica_counts = [_number(node.settings.get(name, "")) or 1 for name in _NEED_BROKERS]
    return max(*replica_counts, len(_fellow_brokers(node)))


def _fellow_brokers(node: Node) -> list[int]:
    """If this broker is a controller too, so are the other controllers brokers."""
    if "controller" not in node.settings.get("process.roles", ""):
        return []
    voters = node.settings.get("controller.quorum.voters", "").split(",")
    return sorted({id_ for voter in voters if (id_ := _number(voter.partition("@")[0])) is not None})


def _broker_ids(nodes: list[Node], report: Report) -> Iterator[int]:
    """The file's ids, in its order, and then as many more as are wanted."""
    written = [_number(node.written_id or "") for node in nodes]
    for node, broker_id in zip(nodes, written, strict=True):
        if node.written_id and broker_id is None:
            report.problems.append(f"{quoted(node.written_id)} is not a broker id: use 0 to {INT_MAX}.")
    fellows = [] if nodes[0].service else _fellow_brokers(nodes[0])
    taken = {*written, *fellows}
    unused = (broker_id for broker_id in count(1) if broker_id not in taken)
    yield from (next(unused) if broker_id is None else broker_id for broker_id in written)
    yield from (broker_id for broker_id in fellows if broker_id not in written)
    yield from unused


def _settings(
    nodes: list[Node], addresses: Addresses, directory: Path, given: ClusterSpec, report: Report
) -> dict[str, str]:
    """The settings that mqhost obeys. It has one set for all brokers."""
    written: dict[str, str] = {}
    unused: list[str] = []
    differing: list[str] = []
    for node in nodes:
        settings, unused_settings = security_settings(node, addresses.listeners, directory, report)
        unused += [*unused_settings, *node.unused_variables]
        for name, text in settings.items():
            is_replaced = name in (*ADDRESS_SETTINGS, *_IDENTITY_SETTINGS, *given.config, *given.no_effect)
            if not is_replaced and written.setdefault(name, text) != text:
                differing.append(name)
    # What is laid over the file is sorted with it, as one setting can decide another's kind.
    overriding = {name: text for name, text in given.config.items() if name in BROKER_SETTINGS}
    sorted_settings = sort_settings(written | overriding, written_for_kafka=True)
    obeyed = {name: text for name, text in report.keep(sorted_settings).items() if name not in given.config}
    report.no_effect += unused
    if differing := [name for name in differing if name in obeyed]:
        report.notices.append(f"Brokers differ in {listed(differing)}: all take the first value in the file.")
    return obeyed


def within_brokers(
    brokers: int, config: dict[str, str], topics: list[TopicSpec], report: Report
) -> tuple[dict[str, str], list[TopicSpec]]:
    """Lower whatever asks for more replicas than there are brokers, as nothing could be written to it."""
    lowered: list[str] = []

    def within(settings: dict[str, str], suffix: str) -> dict[str, str]:
        too_high = [name for name in _NEED_BROKERS if (_number(settings.get(name, "")) or 0) > brokers]
        lowered.extend(name + suffix for name in too_high)
        return settings | dict.fromkeys(too_high, str(brokers))

    config = within(config, "")
    fitting = []
    for topic in topics:
        if (topic.replication_factor or 0) > brokers:
            lowered.append(f"the replicas of topic {topic.name}")
            topic = replace(topic, replication_factor=brokers)
        fitting.append(replace(topic, config=within(topic.config, f" of topic {topic.name}")))
    if lowered:
        report.notices.append(f"Lowered to {brokers}, for {counted(brokers, 'broker')}: {listed(lowered)}.")
    return config, fitting


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,10}\s*", text) and int(text) <= INT_MAX else None
