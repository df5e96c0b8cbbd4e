"""A broker's settings, and how layers of them resolve.

The strongest layer wins: what was set at run time for this broker, then for the
whole cluster, then at start (`-c`, mqhost.toml), then the default. Defaults are
Kafka's, except where `fast` or `at_most_brokers` says otherwise.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import IntEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from mqhost.config.group import BOUNDS, GroupConfig
from mqhost.config.setting import (
    DAY_MS,
    HOUR_MS,
    INT_MAX,
    MIB,
    MINUTE_MS,
    Options,
    Setting,
    Settings,
    ValueType,
    boolean,
    integer,
    long,
    short,
    string,
    strings,
)
from mqhost.config.topic import TopicConfig

TIMINGS = ("fast", "kafka")
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# OAUTHBEARER is not on by default, because without a key set it takes any unsigned token.
ALL_SASL_MECHANISMS = (*SASL_MECHANISMS, "OAUTHBEARER")
STANDARD_AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
RACK_AWARE_SELECTOR = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
NOTHING: Mapping[str, str] = MappingProxyType({})
MAX_CACHED_TOPIC_CONFIGS = 1024  # Also of groups' settings. When it is reached, the cache starts again.


class Source(IntEnum):
    """Where a value comes from, numbered as on the wire."""

    TOPIC = 1
    BROKER_DYNAMIC = 2
    CLUSTER_DYNAMIC = 3
    STATIC = 4
    DEFAULT = 5
    GROUP = 8


class Candidate(NamedTuple):
    """A setting's value in one layer. The strongest candidate wins."""

    name: str
    value: Any
    source: Source


class BrokerConfig(Settings):
    """The settings in force on one broker. Defaults for topics are reached through `topic_config`."""

    # Topics
    num_partitions = integer(1, minimum=1)
    default_replication_factor = integer(3, minimum=1, at_most_brokers=True)
    auto_create_topics_enable = boolean(True)
    delete_topic_enable = boolean(True)

    # Connections and requests
    listeners = strings()
    advertised_listeners = strings()
    listener_security_protocol_map = string("")
    max_connection_creation_rate = integer(INT_MAX, minimum=0, dynamic=True)
    max_connections = integer(INT_MAX, minimum=0, dynamic=True)
    max_connections_per_ip = integer(INT_MAX, minimum=0, dynamic=True)
    max_connections_per_ip_overrides = string(
        "", each=(r"([^,]+:[0-9]{1,10} *(,|$))*", "HOST:COUNT"), dynamic=True
    )
    connections_max_idle_ms = long(10 * MINUTE_MS)
    socket_request_max_bytes = integer(100 * MIB, minimum=1)
    fetch_max_bytes = integer(55 * MIB, minimum=1024)
    max_request_partition_size_limit = integer(2000, minimum=1)

    # Quotas
    quota_window_num = integer(11, minimum=1)
    quota_window_size_seconds = integer(1, minimum=1)
    controller_quota_window_num = integer(11, minimum=1)
    controller_quota_window_size_seconds = integer(1, minimum=1)

    # Racks
    broker_rack = string("")
    replica_selector_class = string("", choices=("", RACK_AWARE_SELECTOR))

    # Replication and elections
    replica_lag_time_max_ms = long(30_000, minimum=1, fast=3000)
    replica_lag_max_messages = long(-1, minimum=-1)  # -1: followers leave the ISR by time alone.
    broker_heartbeat_interval_ms = integer(2000, minimum=1, fast=500)
    broker_session_timeout_ms = integer(9000, minimum=1, fast=3000)
    auto_leader_rebalance_enable = boolean(True)
    # Never shortened: moving a leader under a producer can lose or double what it has in flight.
    leader_imbalance_check_interval_seconds = long(300, minimum=1)

    # Logs
    log_retention_check_interval_ms = long(5 * MINUTE_MS, minimum=1, fast=1000)
    log_cleaner_enable = boolean(True)
    log_cleaner_backoff_ms = long(15_000, minimum=0, fast=1000, dynamic=True)
    remote_log_storage_system_enable = boolean(False)  # Topics may then set remote.storage.enable.
    producer_id_expiration_ms = integer(DAY_MS, minimum=1, dynamic=True)
    producer_id_expiration_check_interval_ms = integer(10 * MINUTE_MS, minimum=1, fast=5000, internal=True)

    # Groups and their offsets
    offsets_topic_num_partitions = integer(6, minimum=1)
    offsets_topic_replication_factor = short(3, minimum=1, at_most_brokers=True)
    offsets_topic_segment_bytes = integer(100 * MIB, minimum=MIB)
    offsets_commit_timeout_ms = integer(5000, minimum=1)
    offsets_retention_minutes = integer(7 * 24 * 60, minimum=1)
    offsets_retention_check_interval_ms = long(10 * MINUTE_MS, minimum=1, fast=5000)
    offset_metadata_max_bytes = integer(4096)
    group_coordinator_rebalance_protocols = strings(
        "classic", "consumer", "streams", choices=("classic", "consumer", "share", "streams")
    )
    group_initial_rebalance_delay_ms = integer(3000, fast=0)
    group_min_session_timeout_ms = integer(6000)
    group_max_session_timeout_ms = integer(30 * MINUTE_MS)
    group_max_size = integer(INT_MAX, minimum=1)
    group_consumer_assignors = strings("uniform", "range", choices=("uniform", "range"), not_empty=True)
    group_consumer_max_size = integer(INT_MAX, minimum=1)
    group_consumer_migration_policy = string(
        "bidirectional", choices=("bidirectional", "upgrade", "downgrade", "disabled"), ignore_case=True
    )
    group_consumer_session_timeout_ms = integer(45_000, minimum=1)
    group_consumer_min_session_timeout_ms = integer(45_000, minimum=1)
    group_consumer_max_session_timeout_ms = integer(60_000, minimum=1)
    group_consumer_heartbeat_interval_ms = integer(5000, minimum=1, fast=200)
    group_consumer_min_heartbeat_interval_ms = integer(5000, minimum=1, fast=200)
    group_consumer_max_heartbeat_interval_ms = integer(15_000, minimum=1)
    group_consumer_assignment_interval_ms = integer(1000, minimum=0, fast=0, dynamic=True)
    group_consumer_min_assignment_interval_ms = integer(0, minimum=0)
    group_consumer_max_assignment_interval_ms = integer(15_000, minimum=0)

    # Share groups
    group_share_assignors = strings("simple", choices=("simple",), not_empty=True)
    group_share_max_size = integer(200, minimum=1, maximum=1000)
    group_share_max_share_sessions = integer(2000, minimum=1)
    group_share_session_timeout_ms = integer(45_000, minimum=1)
    group_share_min_session_timeout_ms = integer(45_000, minimum=1)
    group_share_max_session_timeout_ms = integer(60_000, minimum=1)
    group_share_heartbeat_interval_ms = integer(5000, minimum=1, fast=200)
    group_share_min_heartbeat_interval_ms = integer(5000, minimum=1, fast=200)
    group_share_max_heartbeat_interval_ms = integer(15_000, minimum=1)
    group_share_assignment_interval_ms = integer(1000, minimum=0, fast=0, dynamic=True)
    group_share_min_assignment_interval_ms = integer(0, minimum=0)
    group_share_max_assignment_interval_ms = integer(15_000, minimum=0)
    group_share_record_lock_duration_ms = integer(30_000, minimum=1000, maximum=HOUR_MS)
    group_share_min_record_lock_duration_ms = integer(15_000, minimum=1000, maximum=30_000)
    group_share_max_record_lock_duration_ms = integer(60_000, minimum=30_000, maximum=HOUR_MS)
    group_share_delivery_count_limit = integer(5, minimum=2, maximum=10)
    group_share_min_delivery_count_limit = integer(2, minimum=2, maximum=5)
    group_share_max_delivery_count_limit = integer(10, minimum=5, maximum=25)
    group_share_partition_max_record_locks = integer(2000, minimum=100, maximum=10_000)
    group_share_min_partition_max_record_locks = integer(100, minimum=100, maximum=2000)
    group_share_max_partition_max_record_locks = integer(4000, minimum=2000, maximum=10_000)
    errors_deadletterqueue_auto_create_topics_enable = boolean(False, dynamic=True)
    errors_deadletterqueue_topic_name_prefix = string("dlq.", dynamic=True)
    share_coordinator_state_topic_num_partitions = integer(6, minimum=1)
    share_coordinator_state_topic_replication_factor = short(3, minimum=1, at_most_brokers=True)
    share_coordinator_state_topic_min_isr = short(2, minimum=1, at_most_brokers=True)
    share_coordinator_state_topic_segment_bytes = integer(100 * MIB, minimum=1)
    share_coordinator_state_topic_prune_interval_ms = integer(5 * MINUTE_MS, minimum=1, internal=True)
    share_coordinator_snapshot_update_records_per_snapshot = integer(500, minimum=0, maximum=500)

    # Streams groups
    group_streams_assignors = strings("sticky", choices=("sticky",), not_empty=True)
    group_streams_max_size = integer(INT_MAX, minimum=1)
    group_streams_session_timeout_ms = integer(45_000, minimum=1)
    group_streams_min_session_timeout_ms = integer(45_000, minimum=1)
    group_streams_max_session_timeout_ms = integer(60_000, minimum=1)
    group_streams_heartbeat_interval_ms = integer(5000, minimum=1, fast=200)
    group_streams_min_heartbeat_interval_ms = integer(5000, minimum=1, fast=200)
    group_streams_max_heartbeat_interval_ms = integer(15_000, minimum=1)
    group_streams_initial_rebalance_delay_ms = integer(3000, minimum=0, fast=0)
    group_streams_assignment_interval_ms = integer(1000, minimum=0, fast=0, dynamic=True)
    group_streams_min_assignment_interval_ms = integer(0, minimum=0)
    group_streams_max_assignment_interval_ms = integer(15_000, minimum=0)
    group_streams_num_standby_replicas = integer(0, minimum=0)
    group_streams_max_standby_replicas = integer(2, minimum=0)
    group_streams_num_warmup_replicas = integer(2, minimum=0, internal=True)
    group_streams_max_warmup_replicas = integer(20, minimum=0, internal=True)
    group_streams_task_offset_interval_ms = integer(60_000, minimum=1, internal=True)
    group_streams_min_task_offset_interval_ms = integer(15_000, minimum=1, internal=True)
    group_streams_acceptable_recovery_lag = long(10_000, minimum=0, internal=True)
    group_streams_rack_aware_assignment_tags = strings()

    # Transactions
    transaction_state_log_num_partitions = integer(6, minimum=1)
    transaction_state_log_replication_factor = short(3, minimum=1, at_most_brokers=True)
    transaction_state_log_min_isr = integer(2, minimum=1, at_most_brokers=True)
    transaction_state_log_segment_bytes = integer(100 * MIB, minimum=MIB)
    transaction_max_timeout_ms = integer(15 * MINUTE_MS, minimum=1)
    transaction_abort_timed_out_transaction_cleanup_interval_ms = integer(10_000, minimum=1, fast=1000)
    transaction_remove_expired_transaction_cleanup_interval_ms = integer(HOUR_MS, minimum=1, fast=5000)
    transaction_partition_verification_enable = boolean(True, dynamic=True)
    transactional_id_expiration_ms = integer(7 * DAY_MS, minimum=1)

    # Logins, TLS and ACLs
    sasl_enabled_mechanisms = strings(*SASL_MECHANISMS, choices=ALL_SASL_MECHANISMS, not_empty=True)
    sasl_server_max_receive_size = integer(512 * 1024, minimum=1)
    connections_max_reauth_ms = long(0, minimum=0)
    connection_failed_authentication_delay_ms = integer(100, minimum=0)
    ssl_client_auth = string("none", choices=("none", "requested", "required"))
    ssl_enabled_protocols = strings("TLSv1.2", "TLSv1.3", choices=("TLSv1.2", "TLSv1.3"), not_empty=True)
    ssl_keystore_location = string("")
    ssl_keystore_type = string("PEM", choices=("PEM",))
    ssl_truststore_location = string("")
    ssl_truststore_type = string("PEM", choices=("PEM",))
    ssl_principal_mapping_rules = string("DEFAULT")
    authorizer_class_name = string("", choices=("", STANDARD_AUTHORIZER))
    super_users = string("")
    allow_everyone_if_no_acl_found = boolean(False)

    # OAuth and delegation tokens
    sasl_oauthbearer_jwks_endpoint_url = string("")
    sasl_oauthbearer_jwks_endpoint_refresh_ms = long(HOUR_MS)
    sasl_oauthbearer_expected_audience = strings()
    sasl_oauthbearer_expected_issuer = string("")
    sasl_oauthbearer_allow_unverified_audience = boolean(False)
    sasl_oauthbearer_allow_unverified_issuer = boolean(False)
    sasl_oauthbearer_clock_skew_seconds = integer(30)
    sasl_oauthbearer_sub_claim_name = string("sub")
    sasl_oauthbearer_scope_claim_name = string("scope")
    # Kafka takes these four as options of its login module, such as unsecuredValidatorRequiredScope.
    sasl_oauthbearer_unsecured_principal_claim_name = string("sub", internal=True)
    sasl_oauthbearer_unsecured_scope_claim_name = string("scope", internal=True)
    sasl_oauthbearer_unsecured_required_scope = string("", internal=True)
    sasl_oauthbearer_unsecured_allowable_clock_skew_ms = integer(0, minimum=0, internal=True)
    delegation_token_secret_key = Setting(ValueType.PASSWORD, "")
    delegation_token_expiry_time_ms = long(DAY_MS, minimum=1)
    delegation_token_max_lifetime_ms = long(7 * DAY_MS, minimum=1)
    delegation_token_expiry_check_interval_ms = long(HOUR_MS, minimum=1)

    brokers: int
    timings: str
    layers: Mapping[Source, Mapping[str, str]]
    _topic_configs: dict[frozenset[tuple[str, str]], TopicConfig]
    _group_configs: dict[frozenset[tuple[str, str]], GroupConfig]

    def __init__(self, layers: Mapping[Source, Mapping[str, str]], brokers: int, timings: str) -> None:
        vars(self).update(
            layers=layers, brokers=brokers, timings=timings, _topic_configs={}, _group_configs={}
        )
        super().__init__(
            **{
                setting.attribute: next(self.candidates(name)).value
                for name, setting in self.DECLARED.items()
            }
        )

    @classmethod
    def resolve(
        cls,
        static: Mapping[str, str] = NOTHING,
        *,
        brokers: int = 3,
        timings: str = "fast",
        cluster_dynamic: Mapping[str, str] = NOTHING,
        broker_dynamic: Mapping[str, str] = NOTHING,
    ) -> BrokerConfig:
        """Combine layers that were checked when they were given (see `config.checks`)."""
        layers = {
            Source.BROKER_DYNAMIC: dict(broker_dynamic),
            Source.CLUSTER_DYNAMIC: dict(cluster_dynamic),
            Source.STATIC: dict(static),
        }
        return cls(layers, brokers, timings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BrokerConfig) and (
            (self.layers, self.brokers, self.timings) == (other.layers, other.brokers, other.timings)
        )

    def candidates(self, *names: str) -> Iterator[Candidate]:
        """The value of each of these synonyms in each layer that sets it, strongest first."""
        for source, layer in self.layers.items():
            for name in names:
                if name in layer:
                    yield Candidate(name, BROKER_SETTINGS[name].parse(layer[name]), source)
        for name in names:
            default = BROKER_SETTINGS[name].default_for(brokers=self.brokers, timings=self.timings)
            if default is not None:
                yield Candidate(name, default, Source.DEFAULT)

    def topic_config(self, overrides: Mapping[str, str] = NOTHING) -> TopicConfig:
        """The settings of a topic that has these of its own. Equal overrides share one object."""
        key = frozenset(overrides.items())
        if key not in self._topic_configs:
            values = self.inherit(TopicConfig, overrides)
            if "internal.segment.bytes" in overrides or "segment.bytes" not in overrides:
                values["segment_bytes"] = values["internal_segment_bytes"] or values["segment_bytes"]
            if len(self._topic_configs) >= MAX_CACHED_TOPIC_CONFIGS:
                self._topic_configs.clear()
            self._topic_configs[key] = TopicConfig(**values)
        return self._topic_configs[key]

    def group_config(self, overrides: Mapping[str, str] = NOTHING) -> GroupConfig:
        """A value that was stored under other bounds is brought inside today's."""
        key = frozenset(overrides.items())
        if key not in self._group_configs:
            values = self.inherit(GroupConfig, overrides)
            for name in overrides.keys() & BOUNDS.keys():
                lowest, highest = self.bounds_of(name)
                attribute = GroupConfig.DECLARED[name].attribute
                values[attribute] = min(max(values[attribute], lowest), highest)
            if len(self._group_configs) >= MAX_CACHED_TOPIC_CONFIGS:
                self._group_configs.clear()
            self._group_configs[key] = GroupConfig(**values)
        return self._group_configs[key]

    def bounds_of(self, name: str) -> tuple[int, int]:
        """The lowest and highest value that a group may give to one of the settings in `BOUNDS`."""
        lowest, highest = (next(self.candidates(bound)).value if bound else None for bound in BOUNDS[name])
        return lowest or 0, INT_MAX if highest is None else highest

    def inherit(self, kind: type[Settings], overrides: Mapping[str, str]) -> dict[str, Any]:
        """Values by attribute for a topic or a group: its own, else this broker's, else the default."""
        values = {}
        for name, setting in kind.DECLARED.items():
            if name in overrides:
                values[setting.attribute] = setting.parse(overrides[name])
            elif offer := next(self.candidates(*setting.options.get("synonyms", ())), None):
                unit_ms = _unit_ms(offer.name)
                values[setting.attribute] = offer.value if unit_ms == 1 else max(-1, offer.value * unit_ms)
            else:
                values[setting.attribute] = setting.default
        return values


def with_oauthbearer(settings: Mapping[str, str]) -> dict[str, str]:
    """The settings of a cluster with `--oauth`, which adds its mechanism to the others."""
    enabled = settings.get("sasl.enabled.mechanisms", ",".join(SASL_MECHANISMS))
    return {**settings, "sasl.enabled.mechanisms": f"{enabled},OAUTHBEARER"}


def is_secret(name: str) -> bool:
    """Whether a setting's value must stay out of every message and reply."""
    return name in BROKER_SETTINGS and BROKER_SETTINGS[name].value_type is ValueType.PASSWORD


def _unit_ms(name: str) -> int:
    return {"hours": HOUR_MS, "minutes": MINUTE_MS}.get(name.rpartition(".")[2], 1)


def _broker_forms(topic_setting: Setting[Any]) -> Iterator[Setting[Any]]:
    """The broker settings behind a topic setting. The first is dynamic, and the last has the default."""
    synonyms = topic_setting.options.get("synonyms", ())
    for name in synonyms:
        unit_ms = _unit_ms(name)
        options: Options = {**topic_setting.options, "dynamic": name == synonyms[0]}
        value_type = topic_setting.value_type if unit_ms == 1 else ValueType.INT
        default = topic_setting.default if unit_ms == 1 else topic_setting.default // unit_ms
        form = Setting(value_type, default if name == synonyms[-1] else None, **options)
        form.name = name
        yield form


BROKER_SETTINGS: Mapping[str, Setting[Any]] = {
    **BrokerConfig.DECLARED,
    **{form.name: form for setting in TopicConfig.DECLARED.values() for form in _broker_forms(setting)},
}
