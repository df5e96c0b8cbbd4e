"""The controller process. It reads a `Launch`, answers with one line, and runs until it is told to stop.

Most of a start goes to loading code, so two processes share that work. This one loads what the controller and
the brokers both need, and forks the forkserver. Each of the two then loads the rest of its own code.
"""

import importlib
import os
import shutil
import sys
from contextlib import ExitStack

import orjson
import uvloop

from mqhost.bus import runtime_directory
from mqhost.bus.calls import dump, dump_failure, loader
from mqhost.bus.messages.supervisor import DIRECTORY_LOST_STATUS, Launch
from mqhost.errors import MqhostError
from mqhost.supervisor.forkserver import Forkserver
from mqhost.this_process import finish_loading, name_process

# Loaded before the fork, so that all processes share one copy in memory. Nothing breaks if one is missing.
_SHARED_MODULES = (
    "bus.zeromq",
    "bus.messages.broker",
    "bus.messages.broker_control",
    "bus.messages.controller",
    "bus.messages.disturbances",
    "bus.messages.faults",
    "bus.messages.observer",
    "bus.messages.schema_registry",
    "bus.messages.time",
    "bus.messages.trace",
    "disk.recovery",
    "metadata.image",
    "security.credentials",
    "security.directory",
)


def main() -> None:
    for name in _SHARED_MODULES:
        importlib.import_module(f"mqhost.{name}")
    launch: Launch = loader(Launch)(orjson.loads(sys.stdin.buffer.read()))
    runtime_dir = runtime_directory.make_runtime_dir()
    forkserver = Forkserver("mqhost.child_proc", runtime_dir)
    name_process("mqhost-control")
    from mqhost.supervisor.run import ClusterRun

    finish_loading()
    answer = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    status = 0
    try:
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, runtime_dir, ignore_errors=True)
            cleanup.callback(forkserver.close)
            runtime_directory.hold(runtime_dir)
            process = ClusterRun(launch, runtime_dir, forkserver, answer, cleanup)
            uvloop.new_event_loop().run_until_complete(process.run())
            status = DIRECTORY_LOST_STATUS if process.loss else 0
    except (MqhostError, OSError) as error:
        if answer.closed:
            raise
        if isinstance(error, OSError):
            error = MqhostError(
                f"Cannot use {error.filename or 'a file'}: {error.strerror}. Check --data-dir."
            )
        answer.write(dump([dump_failure(error), None]) + b"\n")
    os._exit(status)  # All is stored and removed. Tearing the interpreter down would only take time.
