"""The topics that a file creates, by an image's variable or by `kafka-topics --create`."""

from __future__ import annotations

from collections.abc import Mapping

from mqhost.config.cluster import INTERNAL_TOPICS, TopicSpec
from mqhost.config.kafka_files.images import Node, unquoted
from mqhost.config.kafka_files.report import Report
from mqhost.config.kafka_files.shell import Script, option_values
from mqhost.config.setting import quoted
from mqhost.config.topic_list import parse_topic_list
from mqhost.errors import ConfigError


def find_topics(nodes: list[Node], scripts: Mapping[str, Script], report: Report) -> list[TopicSpec]:
    found: list[TopicSpec] = []
    for node in nodes:
        for variable in ("KAFKA_CREATE_TOPICS", "CREATE_TOPICS"):  # wurstmeister's, and Debezium's.
            separator = node.variables.get(f"{variable}_SEPARATOR", "").strip("'\"")
            with report.collecting(variable):
                text = unquoted(node.variables.get(variable, ""))
                for mark in ("\n", separator) if len(separator) == 1 else ("\n",):
                    text = text.replace(mark, ",")
                listed = parse_topic_list(text) if text.strip(", ") else ()
                found += [topic for topic in listed if topic.name]
                if not all(topic.name for topic in listed):  # As in ${TOPIC}:1:1. The image starts too.
                    report.notices.append(f"A topic with no name in {variable} is left out.")
    for service, script in scripts.items():
        for arguments in script.arguments_of("kafka-topics"):
            if "--create" in arguments:
                with report.collecting(f"Service {service}"):
                    if topic := _created_topic(arguments):
                        found.append(topic)
                    else:
                        report.notices.append(
                            f"Service {service} creates topics that only running it would tell: "
                            "add them with --topic."
                        )
        if any(script.arguments_of("kafka-acls")):
            report.notices.append(f"The ACLs of service {service} are not made: use `mqhost acl create`.")
    topics: dict[str, TopicSpec] = {}
    for topic in found:
        topics.setdefault(topic.name, topic)  # On Kafka too, a second creation changes nothing.
    # The cluster makes its internal topics itself.
    return [topic for topic in topics.values() if topic.name not in INTERNAL_TOPICS]


def _created_topic(arguments: list[str]) -> TopicSpec | None:
    """None if the command's words depend on running something, or on a variable that is not set."""
    name, partitions, replicas, assignment = (
        ["", *option_values(arguments, option)][-1]
        for option in ("--topic", "--partitions", "--replication-factor", "--replica-assignment")
    )
    settings = option_values(arguments, "--config")
    words = (name, partitions, replicas, *settings)
    # Where an unset variable leaves a gap, the next option stands in place of a value.
    if not name or any(word.startswith("--") or set(word) & set("${") for word in words):
        return None
    if assignment:
        partitions, replicas = str(assignment.count(",") + 1), str(assignment.split(",")[0].count(":") + 1)
    counts = []
    for option, text in (("--partitions", partitions), ("--replication-factor", replicas)):
        if text not in ("", "-1") and not (text.isdecimal() and len(text) < 10):
            raise ConfigError(f"Topic {quoted(name)} has {option} {quoted(text)}: give a number.")
        counts.append(int(text) if text.isdecimal() else None)
    config = {key.strip(): text for key, _, text in (setting.partition("=") for setting in settings)}
    return TopicSpec(name, counts[0], counts[1], config)
