"""The work behind `kinds.py`, for settings that are not all plainly obeyed."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar

from mqhost.config import older_kafka
from mqhost.config.broker import ALL_SASL_MECHANISMS, BROKER_SETTINGS, STANDARD_AUTHORIZER
from mqhost.config.kafka_settings import (
    NO_KERBEROS,
    NOT_OBEYED,
    OF_ABSENT_FEATURES,
    OLDER_FOR_TOPICS,
    REASONS,
    VENDOR_PREFIXES,
)
from mqhost.config.kinds import SortedSettings
from mqhost.config.setting import Setting, quoted, setting_text
from mqhost.config.topic import TopicConfig, advice_for_unknown_name
from mqhost.errors import ConfigError
from mqhost.text import did_you_mean

MAX_NAMES_WITH_ADVICE = 20  # Finding the nearest name takes milliseconds, and a file may hold thousands.

_FOR_ONE_LISTENER = re.compile(r"listener\.name\.(.{1,200})")
_PLACEHOLDER = re.compile(r"[${}%<>]")  # As in ${HOST}, {{ id }} or <port>, which a script fills in.
_OAUTH = "org.apache.kafka.common.security.oauthbearer."
_JWKS_URL = "sasl.oauthbearer.jwks.endpoint.url"
_JWKS_HANDLERS = tuple(
    f"{_OAUTH}{package}OAuthBearerValidatorCallbackHandler" for package in ("", "secured.")
)
# Values of refused settings that ask for what mqhost does anyway.
_AS_HERE = {
    "broker.id": ("1",),
    "node.id": ("1",),
    "principal.builder.class": ("org.apache.kafka.common.security.auth.DefaultPrincipalBuilder",),
    "sasl.server.callback.handler.class": (
        "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
        "org.apache.kafka.common.security.scram.internals.ScramServerCallbackHandler",
        f"{_OAUTH}internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler",
        *_JWKS_HANDLERS,
    ),
    "sasl.oauthbearer.jwt.validator.class": (f"{_OAUTH}BrokerJwtValidator",),
}
# A short timer's default must not clash with a value that suits Kafka's. So a file that gives the first of a
# pair, and not the second, gets Kafka's default for the second.
_PAIRED_TIMERS = {
    "broker.heartbeat.interval.ms": "broker.session.timeout.ms",
    "group.consumer.min.heartbeat.interval.ms": "group.consumer.heartbeat.interval.ms",
    "group.consumer.min.assignment.interval.ms": "group.consumer.assignment.interval.ms",
    "group.share.min.heartbeat.interval.ms": "group.share.heartbeat.interval.ms",
    "group.share.min.assignment.interval.ms": "group.share.assignment.interval.ms",
    "group.streams.min.heartbeat.interval.ms": "group.streams.heartbeat.interval.ms",
    "group.streams.min.assignment.interval.ms": "group.streams.assignment.interval.ms",
}


class _Sorter(ABC):
    OBEYED: ClassVar[Mapping[str, Setting[Any]]]

    def __init__(self, settings: Mapping[str, str], written_for_kafka: bool) -> None:
        self._given = settings
        self._written_for_kafka = written_for_kafka
        self._sorted = SortedSettings()
        self._unknown: list[str] = []
        self._left_out: dict[str, list[str]] = defaultdict(list)  # Names, by the feature that is absent.

    def sort(self) -> SortedSettings:
        for name, text in self._given.items():
            try:
                self._sort_one(name, text)
            except ConfigError as error:
                self._sorted.problems[name] = str(error)
        for reason, names in self._left_out.items():
            self._sorted.notices.append(f"Left out, as {reason}: {', '.join(names)}.")
        self._report_unknown_names()
        return self._sorted

    @abstractmethod
    def _sort_one(self, name: str, text: str) -> None: ...

    @abstractmethod
    def _advice_for(self, unknown_name: str) -> str: ...

    def _obey(self, name: str, text: str) -> None:
        self.OBEYED[name].check(text)
        self._sorted.obeyed[name] = text
        if self.OBEYED[name].options.get("no_effect"):
            self._sorted.no_effect.append(name)

    def _obey_instead(self, name: str, equivalents: Mapping[str, str]) -> None:
        """An older setting gives way to a newer one that is given too."""
        for newer_name, text in equivalents.items():
            if newer_name == name or newer_name not in self._given:
                self._obey(newer_name, text)

    def _check_unused(self, setting: Setting[Any], text: str) -> None:
        """A value that an image's script would fill in cannot be checked, and nothing here needs it."""
        if not self._written_for_kafka or (text and not _PLACEHOLDER.search(text)):
            setting.check(text)

    def _report_unknown_names(self) -> None:
        advice = {name: self._advice_for(name) for name in self._unknown[:MAX_NAMES_WITH_ADVICE]}
        if not self._written_for_kafka:
            for name in self._unknown:
                self._sorted.problems[name] = (
                    f"Unknown setting {quoted(name)}. {advice.get(name, '')}".strip()
                )
        elif self._unknown:
            names = [f"{quoted(name)} ({words})" if words else quoted(name) for name, words in advice.items()]
            if more := len(self._unknown) - len(names):
                names.append(f"and {more:,} more")
            self._sorted.notices.append(f"Left out, as Kafka has no such setting: {', '.join(names)}.")


class BrokerSorter(_Sorter):
    OBEYED = BROKER_SETTINGS

    def sort(self) -> SortedSettings:
        obeyed = super().sort().obeyed
        if self._given.get("log.cleaner.threads", "").strip() == "0":  # Nothing is left to do the cleaning.
            self._sorted.no_effect.remove("log.cleaner.threads")
            obeyed["log.cleaner.enable"] = "false"
        for given, paired in _PAIRED_TIMERS.items():
            if self._written_for_kafka and given in obeyed:
                obeyed.setdefault(paired, setting_text(BROKER_SETTINGS[paired].default))
        return self._sorted

    def _sort_one(self, name: str, text: str) -> None:
        if equivalents := older_kafka.broker_equivalents(name, text, self._written_for_kafka):
            self._obey_instead(name, equivalents)
        elif name in BROKER_SETTINGS:
            self._obey(name, self._part_that_mqhost_does(name, text))
        elif name in NOT_OBEYED:
            self._take_or_refuse(name, NOT_OBEYED[name], text)
        elif name.startswith(VENDOR_PREFIXES):
            self._sorted.no_effect.append(name)
        elif prefixed := _FOR_ONE_LISTENER.fullmatch(name):
            self._sort_for_one_listener(name, prefixed[1].split("."), text)
        else:
            self._unknown.append(name)

    def _part_that_mqhost_does(self, name: str, text: str) -> str:
        """For obeyed settings that have values which mqhost cannot follow."""
        value = BROKER_SETTINGS[name].parse(text)
        if name == "authorizer.class.name" and value not in ("", STANDARD_AUTHORIZER):
            raise _refusal(f"{name}={quoted(text)}", "mqhost loads no Java plug-ins", STANDARD_AUTHORIZER)
        if name == "sasl.enabled.mechanisms" and "GSSAPI" in value:
            raise _refusal(f"{name}={quoted(text)}", NO_KERBEROS, ", ".join(ALL_SASL_MECHANISMS))
        return text

    def _take_or_refuse(self, name: str, setting: Setting[Any], text: str) -> None:
        self._check_unused(setting, text)
        if text.strip() in _JWKS_HANDLERS and not self._given.get(_JWKS_URL, "").strip():
            # The URL is what chooses the validator here, so without it unsigned tokens would be taken.
            raise ConfigError(f"{quoted(name)} asks for signed tokens, and has no keys: set {_JWKS_URL}.")
        reason = REASONS.get(setting.name)
        if reason in OF_ABSENT_FEATURES:
            self._left_out[reason].append(name)
        elif reason is None or self._asks_for_nothing(setting, text):
            self._sorted.no_effect.append(name)
        else:
            raise _refusal(name if name == setting.name else quoted(name), reason)  # The value may be secret.

    def _asks_for_nothing(self, setting: Setting[Any], text: str) -> bool:
        if REASONS[setting.name] == NO_KERBEROS and "sasl.enabled.mechanisms" in self._given:
            return True  # Kafka uses Kerberos by default, or if that list names it, which is refused itself.
        text = text.strip()
        return text in ("", *_AS_HERE.get(setting.name, ())) or setting.parse(text) == setting.default

    def _sort_for_one_listener(self, name: str, words: list[str], text: str) -> None:
        """A listener's name may hold dots, and a mechanism may follow it, so try each ending."""
        for ending in (".".join(words[start:]) for start in range(1, len(words))):
            if ending in NOT_OBEYED:
                return self._take_or_refuse(name, NOT_OBEYED[ending], text)
            if ending in BROKER_SETTINGS:
                raise _refusal(quoted(name), "mqhost has one value for all its listeners", ending)
            if ending.startswith(VENDOR_PREFIXES):
                return self._sorted.no_effect.append(name)
        return self._unknown.append(name)

    def _advice_for(self, unknown_name: str) -> str:
        if unknown_name in TopicConfig.DECLARED:
            synonyms = TopicConfig.DECLARED[unknown_name].options.get("synonyms")
            for_all_topics = f", or use {synonyms[0]} for all topics" if synonyms else ""
            return f"It is a topic's setting: set it on the topic{for_all_topics}."
        otherwise = "" if self._written_for_kafka else "See docs/configuration.md."
        return did_you_mean(unknown_name, [*BROKER_SETTINGS, *NOT_OBEYED], otherwise)


class TopicSorter(_Sorter):
    OBEYED = TopicConfig.DECLARED

    def _sort_one(self, name: str, text: str) -> None:
        if equivalents := older_kafka.topic_equivalents(name, text, self._written_for_kafka):
            self._obey_instead(name, equivalents)
        elif name == "remote.storage.enable" and TopicConfig.remote_storage_enable.parse(text):
            # Not kept, or every later change to the topic would need tiered storage enabled on the brokers.
            self._sorted.no_effect.append(name)
        elif name in self.OBEYED:
            self._obey(name, text)
        elif name in OLDER_FOR_TOPICS:
            self._check_unused(OLDER_FOR_TOPICS[name], text)
            self._sorted.no_effect.append(name)
        elif name.startswith(VENDOR_PREFIXES):
            self._sorted.no_effect.append(name)
        else:
            self._unknown.append(name)

    def _advice_for(self, unknown_name: str) -> str:
        return advice_for_unknown_name(unknown_name)


def _refusal(setting: str, reason: str, instead: str = "") -> ConfigError:
    return ConfigError(f"Cannot obey {setting}: {reason}. {f'Use {instead}' if instead else 'Leave it out'}.")
