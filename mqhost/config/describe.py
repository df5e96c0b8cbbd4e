"""Settings as DescribeConfigs and CreateTopics report them: each value with where it comes from."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import dropwhile
from typing import NamedTuple

from mqhost.config.broker import BROKER_SETTINGS, BrokerConfig, Candidate, Source
from mqhost.config.group import GroupConfig
from mqhost.config.kinds import broker_setting
from mqhost.config.setting import Settings, ValueType, setting_text
from mqhost.config.topic import TopicConfig

# Kafka leaves this broker setting unset by default, where here it holds the topic setting's default.
_UNSET_IN_KAFKA = ("log.flush.interval.ms", Source.DEFAULT)


class Described(NamedTuple):
    name: str
    value: str | None
    source: Source
    value_type: ValueType
    read_only: bool
    candidates: list[Candidate]  # Its value in each layer, strongest first: Kafka's "synonyms".


def describe_topic(broker: BrokerConfig, overrides: Mapping[str, str]) -> list[Described]:
    return _describe_inheriting(TopicConfig, Source.TOPIC, broker, overrides)


def describe_group(broker: BrokerConfig, overrides: Mapping[str, str]) -> list[Described]:
    return _describe_inheriting(GroupConfig, Source.GROUP, broker, overrides)


def describe_broker(broker: BrokerConfig, broker_id: int) -> list[Described]:
    described = []
    for name in ("broker.id", "node.id"):
        given = Candidate(name, broker_id, Source.STATIC)
        described.append(Described(name, str(broker_id), Source.STATIC, ValueType.INT, True, [given]))
    for name, setting in BROKER_SETTINGS.items():
        candidates = _listed(broker, name, setting.options.get("synonyms", (name,)))
        source = candidates[0].source if candidates else Source.DEFAULT
        if source is not Source.DEFAULT or not setting.options.get("internal"):
            value = setting_text(candidates[0].value) if candidates else None
            read_only = not setting.options.get("dynamic")
            described.append(Described(name, value, source, setting.value_type, read_only, candidates))
    return described + _describe_without_effect(broker, Source.BROKER_DYNAMIC, Source.CLUSTER_DYNAMIC)


def describe_cluster_defaults(broker: BrokerConfig) -> list[Described]:
    """Only what was set at run time for all brokers."""
    described = []
    for name, text in broker.layers[Source.CLUSTER_DYNAMIC].items():
        if (setting := BROKER_SETTINGS.get(name)) is None:
            continue
        synonyms = setting.options.get("synonyms", (name,))
        candidates = [each for each in broker.candidates(*synonyms) if each.source is Source.CLUSTER_DYNAMIC]
        described.append(Described(name, text, Source.CLUSTER_DYNAMIC, setting.value_type, False, candidates))
    return described + _describe_without_effect(broker, Source.CLUSTER_DYNAMIC)


def _describe_without_effect(broker: BrokerConfig, *sources: Source) -> list[Described]:
    """What a client has set and mqhost has no use for, such as a reassignment's throttle."""
    described: dict[str, Described] = {}
    for source in sources:
        for name, text in broker.layers[source].items():
            if name not in BROKER_SETTINGS and (setting := broker_setting(name)):
                strongest = described.setdefault(
                    name, Described(name, text, source, setting.value_type, False, [])
                )
                strongest.candidates.append(Candidate(name, setting.parse(text), source))
    return list(described.values())


def _describe_inheriting(
    kind: type[Settings], own_source: Source, broker: BrokerConfig, overrides: Mapping[str, str]
) -> list[Described]:
    values = broker.inherit(kind, overrides)
    described = []
    for name, setting in sorted(kind.DECLARED.items()):
        value = values[setting.attribute]
        synonyms = setting.options.get("synonyms", ())
        candidates = _listed(broker, synonyms[0], synonyms) if synonyms else []
        if name in overrides:
            candidates.insert(0, Candidate(name, value, own_source))
        elif setting.options.get("internal"):
            continue
        source = candidates[0].source if candidates else Source.DEFAULT
        described.append(Described(name, setting_text(value), source, setting.value_type, False, candidates))
    return described


def _listed(broker: BrokerConfig, name: str, synonyms: tuple[str, ...]) -> list[Candidate]:
    """Kafka starts the list at the first value given under `name`, so it is empty if there is none."""
    offered = (each for each in broker.candidates(*synonyms) if (each.name, each.source) != _UNSET_IN_KAFKA)
    return list(dropwhile(lambda each: each.name != name, offered))
