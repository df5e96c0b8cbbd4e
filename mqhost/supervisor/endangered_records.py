"""Refusing to undo a line of mqhost.toml where the default would delete records that the line kept.

Take `retention.ms = -1` or `cleanup.policy = "compact"` out of the file, and the default deletes
everything older than a week as soon as the brokers hear of it. Whoever writes a shorter retention
asks for that. Whoever deletes a line may only be tidying up, so `up` asks first.
"""

import math
from pathlib import Path

from mqhost.config.broker import BrokerConfig
from mqhost.config.cluster import ClusterSpec
from mqhost.config.topic import TopicConfig
from mqhost.errors import ConfigError
from mqhost.layout import log_directory, partition_directory
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage, Topic
from mqhost.supervisor.removed_lines import RemovedLines

_NAMED_TOPICS = 10  # A message only counts the rest.


def refuse_to_endanger_records(
    given: ClusterSpec, removed: RemovedLines, image: MetadataImage, storage_dir: str
) -> None:
    if not (removed.settings or removed.topic_settings):
        return
    now = image.broker_config()
    with_lines = image.nodes[nodes.CLUSTER_CONFIG]["settings"] | given.config
    dynamic = image.settings(nodes.DEFAULT_BROKER_CONFIG)
    kept = BrokerConfig.resolve(with_lines, cluster_dynamic=dynamic)
    undone = BrokerConfig.resolve(_without(with_lines, removed.settings), cluster_dynamic=dynamic)
    declared = {topic.name: topic.config for topic in given.topics}

    endangered = []
    for name, topic in sorted(image.topics.items()):
        own = image.settings(nodes.TOPIC_CONFIGS + name)
        own_kept = own | declared.get(name, {})
        own_undone = _without(own_kept, removed.topic_settings.get(name, []))
        limits = [
            _limits(config, config.topic_config(settings), name)
            for config, settings in ((now, own), (kept, own_kept), (undone, own_undone))
        ]
        # Tighter than now, and not because of a value that this `up` gives outright.
        tighter = [key for key, limit in limits[2].items() if limit < min(limits[0][key], limits[1][key])]
        if tighter and _holds_records(topic, storage_dir):
            endangered.append(f"{name} (by {' and '.join(tighter)})")
    if len(endangered) > _NAMED_TOPICS + 1:
        endangered[_NAMED_TOPICS:] = [f"{len(endangered) - _NAMED_TOPICS} more topics"]
    if endangered:
        assert removed.file
        names = sorted({*removed.settings, *(n for each in removed.topic_settings.values() for n in each)})
        raise ConfigError(
            f"{removed.file.path} no longer gives {', '.join(names)}, and the defaults would delete records "
            f"of {', '.join(endangered)}. Nothing was changed. Put the lines back, "
            "or confirm with `mqhost up --yes`, or start(force=True)."
        )


def _limits(broker: BrokerConfig, topic: TopicConfig, name: str) -> dict[str, float]:
    """How much each way of deleting records leaves alone. Infinite: it deletes nothing."""
    deletes, compacts = "delete" in topic.cleanup_policy, "compact" in topic.cleanup_policy
    return {
        "age": topic.retention_ms if deletes and topic.retention_ms >= 0 else math.inf,
        "size": topic.retention_bytes if deletes and topic.retention_bytes >= 0 else math.inf,
        "compaction": topic.min_compaction_lag_ms if compacts else math.inf,
        "tombstone expiry": topic.delete_retention_ms if compacts else math.inf,
        "offset expiry": broker.offsets_retention_minutes if name == nodes.OFFSETS_TOPIC else math.inf,
    }


def _holds_records(topic: Topic, storage_dir: str) -> bool:
    """This reads the disk, as the brokers of a stopped cluster must not start under the new settings."""
    for index, state in topic.partitions.items():
        for broker_id in state.replicas:
            directory = partition_directory(log_directory(storage_dir, broker_id), topic.name, index)
            for segment in Path(directory).glob("*.log"):
                try:
                    if segment.stat().st_size:
                        return True
                except FileNotFoundError:  # A running broker has just replaced it, so there were records.
                    return True
    return False


def _without(settings: dict[str, str], names: list[str]) -> dict[str, str]:
    return {name: text for name, text in settings.items() if name not in names}
