"""The topics in Strimzi's KafkaTopic manifests, as written or as `kubectl get -o yaml` lists them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from mqhost.config.cluster import TopicSpec
from mqhost.config.kafka_files.report import Report, listed
from mqhost.config.kinds import sort_topic_settings
from mqhost.config.setting import quoted
from mqhost.errors import ConfigError


def are_manifests(documents: list[Any]) -> bool:
    """Whether YAML is for Kubernetes. A Compose file has no `kind`."""
    return any(isinstance(document, dict) and "kind" in document for document in documents)


def topics_in_manifests(documents: list[Any], report: Report) -> list[TopicSpec]:
    topics: dict[str, TopicSpec] = {}
    resources = list(_resources(documents))
    other_kinds = [str(each.get("kind")) for each in resources if each.get("kind") != "KafkaTopic"]
    if len(other_kinds) == len(resources):
        raise ConfigError("It has no KafkaTopic. Give manifests that do, or a Compose file.")
    if other_kinds:
        report.notices.append(f"Only KafkaTopic manifests are read, not {listed(other_kinds)}.")
    for resource in resources:
        if resource.get("kind") == "KafkaTopic":
            with report.collecting():
                topic = _topic(resource, report)
                if topics.setdefault(topic.name, topic) != topic:  # In Strimzi too, the older one counts.
                    report.notices.append(f"Topic {topic.name} has two manifests: the first one counts.")
    return list(topics.values())


def _resources(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        if isinstance(document, dict) and isinstance(document.get("items"), list):
            yield from _resources(document["items"])
        elif isinstance(document, dict):
            yield document
        elif document is not None:
            raise ConfigError(f"{quoted(str(document))} is not a manifest: remove it.")


def _topic(resource: dict[str, Any], report: Report) -> TopicSpec:
    spec = _mapping(resource, "spec", "A KafkaTopic")
    name = spec.get("topicName") or _mapping(resource, "metadata", "A KafkaTopic").get("name")
    if not isinstance(name, str):
        raise ConfigError("A KafkaTopic has no name: give it metadata.name or spec.topicName.")
    where = f"Topic {quoted(name)}"
    # A key that has slipped out of place would otherwise leave the topic with defaults, in silence.
    misplaced = [key for key in spec if key not in ("topicName", "partitions", "replicas", "config")]
    misplaced += [key for key in resource if key not in ("apiVersion", "kind", "metadata", "spec", "status")]
    if keys := listed(map(quoted, misplaced)):
        report.notices.append(f"{where}: Left out, as a KafkaTopic has no such key there: {keys}.")
    written = {}
    for key, value in _mapping(spec, "config", where).items():
        items = value if isinstance(value, list) else [value]
        if all(isinstance(item, str) for item in items):
            written[key] = ",".join(items)
        else:
            report.problems.append(f"{where}: {quoted(key)} needs a value of text, a number or a list.")
    config = report.keep(sort_topic_settings(written, written_for_kafka=True), f"{where}: ")
    return TopicSpec(name, _count(spec, "partitions", where), _count(spec, "replicas", where), config)


def _mapping(parent: dict[str, Any], key: str, where: str) -> dict[str, Any]:
    value = parent.get(key) or {}
    if not isinstance(value, dict):
        raise ConfigError(f"{where} has a {key} that is not a mapping: write NAME: VALUE lines under it.")
    return value


def _count(spec: dict[str, Any], key: str, where: str) -> int | None:
    text = spec.get(key)
    if text is None:
        return None
    if not (isinstance(text, str) and text.isdecimal() and len(text) < 10):
        raise ConfigError(f"{where} has {key} {quoted(str(text))}: give a whole number.")
    return int(text)
