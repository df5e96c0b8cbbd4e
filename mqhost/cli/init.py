"""`mqhost init`."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from mqhost.cli.output import note, print_line
from mqhost.cli.parser import Parser, UsageError
from mqhost.cli.target import client_settings
from mqhost.config.cluster import DEFAULT_BROKERS, ClusterSpec, TopicSpec, password_variable
from mqhost.config.data_dir import CONFIG_FILE_NAME
from mqhost.config.file_writer import file_text, users_without_password
from mqhost.config.kafka_files.report import Report
from mqhost.config.kinds import sort_topic_settings
from mqhost.config.new_file import combine, read_source
from mqhost.errors import ConfigError
from mqhost.metadata.nodes import MAX_PARTITIONS
from mqhost.text import counted

_FILE = Path(CONFIG_FILE_NAME)


def define(parser: Parser) -> None:
    example = "mqhost init docker-compose.yml k8s/topics.yaml\nmqhost init -b staging.example.com:9092"
    parser.runs(init, example=example, kafka=True)
    sources = "a Compose file, server.properties, .env or Strimzi KafkaTopic manifests"
    parser.add_argument("files", nargs="*", metavar="FILE", help=sources)
    parser.add_argument("--force", action="store_true", help="overwrite mqhost.toml")


def init(arguments: Namespace) -> None:
    servers = arguments.bootstrap_server or dict(arguments.client_settings).get("bootstrap.servers")
    if arguments.client_settings and not servers:
        raise UsageError("-X has no effect without -b")
    if os.path.lexists(_FILE) and not arguments.force:
        raise ConfigError(f"{_FILE} is here already. Add --force to overwrite it.")
    report, sources = Report(), []
    for path in arguments.files:
        with report.collecting(path):
            sources.append(read_source(path))
    report.raise_problems()
    if servers:
        sources.append(_running_kafka(client_settings(arguments)))
    spec = combine(sources, MAX_PARTITIONS)
    text = file_text(spec, [*arguments.files, *([servers] if servers else [])])
    with _FILE.open("w" if arguments.force else "x", encoding="utf-8") as file:
        file.write(text)

    for notice in spec.all_notices():
        note(notice)
    if missing := users_without_password(spec):
        variables = ", ".join(map(password_variable, missing))
        note(f"No password is written. For logins, set {variables}, and uncomment `users` in {_FILE}.")
    brokers, topics = counted(spec.brokers or DEFAULT_BROKERS, "broker"), counted(len(spec.topics), "topic")
    print_line(f"Wrote {_FILE}, with {brokers} and {topics}. `mqhost up` starts it.")


def _running_kafka(settings: dict[str, str]) -> ClusterSpec:
    """Its topics and their own settings. It is sent only requests that describe."""
    from mqhost.client.admin import Admin

    report, topics = Report(), []
    with Admin(settings) as admin:
        brokers = len(admin.broker_ids())
        for name, topic in admin.topics().items():
            if not topic.internal:
                own = {
                    key: setting.value
                    for key, setting in admin.topic_config(name).items()
                    if setting.source == "topic" and setting.value is not None
                }
                config = report.keep(sort_topic_settings(own, written_for_kafka=True), f"Topic {name}: ")
                topics.append(TopicSpec(name, len(topic.partitions), topic.replication_factor, config))
    report.raise_problems()
    return ClusterSpec(
        min(brokers, DEFAULT_BROKERS),  # More are added only where a topic has more replicas.
        topics=tuple(topics),
        notices=tuple(report.notices),
        no_effect=tuple(report.no_effect),
    )
