"""`mqhost run`: one command beside a throw-away cluster.

The command stays in this process group, so that the terminal treats it as it would without mqhost.
The cluster is in a session of its own, and is therefore still there while the command handles Ctrl-C.
"""

import os
import shutil
import signal
import subprocess
import threading
from argparse import REMAINDER, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

from mqhost.bus.messages.supervisor import Detach
from mqhost.chaos import Chaos
from mqhost.cli.chaos import add_chaos_options, steps_for
from mqhost.cli.cluster_options import add_cluster_options
from mqhost.cli.cluster_spec import spec_from_file, spec_from_flags
from mqhost.cli.output import note
from mqhost.cli.parser import Parser, UsageError
from mqhost.cli.signals import handling
from mqhost.cluster import launch
from mqhost.cluster.app_variables import app_variables
from mqhost.cluster.handle import Cluster
from mqhost.config.data_dir import find_data_dir
from mqhost.text import shell_command

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
# As shells have them.
_CANNOT_RUN, _NOT_FOUND, _SIGNALLED = 126, 127, 128


def define(parser: Parser) -> None:
    parser.runs(run, example="mqhost run --topic orders:6 -- npm test\nmqhost run --chaos -- go test ./...")
    parser.usage = "mqhost run [OPTION]... -- COMMAND [ARGUMENT]..."
    add_cluster_options(parser)
    add = parser.add_argument
    meaning = "set this to the address too, besides KAFKA_BOOTSTRAP_SERVERS"
    parser.add_repeated("--env", dest="variables", type=_variable_name, metavar="NAME", help=meaning)
    add("--keep-on-failure", action="store_true", help="leave the cluster running if the command fails")
    add("--chaos", action="store_true", help="run a seeded schedule of failures meanwhile")
    add_chaos_options(parser)
    add("command", nargs=REMAINDER, metavar="COMMAND", help="what to run, with its arguments")


def run(arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise UsageError("give a command after --, as in `mqhost run -- npm test`")
    for option in ("seed", "kinds", "interval"):
        if getattr(arguments, option) is not None and not arguments.chaos:
            raise UsageError(f"--{option} has no effect without --chaos")
    spec = spec_from_file(arguments)
    if not (spec.broker_ports and arguments.port):  # Otherwise reading the file has applied --port.
        spec = spec.on_free_ports()
    spec = spec.overlay(spec_from_flags(arguments))
    if shutil.which(command[0]) is None and not os.path.exists(command[0]):
        note(f"mqhost: There is no command '{command[0]}'. Check its name and $PATH.")
        return _NOT_FOUND

    with handling(_PASSED_ON, _give_up), ExitStack() as cleanup:
        data_dir = arguments.data_dir and str(find_data_dir(arguments.data_dir))
        started = launch.launch(spec, data_dir, ephemeral=True)
        cleanup.callback(launch.end_process, started.process)
        for warning in started.warnings:
            note(warning)
        session = started.session
        # MQHOST_RUN tells `mqhost control` that this cluster is the command's to reset.
        variables = app_variables(session, next(iter(spec.users.items()), None)) | {"MQHOST_RUN": "1"}
        address = variables["KAFKA_BOOTSTRAP_SERVERS"]
        variables |= dict.fromkeys(arguments.variables, address)
        with ExitStack() as meanwhile:
            if arguments.chaos:
                meanwhile.enter_context(_chaos(Cluster.attach(session.data_dir), arguments))
            status = _run_command(command, variables)
        if status and arguments.keep_on_failure and session.is_running:
            session.call(Detach())
            cleanup.pop_all()
            top, down = (
                shell_command(f"mqhost {name}", options={"--data-dir": session.data_dir})
                for name in ("top", "down")
            )
            note(f"The command failed, so the cluster keeps running at {address}.")
            note(f"Look with `{top}`, and end it with `{down}`.")
    return status


def _run_command(command: list[str], variables: dict[str, str]) -> int:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, frame: FrameType | None) -> None:
        if child is None:
            early.append(number)
        # A second SIGINT would make many test runners skip their own clean-up.
        elif number not in _FROM_THE_KEYBOARD or not _is_in_the_foreground():
            child.send_signal(number)

    with handling(_PASSED_ON, pass_on):
        try:
            # Descriptors that we were given, such as make's job server, are meant for the command.
            child = subprocess.Popen(command, env=os.environ | variables, close_fds=False)
        except OSError as error:
            note(f"mqhost: Cannot run '{command[0]}': {error.strerror}.")
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        for number in early:
            child.send_signal(number)
        # Python runs a handler only when the main thread wakes. A signal that another thread takes, or that
        # comes just before a wait begins, does not wake it. So wait in short turns, which end with the child.
        waiter = threading.Thread(target=child.wait, daemon=True)
        waiter.start()
        while waiter.is_alive():
            waiter.join(0.2)
        status = child.wait()
    return status if status >= 0 else _SIGNALLED - status


@contextmanager
def _chaos(cluster: Cluster, arguments: Namespace) -> Iterator[None]:
    steps = steps_for(cluster, arguments)
    runner = Chaos(cluster, steps, lambda step: note(f"mqhost chaos {step.number}: {step}"), note)
    runner.start()
    try:
        yield
    finally:
        runner.end()
        runner.join()
        if runner.failure:
            note(f"mqhost: Chaos ended early: {runner.failure}")


def _give_up(number: int, frame: FrameType | None) -> None:
    raise SystemExit(_SIGNALLED + number)


def _is_in_the_foreground() -> bool:
    """If we are, the terminal has already sent Ctrl-C's signal to the command too."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _variable_name(text: str) -> str:
    if not text or "=" in text:
        raise ArgumentTypeError(f"expected only a variable's name, such as KAFKA_BROKERS, not '{text}'")
    return text
