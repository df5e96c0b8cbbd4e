"""`mqhost top`."""

from argparse import Namespace

from mqhost.cli.parser import Parser, UsageError
from mqhost.cli.target import client_settings, session
from mqhost.errors import MqhostError


def define(parser: Parser) -> None:
    parser.runs(top, example="mqhost top\nmqhost top -b kafka.example.com:9092", kafka=True)


def top(arguments: Namespace) -> None:
    from mqhost.tui import has_terminal, show_dashboard, show_kafka

    overrides = dict(arguments.client_settings)
    is_any_kafka = arguments.bootstrap_server is not None or "bootstrap.servers" in overrides
    if overrides and not is_any_kafka:
        raise UsageError("-X is for the cluster that -b names")
    data_dir = None if is_any_kafka else session(arguments).data_dir
    if not has_terminal():
        raise MqhostError(
            "The dashboard needs a terminal. In a script, use `mqhost status` or `mqhost events --follow`."
        )
    if data_dir is None:
        show_kafka(client_settings(arguments))
    else:
        show_dashboard(data_dir, owns_cluster=False)
