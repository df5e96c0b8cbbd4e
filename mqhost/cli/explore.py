"""`mqhost explore`: one command, run again for each moment at which Kafka could misbehave."""

import shlex
import signal
import sys
from argparse import ArgumentTypeError, Namespace
from contextlib import ExitStack
from types import FrameType

from mqhost.cli.beside import NOT_FOUND, NOT_TESTED, add_command_options, command_of, is_found, spec_of, start
from mqhost.cli.cluster_options import add_cluster_options
from mqhost.cli.output import note, print_json, progress
from mqhost.cli.parser import Parser, UsageError
from mqhost.cli.signals import handling
from mqhost.errors import ConfigError
from mqhost.explorer.command import CommandRunner
from mqhost.explorer.director import Clients
from mqhost.explorer.exploration import DEFAULT_BUDGET_SECONDS, Exploration, Options
from mqhost.explorer.kinds import KINDS, parse_kinds
from mqhost.explorer.report import as_json, report
from mqhost.text import safe_text

_SHOWN_LINES = 40
_EXPLORES_OWN = {"--budget": 1, "--kinds": 1, "--timeout": 1, "--json": 0}  # With how many values each has.


def define(parser: Parser) -> None:
    examples = (
        "mqhost explore -- go test ./...\nmqhost explore --app 'node worker.js' --budget 300 -- npm test"
    )
    parser.runs(explore, example=examples, json=True)
    parser.usage = "mqhost explore [OPTION]... -- COMMAND [ARGUMENT]..."
    add_cluster_options(parser)
    named = ", ".join(name for name, kind in KINDS.items() if kind.ONLY_WHEN_NAMED)
    usual = ", ".join(name for name, kind in KINDS.items() if not kind.ONLY_WHEN_NAMED)
    meaning = f"only these; 'default' stands for {usual}; only when named: {named}"
    parser.add_repeated("--kinds", metavar="A,B", help=meaning)
    meaning = f"start no further point after this long (default: {DEFAULT_BUDGET_SECONDS:g})"
    parser.add_argument(
        "--budget", type=_seconds, default=DEFAULT_BUDGET_SECONDS, metavar="SECONDS", help=meaning
    )
    meaning = "end a run after this long (default: thrice an undisturbed run, plus 20)"
    parser.add_argument("--timeout", type=_seconds, metavar="SECONDS", help=meaning)
    add_command_options(parser)


def explore(arguments: Namespace) -> int:
    command = command_of(arguments, "explore")
    try:
        kinds = parse_kinds(arguments.kinds)
    except ConfigError as error:
        raise UsageError(str(error)) from None
    spec = spec_of(arguments)
    if not is_found(command):
        return NOT_FOUND
    clients = Clients(arguments.ignored_clients, only_apps=True)
    was_interrupted = False
    with handling((signal.SIGTERM, signal.SIGHUP), _interrupt), ExitStack() as cleanup:
        session, variables = start(spec, arguments, cleanup)
        runner = CommandRunner(session, command, arguments.apps, variables)
        exploration = Exploration(runner, Options(kinds, arguments.budget, arguments.timeout, clients))
        try:
            with progress("Exploring") as on_progress:
                exploration.explore(on_progress)
        except KeyboardInterrupt:
            was_interrupted = True

    def replay(point: str) -> str:
        return shlex.join(["mqhost", "run", "--replay", point, *_options_for_run(command), "--", *command])

    if exploration.unstable:
        for line in exploration.unstable.details.splitlines()[-_SHOWN_LINES:]:
            note(line)
    text = report(safe_text(shlex.join(command)), exploration, replay)
    if arguments.json:
        print(text, file=sys.stderr)
        print_json(as_json(exploration, replay))
    else:
        print(text)
    if was_interrupted:
        return 128 + signal.SIGINT
    return 1 if exploration.failures else NOT_TESTED if exploration.unstable else 0


def _options_for_run(command: list[str]) -> list[str]:
    """The options as they were typed, less those that only `explore` has, and less passwords."""
    words = sys.argv[1 : len(sys.argv) - len(command)]
    kept: list[str] = []
    skipped = 0
    for word in words:
        name, has_value, value = word.partition("=")
        if skipped:
            skipped -= 1
        elif name in _EXPLORES_OWN:
            skipped = 0 if has_value else _EXPLORES_OWN[name]
        elif kept[-1:] == ["--user"]:
            kept.append(word.partition(":")[0])
        else:
            kept.append(f"--user={value.partition(':')[0]}" if name == "--user" and has_value else word)
    if "explore" in kept:
        kept.remove("explore")
    return kept[:-1] if kept[-1:] == ["--"] else kept


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < float("inf"):
            return seconds
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number of seconds above 0, not '{text}'")
