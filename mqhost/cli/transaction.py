"""`mqhost transaction`."""

from argparse import ArgumentTypeError, Namespace

from mqhost.bus.messages.disturbances import (
    TIMEOUT_SECONDS,
    AbortTransaction,
    FenceProducer,
    ListTransactions,
)
from mqhost.cli.output import fields_of, note, print_json, print_table
from mqhost.cli.parser import Parser
from mqhost.cli.target import session


def define(parser: Parser) -> None:
    parser.action("list", list_transactions, "List transactional ids and their transactions", json=True)
    for name, handler, summary in (
        ("abort", abort, "Abort an open transaction, as its time-out would"),
        ("fence", fence, "Fence a producer, as a second instance would"),
    ):
        action = parser.action(name, handler, summary, "checkout-1")
        action.add_argument("id", type=_transactional_id, metavar="ID", help="its transactional.id")


def _transactional_id(text: str) -> str:
    if not text:
        raise ArgumentTypeError("a transactional id cannot be empty")
    return text


def list_transactions(arguments: Namespace) -> None:
    found = session(arguments).call(ListTransactions())
    if arguments.json:
        names = "transactional_id state producer_id producer_epoch started_ms timeout_ms coordinator"
        print_json(
            [
                fields_of(each, *names.split())
                | {"partitions": [{"topic": topic, "partition": number} for topic, number in each.partitions]}
                for each in found
            ]
        )
        return
    print_table(
        ["id", "state", "producer", "epoch", "coordinator", "partitions"],
        [
            [
                *(each.transactional_id, each.state, each.producer_id, each.producer_epoch, each.coordinator),
                [f"{topic}-{number}" for topic, number in each.partitions],
            ]
            for each in found
        ],
    )


def abort(arguments: Namespace) -> None:
    call = AbortTransaction(arguments.id, "`mqhost transaction abort` asked for it")
    session(arguments).call(call, TIMEOUT_SECONDS)
    note(f"Aborted the transaction of '{arguments.id}'.")


def fence(arguments: Namespace) -> None:
    call = FenceProducer(arguments.id, "`mqhost transaction fence` asked for it")
    session(arguments).call(call, TIMEOUT_SECONDS)
    note(f"Fenced the producer of '{arguments.id}'.")
