"""The settings that one consumer group may have of its own (KIP-848)."""

from __future__ import annotations

from mqhost.config.setting import Settings, integer


class GroupConfig(Settings):
    """The settings in force for one group: its own, over the broker's."""

    consumer_session_timeout_ms = integer(45_000, minimum=1, synonyms=("group.consumer.session.timeout.ms",))
    consumer_heartbeat_interval_ms = integer(
        5000, minimum=1, synonyms=("group.consumer.heartbeat.interval.ms",)
    )
    consumer_assignment_interval_ms = integer(
        1000, minimum=0, synonyms=("group.consumer.assignment.interval.ms",)
    )
