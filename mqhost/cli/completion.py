"""`mqhost completion`."""

from argparse import Namespace
from pathlib import Path

import shtab

from mqhost.cli.main import build_parser
from mqhost.cli.parser import Parser


def define(parser: Parser) -> None:
    parser.runs(print_script, example='eval "$(mqhost completion bash)"')
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def print_script(arguments: Namespace) -> None:
    parser = build_parser()
    _prepare(parser)
    print(shtab.complete(parser, arguments.shell))


def _prepare(parser: Parser) -> None:
    parser.load()
    for action in parser._actions:
        if action.type is Path:
            vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
    for child in parser.children.values():
        _prepare(child)
