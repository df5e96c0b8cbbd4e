"""argparse, extended with short errors, an example in every help, and the shared options."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from mqhost.errors import MqhostError
from mqhost.text import did_you_mean, safe_text

Handler = Callable[[argparse.Namespace], int | None]

# Put before a word so that argparse takes it for a plain value. No real argument can hold a NUL.
_LITERAL = "\0"


class UsageError(MqhostError):
    """The command line is wrong in a way that argparse cannot see. The exit status is 2."""


class Parser(argparse.ArgumentParser):
    def __init__(self, *, define: Callable[[Parser], None] | None = None, **options: Any) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(allow_abbrev=False, **options)
        self.examples: list[str] = []
        self.children: dict[str, Parser] = {}
        self.intermixed = False  # Lets options stand between positional arguments.
        self._define = define
        self._choices: argparse._SubParsersAction[Parser] | None = None
        self.add_argument(
            "--data-dir",
            type=Path,
            default=argparse.SUPPRESS,  # So that it may come before or after a command's name.
            metavar="DIR",
            help="which cluster (default: $MQHOST_DATA_DIR, else .mqhost beside the nearest mqhost.toml, "
            "else your user's own)",
        )

    def runs(self, handler: Handler, *, example: str, json: bool = False, kafka: bool = False) -> Parser:
        """Say what this command does. `json` adds `--json`; `kafka` adds `-b` and `-X`."""
        self.set_defaults(handler=handler, parser=self)
        self.examples = example.splitlines()
        if json:
            self.add_switch("--json", help="print JSON")
        if kafka:
            self.add_argument(
                "-b", "--bootstrap-server", metavar="SERVERS", help="work on this Kafka cluster instead"
            )
            self.add_pairs("-X", dest="client_settings", help="a librdkafka client setting")
        return self

    def action(self, name: str, handler: Handler, summary: str, *examples: str, **shared: bool) -> Parser:
        """Add one action to a family of commands, as `create` is to `topic`. `shared` is as for `runs`.

        Each example is what follows the action's name. With none, the example is the bare command.
        """
        child = self.child(name, summary)
        lines = [f"{child.prog} {example}".rstrip() for example in examples or [""]]
        self.examples.append(lines[0])
        return child.runs(handler, example="\n".join(lines), **shared)

    def add_switch(self, *flags: str, help: str) -> None:
        """Add an option that takes no value, and arrives as True or False."""
        self.add_argument(*flags, action="store_true", help=help)

    def child(self, name: str, summary: str, define: Callable[[Parser], None] | None = None) -> Parser:
        """Add a subcommand. `define` fills it in, and is called only if it is chosen."""
        if self._choices is None:
            self._choices = self.add_subparsers(title="commands", metavar="COMMAND", prog=self.prog)
            self.set_defaults(handler=None, parser=self)
        self.children[name] = self._choices.add_parser(
            name, help=summary, description=f"{summary}.", define=define
        )
        return self.children[name]

    def add_repeated(self, *flags: str, help: str, **options: Any) -> None:
        """Add an option that may be given several times, and arrives as a list."""
        self.add_argument(*flags, action="append", default=[], help=f"{help} (may be repeated)", **options)

    def add_pairs(self, *flags: str, help: str, dest: str | None = None) -> None:
        """Add a repeatable KEY=VALUE option, which arrives as a list of pairs."""
        self.add_repeated(*flags, dest=dest, type=key_value, metavar="KEY=VALUE", help=help)

    def load(self) -> None:
        define, self._define = self._define, None
        if define is not None:
            define(self)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.load()
        if self.intermixed:
            self.intermixed = False  # Before Python 3.13, the call below comes back here.
            if "--" in args:  # Intermixed parsing can drop it, and then reads a topic "-a" as an option.
                end = args.index("--")
                args = [*args[:end], *(_LITERAL + word for word in args[end + 1 :])]
            namespace, unknown = self.parse_known_intermixed_args(args, namespace)
            return namespace, [word.removeprefix(_LITERAL) for word in unknown]
        return super().parse_known_args(args, namespace)

    def _get_values(self, action: argparse.Action, arg_strings: list[str]) -> Any:
        if action.option_strings and arg_strings == ["--"]:  # argparse can drop the value of --topic=--.
            arg_strings = [_LITERAL + "--"]
        return super()._get_values(action, arg_strings)

    def _get_value(self, action: argparse.Action, arg_string: str) -> Any:
        return super()._get_value(action, arg_string.removeprefix(_LITERAL))

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        # Kafka's names are UTF-8, and librdkafka aborts on others. Paths and record bytes are not `str` here.
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(part, str) and any("\udc80" <= character <= "\udcff" for character in part):
                raise argparse.ArgumentError(action, f"'{safe_text(os.fsencode(part))}' is not UTF-8")
        if action is self._choices and value not in self.children:
            self.error(f"there is no command '{value}'. {did_you_mean(value, self.children)}".rstrip())
        super()._check_value(action, value)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {safe_text(message)}\nSee `{self.prog} --help`.\n")

    def format_help(self) -> str:
        from rich_argparse import RichHelpFormatter

        class Formatter(RichHelpFormatter):
            help_markup = False
            text_markup = False

        self.formatter_class = Formatter
        examples = "".join(f"  {line}\n" for line in self.examples)
        return f"{super().format_help()}\nExample{'s' if len(self.examples) > 1 else ''}:\n{examples}"


def key_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        shown = re.sub(r"(?s)([^\w.-]).+", r"\1…", text)  # The rest may be a password.
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not '{shown}'")
    return key, value


def integer(minimum: int, maximum: int = 2**31 - 1) -> Callable[[str], int]:
    """An argument type: a whole number within bounds."""

    def parse(text: str) -> int:
        try:
            if minimum <= int(text) <= maximum:
                return int(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected a whole number from {minimum} to {maximum}, not '{text}'")

    return parse
