"""What a broker's settings must satisfy together, and a group's own. Each check raises ConfigError."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

from mqhost.config.broker import BrokerConfig
from mqhost.config.group import BOUNDS, GroupConfig, reset_duration_ms
from mqhost.config.setting import quoted
from mqhost.errors import ConfigError
from mqhost.text import did_you_mean

# In each row, no value may be above the next.
ASCENDING = [
    ("group.min.session.timeout.ms", "group.max.session.timeout.ms"),
    *(tuple(filter(None, (lowest, f"group.{name}", highest))) for name, (lowest, highest) in BOUNDS.items()),
]
HEARTBEATS_AND_SESSIONS = [
    ("broker.heartbeat.interval.ms", "broker.session.timeout.ms"),
    ("group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms"),
    ("group.share.heartbeat.interval.ms", "group.share.session.timeout.ms"),
    ("group.streams.heartbeat.interval.ms", "group.streams.session.timeout.ms"),
]


def check_broker_config(config: BrokerConfig) -> None:
    ConfigError.raise_all(list(broker_config_problems(config)))


def broker_config_problems(config: BrokerConfig) -> Iterator[str]:
    """The broken rules among those that span several settings."""

    def value(name: str) -> int:
        return int(next(config.candidates(name)).value)

    def shown(name: str) -> str:
        return f"{name} ({value(name)})"

    for row in ASCENDING:
        for lower, upper in pairwise(row):
            if value(lower) > value(upper):
                yield f"{shown(lower)} is above {shown(upper)}: change one of them."
    for heartbeat, session in HEARTBEATS_AND_SESSIONS:
        if value(heartbeat) >= value(session):
            yield f"{shown(heartbeat)} must be below {shown(session)}: change one of them."
    if config.max_connections_per_ip == 0 and not config.max_connections_per_ip_overrides:
        yield "max.connections.per.ip is 0, so nobody could connect: raise it, or add overrides."
    if "classic" not in config.group_coordinator_rebalance_protocols:
        yield "group.coordinator.rebalance.protocols must include classic: add it."
    topic_defaults = config.topic_config()
    try:
        topic_defaults.check_together()
    except ConfigError as error:
        yield str(error)
    if topic_defaults.retention_ms == 0:
        yield "The brokers' log retention time cannot be 0: use at least 1, or -1 for no limit."


def check_key_set(config: BrokerConfig) -> None:
    """For a cluster that takes an identity provider's OAuth tokens, and not those of `--oauth`."""
    url = config.sasl_oauthbearer_jwks_endpoint_url
    if not url or "OAUTHBEARER" not in config.sasl_enabled_mechanisms:
        return
    problems = []
    if not url.lower().startswith(("http://", "https://", "file:/")):
        problems.append("sasl.oauthbearer.jwks.endpoint.url must begin with http://, https:// or file:/.")
    for claim, expected, is_excused in (
        (
            "audience",
            config.sasl_oauthbearer_expected_audience,
            config.sasl_oauthbearer_allow_unverified_audience,
        ),
        ("issuer", config.sasl_oauthbearer_expected_issuer, config.sasl_oauthbearer_allow_unverified_issuer),
    ):
        if not (expected or is_excused):
            problems.append(
                f"As in Kafka 4.4, a key set needs sasl.oauthbearer.expected.{claim}: set it, or "
                f"sasl.oauthbearer.allow.unverified.{claim}=true. Or use --oauth, which needs no provider."
            )
    ConfigError.raise_all(problems)


def check_group_settings(overrides: Mapping[str, str], broker: BrokerConfig) -> None:
    """Check a group's own settings, which must stay inside the broker's bounds."""
    for name, text in overrides.items():
        setting = GroupConfig.DECLARED.get(name)
        if setting is None:
            advice = did_you_mean(name, GroupConfig.DECLARED, "See docs/configuration.md.")
            raise ConfigError(f"Unknown group config name: {quoted(name)}. {advice}")
        setting.check(text)
        if bounds := BOUNDS.get(name):
            lowest, highest = broker.bounds_of(name)
            if not lowest <= setting.parse(text) <= highest:
                limits = " and ".join(filter(None, bounds))
                raise setting.refuse(
                    text, f"use {lowest} to {highest}, as {limits} allow{'s' * (None in bounds)}"
                )
    group = broker.group_config(overrides)
    for kind in ("consumer", "share", "streams"):
        if vars(group)[f"{kind}_heartbeat_interval_ms"] >= vars(group)[f"{kind}_session_timeout_ms"]:
            raise ConfigError(f"{kind}.heartbeat.interval.ms must be below {kind}.session.timeout.ms.")
    tags = overrides.get("streams.rack.aware.assignment.tags", "")
    if tags.strip() and tags.count(",") >= len(group.streams_rack_aware_assignment_tags):
        raise GroupConfig.streams_rack_aware_assignment_tags.refuse(tags, "name each tag once")
    if group.share_auto_offset_reset not in ("earliest", "latest"):
        reset_duration_ms(group.share_auto_offset_reset)
    if (topic := group.errors_deadletterqueue_topic_name).startswith("__"):
        raise GroupConfig.errors_deadletterqueue_topic_name.refuse(
            topic, "only internal topics begin with __"
        )
