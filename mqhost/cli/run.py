"""`mqhost run`: one command beside a throw-away cluster.

The command stays in this process group, so that the terminal treats it as it would without mqhost.
The cluster is in a session of its own, and is therefore still there while the command handles Ctrl-C.
"""

import os
import signal
import subprocess
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING

from mqhost.bus.messages.supervisor import Detach
from mqhost.chaos import Chaos
from mqhost.cli.beside import NOT_FOUND, NOT_TESTED, add_command_options, command_of, is_found, spec_of, start
from mqhost.cli.chaos import add_chaos_options, steps_for
from mqhost.cli.cluster_options import add_cluster_options
from mqhost.cli.output import note
from mqhost.cli.parser import Parser, UsageError
from mqhost.cli.signals import handling
from mqhost.cluster.app_variables import for_one_run
from mqhost.cluster.handle import Cluster
from mqhost.errors import ConfigError
from mqhost.text import shell_command

if TYPE_CHECKING:
    from mqhost.cluster.apps import App
    from mqhost.explorer.director import Director

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
# As shells have them.
_CANNOT_RUN, _SIGNALLED = 126, 128
_APP_LINES = 40


def define(parser: Parser) -> None:
    parser.runs(run, example="mqhost run --topic orders:6 -- npm test\nmqhost run --chaos -- go test ./...")
    parser.usage = "mqhost run [OPTION]... -- COMMAND [ARGUMENT]..."
    add_cluster_options(parser)
    add = parser.add_argument
    add("--keep-on-failure", action="store_true", help="leave the cluster running if the command fails")
    add("--chaos", action="store_true", help="run a seeded schedule of failures meanwhile")
    add_chaos_options(parser)
    add("--replay", metavar="POINT", help="meanwhile, cause one disturbance that `mqhost explore` named")
    add_command_options(parser)


def run(arguments: Namespace) -> int:
    command = command_of(arguments, "run")
    if arguments.ignored_clients and arguments.replay is None:
        raise UsageError("--ignore-client has no effect without --replay")
    for option in ("seed", "kinds", "interval"):
        if getattr(arguments, option) is not None and not arguments.chaos:
            raise UsageError(f"--{option} has no effect without --chaos")
    director = None if arguments.replay is None else _director(arguments)
    spec = spec_of(arguments)
    if not is_found(command):
        return NOT_FOUND

    with handling(_PASSED_ON, _give_up), ExitStack() as cleanup:
        session, variables = start(spec, arguments, cleanup)
        address = variables["KAFKA_BOOTSTRAP_SERVERS"]
        with ExitStack() as meanwhile:
            apps: list[App] = []
            if director or arguments.apps:
                from mqhost.explorer.command import directed

                apps = meanwhile.enter_context(directed(session, director, arguments.apps, variables))
            if arguments.chaos:
                meanwhile.enter_context(_chaos(Cluster.attach(session.data_dir), arguments))
            status = _run_command(command, variables, director)
        _show_the_end(apps if status else [], director)
        if director and not director.has_struck:
            status = status or NOT_TESTED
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


def _director(arguments: Namespace) -> "Director":
    from mqhost.explorer.director import Clients
    from mqhost.explorer.exploration import direct
    from mqhost.explorer.points import parse_points

    try:
        return direct(parse_points(arguments.replay), Clients(arguments.ignored_clients, only_apps=True))
    except ConfigError as error:
        raise UsageError(str(error)) from None


def _show_the_end(apps: list["App"], director: "Director | None") -> None:
    lines = [line for app in apps for line in (f"--- {app.command}", *app.output.splitlines()[-_APP_LINES:])]
    if director:
        from mqhost.explorer.report import replay_report

        lines += f"mqhost: {replay_report(director)}".splitlines()
    for line in lines:
        note(line)


def _run_command(command: list[str], variables: dict[str, str], director: "Director | None" = None) -> int:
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
            child = subprocess.Popen(command, env=os.environ | for_one_run(variables), close_fds=False)
        except OSError as error:
            note(f"mqhost: Cannot run '{command[0]}': {error.strerror}.")
            return NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        for number in early:
            child.send_signal(number)
        # Python runs a handler only when the main thread wakes. A signal that another thread takes, or that
        # comes just before a wait begins, does not wake it. So wait in short turns, which end with the child.
        waiter = threading.Thread(target=child.wait, daemon=True)
        waiter.start()
        while waiter.is_alive():
            waiter.join(0.2)
            if director and director.is_overdue(0, None):
                from mqhost.explorer.connections import kill_tree

                note("mqhost: The command still runs long after the disturbance, so it is ended.")
                kill_tree(child.pid)
                waiter.join()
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
