"""How a process of the cluster sets itself up: its limits, its name, and where its output goes."""

import gc
import logging
import os
import resource
import sys
from contextlib import suppress

from mqhost.garbage import SurvivorFreezer

_WANTED_OPEN_FILES = 10_240 if sys.platform == "darwin" else 65_536  # macOS refuses more.


def finish_loading() -> None:
    """Call it once the code is loaded, which happens with the garbage collector off."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_OPEN_FILES if hard == resource.RLIM_INFINITY else min(_WANTED_OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    gc.freeze()  # The garbage collector would write to the shared pages, and so copy them.
    gc.callbacks.append(SurvivorFreezer())
    gc.enable()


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
