"""`mqhost export`."""

import signal
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mqhost.cli.output import note, print_json, print_table, progress
from mqhost.cli.parser import Parser, integer
from mqhost.cli.target import session
from mqhost.client.export import export
from mqhost.metadata.nodes import SCHEMAS_TOPIC
from mqhost.text import counted


def define(parser: Parser) -> None:
    parser.runs(run_export, example="mqhost export --to kafka-1:9092,kafka-2:9092", json=True)
    parser.add_argument("--to", required=True, metavar="SERVERS", help="the cluster to copy to")
    parser.add_pairs("-X", dest="target_settings", help="a librdkafka setting for reaching the target")
    parser.add_repeated("-t", "--topic", help="copy only this topic")
    parser.add_argument(
        "-r",
        "--replication-factor",
        type=integer(1, 2**15 - 1),
        metavar="N",
        help="of new topics (default: as here, if the target has enough brokers)",
    )


@contextmanager
def _ctrl_c_between_steps(draw: Callable[[int, int], None]) -> Iterator[Callable[[int, int], None]]:
    """Once copying has begun, a first Ctrl-C lets the step end, and a second does not wait."""
    interrupted = False

    def on_interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def on_progress(done: int, total: int) -> None:
        if interrupted:
            raise KeyboardInterrupt
        signal.signal(signal.SIGINT, on_interrupt)
        draw(done, total)

    previous = signal.getsignal(signal.SIGINT)
    try:
        yield on_progress
    except Exception:
        if interrupted:  # Amid a write, confluent-kafka turns KeyboardInterrupt into errors of its own.
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, previous)


def run_export(arguments: Namespace) -> None:
    cluster = session(arguments)
    source, has_registry = cluster.owner_settings(), cluster.overview().schema_registry is not None
    target = {"bootstrap.servers": arguments.to} | dict(arguments.target_settings)
    try:
        with progress("Exporting") as draw, _ctrl_c_between_steps(draw) as on_progress:
            report = export(
                source,
                target,
                arguments.topic,
                replication_factor=arguments.replication_factor,
                on_progress=on_progress,
            )
    except KeyboardInterrupt:
        note("Interrupted. The same command carries on from here.")
        raise
    if arguments.json:
        print_json(report)
    else:
        rows = [[topic.topic, topic.partitions, topic.copied_records] for topic in report.topics]
        print_table(["topic", "partitions", "records copied"], rows)
        if report.groups:
            print()
            print_table(["group", "partitions moved"], [[g.group, g.moved_partitions] for g in report.groups])
    if arguments.topic and SCHEMAS_TOPIC not in arguments.topic and has_registry:
        note(f"No schemas were copied. If these records need them, add --topic {SCHEMAS_TOPIC}.")
    for topic in report.topics:
        if topic.held_back_offsets:
            note(
                f"An open transaction holds back {counted(topic.held_back_offsets, 'offset')} of "
                f"'{topic.topic}'. Export again once it has ended."
            )
