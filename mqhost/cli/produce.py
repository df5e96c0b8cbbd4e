"""`mqhost produce`."""

import codecs
import os
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mqhost.cli.output import note, progress
from mqhost.cli.parser import Parser, UsageError, integer
from mqhost.cli.target import add_registry_options, client_settings, registry
from mqhost.cli.values import escaped_bytes
from mqhost.client.admin import Admin
from mqhost.client.connection import TIMEOUT_SECONDS
from mqhost.client.console_lines import looks_like_console_line
from mqhost.client.errors import ClientError, no_partition
from mqhost.client.record_files import (
    Encoders,
    lines_of,
    looks_like_json_records,
    parse_json_lines,
    parse_plain_lines,
)
from mqhost.client.records import Header, NewRecord
from mqhost.client.writer import DEFAULT_BATCH_BYTES, Writer
from mqhost.config.line_format import LineFormat
from mqhost.errors import ConfigError, MqhostError
from mqhost.text import counted


def define(parser: Parser) -> None:
    parser.runs(
        produce,
        example="echo hello | mqhost produce orders\n"
        "echo 'alice:paid' | mqhost produce orders -K : -H source=web\n"
        "mqhost produce orders orders.jsonl --json\n"
        """echo '{"id": 1}' | mqhost produce orders --schema orders-value""",
        kafka=True,
    )
    parser.intermixed = True
    add = parser.add_argument
    add("topic", metavar="TOPIC")
    add(
        "file", nargs="?", type=Path, metavar="FILE", help="checked whole before any is sent (default: stdin)"
    )
    form = parser.add_mutually_exclusive_group().add_argument
    form("-k", "--key", type=os.fsencode, help="the key of every record")
    form("-K", "--key-separator", type=escaped_bytes, metavar="SEP", help="read each line as key, SEP, value")
    form(
        "--json",
        action="store_true",
        help="read whole records, as `consume --json`, kcat -J or rpk print them",
    )
    add("--parse-headers", action="store_true", help="each line starts with NAME:VALUE,NAME:VALUE and a tab")
    add("--null-marker", metavar="TEXT", help="a key, value or header value that stands for null")
    parser.add_repeated(
        "--reader-property",
        "--property",
        dest="properties",
        type=_property,
        metavar="NAME=VALUE",
        help="describe the lines as for Kafka's console producer or consumer",
    )
    add("--schema", metavar="SUBJECT", help="values are JSON: encode them with this subject's latest schema")
    add("--key-schema", metavar="SUBJECT", help="the same for keys")
    add("--message", metavar="NAME", help="which message of a Protobuf --schema (default: the first)")
    add_registry_options(parser)
    add("--lines", action="store_true", help="send lines as they are, even if they look like saved records")
    parser.add_repeated("-H", "--header", type=_header, metavar="KEY=VALUE", help="add a header")
    where = parser.add_mutually_exclusive_group().add_argument
    where("-p", "--partition", type=integer(0), metavar="N", help="write to this partition")
    where("--repartition", action="store_true", help="let keys choose the partitions anew")
    add("-z", "--compression", choices=["none", "gzip", "snappy", "lz4", "zstd"], help="compress batches")
    add(
        "--acks", choices=["0", "1", "all", "-1"], default="all", help="who must have a record (default: all)"
    )
    add("-Z", "--tombstone", action="store_true", help="send an empty value as null")
    add("--keep-empty", action="store_true", help="send blank lines too")
    add(
        "--timeout-ms",
        type=integer(100),
        default=int(TIMEOUT_SECONDS * 1000),
        metavar="MS",
        help="give up on a record after this long (default: %(default)s)",
    )


def _header(text: str) -> Header:
    name, equals, value = text.partition("=")
    return name, os.fsencode(value) if equals else None


def _property(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write NAME=VALUE, as in parse.key=true, not '{text}'")
    return name, os.fsdecode(escaped_bytes(value))


def _line_format(arguments: Namespace) -> LineFormat:
    properties = dict(arguments.properties)
    if arguments.parse_headers:
        properties["parse.headers"] = "true"
    if arguments.null_marker is not None:
        properties["null.marker"] = arguments.null_marker
    if arguments.key_separator is not None:
        properties |= {"parse.key": "true", "key.separator": os.fsdecode(arguments.key_separator)}
    if arguments.json and (properties or arguments.lines):
        raise UsageError("--json reads whole records, so leave out the options that describe lines of text")
    try:
        form = LineFormat.from_properties(properties)
    except ConfigError as error:
        raise UsageError(str(error).removesuffix(".")) from None
    if form.has_key and arguments.key is not None:
        raise UsageError("-k would replace the key of each line: leave it out, or do not read keys")
    return form


def _encoders(arguments: Namespace) -> Encoders:
    if arguments.message is not None and arguments.schema is None:
        raise UsageError("--message chooses among the messages of a --schema: give that too")
    if arguments.schema is None and arguments.key_schema is None:
        if arguments.registry is not None:
            raise UsageError("--registry is for encoding: give --schema or --key-schema too")
        return {}
    from mqhost.client.serdes import Encoder

    source, encoders = registry(arguments), {}
    if arguments.key_schema is not None:
        encoders["key"] = Encoder.for_subject(source, arguments.key_schema).encode_text
    if arguments.schema is not None:
        encode = Encoder.for_subject(source, arguments.schema, arguments.message).encode_text
        # An empty value must stay empty for -Z to make it null.
        encoders["value"] = lambda data, is_string: (
            encode(data, is_string) if data or not arguments.tombstone else data
        )
    return encoders


def _refuse_saved_records(path: Path, lines: list[bytes], form: LineFormat) -> None:
    """Sent line by line, a tool's dump would become values that only look right. So ask what is meant."""
    first = next((line for line in lines if line.strip()), b"").removeprefix(codecs.BOM_UTF8)
    if looks_like_json_records(lines):
        flags = "--json"
    elif replace(form, has_key=False, null_marker=None) == LineFormat() and looks_like_console_line(first):
        flags = (
            "--parse-headers -K '\\t' (and --null-marker NULL, if that stands for null), "
            "or each --property that a console tool had,"
        )
    else:
        return
    raise ConfigError(
        f"{path} seems to hold whole records, as a tool saved them. Add {flags} to read them so, "
        "or --lines to send the lines as they are."
    )


def produce(arguments: Namespace) -> None:
    if arguments.key_separator == b"":
        raise UsageError("the key separator is empty")
    form = _line_format(arguments)
    encoders = _encoders(arguments)
    if "key" in encoders and arguments.key is not None:
        try:
            arguments.key = encoders["key"](arguments.key, False)
        except ValueError as error:
            raise ConfigError(f"The key of -k does not fit its schema. {error}.") from None
    elif "key" in encoders and not (form.has_key or arguments.json):
        raise UsageError("--key-schema needs keys: add -K, -k or --json")
    settings = {"acks": arguments.acks, "compression.type": arguments.compression or "none"}
    settings |= client_settings(arguments)
    topic, timeout_seconds = arguments.topic, arguments.timeout_ms / 1000

    records: Iterable[NewRecord]
    if arguments.file in (None, Path("-")):
        records = _records(lines_of(sys.stdin.buffer), "Standard input", form, encoders, arguments)
    else:
        with arguments.file.open("rb") as file:
            lines = list(lines_of(file))
        if not (arguments.json or arguments.lines):
            _refuse_saved_records(arguments.file, lines, form)
        records = list(_records(lines, str(arguments.file), form, encoders, arguments))
        del lines

    with Admin(settings, timeout_seconds=timeout_seconds) as admin:
        existed = topic in admin.topics()
        max_batch_bytes = DEFAULT_BATCH_BYTES
        if existed:
            with suppress(ClientError):  # A user may write without being allowed to read settings.
                max_batch_bytes = admin.max_batch_bytes(topic)
        writer = Writer(settings, topic, max_batch_bytes=max_batch_bytes, timeout_seconds=timeout_seconds)
        with writer:
            if not existed:
                note(f"Topic '{topic}' did not exist, so the cluster created it.")
            if isinstance(records, list):
                _write_file(writer, records)
            else:
                _write_stream(writer, records)
        with suppress(ClientError):
            if writer.oldest_timestamp and (warning := admin.expiry_warning(topic, writer.oldest_timestamp)):
                note(warning)
    if sys.stderr.isatty():
        note(f"Wrote {counted(writer.acknowledged, 'record')} to '{topic}'.")


def _records(
    lines: Iterable[bytes], source: str, form: LineFormat, encoders: Encoders, arguments: Namespace
) -> Iterator[NewRecord]:
    if arguments.json:
        records = parse_json_lines(
            lines, source, omitted_is_empty=arguments.tombstone or arguments.keep_empty, encoders=encoders
        )
    else:
        records = parse_plain_lines(lines, source, form, keep_empty=arguments.keep_empty, encoders=encoders)
    keeps_partition = arguments.partition is None and not arguments.repartition
    for record in records:
        yield NewRecord(
            None if arguments.tombstone and not record.value else record.value,
            record.key if arguments.key is None else arguments.key,
            (*record.headers, *arguments.header),
            record.partition if keeps_partition else arguments.partition,
            record.timestamp,
        )


def _write_file(writer: Writer, records: list[NewRecord]) -> None:
    highest = max((record.partition or 0 for record in records), default=0)
    if highest >= writer.partition_count:
        raise _with_advice(no_partition(writer.topic, highest, writer.partition_count), writer)
    with progress("Writing") as report:
        for record in records:
            writer.write(record)
            if writer.sent % 1000 == 1:
                report(writer.acknowledged, len(records))
        writer.flush()


def _write_stream(writer: Writer, records: Iterable[NewRecord]) -> None:
    """A stream cannot be checked ahead, so whatever ends it, the lines before are written."""
    if sys.stdin.isatty():
        note("Type one record a line. Ctrl-D ends.")
    try:
        for record in records:
            writer.write(record)
    except KeyboardInterrupt:
        writer.flush()
        raise
    except (ConfigError, ClientError) as error:
        writer.flush()
        raise _with_advice(error, writer) from None


def _with_advice(error: MqhostError, writer: Writer) -> MqhostError:
    written = (
        f"Wrote the {counted(writer.acknowledged, 'record')} before it." if writer.sent else "Wrote nothing."
    )
    if isinstance(error, ClientError) and error.code == "_UNKNOWN_PARTITION":
        written += " Add partitions, or choose others with -p or --repartition."
    return MqhostError(f"{error} {written}")
