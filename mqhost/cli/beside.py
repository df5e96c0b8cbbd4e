"""What `run` and `explore` share: a command, and a throw-away cluster beside it."""

import os
import shutil
from argparse import REMAINDER, ArgumentTypeError, Namespace
from contextlib import ExitStack

from mqhost.cli.cluster_spec import spec_from_file, spec_from_flags
from mqhost.cli.output import note
from mqhost.cli.parser import Parser, UsageError
from mqhost.cluster import launch
from mqhost.cluster.app_variables import app_variables
from mqhost.cluster.session import Session
from mqhost.config.cluster import ClusterSpec
from mqhost.config.data_dir import find_data_dir

NOT_TESTED = 3  # The test fails undisturbed, or did not reach the point to replay.
NOT_FOUND = 127  # As shells have it.


def add_command_options(parser: Parser) -> None:
    meaning = "set this to the address too, besides KAFKA_BOOTSTRAP_SERVERS"
    parser.add_repeated("--env", dest="variables", type=_variable_name, metavar="NAME", help=meaning)
    meaning = "a shell command that runs the app beside COMMAND, and that a disturbance may kill and restart"
    parser.add_repeated("--app", dest="apps", metavar="CMD", help=meaning)
    meaning = "a client id that is the test's own, and is not to be disturbed"
    parser.add_repeated("--ignore-client", dest="ignored_clients", metavar="ID", help=meaning)
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="what to run, with its arguments")


def command_of(arguments: Namespace, name: str) -> list[str]:
    command: list[str] = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise UsageError(f"give a command after --, as in `mqhost {name} -- npm test`")
    return command


def spec_of(arguments: Namespace) -> ClusterSpec:
    spec = spec_from_file(arguments)
    if not (spec.broker_ports and arguments.port):  # Otherwise reading the file has applied --port.
        spec = spec.on_free_ports()
    return spec.overlay(spec_from_flags(arguments))


def is_found(command: list[str]) -> bool:
    if shutil.which(command[0]) is None and not os.path.exists(command[0]):
        note(f"mqhost: There is no command '{command[0]}'. Check its name and $PATH.")
        return False
    return True


def start(spec: ClusterSpec, arguments: Namespace, cleanup: ExitStack) -> tuple[Session, dict[str, str]]:
    """The cluster, which ends with `cleanup`, and the variables that point a command at it."""
    data_dir = arguments.data_dir and str(find_data_dir(arguments.data_dir))
    started = launch.launch(spec, data_dir, ephemeral=True)
    cleanup.callback(launch.end_process, started.process)
    for warning in started.warnings:
        note(warning)
    # MQHOST_RUN tells `mqhost control` that this cluster is the command's to reset.
    variables = app_variables(started.session, next(iter(spec.users.items()), None)) | {"MQHOST_RUN": "1"}
    variables |= dict.fromkeys(arguments.variables, variables["KAFKA_BOOTSTRAP_SERVERS"])
    return started.session, variables


def _variable_name(text: str) -> str:
    if not text or "=" in text:
        raise ArgumentTypeError(f"expected only a variable's name, such as KAFKA_BROKERS, not '{text}'")
    return text
