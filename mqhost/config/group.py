"""The settings that one group may have of its own (KIP-848)."""

from __future__ import annotations

import re

from mqhost.config.setting import (
    DAY_MS,
    HOUR_MS,
    MINUTE_MS,
    SECOND_MS,
    Settings,
    boolean,
    integer,
    long,
    string,
    strings,
)

# An ISO 8601 duration, as Java reads it.
_DURATION = (
    r"\+?P(?!$)(?:(\d{1,9})D)?(?:T(?!$)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,12}(?:[.,]\d{0,9})?)S)?)?"
)


class GroupConfig(Settings):
    """The settings in force for one group: its own, over the broker's."""

    consumer_session_timeout_ms = integer(45_000, minimum=1, synonyms=("group.consumer.session.timeout.ms",))
    consumer_heartbeat_interval_ms = integer(
        5000, minimum=1, synonyms=("group.consumer.heartbeat.interval.ms",)
    )
    consumer_assignment_interval_ms = integer(
        1000, minimum=0, synonyms=("group.consumer.assignment.interval.ms",)
    )

    share_session_timeout_ms = integer(45_000, minimum=1, synonyms=("group.share.session.timeout.ms",))
    share_heartbeat_interval_ms = integer(5000, minimum=1, synonyms=("group.share.heartbeat.interval.ms",))
    share_assignment_interval_ms = integer(1000, minimum=0, synonyms=("group.share.assignment.interval.ms",))
    share_record_lock_duration_ms = integer(
        30_000, minimum=1000, synonyms=("group.share.record.lock.duration.ms",)
    )
    share_delivery_count_limit = integer(5, minimum=2, synonyms=("group.share.delivery.count.limit",))
    share_partition_max_record_locks = integer(
        2000, minimum=100, synonyms=("group.share.partition.max.record.locks",)
    )
    share_auto_offset_reset = string("latest")  # Or earliest, or by_duration: and a duration.
    share_isolation_level = string("read_uncommitted", choices=("read_committed", "read_uncommitted"))
    share_renew_acknowledge_enable = boolean(True)
    share_assignor_offload_enable = boolean(True, no_effect=True, internal=True)
    errors_deadletterqueue_topic_name = string("")
    errors_deadletterqueue_copy_record_enable = boolean(False)

    streams_session_timeout_ms = integer(45_000, minimum=1, synonyms=("group.streams.session.timeout.ms",))
    streams_heartbeat_interval_ms = integer(
        5000, minimum=1, synonyms=("group.streams.heartbeat.interval.ms",)
    )
    streams_initial_rebalance_delay_ms = integer(
        3000, minimum=0, synonyms=("group.streams.initial.rebalance.delay.ms",)
    )
    streams_assignment_interval_ms = integer(
        1000, minimum=0, synonyms=("group.streams.assignment.interval.ms",)
    )
    streams_assignor_name = string("sticky", choices=("sticky",))
    streams_num_standby_replicas = integer(0, minimum=0, synonyms=("group.streams.num.standby.replicas",))
    streams_rack_aware_assignment_tags = strings(synonyms=("group.streams.rack.aware.assignment.tags",))
    streams_task_offset_interval_ms = integer(
        60_000, minimum=1, synonyms=("group.streams.task.offset.interval.ms",), internal=True
    )
    streams_acceptable_recovery_lag = long(
        10_000, minimum=0, synonyms=("group.streams.acceptable.recovery.lag",), internal=True
    )
    # Kafka 4.4 assigns no warm-up tasks either.
    streams_num_warmup_replicas = integer(
        2, minimum=0, synonyms=("group.streams.num.warmup.replicas",), internal=True, no_effect=True
    )
    streams_assignor_offload_enable = boolean(True, internal=True, no_effect=True)


# For each setting that the broker limits, the two broker settings that give its lowest and highest value.
BOUNDS: dict[str, tuple[str | None, ...]] = {
    name: tuple("group.{1}.{0}.{2}".format(end, *name.split(".", 1)) for end in ("min", "max"))
    for name, setting in GroupConfig.DECLARED.items()
    if "synonyms" in setting.options and not name.startswith("streams.")
} | {
    **{
        f"streams.{name}": (f"group.streams.min.{name}", f"group.streams.max.{name}")
        for name in ("session.timeout.ms", "heartbeat.interval.ms", "assignment.interval.ms")
    },
    "streams.num.standby.replicas": (None, "group.streams.max.standby.replicas"),
    "streams.num.warmup.replicas": (None, "group.streams.max.warmup.replicas"),
    "streams.task.offset.interval.ms": ("group.streams.min.task.offset.interval.ms", None),
}


def reset_duration_ms(strategy: str) -> int:
    """How far back a `share.auto.offset.reset` such as by_duration:PT2H starts."""
    name, _, duration = strategy.partition(":")
    if name != "by_duration" or not (parts := re.fullmatch(_DURATION, duration, re.ASCII | re.IGNORECASE)):
        advice = "use latest, earliest, or by_duration: and a duration, as in by_duration:PT2H"
        raise GroupConfig.share_auto_offset_reset.refuse(strategy, advice)
    amounts = (float(text.replace(",", ".")) for text in parts.groups("0"))
    return int(sum(map(float.__mul__, amounts, (DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS))))
