"""`mqhost group`."""

from argparse import Namespace
from dataclasses import astuple, replace
from functools import partial

from mqhost.bus.messages.disturbances import (
    MAX_REDELIVERED,
    TIMEOUT_SECONDS,
    EvictMembers,
    RebalanceGroup,
    Redeliver,
)
from mqhost.bus.messages.observer import GetSnapshot
from mqhost.cli.output import Styled, fields_of, note, print_fields, print_json, print_rows, print_table
from mqhost.cli.parser import Parser, integer
from mqhost.cli.target import client_settings, is_other_kafka, session
from mqhost.cli.values import POSITIONS, add_partitions_option, changed_settings, group_name, position
from mqhost.client import direct
from mqhost.client.admin import Admin
from mqhost.client.errors import ClientError
from mqhost.client.groups import Groups
from mqhost.client.positions import END, START, TopicPartition
from mqhost.observe.snapshot import GroupInfo


def define(parser: Parser) -> None:
    on_any_kafka = partial(parser.action, kafka=True)
    on_any_kafka("list", list_groups, "List groups with their lag", json=True)

    summary = "Show a group's members, offsets and lag"
    action = on_any_kafka("describe", describe, summary, "billing", json=True)
    action.add_argument("name", type=group_name, metavar="GROUP")

    summary = "Move the offsets of a group that has no members"
    action = on_any_kafka("seek", seek, summary, "billing --to start --topic orders", json=True)
    action.add_argument("name", type=group_name, metavar="GROUP")
    where = action.add_mutually_exclusive_group(required=True).add_argument
    where("-o", "--to", "--to-offset", type=position, metavar="POSITION", help=POSITIONS)
    where("--to-earliest", dest="to", action="store_const", const=START, help="the same as --to start")
    where("--to-latest", dest="to", action="store_const", const=END, help="the same as --to end")
    where("--shift-by", type=integer(-(2**62), 2**62), metavar="N", help="N offsets on from now, or -N back")
    action.add_repeated("-t", "--topic", help="this topic, instead of those that it has offsets for")
    add_partitions_option(action)
    action.add_switch("--dry-run", help="show the new offsets, and change nothing")

    summary, example = "Change a group's settings", "workers -c share.auto.offset.reset=earliest"
    action = on_any_kafka("alter", alter, summary, example)
    action.add_argument("name", type=group_name, metavar="GROUP")
    action.add_pairs("-c", "--config", "--set", help="a setting to change")
    action.add_repeated("-d", "--unset", "--delete-config", metavar="KEY", help="a setting to inherit again")

    summary = "Remove members from a group, which then rebalances"
    action = on_any_kafka("evict", evict, summary, "billing worker-2")
    action.add_argument("name", type=group_name, metavar="GROUP")
    action.add_argument(
        "members", nargs="*", metavar="MEMBER", help="a member, instance or client id (default: all)"
    )
    action.intermixed = True

    action = parser.action("rebalance", rebalance, "Make every member of a group join again", "billing")
    action.add_argument("name", type=group_name, metavar="GROUP")

    summary = "Give a group its last records again, as after lost commits"
    action = parser.action("redeliver", redeliver, summary, "billing", "billing --count 10", json=True)
    action.add_argument("name", type=group_name, metavar="GROUP")
    action.add_argument(
        "-n",
        "--count",
        type=integer(1, MAX_REDELIVERED),
        default=1,
        metavar="N",
        help="committed records of each partition (default: 1)",
    )

    action = on_any_kafka("delete", delete, "Delete groups and their offsets", "billing")
    action.add_argument("names", nargs="+", type=group_name, metavar="GROUP")


def _state(group: GroupInfo) -> Styled:
    return Styled(group.state, {"Stable": "green", "Empty": "dim"}.get(group.state, "yellow"))


def _described(arguments: Namespace, names: list[str] | None = None) -> list[GroupInfo]:
    """Kafka's protocol tells only what a share group has stored. A snapshot has what its leaders know."""
    with Admin(client_settings(arguments)) as admin:
        groups = Groups(admin).describe_all(names)
    if is_other_kafka(arguments) or all(group.type != "share" for group in groups):
        return groups
    seen = {each.name: each for each in session(arguments).call(GetSnapshot()).groups if each.type == "share"}
    return [
        replace(g, offsets=seen[g.name].offsets, deliveries=seen[g.name].deliveries) if g.name in seen else g
        for g in groups
    ]


def list_groups(arguments: Namespace) -> None:
    groups = _described(arguments)
    if not direct.follows(client_settings(arguments)):
        note(direct.UNSEEN_GROUPS)
    rows = [[g.name, _state(g), len(g.members), g.lag, sorted({o.topic for o in g.offsets})] for g in groups]
    print_rows("name state members lag topics", rows, json=arguments.json)


def describe(arguments: Namespace) -> None:
    (group,) = _described(arguments, [arguments.name])
    knows_deliveries = group.type == "share" and not is_other_kafka(arguments)
    if arguments.json:
        members = [
            fields_of(member, "member_id", "instance_id", "client_id", "host")
            | {"assignment": [{"topic": topic, "partition": number} for topic, number in member.assignment]}
            for member in group.members
        ]
        head = fields_of(group, "name", "state", "type", "assignor", "coordinator", "lag")
        head |= fields_of(group, "in_flight", "deliveries") if knows_deliveries else {}
        print_json(head | {"members": members, "offsets": group.offsets})
        return
    fields = {"Group": group.name, "State": _state(group), "Type": group.type, "Assignor": group.assignor}
    in_flight = {"In flight": group.in_flight} if knows_deliveries else {}
    print_fields(fields | {"Coordinator": group.coordinator, "Lag": group.lag} | in_flight)
    if group.members:
        print()
        print_table(
            ["member", "client", "instance", "host", "partitions"],
            [[m.member_id, m.client_id, m.instance_id, m.host, len(m.assignment)] for m in group.members],
        )
    if group.offsets and group.type == "share":
        print()
        print_table(["topic", "partition", "start", "end", "lag"], (astuple(o)[:5] for o in group.offsets))
    elif group.offsets:
        print()
        print_table(["topic", "partition", "committed", "end", "lag", "member"], map(astuple, group.offsets))
    if group.deliveries:
        print()
        print_table(["topic", "partition", "delivery", "records", "held by"], map(astuple, group.deliveries))


def alter(arguments: Namespace) -> None:
    changes = changed_settings(arguments)
    with Admin(client_settings(arguments)) as admin:
        Groups(admin).alter(arguments.name, changes)
    note(f"Changed {', '.join(changes)} of group '{arguments.name}'.")


def seek(arguments: Namespace) -> None:
    with Admin(client_settings(arguments)) as admin:
        groups = Groups(admin)
        before = groups.committed(arguments.name)
        topics = arguments.topic or sorted({topic for topic, _ in before})
        if not topics:
            groups.describe(arguments.name)  # Names the nearest group, if this one does not exist.
            raise ClientError(f"Group '{arguments.name}' has no offsets yet. Name a topic with --topic.")
        keys = [key for topic in admin.named_topics(topics) for key in topic.select(arguments.partitions)]
        after: dict[TopicPartition, int]
        if arguments.to is not None:
            after = admin.locate(keys, arguments.to)
        else:
            spans = admin.spans(keys).items()
            after = {
                key: span.clamp(span.clamp(before.get(key, 0)) + arguments.shift_by) for key, span in spans
            }
        if not arguments.dry_run:
            groups.seek(arguments.name, after)
    rows = [[*key, before.get(key), offset] for key, offset in after.items()]
    if arguments.json:
        names = ("topic", "partition", "previous_offset", "offset")
        print_json([dict(zip(names, row, strict=True)) for row in rows])
    else:
        print_table(["topic", "partition", "was", "would be" if arguments.dry_run else "now"], rows)


def evict(arguments: Namespace) -> None:
    members = arguments.members or []
    if arguments.bootstrap_server is None and not arguments.client_settings:
        call = EvictMembers(arguments.name, members, "`mqhost group evict` asked for it")
        evicted = session(arguments).call(call, TIMEOUT_SECONDS)
    else:
        with Admin(client_settings(arguments)) as admin:
            evicted = [member.member_id for member in Groups(admin).evict(arguments.name, members)]
    for member_id in evicted:
        note(f"Evicted {member_id}. If it is still running, it will join again.")
    if not evicted:
        note(f"Group '{arguments.name}' has no members.")


def rebalance(arguments: Namespace) -> None:
    call = RebalanceGroup(arguments.name, "`mqhost group rebalance` asked for it")
    session(arguments).call(call, TIMEOUT_SECONDS)
    note(f"Group '{arguments.name}' is rebalancing. Its members find out at their next heartbeat.")


def redeliver(arguments: Namespace) -> None:
    call = Redeliver(arguments.name, arguments.count, "`mqhost group redeliver` asked for it")
    moved = session(arguments).call(call, TIMEOUT_SECONDS)
    if moved or arguments.json:
        print_rows("topic partition offset", [list(each) for each in moved], json=arguments.json)
    else:
        note(f"Group '{arguments.name}' has no record to get again. Its members were evicted.")


def delete(arguments: Namespace) -> None:
    with Admin(client_settings(arguments)) as admin:
        groups = Groups(admin)
        for group in groups.describe_all(arguments.names):
            groups.delete(group.name)
            note(f"Deleted group '{group.name}'.")
