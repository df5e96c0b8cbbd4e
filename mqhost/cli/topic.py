"""`mqhost topic`."""

from argparse import Namespace
from functools import partial

from mqhost.cli.output import Styled, fields_of, note, print_fields, print_json, print_rows, print_table
from mqhost.cli.parser import Parser, integer
from mqhost.cli.target import client_settings
from mqhost.cli.values import POSITIONS, add_partitions_option, changed_settings, position
from mqhost.client.admin import Admin
from mqhost.client.errors import ClientError
from mqhost.observe.snapshot import PartitionInfo
from mqhost.text import counted


def define(parser: Parser) -> None:
    on_any_kafka = partial(parser.action, kafka=True)

    action = on_any_kafka("create", create, "Create topics", "orders -p 6 -r 3 -c retention.ms=60000")
    action.add_argument("names", nargs="+", metavar="NAME")
    default, copies = "(default: the cluster's)", integer(1, 2**15 - 1)
    action.add_argument("-p", "--partitions", type=integer(1), metavar="N", help=f"how many {default}")
    action.add_argument(
        "-r", "--replication-factor", "--replicas", type=copies, metavar="N", help=f"copies {default}"
    )
    action.add_pairs("-c", "--config", help="a topic setting")
    action.add_switch("--if-not-exists", help="leave an existing topic as it is")

    action = on_any_kafka("list", list_topics, "List topics", json=True)
    action.add_switch("-a", "--all", "--internal", help="include internal topics")

    summary = "Show a topic's partitions, offsets and settings"
    action = on_any_kafka("describe", describe, summary, "orders", json=True)
    action.add_argument("name", metavar="NAME")
    action.add_switch("-a", "--all", help="include the settings that it inherits")

    example = "orders -c retention.ms=1000 --unset cleanup.policy"
    action = on_any_kafka("alter", alter, "Change a topic's settings", example)
    action.add_argument("name", metavar="NAME")
    action.add_pairs("-c", "--config", "--set", help="a setting to change")
    action.add_repeated("-d", "--unset", "--delete-config", metavar="KEY", help="a setting to inherit again")

    action = on_any_kafka("add-partitions", add_partitions, "Give a topic more partitions", "orders -p 12")
    action.add_argument("name", metavar="NAME")
    amount = action.add_mutually_exclusive_group(required=True)
    amount.add_argument("-p", "--partitions", type=integer(1), metavar="N", help="the new total")
    amount.add_argument("-n", "--num", type=integer(1), metavar="N", help="how many to add")

    action = on_any_kafka("trim", trim, "Delete a topic's older records", "orders -o @-1h", json=True)
    action.add_argument("name", metavar="NAME")
    meaning = f"delete all before {POSITIONS}"
    action.add_argument(
        "-o", "--offset", "--before", type=position, required=True, metavar="POSITION", help=meaning
    )
    add_partitions_option(action)

    summary = "Roll a topic's segments, and apply retention and compaction now"
    action = parser.action("run-cleanup", run_cleanup, summary, "orders")
    action.add_argument("name", metavar="NAME")

    action = on_any_kafka("delete", delete, "Delete topics", "orders")
    action.add_argument("names", nargs="+", metavar="NAME")
    action.add_switch("--if-exists", help="a missing topic is no error")


def create(arguments: Namespace) -> None:
    shape = (arguments.partitions, arguments.replication_factor, dict(arguments.config))
    names = list(dict.fromkeys(arguments.names))
    with Admin(client_settings(arguments)) as admin:
        for name in names[1:]:  # So that a mistake in any of them creates none.
            admin.create_topic(name, *shape, if_not_exists=arguments.if_not_exists, validate_only=True)
        for name in names:
            if topic := admin.create_topic(name, *shape, if_not_exists=arguments.if_not_exists):
                partitions = counted(len(topic.partitions), "partition")
                replicas = counted(topic.replication_factor, "replica")
                note(f"Created topic '{name}': {partitions}, {replicas} each.")
            else:
                note(f"Topic '{name}' exists already.")


def list_topics(arguments: Namespace) -> None:
    with Admin(client_settings(arguments)) as admin:
        topics = [topic for topic in admin.topics().values() if arguments.all or not topic.internal]
    rows = [
        [t.name, len(t.partitions), t.replication_factor, t.internal, _state(t.partitions)] for t in topics
    ]
    print_rows("name partitions replication_factor:replicas internal: state", rows, json=arguments.json)


def _state(partitions: list[PartitionInfo]) -> Styled:
    if any(partition.leader is None for partition in partitions):
        return Styled("offline", "red")
    if not all(partition.is_healthy for partition in partitions):
        return Styled("under-replicated", "yellow")
    return Styled("healthy", "green")


def describe(arguments: Namespace) -> None:
    with Admin(client_settings(arguments)) as admin:
        topic = admin.topic(arguments.name)
        spans = admin.spans(topic.online())
        settings = admin.topic_config(topic.name)
    settings = {key: each for key, each in settings.items() if arguments.all or each.source == "topic"}
    partitions = []
    for partition in topic.partitions:
        start, end = spans.get((topic.name, partition.partition), (None, None))
        fields = fields_of(partition, "partition", "leader", "replicas", "isr")
        partitions.append(fields | {"start_offset": start, "high_watermark": end})
    state = _state(topic.partitions)
    if arguments.json:
        config = {key: each.value for key, each in settings.items()}
        head = fields_of(topic, "name", "replication_factor", "internal")
        print_json(head | {"state": state.text, "partitions": partitions, "config": config})
        return
    print_fields({"Topic": topic.name, "Replicas": topic.replication_factor, "State": state})
    print()
    headings = ["partition", "leader", "replicas", "isr", "start", "high-watermark"]
    print_table(headings, [list(partition.values()) for partition in partitions])
    if settings:
        print()
        print_table(["setting", "value", "source"], [[key, s.value, s.source] for key, s in settings.items()])


def alter(arguments: Namespace) -> None:
    changes = changed_settings(arguments)
    with Admin(client_settings(arguments)) as admin:
        admin.alter_topic(admin.topic(arguments.name).name, changes)
    note(f"Changed {', '.join(changes)} of '{arguments.name}'.")


def add_partitions(arguments: Namespace) -> None:
    with Admin(client_settings(arguments)) as admin:
        count = len(admin.topic(arguments.name).partitions)
        total = arguments.partitions or count + arguments.num
        if total <= count:
            raise ClientError(
                f"Topic '{arguments.name}' has {counted(count, 'partition')} already, and cannot shrink. "
                f"Give a total above {count}."
            )
        admin.add_partitions(arguments.name, total)
    note(f"Topic '{arguments.name}' now has {total} partitions. A key may go to another one than before.")


def trim(arguments: Namespace) -> None:
    with Admin(client_settings(arguments)) as admin:
        starts = admin.trim(arguments.name, arguments.offset, arguments.partitions)
    rows = [[partition, start] for (_, partition), start in starts.items()]
    print_rows("partition start_offset:start", rows, json=arguments.json)


def run_cleanup(arguments: Namespace) -> None:
    from mqhost.cluster.handle import Cluster  # The other actions need only a Kafka client.

    Cluster.attach(arguments.data_dir).run_cleanup(arguments.name)
    note(f"Cleaned '{arguments.name}'.")


def delete(arguments: Namespace) -> None:
    with Admin(client_settings(arguments)) as admin:
        known = admin.topics()
        topics = admin.named_topics(
            name for name in arguments.names if name in known or not arguments.if_exists
        )
        for topic in topics:
            if topic.internal:
                raise ClientError(f"{topic.name} holds the cluster's own state. Leave it out.")
        for topic in topics:
            admin.delete_topic(topic.name)
            note(f"Deleted topic '{topic.name}'.")
