"""`mqhost fault`."""

from argparse import Namespace
from dataclasses import fields
from functools import partial
from typing import get_args

from mqhost.bus.messages.faults import KINDS, AddFault, ArmedFault, ClearFaults, GetFaults, PlainFault
from mqhost.cli.output import note, print_json, print_table
from mqhost.cli.parser import Parser, UsageError, integer
from mqhost.cli.target import session
from mqhost.errors import ConfigError, MqhostError
from mqhost.faults import Argument
from mqhost.text import counted


def define(parser: Parser) -> None:
    adding = parser.child("add", "Arm a fault, until it is cleared")
    for kind, fault in KINDS.items():
        summary = (fault.__doc__ or "").partition(".")[0]
        child = adding.action(kind, partial(add, kind), summary, fault.EXAMPLE, json=True)
        for field in fields(fault):
            argument: Argument = get_args(field.type)[1]
            child.add_argument(
                f"--{field.name.replace('_', '-')}" if field.kw_only else field.name,
                type=integer(argument.lowest, 2**63 - 1) if argument.kind is int else argument.kind,
                metavar=field.name.upper(),
                help=argument.help,
            )
    parser.examples.append(adding.examples[0])
    parser.action("list", list_faults, "Show the faults and their hits", json=True)
    clearing = parser.action("clear", clear, "Disarm faults", "", "2")
    clearing.add_argument("ids", nargs="*", type=integer(1), metavar="ID", help="only these (default: all)")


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
