"""The dashboard's main loop. It draws after a key, after news, and once a second."""

import time

from mqhost.tui.dashboard import Dashboard
from mqhost.tui.source import Source
from mqhost.tui.terminal import Terminal


def run(source: Source, *, owns_cluster: bool) -> bool:
    """True if the cluster is to keep running."""
    with Terminal() as terminal:
        dashboard = Dashboard(source, terminal.wake, owns_cluster=owns_cluster)
        source.start(terminal.wake)
        try:
            while dashboard.keeps_cluster is None:
                if owns_cluster and source.has_stopped:
                    return False
                terminal.paint(dashboard.draw(*terminal.size()))
                for key in terminal.read_keys(timeout_seconds=1 - time.time() % 1):
                    dashboard.press(key)
            return dashboard.keeps_cluster
        finally:
            source.close()
            dashboard.close()
