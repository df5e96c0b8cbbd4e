"""A topic's settings and the rules for its name."""

from __future__ import annotations

from collections.abc import Mapping

from mqhost.config.setting import (
    DAY_MS,
    HOUR_MS,
    INT_MAX,
    LONG_MAX,
    MIB,
    MINUTE_MS,
    Settings,
    boolean,
    double,
    integer,
    long,
    quoted,
    string,
    strings,
)
from mqhost.errors import ConfigError
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.text import did_you_mean

MAX_TOPIC_NAME_LENGTH = 249
TOPIC_NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")

_REPLICAS = (r"([0-9]+:[0-9]+|\*)?", "* or PARTITION:BROKER")


class TopicConfig(Settings):
    """The settings in force for one topic: its own, over the broker's, over the defaults."""

    cleanup_policy = strings("delete", choices=("compact", "delete"), synonyms=("log.cleanup.policy",))
    retention_ms = long(
        7 * DAY_MS, minimum=-1, synonyms=("log.retention.ms", "log.retention.minutes", "log.retention.hours")
    )
    retention_bytes = long(-1, synonyms=("log.retention.bytes",))
    delete_retention_ms = long(DAY_MS, minimum=0, synonyms=("log.cleaner.delete.retention.ms",))
    min_cleanable_dirty_ratio = double(
        0.5, minimum=0, maximum=1, synonyms=("log.cleaner.min.cleanable.ratio",)
    )
    min_compaction_lag_ms = long(0, minimum=0, synonyms=("log.cleaner.min.compaction.lag.ms",))
    max_compaction_lag_ms = long(LONG_MAX, minimum=1, synonyms=("log.cleaner.max.compaction.lag.ms",))
    file_delete_delay_ms = long(MINUTE_MS, minimum=0, fast=0, synonyms=("log.segment.delete.delay.ms",))

    segment_bytes = integer(1024 * MIB, minimum=MIB, synonyms=("log.segment.bytes",))
    # Replaces segment_bytes and has no lower limit: Kafka's way to get small segments in a test.
    internal_segment_bytes = integer(0, minimum=0, internal=True, synonyms=("internal.log.segment.bytes",))
    segment_ms = long(7 * DAY_MS, minimum=1, synonyms=("log.roll.ms", "log.roll.hours"))
    segment_jitter_ms = long(0, minimum=0, synonyms=("log.roll.jitter.ms", "log.roll.jitter.hours"))
    segment_index_bytes = integer(10 * MIB, minimum=4, synonyms=("log.index.size.max.bytes",))
    index_interval_bytes = integer(4096, minimum=0, synonyms=("log.index.interval.bytes",))
    flush_messages = long(LONG_MAX, minimum=1, synonyms=("log.flush.interval.messages",))
    flush_ms = long(LONG_MAX, minimum=0, synonyms=("log.flush.interval.ms",))

    max_message_bytes = integer(MIB + 12, minimum=0, synonyms=("message.max.bytes",))
    max_decompressed_message_bytes = integer(
        INT_MAX - 8, minimum=1, maximum=INT_MAX - 8, synonyms=("max.decompressed.message.bytes",)
    )
    compression_type = string(
        "producer",
        choices=("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
        synonyms=("compression.type",),
    )
    compression_gzip_level = integer(-1, minimum=-1, maximum=9, synonyms=("compression.gzip.level",))
    compression_lz4_level = integer(9, minimum=1, maximum=17, synonyms=("compression.lz4.level",))
    compression_zstd_level = integer(3, minimum=-131072, maximum=22, synonyms=("compression.zstd.level",))
    message_timestamp_type = string(
        "CreateTime", choices=("CreateTime", "LogAppendTime"), synonyms=("log.message.timestamp.type",)
    )
    message_timestamp_after_max_ms = long(
        HOUR_MS, minimum=0, synonyms=("log.message.timestamp.after.max.ms",)
    )
    message_timestamp_before_max_ms = long(
        LONG_MAX, minimum=0, synonyms=("log.message.timestamp.before.max.ms",)
    )

    min_insync_replicas = integer(1, minimum=1, synonyms=("min.insync.replicas",))
    unclean_leader_election_enable = boolean(False, synonyms=("unclean.leader.election.enable",))
    errors_deadletterqueue_group_enable = boolean(False)  # Share groups may write their dead letters to it.

    # No app can observe these. Tiered storage only moves segments, and a throttle only makes an app wait.
    preallocate = boolean(False, synonyms=("log.preallocate",), no_effect=True)
    local_retention_bytes = long(-2, minimum=-2, synonyms=("log.local.retention.bytes",), no_effect=True)
    local_retention_ms = long(-2, minimum=-2, synonyms=("log.local.retention.ms",), no_effect=True)
    remote_copy_lag_bytes = long(-1, minimum=-1, synonyms=("log.remote.copy.lag.bytes",), no_effect=True)
    remote_copy_lag_ms = long(0, minimum=-1, synonyms=("log.remote.copy.lag.ms",), no_effect=True)
    remote_log_copy_disable = boolean(False, no_effect=True)
    remote_log_delete_on_disable = boolean(False, no_effect=True)
    remote_storage_enable = boolean(False, no_effect=True)
    leader_replication_throttled_replicas = strings(each=_REPLICAS, no_effect=True)
    follower_replication_throttled_replicas = strings(each=_REPLICAS, no_effect=True)

    def check_together(self) -> None:
        """Raise ConfigError for what the range of no single setting rules out."""
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms:
            raise ConfigError(
                f"min.compaction.lag.ms ({self.min_compaction_lag_ms}) is above "
                f"max.compaction.lag.ms ({self.max_compaction_lag_ms}): change one of them."
            )
        if self.compression_gzip_level == 0:
            raise TopicConfig.compression_gzip_level.refuse("0", "use 1 to 9, or -1")
        for replicas in (
            self.leader_replication_throttled_replicas,
            self.follower_replication_throttled_replicas,
        ):
            if "*" in replicas and len(replicas) > 1:
                raise ConfigError("A list of throttled replicas holds * beside others: give * alone.")


def check_topic_settings(overrides: Mapping[str, str | None], *, has_tiered_storage: bool = False) -> None:
    """Raise INVALID_CONFIG unless a topic may have exactly these settings of its own."""
    values = {}
    try:
        for name, text in overrides.items():
            setting = TopicConfig.DECLARED.get(name)
            if setting is None:
                raise ConfigError(
                    f"Unknown topic config name: {quoted(name)}. {advice_for_unknown_name(name)}"
                )
            if text is None:
                raise ConfigError(f"The topic setting {name} needs a value.")
            setting.check(text)
            values[setting.attribute] = setting.parse(text)
        TopicConfig(**values).check_together()
        if values.get("remote_storage_enable") and not has_tiered_storage:
            raise ConfigError(
                "remote.storage.enable needs tiered storage, which is disabled in the broker: "
                "start it with remote.log.storage.system.enable=true."
            )
    except ConfigError as error:
        raise ApiError(ErrorCode.INVALID_CONFIG, str(error)) from None


def advice_for_unknown_name(unknown_name: str) -> str:
    for setting in TopicConfig.DECLARED.values():
        if unknown_name in setting.options.get("synonyms", ()):
            return f"That is a broker setting; a topic's is {setting.name}."
    return did_you_mean(unknown_name, TopicConfig.DECLARED, "See docs/configuration.md.")


def check_topic_name(name: str) -> None:
    """Raise INVALID_TOPIC_EXCEPTION for a name that Kafka refuses. Names become directory names."""
    if name in ("", ".", ".."):
        advice = "choose another name"
    elif len(name) > MAX_TOPIC_NAME_LENGTH:
        advice = f"use at most {MAX_TOPIC_NAME_LENGTH} characters"
    elif not TOPIC_NAME_CHARACTERS.issuperset(name):
        advice = "use only ASCII letters, digits, '.', '_' and '-'"
    else:
        return
    raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Topic name {quoted(name)} is invalid: {advice}.")
