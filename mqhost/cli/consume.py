"""`mqhost consume`."""

import os
import re
import select
import signal
import stat
import sys
import time
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Event
from typing import TYPE_CHECKING

from mqhost.cli.output import json_for_stdout, note, progress
from mqhost.cli.parser import Parser, UsageError, integer
from mqhost.cli.target import add_registry_options, client_settings, registry
from mqhost.cli.values import POSITIONS, add_partitions_option, escaped_bytes, group_name, position
from mqhost.client.positions import START
from mqhost.client.reader import Reader
from mqhost.client.record_files import record_to_json
from mqhost.client.records import Record
from mqhost.text import counted, safe_text

if TYPE_CHECKING:
    from mqhost.client.share_reader import ShareReader

Render = Callable[[Record], bytes]

_USUAL_JOIN_SECONDS = 8  # Kafka's first rebalance waits 3 s, and so may a member's next heartbeat.

_FIELDS: dict[bytes, Render] = {
    b"%s": lambda record: record.value or b"",
    b"%v": lambda record: record.value or b"",
    b"%k": lambda record: record.key or b"",
    b"%S": lambda record: b"%d" % (-1 if record.value is None else len(record.value)),
    b"%K": lambda record: b"%d" % (-1 if record.key is None else len(record.key)),
    b"%t": lambda record: record.topic.encode(),
    b"%p": lambda record: b"%d" % record.partition,
    b"%o": lambda record: b"%d" % record.offset,
    b"%T": lambda record: b"%d" % record.timestamp,
    b"%h": lambda record: b",".join(
        name.encode() + (b"" if value is None else b"=" + value) for name, value in record.headers
    ),
    b"%%": lambda record: b"%",
}
_FIELDS_HELP = (
    "%s value, %k key, %h headers, %t topic, %p partition, %o offset, %T timestamp, %S and %K sizes"
)


def define(parser: Parser) -> None:
    parser.runs(
        consume,
        example="mqhost consume orders -e\n"
        "mqhost consume orders -o -10 -f '%p:%o %k %s\\n'\n"
        "mqhost consume orders -g billing -n 100 --json\n"
        "mqhost consume jobs --share -g workers\n"
        "mqhost consume orders -e --decode",
        kafka=True,
    )
    parser.intermixed = True
    add = parser.add_argument
    add("topics", nargs="+", metavar="TOPIC")
    group = parser.add_mutually_exclusive_group().add_argument
    group("-g", "--group", type=group_name, help="join this group, and commit what is printed")
    group("--resume", dest="group", action="store_const", const="default", help="the same as -g default")
    add("--share", action="store_true", help="the group is a share group: accept what is printed")
    start = parser.add_mutually_exclusive_group().add_argument
    start(
        "-o",
        "--offset",
        type=position,
        default=START,
        metavar="POSITION",
        help=f"where to begin if no group says: {POSITIONS} (default: start)",
    )
    start("--from-beginning", action="store_true", help="the same as -o start")
    add_partitions_option(parser)
    add(
        "-n",
        "--max-messages",
        type=integer(1, 2**63 - 1),
        metavar="COUNT",
        help="exit after this many records",
    )
    add("-e", "--exit", action="store_true", help="exit at the end of the topics")
    add("--timeout-ms", type=integer(1), metavar="MS", help="exit once no record has come for this long")
    add(
        "--isolation-level",
        choices=["read_committed", "read_uncommitted"],
        help="whether to skip aborted and open transactions (default: read_committed)",
    )
    form = parser.add_mutually_exclusive_group().add_argument
    form("-f", "--format", type=_format, default="%s\\n", help=_FIELDS_HELP.replace("%", "%%") + ", \\n, \\t")
    form("--json", action="store_true", help="print whole records as JSON lines")
    add("--decode", action="store_true", help="print as JSON the keys and values that a schema wrote")
    add_registry_options(parser)


def _format(text: str) -> list[bytes]:
    """Literal pieces, with a field between each two."""
    pieces = re.split(rb"(%.?)", escaped_bytes(text))
    for piece in pieces[1::2]:
        if piece not in _FIELDS:
            raise ArgumentTypeError(f"'{safe_text(piece)}' is no field. There are {_FIELDS_HELP}")
    return pieces


def _renderer(arguments: Namespace) -> Render:
    """A pipe gets a record's bytes untouched. A terminal gets nothing that it would act on."""
    terminal = sys.stdout.isatty()
    if arguments.json and terminal:
        return lambda record: json_for_stdout(record_to_json(record).decode()).encode() + b"\n"
    if arguments.json:
        return lambda record: record_to_json(record) + b"\n"
    first, *rest = arguments.format
    pairs = [(_FIELDS[field], literal) for field, literal in zip(rest[::2], rest[1::2], strict=True)]

    def render(record: Record) -> bytes:
        line: bytes = first
        for field, literal in pairs:
            line += (safe_text(field(record), keep="\t").encode() if terminal else field(record)) + literal
        return line

    return render


def consume(arguments: Namespace) -> int:
    if arguments.group is not None and arguments.partitions:
        raise UsageError("a group chooses its own partitions: leave out -p or -g")
    render, decoding = _renderer(arguments), None
    if arguments.decode:
        from mqhost.cli.decoding import Decoding

        render = decoding = Decoding(registry(arguments), render, as_json_lines=arguments.json)
    elif arguments.registry is not None:
        raise UsageError("--registry is for decoding: give --decode too")
    stopped = (_read_shared if arguments.share else _read)(arguments, render)
    has_failed = decoding is not None and decoding.finish()
    return 130 if stopped.is_set() else int(has_failed)


def _read_shared(arguments: Namespace, render: Render) -> Event:
    from mqhost.client.share_reader import ShareReader

    if arguments.group is None:
        raise UsageError("--share needs a group: give -g GROUP")
    if arguments.isolation_level:
        raise UsageError(
            "a share group has one isolation level for all members: "
            f"set it with `mqhost group alter GROUP -c share.isolation.level={arguments.isolation_level}`"
        )
    settings, topics, group = client_settings(arguments), arguments.topics, arguments.group
    with (
        ShareReader(settings, topics, group, start=arguments.offset, until_end=arguments.exit) as reader,
        _stop_requests() as stopped,
    ):
        _print_records(reader, render, arguments, stopped)
    if reader.unconfirmed:
        note(f"The group did not confirm {counted(reader.unconfirmed, 'record')}, which may come again.")
    return stopped


def _read(arguments: Namespace, render: Render) -> Event:
    settings = {"isolation.level": arguments.isolation_level or "read_committed"} | client_settings(arguments)
    with Reader(
        settings,
        arguments.topics,
        start=arguments.offset,
        partitions=arguments.partitions,
        group=arguments.group,
        until_end=arguments.exit,
        lossless=arguments.json,
    ) as reader:
        # Behind a pipe there may be a program that writes to the terminal, where a bar would be in its way.
        fills_file = arguments.exit and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
        with _stop_requests() as stopped, progress("Reading") if fills_file else nullcontext() as report:
            _print_records(
                reader, render, arguments, stopped, lambda: report(*reader.progress) if report else None
            )
        reader.commit()
    return stopped


@contextmanager
def _stop_requests() -> Iterator[Event]:
    """Let a first Ctrl-C or SIGTERM end the reading between records, so that all printed is committed."""
    stopped = Event()

    def stop(number: int, frame: object) -> None:
        if stopped.is_set():
            raise KeyboardInterrupt
        stopped.set()

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopped
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _print_records(
    reader: "Reader | ShareReader",
    render: Render,
    arguments: Namespace,
    stopped: Event,
    after_poll: Callable[[], None] = lambda: None,
) -> None:
    wanted = arguments.max_messages or sys.maxsize
    patience_seconds = (arguments.timeout_ms or sys.maxsize) / 1000
    last_record = time.monotonic()
    hint = sys.stdout.isatty() and not arguments.exit
    has_explained_joining = False
    while wanted and not reader.finished and not stopped.is_set():
        records = reader.poll(min(0.1, patience_seconds), min(wanted, 1000))
        if records:
            sys.stdout.buffer.write(b"".join(map(render, records)))
            sys.stdout.buffer.flush()
            wanted -= len(records)
            last_record, hint = time.monotonic(), False
        reader.acknowledge()
        after_poll()
        if not records:
            quiet_seconds = time.monotonic() - last_record
            if quiet_seconds > patience_seconds or _stdout_has_no_reader():
                return
            if reader.is_joining and quiet_seconds > _USUAL_JOIN_SECONDS and not has_explained_joining:
                note(
                    f"Still waiting to join group '{arguments.group}'. Its coordinator may be down, "
                    "or a rebalance waits for another member: `mqhost events` tells which."
                )
                has_explained_joining = True
            if hint and quiet_seconds > 2:
                note("Waiting for records. Ctrl-C ends; with -e, the end of the topic does.")
                hint = False


def _stdout_has_no_reader() -> bool:
    """Without this check, `consume | head` would hang until another record came and the write failed."""
    poller = select.poll()
    poller.register(sys.stdout.fileno(), 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))
