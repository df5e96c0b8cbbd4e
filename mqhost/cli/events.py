"""`mqhost events`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

from mqhost.bus.calls import NoReplyError
from mqhost.cli.output import Styled, note, print_json, print_line
from mqhost.cli.parser import Parser, integer
from mqhost.cli.target import session
from mqhost.cluster.session import Session
from mqhost.errors import NotRunningError
from mqhost.observe.events import Event, tone_of
from mqhost.text import clock_time

_COLOURS = {"bad": "red", "warning": "yellow", "good": "green", "plain": "cyan"}


def define(parser: Parser) -> None:
    parser.runs(events, example="mqhost events --topic orders\nmqhost events --follow --json", json=True)
    add = parser.add_argument
    add("-f", "--follow", action="store_true", help="go on printing new events until the cluster stops")
    add("-n", "--last", type=integer(0), metavar="N", help="of those that have happened, only the last N")
    parser.add_repeated("--topic", help="only events of this topic")
    parser.add_repeated("--group", help="only events of this group")


def events(arguments: Namespace) -> None:
    def is_wanted(event: Event) -> bool:
        unfiltered = not (arguments.topic or arguments.group)
        return unfiltered or event.topic in arguments.topic or event.group in arguments.group

    cluster = session(arguments)
    past = cluster.events()
    wanted = list(filter(is_wanted, past))
    for event in wanted if arguments.last is None else wanted[max(0, len(wanted) - arguments.last) :]:
        print_event(event, json=arguments.json)
    if arguments.follow:
        try:
            for event in filter(is_wanted, follow(cluster, past[-1].number if past else 0)):
                print_event(event, json=arguments.json)
        except NotRunningError:
            note("The cluster has stopped.")


def follow(cluster: Session, after_number: int = 0) -> Iterator[Event]:
    """Events as they happen, until NotRunningError."""
    while True:
        with suppress(NoReplyError):
            for event in cluster.events(after_number, wait_ms=10_000):
                after_number = event.number
                yield event


def print_event(event: Event, *, json: bool) -> None:
    if json:
        print_json(event, one_line=True)
    else:
        time = Styled(clock_time(event.time_ms, milliseconds=True), "dim")
        print_line(time, Styled(event.kind.ljust(18), _COLOURS[tone_of(event)]), str(event))
