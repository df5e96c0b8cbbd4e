"""`mqhost trace`."""

import time
import uuid
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from mqhost.bus.messages.trace import ReadTrace, TracedRequest, TraceFilter
from mqhost.cli.output import Styled, note, print_json, print_line
from mqhost.cli.parser import Parser, integer
from mqhost.cli.target import session
from mqhost.cluster.brokers import find_broker
from mqhost.cluster.session import Session
from mqhost.errors import MqhostError, NotRunningError
from mqhost.protocol.messages import API_MODULES
from mqhost.text import cell_width, clock_time, counted, did_you_mean, known_spelling

_IDLE_PAUSE_SECONDS = 0.1
_NAMES_SHOWN = 3


def define(parser: Parser) -> None:
    parser.runs(
        trace, example="mqhost trace --errors\nmqhost trace --group billing --api OffsetCommit -v", json=True
    )
    add_filter = parser.add_repeated

    add_filter("--client-id", "--client", metavar="ID", help="only this client; else all but mqhost's own")
    add_filter("--api", type=_api, help="only this API, such as Produce")
    add_filter("--topic", help="only requests that name this topic")
    add_filter("--group", help="only requests that name this group")
    add_filter("--broker", type=integer(0), metavar="ID", help="only requests to this broker")
    add = parser.add_argument
    add("--errors", action="store_true", help="only requests whose reply holds an error")
    add("-v", "--verbose", action="store_true", help="print every field of each request and reply")
    add("-n", "--count", type=integer(1), metavar="N", help="exit after N requests")


def _api(text: str) -> str:
    if name := known_spelling(text, API_MODULES):
        return name
    raise ArgumentTypeError(f"there is no API '{text}'. {did_you_mean(text, API_MODULES)}".rstrip())


def trace(arguments: Namespace) -> None:
    cluster = session(arguments)
    brokers = [find_broker(cluster, broker_id).id for broker_id in arguments.broker]
    wanted = TraceFilter(
        arguments.client_id, arguments.api, arguments.topic, arguments.group, brokers, arguments.errors
    )
    trace_id = uuid.uuid4().hex
    try:
        for request in islice(_follow(cluster, ReadTrace(trace_id, wanted)), arguments.count):
            if arguments.json:
                print_json(request, one_line=True)
            else:
                _print_request(request, verbose=arguments.verbose)
    except NotRunningError:
        note("The cluster has stopped.")
    finally:
        with suppress(MqhostError):  # If this fails, the trace expires by itself.
            cluster.call(ReadTrace(trace_id, wanted, last=True), 2)


def _follow(cluster: Session, read: ReadTrace) -> Iterator[TracedRequest]:
    page = cluster.call(read)
    note("Tracing. Ctrl-C ends it.")
    read.resumed = True
    while True:
        yield from page.requests
        if page.dropped:
            note(f"Missed {counted(page.dropped, 'request')}, which came too fast. Narrow the filter.")
        if page.lapsed:
            note("A broker was not tracing for a while: it restarted, or the trace went unread.")
        if not page.dropped:
            time.sleep(_IDLE_PAUSE_SECONDS)
        page = cluster.call(read)


def _print_request(traced: TracedRequest, *, verbose: bool) -> None:
    parts: list[object] = [
        Styled(clock_time(traced.time_ms, milliseconds=True), "dim"),
        f"broker {traced.broker}",
        Styled(traced.client_id + " " * (12 - cell_width(traced.client_id)), "cyan"),
        Styled(f"{traced.api} v{traced.version}".ljust(20), "bold"),
        f"{traced.latency_ms:8.2f} ms",
    ]
    for label, names in (("group", traced.groups), ("topic", traced.topics)):
        if names:
            more = f",+{len(names) - _NAMES_SHOWN}" if len(names) > _NAMES_SHOWN else ""
            parts.append(f"{label}={','.join(names[:_NAMES_SHOWN])}{more}")
    if records := _record_count([traced.request, traced.response]):
        parts.append(f"records={records}")
    parts += [Styled(error, "red") for error in traced.errors]
    if traced.response is None:
        parts.append(Styled("no reply", "yellow"))
    print_line(*parts)
    if verbose:
        for line in _outline({"request": traced.request, "response": traced.response}, "  "):
            print_line(line)


def _record_count(value: object) -> int:
    if isinstance(value, dict):
        return int(value["records"]["count"]) if value.get("records") else _record_count([*value.values()])
    return sum(map(_record_count, value)) if isinstance(value, list) else 0


def _outline(fields: dict[str, Any], indent: str) -> Iterator[str]:
    """Plain fields share a line. Each nested structure has its own, below them."""

    def parts_of(value: Any) -> list[dict[str, Any]]:
        return [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, dict)]

    for name, value in fields.items():
        for part in parts_of(value):
            plain = (f"{key}={item!r}" for key, item in part.items() if not parts_of(item))
            yield f"{indent}{name}: {' '.join(plain)}".rstrip()
            yield from _outline(part, indent + "  ")
