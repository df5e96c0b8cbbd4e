"""Sorting the settings that a cluster is started with into three kinds.

    min.insync.replicas=2               An app can observe it, and mqhost does it.        Obeyed.
    num.io.threads=16                   No app can observe it.                            Checked, then named.
    create.topic.policy.class.name=X    An app can observe it, and mqhost cannot do it.   Refused.

Invariant: every given setting is obeyed, named in a notice or refused. None is dropped in silence.

A name that nobody knows is a mistake on the command line and in mqhost.toml. In a file that was written for
Kafka it is a notice, because Kafka starts with it too.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mqhost.config.broker import BROKER_SETTINGS
from mqhost.config.setting import Setting
from mqhost.config.topic import TopicConfig
from mqhost.errors import ConfigError


@dataclass
class SortedSettings:
    obeyed: dict[str, str] = field(default_factory=dict)  # Checked, under Kafka 4.4's names.
    no_effect: list[str] = field(default_factory=list)  # Those that topics describe are in `obeyed` too.
    notices: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # The message, by the setting's name.


def sort_settings(settings: Mapping[str, str], *, written_for_kafka: bool = False) -> SortedSettings:
    """Sort a broker's settings. Raises nothing, so that one refusal can give every cause."""
    if not written_for_kafka and _are_all_obeyed(settings, BROKER_SETTINGS):
        return SortedSettings(dict(settings))
    from mqhost.config.sorter import BrokerSorter

    return BrokerSorter(settings, written_for_kafka).sort()


def sort_topic_settings(settings: Mapping[str, str], *, written_for_kafka: bool = False) -> SortedSettings:
    """Sort a declared topic's settings. A client's go through `check_topic_settings`, as in Kafka 4.4."""
    if _are_all_obeyed(settings, TopicConfig.DECLARED):
        return SortedSettings(dict(settings))
    from mqhost.config.sorter import TopicSorter

    return TopicSorter(settings, written_for_kafka).sort()


def broker_setting(name: str) -> Setting[Any] | None:
    """The declaration of a broker's setting, of any kind."""
    if name in BROKER_SETTINGS:
        return BROKER_SETTINGS[name]
    from mqhost.config.kafka_settings import NOT_OBEYED

    return NOT_OBEYED.get(name)


def no_effect_notice(names: Iterable[str]) -> list[str]:
    """The one notice for all that no app can observe, or none if there are no names."""
    listed = ", ".join(dict.fromkeys(names))
    return [f"These have no effect here: {listed}."] if listed else []


def _are_all_obeyed(settings: Mapping[str, str], declared: Mapping[str, Setting[Any]]) -> bool:
    for name, text in settings.items():
        if name not in declared or declared[name].options.get("no_effect"):
            return False
        try:
            declared[name].check(text)
        except ConfigError:
            return False
    return True
