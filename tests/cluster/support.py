"""What a cluster has of the machine, to show that it gives it all back."""

import socket
from pathlib import Path

import psutil

from mqhost.cluster.session import Session
from tests.cli.support import until


class Footprint:
    def __init__(self, data_dir):
        session = Session(data_dir)
        location = session.location()
        self.controller = psutil.Process(location.controller_pid)
        self.processes = [self.controller, *self.controller.children(recursive=True)]
        self.ports = [broker.port for broker in session.overview().brokers]
        self.runtime_dir = Path(location.runtime_dir)
        assert len(self.processes) > len(self.ports)

    def assert_released(self):
        """Rings have no name, so they go with the processes that map them."""
        self.await_exit()
        assert not self.runtime_dir.exists()
        for port in self.ports:
            with socket.socket() as probe:
                assert probe.connect_ex(("127.0.0.1", port)) != 0

    def await_exit(self):
        until(lambda: not any(map(is_alive, self.processes)), 10)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
