"""`mqhost schema`."""

import re
import sys
from argparse import ArgumentTypeError, Namespace
from itertools import groupby
from pathlib import Path

from mqhost.cli.output import note, print_json, print_line, print_rows
from mqhost.cli.parser import Parser, UsageError, integer
from mqhost.cli.target import add_registry_options, registry
from mqhost.client.registry import NO_SCHEMA, NO_SUBJECT, Entry, Link, Registry, RegistryError, SchemaText
from mqhost.client.schema_files import read_schema_file, schema_from_bytes
from mqhost.text import counted, safe_text


def define(parser: Parser) -> None:
    listing = parser.action(
        "list", list_, "List subjects, or the versions of one", "", "orders-value", json=True
    )
    listing.add_argument("subject", nargs="?", metavar="SUBJECT")

    getting = parser.action(
        "get", get, "Print a schema", "orders-value", "orders-value 2", "--id 7", json=True
    )
    getting.add_argument("subject", nargs="?", metavar="SUBJECT")
    getting.add_argument("number", nargs="?", type=_version, metavar="VERSION", help="default: latest")
    getting.add_argument("--id", type=integer(0), help="the schema that records name by this id")

    registering = parser.action(
        "register",
        register,
        "Add a schema to a subject, and print its id",
        "orders-value order.avsc",
        "orders-value order.proto --reference money.proto=money:1",
        json=True,
    )
    _add_schema_arguments(registering)

    checking = parser.action(
        "check",
        check,
        "Exit with status 1 if a subject would refuse a schema",
        "orders-value order.avsc",
        json=True,
    )
    _add_schema_arguments(checking)
    checking.add_argument("--against", type=integer(1), metavar="VERSION", help="compare with this one alone")

    deleting = parser.action(
        "delete", delete, "Delete a subject, or one version", "orders-value", "orders-value 2"
    )
    deleting.add_argument("subject", metavar="SUBJECT")
    deleting.add_argument("number", nargs="?", type=integer(1), metavar="VERSION", help="default: all")
    deleting.add_switch("--permanent", help="end the ids too, so that their records cannot be decoded")

    for child in parser.children.values():
        child.intermixed = True
        add_registry_options(child)


def _add_schema_arguments(parser: Parser) -> None:
    parser.add_argument("subject", metavar="SUBJECT", help="serializers use TOPIC-value and TOPIC-key")
    parser.add_argument("file", type=Path, metavar="FILE", help=".avsc, .proto or .json; - reads stdin")
    parser.add_argument(
        "--type",
        type=str.upper,
        choices=["AVRO", "JSON", "PROTOBUF"],
        help="if the file's name does not tell",
    )
    parser.add_repeated(
        "--reference",
        type=_reference,
        metavar="NAME=SUBJECT[:VERSION]",
        help="where to find a type, import or $ref that the schema names",
    )
    parser.add_switch("--normalize", help="ignore differences of order and spelling that mean nothing")


def _version(text: str) -> int | None:
    return None if text == "latest" else integer(1)(text)


def _reference(text: str) -> Link:
    """Version 0 stands for the latest."""
    if found := re.fullmatch(r"([^=]+)=(.+?)(?::([0-9]{1,9}))?", text):
        return Link(found[1], found[2], int(found[3] or 0))
    raise ArgumentTypeError(f"expected NAME=SUBJECT[:VERSION], not '{text}'")


def _submission(arguments: Namespace, target: Registry) -> SchemaText:
    if arguments.file == Path("-"):
        schema = schema_from_bytes(sys.stdin.buffer.read(), "Standard input", arguments.type)
    else:
        schema = read_schema_file(arguments.file, arguments.type)
    links = (
        link._replace(version=link.version or target.entry(link.subject).version)
        for link in arguments.reference
    )
    return schema._replace(references=tuple(links))


def _document(entry: Entry) -> dict[str, object]:
    return {"subject": entry.subject, "version": entry.version, "id": entry.id} | entry.schema.to_document()


def list_(arguments: Namespace) -> None:
    target = registry(arguments)
    if (subject := arguments.subject) is not None:
        target.entry(subject)  # It names the nearest subject, if this one is misspelt.
        entries = [target.entry(subject, number) for number in target.versions(subject)]
        rows = [[each.version, each.id, each.schema.schema_type] for each in entries]
        return print_rows("version id type", rows, json=arguments.json)
    rows = []
    for name, group in groupby(target.entries(), key=lambda entry: entry.subject):
        *_, latest = entries = list(group)
        rows.append(
            [name, latest.schema.schema_type, latest.version, latest.id, len(entries), target.level(name)]
        )
    print_rows("subject type version:latest id versions compatibility", rows, json=arguments.json)


def get(arguments: Namespace) -> None:
    if (arguments.subject is None) == (arguments.id is None):
        raise UsageError("give either a subject or --id")
    if arguments.id is None:
        entry = registry(arguments).entry(arguments.subject, arguments.number)
        schema, document = entry.schema, _document(entry)
    else:
        schema = registry(arguments).schema(arguments.id)
        document = {"id": arguments.id} | schema.to_document()
    if arguments.json:
        return print_json(document)
    text = safe_text(schema.text, keep="\n\t") if sys.stdout.isatty() else schema.text
    sys.stdout.buffer.write(text.rstrip("\n").encode() + b"\n")  # A schema's file is UTF-8 in any locale.
    sys.stdout.buffer.flush()
    for link in schema.references:
        note(f"It refers to {link.name}, which is version {link.version} of '{link.subject}'.")


def register(arguments: Namespace) -> None:
    target = registry(arguments)
    schema = _submission(arguments, target)
    schema_id = target.register(arguments.subject, schema, normalize=arguments.normalize)
    if arguments.json:  # Before Confluent 8, the reply to a registration had no version.
        return print_json(_document(target.look_up(arguments.subject, schema, normalize=arguments.normalize)))
    print_line(schema_id)


def check(arguments: Namespace) -> int:
    target, subject = registry(arguments), arguments.subject
    schema = _submission(arguments, target)
    verdict = f"It is compatible with '{subject}'."
    messages = target.incompatibilities(subject, schema, arguments.against, normalize=arguments.normalize)
    if not arguments.against:
        try:
            # A registry takes a schema that the subject already has, whatever later versions say.
            entry = target.look_up(subject, schema, normalize=arguments.normalize)
            verdict, messages = f"It is already version {entry.version} of '{subject}'.", []
        except RegistryError as error:
            if error.code == NO_SUBJECT:
                verdict = f"There is no subject '{subject}' yet, so there was nothing to compare with."
            elif error.code != NO_SCHEMA and not messages:
                raise
    if arguments.json:
        print_json({"is_compatible": not messages, "messages": messages})
    else:
        for message in messages:
            if not message.startswith("{oldSchema:"):  # The whole old schema would bury the reasons.
                print_line(message)
        note(f"'{subject}' would refuse it." if messages else verdict)
    return int(bool(messages))


def delete(arguments: Namespace) -> None:
    versions = registry(arguments).delete(arguments.subject, arguments.number, permanent=arguments.permanent)
    what = f"version {arguments.number}" if arguments.number else counted(len(versions), "version")
    after = "for good." if arguments.permanent else "softly: records that name them can still be decoded."
    note(f"Deleted {what} of '{arguments.subject}' {after}")
