"""`mqhost quota`: limits on what clients may use, with the flags of Kafka's own tool."""

from argparse import ArgumentTypeError, Namespace
from dataclasses import astuple
from functools import partial

from mqhost.cli.output import note, print_rows
from mqhost.cli.parser import Parser, UsageError
from mqhost.cli.target import client_settings
from mqhost.client import quotas
from mqhost.client.quotas import DEFAULT, QuotaInfo
from mqhost.metadata.quotas import KEYS, Entity
from mqhost.text import counted


def define(parser: Parser) -> None:
    action = partial(parser.action, json=True, kafka=True)
    examples = "--client-id shop producer_byte_rate=1048576", "--user-defaults request_percentage=50"
    setting = action("set", set_quotas, "Limit a user, a client id, both, or an IP address", *examples)
    setting.add_argument("values", nargs="+", type=_values, metavar="KEY=VALUE", help=", ".join(KEYS))
    listing = action("list", list_quotas, "List the quotas that match, or all", "", "--user ada")
    examples = "--client-id shop", "--user-defaults request_percentage"
    deleting = action(
        "delete", delete_quotas, "Delete the quotas of one user, client id or address", *examples
    )
    deleting.add_argument("keys", nargs="*", metavar="KEY", help="only these (default: all that it has)")
    for each in (setting, listing, deleting):
        _add_entity_options(each)


def _add_entity_options(parser: Parser) -> None:
    for flags, metavar, what in (
        (["--user"], "NAME", "user"),
        (["--client-id", "--client"], "ID", "client id"),
        (["--ip"], "ADDRESS", "IP address"),
    ):
        either = parser.add_mutually_exclusive_group()
        named = either.add_argument(*flags, metavar=metavar, help=f"this {what}")
        meaning = f"each {what} that has no quota of its own"
        either.add_argument(
            f"{flags[-1]}-defaults", dest=named.dest, action="store_const", const=DEFAULT, help=meaning
        )


def _values(text: str) -> dict[str, float]:
    """Kafka's tool joins several with commas."""
    try:
        return {key.strip(): float(value) for key, value in (pair.split("=") for pair in text.split(","))}
    except ValueError:
        raise ArgumentTypeError(f"write KEY=NUMBER, as in producer_byte_rate=1048576, not {text!r}") from None


def _entity(arguments: Namespace, *, required: bool = True) -> Entity:
    entity = quotas.entity_for(arguments.user, arguments.client_id, arguments.ip)
    if required and not entity:
        raise UsageError(
            "say whose, with --user, --client-id, --ip, --user-defaults, --client-defaults or --ip-defaults"
        )
    return entity


def set_quotas(arguments: Namespace) -> None:
    entity, values = (
        _entity(arguments),
        {key: value for each in arguments.values for key, value in each.items()},
    )
    changed = quotas.set_quotas(client_settings(arguments), entity, values)
    _show(changed, arguments, f"Set {counted(len(changed), 'quota')}.")


def list_quotas(arguments: Namespace) -> None:
    found = quotas.find_quotas(client_settings(arguments), _entity(arguments, required=False))
    _show(found, arguments, "" if found else "No quota matches.")


def delete_quotas(arguments: Namespace) -> None:
    entity, keys = _entity(arguments), [key for text in arguments.keys for key in text.split(",")]
    deleted = quotas.delete_quotas(client_settings(arguments), entity, keys)
    _show(deleted, arguments, f"Deleted {counted(len(deleted), 'quota')}.")


def _show(found: list[QuotaInfo], arguments: Namespace, summary: str) -> None:
    if found or arguments.json:
        print_rows("user client_id:client ip key:quota value", map(astuple, found), json=arguments.json)
    if summary and not arguments.json:
        note(summary)
