"""What `mqhost up` does: start a cluster or join the one that runs, and show it."""

import signal
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace

from mqhost.bus.messages.supervisor import DIRECTORY_LOST_STATUS, Detach
from mqhost.cli.cluster_spec import spec_from_file, spec_from_flags
from mqhost.cli.output import note
from mqhost.cli.status import print_status
from mqhost.cluster import launch
from mqhost.cluster.session import Session
from mqhost.cluster.standby import Standby
from mqhost.config.data_dir import find_data_dir
from mqhost.errors import ConfigError, MqhostError, NotRunningError


def bring_up(arguments: Namespace, standby: Standby) -> None:
    spec = spec_from_file(arguments).overlay(spec_from_flags(arguments))
    spec = replace(spec, force=arguments.yes)
    session = Session(find_data_dir(arguments.data_dir))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if not arguments.detach and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)

    try:
        started = launch.launch(
            spec,
            session.data_dir,
            ephemeral=arguments.ephemeral,
            detached=arguments.detach,
            standby=standby,
            on_wait=lambda: note(f"Waiting for another start on {session.data_dir}."),
        )
    except launch.AlreadyRunningError:
        started = None
    if started is None:
        standby.dismiss()
        if arguments.ephemeral and session.location().storage_dir == session.data_dir:
            raise ConfigError(
                f"A cluster that keeps its data already runs on {session.data_dir}. "
                "Stop it with `mqhost down`, or give another --data-dir."
            )
        for warning in launch.apply(session, spec):
            note(warning)
        note("The cluster was already running." + ("" if arguments.detach else " `mqhost down` stops it."))
        _show(session, arguments, owned=False)
        return

    keep_running = arguments.detach
    try:
        for warning in started.warnings:
            note(warning)
        keep_running = _show(session, arguments, owned=True)
    finally:
        if not keep_running:
            launch.end_process(started.process)
    if started.process.returncode == DIRECTORY_LOST_STATUS:
        raise MqhostError(
            f"The cluster stopped, because {session.data_dir} or its temporary directory was deleted "
            "or moved, whole or in part. `mqhost up` starts it again with the data that is there."
        )
    if not keep_running and started.process.returncode not in (0, -signal.SIGTERM):
        raise MqhostError(
            f"The controller died (status {started.process.returncode}), and the cluster with it. "
            "`mqhost up` brings it back."
        )
    if not arguments.detach:
        note("The cluster keeps running. `mqhost down` stops it." if keep_running else "Stopped the cluster.")


def _show(session: Session, arguments: Namespace, *, owned: bool) -> bool:
    """Show the status, the dashboard or the events. True if the cluster is to keep running afterwards."""
    if arguments.detach:
        print_status(session, as_json=arguments.json)
        return True
    from mqhost.tui import has_terminal, show_dashboard

    with suppress(KeyboardInterrupt, NotRunningError):
        if not (arguments.no_dashboard or arguments.json) and has_terminal():
            if show_dashboard(session.data_dir, owns_cluster=owned) and owned:
                session.call(Detach())
                return True
        else:
            print_status(session, as_json=arguments.json, one_line=True)
            _print_events(session, as_json=arguments.json)
    return False


def _print_events(session: Session, *, as_json: bool) -> None:
    from mqhost.cli.events import follow, print_event

    print(end="" if as_json else "\n", flush=True)
    for event in follow(session):
        print_event(event, json=as_json)
