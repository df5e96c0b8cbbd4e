"""What a cluster has of the machine, to show that it gives it all back."""

import sys
from pathlib import Path

import psutil

from mqhost.cluster.session import Session
from tools.waiting import until


class Footprint:
    def __init__(self, data_dir):
        session = Session(data_dir)
        location = session.location()
        self.controller = psutil.Process(location.controller_pid)
        self.processes = [self.controller, *self.controller.children(recursive=True)]
        snapshot = session.overview()
        self.runtime_dir = Path(location.runtime_dir)
        self.rings = {
            mapped.path.removesuffix(" (deleted)")
            for process in (self.processes if sys.platform == "linux" else ())
            for mapped in process.memory_maps()
            if mapped.path.startswith("/dev/shm/")
        }
        assert len(self.processes) > len(snapshot.brokers)

    def assert_released(self):
        """Ports, descriptors and nameless shared memory go with the processes that hold them."""
        self.await_exit()
        assert not self.runtime_dir.exists()
        assert not any(Path(ring).exists() for ring in self.rings)

    def await_exit(self):
        until(lambda: not any(map(is_alive, self.processes)), timeout_seconds=10)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
