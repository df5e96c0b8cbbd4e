"""`mqhost control`'s options. A whole test suite waits for this import, so keep it light."""

import os
from argparse import Namespace

from mqhost.cli.cluster_options import add_cluster_options
from mqhost.cli.parser import Parser, UsageError
from mqhost.cluster.standby import Standby


def define(parser: Parser) -> None:
    request = """'{"jsonrpc": "2.0", "id": 1, "method": "status"}'"""
    parser.runs(control, example=f"mqhost control --topic orders:6\necho {request} | mqhost control")
    add_cluster_options(parser)


def control(arguments: Namespace) -> None:
    parent = os.getppid()
    if arguments.data_dir:
        raise UsageError("its cluster is a throw-away one, so it takes no --data-dir")
    # MQHOST_DATA_DIR alone may name somebody's everyday cluster, which a kit's resets would empty.
    standby = None if os.environ.get("MQHOST_RUN") == "1" else Standby()
    try:
        from mqhost.cli.control_steps import drive  # It loads while the controller does.

        drive(arguments, standby, parent)
    finally:
        if standby:
            standby.dismiss()
