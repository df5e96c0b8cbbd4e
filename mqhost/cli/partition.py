"""`mqhost partition`."""

import time
from argparse import Namespace
from collections.abc import Collection

from mqhost.bus.messages.controller import ElectLeaders, Reassign, Reassignment
from mqhost.bus.messages.disturbances import MoveLeaders
from mqhost.bus.messages.supervisor import BalancePartitions
from mqhost.cli.output import note, print_rows, progress
from mqhost.cli.parser import Parser, UsageError, integer
from mqhost.cli.target import session
from mqhost.cluster.partitions import find_partition, find_topic
from mqhost.cluster.session import Session, check_outcomes
from mqhost.errors import MqhostError
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import NO_LEADER, TopicPartition
from mqhost.protocol.error_codes import ErrorCode
from mqhost.text import counted

_ELECTION_REFUSALS: dict[int, str] = {
    ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE: "its preferred leader is not in sync. Start it, or wait for it",
    ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE: "none of its replicas is up. Start one",
}


def define(parser: Parser) -> None:
    summary = "Give partitions back to their preferred leaders"
    action = parser.action("elect", elect, summary, "", "orders 0 --unclean", json=True)
    action.add_argument("topic", nargs="?", metavar="TOPIC", help="(default: all)")
    action.add_argument("partitions", nargs="*", type=integer(0), metavar="PARTITION", help="(default: all)")
    action.add_switch("--unclean", help="give offline partitions any live replica, which may lose records")
    action.intermixed = True

    action = parser.action(
        "move", move, "Move a partition to other brokers", "orders 0 --to 2,3,4", json=True
    )
    action.add_argument("topic", metavar="TOPIC")
    action.add_argument("partition", type=integer(0), metavar="PARTITION")
    where = action.add_mutually_exclusive_group(required=True).add_argument
    where("--to", "--replicas", type=_broker_ids, metavar="ID[,ID]", help="the preferred leader first")
    where("--cancel", action="store_true", help="undo a move that is under way")

    summary = "Hand a partition to another in-sync replica"
    action = parser.action("move-leader", move_leader, summary, "orders 0", "orders 0 --to 3", json=True)
    action.add_argument("topic", metavar="TOPIC")
    action.add_argument("partition", type=integer(0), metavar="PARTITION")
    action.add_argument("--to", type=integer(0), metavar="ID", help="this broker (default: the next replica)")

    parser.action("balance", balance, "Spread replicas and leaders evenly over the brokers", json=True)
    for name in ("move", "balance"):
        parser.children[name].add_switch("--no-wait", help="return once it has begun")


def _broker_ids(text: str) -> list[int]:
    return [integer(0)(part) for part in text.split(",")]


def elect(arguments: Namespace) -> None:
    cluster = session(arguments)
    before = cluster.image()
    keys = [key for key, _ in before.partitions()]
    if arguments.topic is not None:
        numbers = arguments.partitions or find_topic(before, arguments.topic).partitions
        keys = [(arguments.topic, number) for number in numbers]
        for key in keys:
            find_partition(before, *key)
    outcomes = cluster.call(ElectLeaders(keys, arguments.unclean, "`mqhost partition elect` asked for it"))
    after = cluster.image()
    elected = [key for key, outcome in zip(keys, outcomes, strict=True) if not outcome.error_code]
    refused = [
        f"{topic}-{partition}: {_ELECTION_REFUSALS.get(code) or message or ErrorCode(code).name}"
        for (topic, partition), (code, message) in zip(keys, outcomes, strict=True)
        if code not in (ErrorCode.NONE, ErrorCode.ELECTION_NOT_NEEDED)
    ]
    if elected or not refused:
        _print_partitions(after, elected, arguments, "No partition needs an election.")
    if refused:
        more = f" The same goes for {len(refused) - 1} more." if len(refused) > 1 else ""
        raise MqhostError(f"Cannot elect a leader for {refused[0]}.{more}")


def move(arguments: Namespace) -> None:
    if arguments.to and len(set(arguments.to)) < len(arguments.to):
        raise UsageError("name each broker once")
    cluster = session(arguments)
    key = (arguments.topic, arguments.partition)
    find_partition(cluster.image(), *key)
    request = Reassign([Reassignment(*key, arguments.to)], "`mqhost partition move` asked for it")
    check_outcomes(f"move {key[0]}-{key[1]}", cluster.call(request))
    image = cluster.image() if arguments.no_wait else _await_moves(cluster, [key])
    _print_partitions(image, [key], arguments, "")


def move_leader(arguments: Namespace) -> None:
    cluster = session(arguments)
    key = (arguments.topic, arguments.partition)
    find_partition(cluster.image(), *key)
    cluster.call(MoveLeaders([key], "`mqhost partition move-leader` asked for it", arguments.to))
    _print_partitions(cluster.image(), [key], arguments, "")


def balance(arguments: Namespace) -> None:
    cluster = session(arguments)
    before = cluster.image()
    cluster.call(BalancePartitions())
    keys = [key for key, _ in before.partitions()]
    after = cluster.image() if arguments.no_wait else _await_moves(cluster, keys)
    changed = [
        key
        for key, old in before.partitions()
        if (new := after.partition(*key)) and (new.replicas, new.leader) != (old.replicas, old.leader)
    ]
    _print_partitions(after, changed, arguments, "The partitions are balanced already.")


def _await_moves(cluster: Session, keys: Collection[TopicPartition]) -> MetadataImage:
    total = 0
    with progress("Moving partitions") as report:
        while True:
            image = cluster.image()
            states = filter(None, (image.partition(*key) for key in keys))
            moving = [state for state in states if state.adding_replicas or state.removing_replicas]
            if not moving:
                return image
            total = max(total, len(moving))
            report(total - len(moving), total)
            awaited = {
                broker for state in moving for broker in state.adding_replicas if broker not in state.isr
            }
            absent = [
                each for each in cluster.overview().brokers if each.id in awaited and each.state != "up"
            ]
            if absent and absent[0].state != "starting":
                raise MqhostError(
                    f"Broker {absent[0].id} is {absent[0].state}, which holds up the move of "
                    f"{counted(len(moving), 'partition')}. "
                    "It goes on once the broker is back; `mqhost partition move --cancel` undoes it."
                )
            time.sleep(0.05)


def _print_partitions(
    image: MetadataImage, keys: list[TopicPartition], arguments: Namespace, if_none: str
) -> None:
    rows = [
        [*key, None if state.leader == NO_LEADER else state.leader, list(state.replicas), list(state.isr)]
        for key in keys
        if (state := image.partition(*key))
    ]
    if rows or arguments.json:
        print_rows("topic partition leader replicas isr", rows, json=arguments.json)
    else:
        note(if_none)
