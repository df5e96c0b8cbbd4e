"""How a process of the cluster shows itself to the outside: its name, and where its output goes."""

import logging
import os
from contextlib import suppress


def redirect_standard_streams(output_path: str) -> None:
    """Let go of the launcher's pipes, which it reads until they close."""
    with open(os.devnull, "rb") as nothing, open(output_path, "ab") as output:
        for source, target in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(source.fileno(), target)


def name_process(name: str) -> None:
    """Forks share a command line. On Linux, `top` and `ps -e` show this instead."""
    with suppress(OSError), open("/proc/self/comm", "w") as comm:
        comm.write(name)


def log_to(path: str) -> None:
    redirect_standard_streams(path)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
