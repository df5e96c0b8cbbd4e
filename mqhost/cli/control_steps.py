"""What `mqhost control` does: which cluster it drives, and when it ends."""

import os
import select
import signal
import sys
from argparse import Namespace
from dataclasses import replace
from types import FrameType
from typing import BinaryIO

from mqhost.cli.beside import spec_of
from mqhost.cli.cluster_spec import spec_from_file, spec_from_flags
from mqhost.cli.output import note
from mqhost.cli.signals import handling
from mqhost.cli.status import status_document
from mqhost.cluster import launch
from mqhost.cluster.apps import close_own_apps
from mqhost.cluster.handle import Cluster
from mqhost.cluster.standby import Standby
from mqhost.config.cluster import ClusterSpec
from mqhost.control.methods import MethodTable
from mqhost.control.rpc import Server
from mqhost.control.shared_cluster import SharedCluster
from mqhost.real_time import real_seconds

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CHECK_SECONDS = 0.1
_GRACE_SECONDS = 3.0  # After the input's end, for as long as some call finishes this often, the rest may too.


def drive(arguments: Namespace, standby: Standby | None, parent: int) -> None:
    """With no `standby`, the cluster is that of `run` or `explore`."""
    requests, replies = _take_standard_streams()
    with handling(_ENDING_SIGNALS, _give_up):
        shared = _start(arguments, standby) if standby else _attach(arguments)
        cluster = shared.cluster
        try:
            server = Server(MethodTable(shared, lambda: status_document(cluster._session)), requests, replies)
            server.start()
            _serve(server, parent, replies)
        finally:
            close_own_apps() if shared.is_attached else cluster.stop()
    server.all_answered.wait(0.5 if server.input_ended.is_set() else 0)  # Calls that were cut short say so.
    sys.stderr.flush()
    os._exit(0)  # Python's own shutdown could crash a thread that is still inside librdkafka.


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Keep both for ourselves, so that no library or child can read a request or print among the replies."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return requests, replies


def _start(arguments: Namespace, standby: Standby) -> SharedCluster:
    spec = spec_of(arguments)
    started = launch.launch(spec, None, ephemeral=True, standby=standby)
    for warning in (*spec.all_notices(), *started.warnings):
        note(warning)
    cluster = Cluster._from_spec(spec)
    cluster._current, cluster._process = started.session, started.process
    return SharedCluster(cluster, is_attached=False)


def _attach(arguments: Namespace) -> SharedCluster:
    shared = SharedCluster(Cluster.attach(), is_attached=True)
    flags, declared = spec_from_flags(arguments), spec_from_file(arguments).on_free_ports()
    # `run` has read the nearest mqhost.toml, and its ports stay.
    wanted = declared.overlay(flags) if arguments.config_file else flags
    wanted = replace(wanted, port=None, schema_registry_port=None, oauth_port=None, file=None)
    if wanted != ClusterSpec() or wanted.users:
        for warning in shared.add_to_cluster(wanted):
            note(warning)
    spec = declared.overlay(flags)
    user, password = os.environ.get("KAFKA_SASL_USERNAME"), os.environ.get("KAFKA_SASL_PASSWORD")
    shared.cluster._spec = (
        replace(spec, users={user: password}) if user and password and not flags.users else spec
    )
    return shared


def _serve(server: Server, parent: int, replies: BinaryIO) -> None:
    reader_gone = select.poll()
    reader_gone.register(replies, select.POLLERR | select.POLLHUP)
    while not server.all_answered.wait(_CHECK_SECONDS):
        # A killed parent's other children may hold our input open.
        if os.getppid() != parent or any(not event & select.POLLNVAL for _, event in reader_gone.poll(0)):
            return
        if server.input_ended.is_set() and real_seconds() - server.last_progress_seconds > _GRACE_SECONDS:
            return


def _give_up(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)
