"""Changes to settings at run time. Each function returns the new settings, or raises Kafka's ApiError."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from mqhost.config.broker import BROKER_SETTINGS, BrokerConfig, Source
from mqhost.config.checks import check_broker_config, check_group_settings
from mqhost.config.group import GroupConfig
from mqhost.config.kinds import broker_setting, sort_settings
from mqhost.config.setting import Setting, ValueType, quoted, setting_text
from mqhost.config.topic import TopicConfig, check_topic_settings
from mqhost.errors import ConfigError
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode


class EditKind(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


class Edit(NamedTuple):
    name: str
    kind: int
    value: str | None


def edit_topic(settings: Mapping[str, str], edits: Sequence[Edit], broker: BrokerConfig) -> dict[str, str]:
    edited = _apply(settings, edits, TopicConfig.DECLARED)
    check_topic_settings(edited, has_tiered_storage=broker.remote_log_storage_system_enable)
    return edited


def edit_group(settings: Mapping[str, str], edits: Sequence[Edit], broker: BrokerConfig) -> dict[str, str]:
    edited = _apply(settings, edits, GroupConfig.DECLARED)
    try:
        check_group_settings(edited, broker)
    except ConfigError as error:
        raise ApiError(ErrorCode.INVALID_CONFIG, str(error)) from None
    return edited


def edit_broker(
    settings: Mapping[str, str], edits: Sequence[Edit], broker: BrokerConfig, *, whole_cluster: bool
) -> dict[str, str]:
    edited = _apply(settings, edits, BROKER_SETTINGS)
    try:
        for name, text in edited.items():
            setting = broker_setting(name)
            if setting is None or not setting.options.get("dynamic"):
                ConfigError.raise_all(list(sort_settings({name: text}).problems.values()))
                raise ConfigError(f"{name} cannot change while the cluster runs: restart it with -c.")
            setting.check(text)
        layer = Source.CLUSTER_DYNAMIC if whole_cluster else Source.BROKER_DYNAMIC
        check_broker_config(BrokerConfig({**broker.layers, layer: edited}, broker.brokers, broker.timings))
    except ConfigError as error:
        raise ApiError(ErrorCode.INVALID_REQUEST, str(error)) from None
    if not whole_cluster and "min.insync.replicas" in edited:
        # The controller uses this setting to choose eligible leaders, so no broker may have its own value.
        raise ApiError(ErrorCode.INVALID_CONFIG, "Set min.insync.replicas for all brokers, or for a topic.")
    return edited


def _apply(
    settings: Mapping[str, str], edits: Sequence[Edit], declared: Mapping[str, Setting[Any]]
) -> dict[str, str]:
    edited = dict(settings)
    for name, kind, value in edits:
        if kind == EditKind.DELETE or value is None:
            edited.pop(name, None)
        elif kind == EditKind.SET:
            edited[name] = value
        else:
            setting = declared.get(name)
            if setting is None or setting.value_type is not ValueType.LIST:
                raise ApiError(ErrorCode.INVALID_CONFIG, f"{quoted(name)} is not a list: set it instead.")
            items = setting.parse(edited[name]) if name in edited else setting.default
            given = setting.parse(value)
            if kind == EditKind.APPEND:
                edited[name] = setting_text(list(dict.fromkeys(items + given)))
            else:
                edited[name] = setting_text([item for item in items if item not in given])
    return edited
