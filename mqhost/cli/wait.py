"""`mqhost wait`: `Cluster`'s waits, for scripts. Each prints nothing, and fails with what it last saw."""

from argparse import ArgumentTypeError, Namespace

from mqhost.cli.parser import Handler, Parser, integer
from mqhost.cli.target import session
from mqhost.cli.values import group_name
from mqhost.cluster import waits


def define(parser: Parser) -> None:
    def action(name: str, handler: Handler, summary: str, example: str) -> Parser:
        child = parser.action(name, handler, summary, example)
        default, meaning = waits.DEFAULT_TIMEOUT_SECONDS, "fail after this long (default: 30)"
        child.add_argument("--timeout", type=_seconds, default=default, metavar="SECONDS", help=meaning)
        return child

    action("healthy", healthy, "Wait until every broker is up and every ISR is full", "--timeout 60")
    child = action("records", records, "Wait until a topic holds that many committed records", "orders 3")
    child.add_argument("topic", metavar="TOPIC")
    child.add_argument("count", nargs="?", type=integer(0), metavar="COUNT", help="at least (default: 1)")
    child.add_argument("-n", "--count", dest="count_option", type=integer(0), metavar="N", help="the same")
    child.intermixed = True
    child = action("group", group, "Wait until a group has finished rebalancing", "billing --members 2")
    child.add_argument("name", type=group_name, metavar="GROUP")
    child.add_argument(
        "--members", type=integer(0), metavar="N", help="with exactly this many (default: any)"
    )
    child = action("consumed", consumed, "Wait until a group has committed every record", "billing")
    child.add_argument("name", type=group_name, metavar="GROUP")


def healthy(arguments: Namespace) -> None:
    waits.healthy(session(arguments), arguments.timeout).block()


def records(arguments: Namespace) -> None:
    count = max((each for each in (arguments.count, arguments.count_option) if each is not None), default=1)
    waits.records(session(arguments), arguments.topic, count, arguments.timeout).block()


def group(arguments: Namespace) -> None:
    waits.group(session(arguments), arguments.name, arguments.members, arguments.timeout).block()


def consumed(arguments: Namespace) -> None:
    waits.consumed(session(arguments), arguments.name, arguments.timeout).block()


def _seconds(text: str) -> float:
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number of seconds, not '{text}'")
