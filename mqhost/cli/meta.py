"""`mqhost meta`: the metadata tree, browsed as one would ZooKeeper's."""

from argparse import Namespace
from collections.abc import Collection

from mqhost.bus.messages.controller import GetFullCopy
from mqhost.cli.output import print_json, print_line
from mqhost.cli.parser import Parser
from mqhost.cli.target import session
from mqhost.config.broker import is_secret
from mqhost.errors import MqhostError
from mqhost.observe.messages import HIDDEN
from mqhost.text import did_you_mean, shell_command


def define(parser: Parser) -> None:
    action = parser.action("ls", ls, "List a node's children", "/brokers/topics", json=True)
    action.add_argument("path", nargs="?", default="/", metavar="PATH")
    action.add_switch("-R", "--recursive", help="list every node below, by its full path")

    example = "/brokers/topics/orders/partitions/0/state"
    action = parser.action("get", get, "Print a node's value, which is JSON", example, json=True)
    action.add_argument("path", metavar="PATH")


def ls(arguments: Namespace) -> None:
    nodes = session(arguments).call(GetFullCopy()).nodes
    path = _existing(arguments.path, nodes)
    below = {each for each in nodes if each.startswith(path + "/")}
    names = sorted(below if arguments.recursive else _children(path, nodes), key=_numbers_in_order)
    if arguments.json:
        print_json(names)
    else:
        for name in names:
            print_line(name)


def get(arguments: Namespace) -> None:
    nodes = session(arguments).call(GetFullCopy()).nodes
    path = _existing(arguments.path, nodes)
    if path not in nodes:
        raise MqhostError(f"{path or '/'} has children but no value. `mqhost meta ls` lists them.")
    print_json(_without_secrets(nodes[path]))


def _without_secrets(node: object) -> object:
    if not isinstance(node, dict):
        return node
    return {name: HIDDEN if is_secret(name) else _without_secrets(value) for name, value in node.items()}


def _numbers_in_order(name: str) -> list[str]:
    return [part.zfill(10) if part.isdigit() else part for part in name.split("/")]


def _children(path: str, nodes: Collection[str]) -> set[str]:
    return {each[len(path) + 1 :].partition("/")[0] for each in nodes if each.startswith(path + "/")}


def _existing(text: str, nodes: Collection[str]) -> str:
    """The path without a final slash, so that the root is empty."""
    path = ""
    for part in filter(None, text.split("/")):
        children = _children(path, nodes)
        if part not in children:
            listing = shell_command("mqhost meta ls", path or "/")
            advice = did_you_mean(part, children, f"Try `{listing}`.")
            raise MqhostError(f"There is no node {path}/{part}. {advice}")
        path += f"/{part}"
    return path
