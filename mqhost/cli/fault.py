"""`mqhost fault`."""

from argparse import Namespace
from dataclasses import fields
from functools import partial

from mqhost.bus.messages.faults import KINDS, AddFault, ArmedFault, ClearFaults, GetFaults, PlainFault
from mqhost.cli.output import note, print_json, print_table
from mqhost.cli.parser import Parser, UsageError, integer
from mqhost.cli.target import session
from mqhost.errors import ConfigError, MqhostError
from mqhost.text import counted

# What each kind does, and the arguments of an example.
_HELP = {
    "error-reply": (
        "Answer with an error, and do not carry the request out",
        "NOT_ENOUGH_REPLICAS --api Produce --times 3",
    ),
    "delay": ("Hold replies", "0.5 --api Fetch --topic orders"),
    "lost-reply": ("Carry the request out, then close the connection unanswered", "--api Produce --times 1"),
    "disconnect": ("Close the connection before carrying the request out", "--rate 0.1 --seed 7"),
    "slow-replica": ("Delay a broker's pulls from its leaders", "2 0.5"),
    "disk-full": ("Fail a broker's appends as a full disk would", "2"),
}
_POSITIONALS = {
    "error": (str, "Kafka's name for it"),
    "broker": (integer(1), "its id"),
    "seconds": (float, "for how long"),
}


def define(parser: Parser) -> None:
    adding = parser.child("add", "Arm a fault, until it is cleared")
    for kind, (summary, example) in _HELP.items():
        child = adding.action(
            kind, partial(add, kind), summary, example=f"mqhost fault add {kind} {example}", json=True
        )
        for field in fields(KINDS[kind]):
            if not field.kw_only:
                convert, meaning = _POSITIONALS[field.name]
                child.add_argument(field.name, type=convert, metavar=field.name.upper(), help=meaning)  # type: ignore[arg-type]
        if any(field.kw_only for field in fields(KINDS[kind])):
            _add_filters(child)
    parser.examples.append(adding.examples[0])
    parser.action(
        "list", list_faults, "Show the faults and their hits", example="mqhost fault list", json=True
    )
    clearing = parser.action(
        "clear", clear, "Disarm faults", example="mqhost fault clear\nmqhost fault clear 2"
    )
    clearing.add_argument("ids", nargs="*", type=integer(1), metavar="ID", help="only these (default: all)")


def _add_filters(parser: Parser) -> None:
    add = parser.add_argument
    add("--api", help="only this API, such as Produce")
    add("--topic", help="only requests that name this topic")
    add("--group", help="only requests that name this group")
    add("--broker", type=integer(1), metavar="ID", help="only requests to this broker")
    add("--client-id", metavar="ID", help="only clients with this client.id")
    add("--times", type=integer(1), metavar="N", help="stop after N hits, counted across the cluster")
    add("--rate", type=float, help="hit only this share of requests: above 0, and at most 1")
    add("--seed", type=integer(0, 2**63 - 1), help="with --rate: the same seed picks the same requests")


def add(kind: str, arguments: Namespace) -> None:
    try:
        fault = KINDS[kind](**{field.name: getattr(arguments, field.name) for field in fields(KINDS[kind])})
    except ConfigError as error:
        raise UsageError(str(error)) from None
    armed = session(arguments).call(AddFault(PlainFault.of(fault)))
    if arguments.json:
        print_json(_described(armed))
    else:
        note(f"Armed fault {armed.id}: {kind} {_details(armed)}".rstrip() + ". `mqhost fault clear` ends it.")


def list_faults(arguments: Namespace) -> None:
    faults = session(arguments).call(GetFaults()).faults
    if arguments.json:
        print_json(list(map(_described, faults)))
    elif not faults:
        note("No fault is armed.")
    else:
        print_table(
            ["id", "kind", "state", "hits", "details"],
            [[each.id, each.fault.kind, _state(each), each.hits, _details(each)] for each in faults],
        )


def clear(arguments: Namespace) -> None:
    cluster = session(arguments)
    if unknown := set(arguments.ids) - {each.id for each in cluster.call(GetFaults()).faults}:
        raise MqhostError(
            f"There is no fault {min(unknown)}. `mqhost fault list` shows those that are armed."
        )
    note(f"Cleared {counted(cluster.call(ClearFaults(arguments.ids or None)), 'fault')}.")


def _state(armed: ArmedFault) -> str:
    return "spent" if armed.is_spent else "armed"


def _details(armed: ArmedFault) -> str:
    return " ".join(f"{name}={value}" for name, value in armed.fault.arguments.items() if value is not None)


def _described(armed: ArmedFault) -> dict[str, object]:
    head = {"id": armed.id, "kind": armed.fault.kind, "state": _state(armed), "hits": armed.hits}
    return head | armed.fault.arguments
