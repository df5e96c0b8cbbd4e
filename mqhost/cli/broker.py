"""`mqhost broker`."""

import sys
import time
from argparse import Namespace
from collections import Counter, deque
from pathlib import Path

from mqhost.bus.locator import locate
from mqhost.bus.messages.supervisor import AddBroker, BalancePartitions
from mqhost.cli.output import note, print_json, print_table, progress
from mqhost.cli.parser import Parser, integer
from mqhost.cli.status import broker_document, broker_table
from mqhost.cli.target import session
from mqhost.cluster.brokers import Broker, find_broker
from mqhost.config.data_dir import find_data_dir
from mqhost.config.listeners import join_address
from mqhost.errors import MqhostError
from mqhost.layout import broker_name, output_path
from mqhost.text import safe_text

# Each is a method of Broker, with its summary and what to say afterwards.
_ACTIONS = {
    "stop": ("Shut brokers down cleanly", "Stopped"),
    "kill": ("End brokers with SIGKILL", "Killed"),
    "start": ("Start brokers that are down", "Started"),
    "restart": ("Stop and start brokers, one after another", "Restarted"),
    "pause": ("Freeze brokers until they are resumed", "Paused"),
    "resume": ("Let paused brokers run again", "Resumed"),
    "isolate": ("Cut brokers off from their peers and the controller, but not from clients", "Isolated"),
    "heal": ("End brokers' isolation", "Healed"),
    "remove": ("Rebuild brokers' replicas elsewhere, and forget the brokers", "Removed"),
}


def define(parser: Parser) -> None:
    parser.action(
        "list", list_brokers, "List brokers, with how many partitions they lead and hold", json=True
    )
    for name, (summary, _) in _ACTIONS.items():
        action = parser.action(name, act, summary, "2")
        action.add_argument("ids", nargs="+", type=integer(0), metavar="ID")
        action.set_defaults(action=name)
    parser.children["kill"].add_switch(
        "--lose-unflushed", help="drop what was not fsynced, as a power cut would"
    )
    action = parser.action("add", add, "Start one more broker", "--balance", json=True)
    action.add_switch("--balance", help="then start to spread partitions onto it")

    action = parser.action("logs", logs, "Show what a broker printed", "2 --follow")
    action.add_argument("id", metavar="ID", type=_process, help="a broker's id, or `controller`")
    action.add_argument("-n", "--lines", type=integer(0), metavar="N", help="only the last N lines")
    action.add_switch("-f", "--follow", help="go on printing new lines")


def _process(text: str) -> str:
    return text if text == "controller" else broker_name(integer(0)(text))


def list_brokers(arguments: Namespace) -> None:
    cluster = session(arguments)
    brokers = cluster.overview().brokers
    states = [state for _, state in cluster.image().partitions()]
    leaders = Counter(state.leader for state in states)
    replicas = Counter(replica for state in states for replica in state.replicas)
    in_sync = Counter(replica for state in states for replica in state.isr)
    counts = {
        b.id: {"leaders": leaders[b.id], "replicas": replicas[b.id], "in_sync": in_sync[b.id]}
        for b in brokers
    }
    if arguments.json:
        print_json([broker_document(broker) | counts[broker.id] for broker in brokers])
    else:
        headings, rows = broker_table(brokers)
        rows = [[*row, *counted.values()] for row, counted in zip(rows, counts.values(), strict=True)]
        print_table([*headings, "leaders", "replicas", "in-sync"], rows)


def act(arguments: Namespace) -> None:
    cluster = session(arguments)
    brokers = [Broker(cluster, find_broker(cluster, each).id) for each in dict.fromkeys(arguments.ids)]
    for broker in brokers:
        if arguments.action == "kill":
            broker.kill(lose_unflushed=arguments.lose_unflushed)
        elif arguments.action == "remove":
            with progress(f"Moving the replicas of broker {broker.id}"):
                broker.remove()
        else:
            getattr(broker, arguments.action)()
        note(f"{_ACTIONS[arguments.action][1]} broker {broker.id}.")


def add(arguments: Namespace) -> None:
    cluster = session(arguments)
    broker = find_broker(cluster, cluster.call(AddBroker(), 120))
    if arguments.balance:
        cluster.call(BalancePartitions())
    advice = "" if arguments.balance else " `mqhost partition balance` gives it partitions."
    note(f"Added broker {broker.id} at {join_address(broker.host, broker.port)}.{advice}")
    if arguments.json:
        print_json(broker_document(broker))


def logs(arguments: Namespace) -> None:
    """Works on a stopped cluster too, which is when logs are most wanted."""
    data_dir = find_data_dir(arguments.data_dir)
    location = locate(str(data_dir))
    path = Path(output_path(location.storage_dir if location else str(data_dir), arguments.id))
    if not path.is_file():
        raise MqhostError(
            f"There is no log of {arguments.id} in {data_dir}. `mqhost status` lists the brokers."
        )
    with path.open("rb") as file:
        data = b"".join(deque(file, arguments.lines))
        if not data and arguments.lines != 0:
            note("That process has printed nothing. `mqhost events` tells what happened in the cluster.")
        while True:
            sys.stdout.buffer.write(safe_text(data, keep="\n\t").encode() if sys.stdout.isatty() else data)
            sys.stdout.buffer.flush()
            if not arguments.follow:
                return
            time.sleep(0.1)
            data = file.read()
