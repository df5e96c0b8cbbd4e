"""The dashboard. It reads snapshots, and is imported no further than this until it is shown.

A source keeps the latest snapshot on a thread of its own, so the screen never waits for a cluster.
Views turn a snapshot into lines, `dashboard` frames them and routes keys, and `terminal` paints.
"""

import os
import sys
from collections.abc import Mapping


def has_terminal() -> bool:
    """Whether there is a screen to draw on and a keyboard to read. A background job has neither."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") in ("dumb", "unknown"):
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # It is not our controlling terminal, so there is no job control to mind.
        return True


def show_dashboard(data_dir: str, *, owns_cluster: bool) -> bool:
    """Show an mqhost cluster until the person leaves. True if they want it to keep running."""
    from mqhost.tui.cluster_source import ClusterSource
    from mqhost.tui.loop import run

    return run(ClusterSource(data_dir), owns_cluster=owns_cluster)


def show_kafka(settings: Mapping[str, str]) -> None:
    """Show any Kafka cluster, given librdkafka's settings for it."""
    from mqhost.tui.kafka_source import KafkaSource
    from mqhost.tui.loop import run

    run(KafkaSource(settings), owns_cluster=False)
