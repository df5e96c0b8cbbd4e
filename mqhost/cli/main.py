"""The entry point: the table of commands, and how a command ends."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from mqhost.cli.output import note
from mqhost.cli.parser import Parser, UsageError
from mqhost.errors import MqhostError

COMMANDS = {
    "init": "Write an mqhost.toml, from the files or the Kafka that you have",
    "up": "Start a cluster",
    "down": "Stop the cluster",
    "status": "Show the cluster's address and brokers",
    "top": "Show the dashboard of a running cluster",
    "run": "Run one command beside a throw-away cluster",
    "control": "Drive a throw-away cluster by JSON-RPC on stdin and stdout",
    "explore": "Run a test again for each moment at which Kafka could misbehave",
    "topic": "Create, inspect, change and delete topics",
    "produce": "Write records to a topic, one for each line of input",
    "consume": "Print the records of topics",
    "group": "Inspect and steer consumer groups",
    "transaction": "List and abort transactions, and fence their producers",
    "schema": "List, register, check and delete a Schema Registry's schemas",
    "broker": "List, break, mend, add and remove brokers",
    "controller": "Pause and resume the controller",
    "partition": "Elect leaders and move replicas",
    "fault": "Make requests fail, stall or lose their replies",
    "chaos": "Run a seeded schedule of failures",
    "advance-time": "Act as if that long had passed: expire, compact and time out",
    "reset": "Bring back the state just after start",
    "clear-records": "Delete every topic's records, and keep all else",
    "wait": "Wait for health, records, a stable group or its commits",
    "acl": "Create, list and delete access rules",
    "quota": "Set, list and delete limits on what clients may use",
    "events": "Show what happened, and why",
    "trace": "Show requests and replies as they happen",
    "doctor": "Name likely mistakes in how clients use the cluster",
    "meta": "Browse the metadata tree",
    "dump": "Show what segment and index files hold",
    "env": "Print client settings for a shell, librdkafka or Java",
    "export": "Copy topics, records and group positions to another Kafka",
    "completion": "Print a tab completion script for your shell",
}


def build_parser() -> Parser:
    parser = Parser(
        prog="mqhost", description="A real Kafka cluster on one machine, for development and tests."
    )
    parser.add_switch("--version", help="print mqhost's version")
    parser.set_defaults(data_dir=None)
    parser.examples = [
        "mqhost up --detach --topic orders:6",
        "echo hello | mqhost produce orders",
        "mqhost consume orders -e",
        "mqhost down",
    ]
    for name, summary in COMMANDS.items():
        parser.child(name, summary, partial(_define, name))
    return parser


def _define(name: str, parser: Parser) -> None:
    import_module(f"mqhost.cli.{name.replace('-', '_')}").define(parser)


def _run(argv: Sequence[str] | None) -> int:
    arguments, unknown = build_parser().parse_known_args(argv)
    if unknown:
        # What follows a misspelt option may be a password.
        options = [word.partition("=")[0] for word in unknown if word.startswith("--")]
        options += [word[:2] for word in unknown if word.startswith("-") and not word.startswith("--")]
        arguments.parser.error(f"unrecognized arguments: {' '.join(options or unknown)}")
    if arguments.version:
        from importlib.metadata import version

        print("mqhost", version("mqhost"))
        return 0
    if arguments.handler is None:
        arguments.parser.print_help(sys.stderr)
        return 2
    try:
        status: int | None = arguments.handler(arguments)
    except UsageError as error:
        arguments.parser.error(str(error))
    sys.stdout.flush()
    return status or 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0 done, 1 failed, 2 wrong usage, 130 interrupted."""
    atexit.register(gc.freeze)  # Or the last collection would search every module for nothing.
    try:
        return _run(argv)
    except BrokenPipeError:
        # The reader has what it wanted, as in `| head`. Python flushes stdout once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except MqhostError as error:
        note(f"mqhost: {error}")
    except OSError as error:
        note(f"mqhost: {error.filename}: {error.strerror}." if error.filename else f"mqhost: {error}")
    return 1
