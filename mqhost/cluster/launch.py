"""Starting and stopping the controller process, which does the rest."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import orjson

from mqhost import errors
from mqhost.bus.calls import dump, loader
from mqhost.bus.locator import locate
from mqhost.bus.messages.observer import ForgetObservations
from mqhost.bus.messages.supervisor import ApplySpec, Launch, Launched, Reset
from mqhost.cluster.fixtures import load_fixtures, read_fixtures
from mqhost.cluster.session import Session
from mqhost.cluster.standby import Standby
from mqhost.cluster.start_lock import start_lock
from mqhost.cluster.stopping import POLL_SECONDS, STOP_TIMEOUT_SECONDS, settle, stop_controller
from mqhost.config.cluster import ClusterSpec
from mqhost.real_time import real_seconds


class AlreadyRunningError(errors.ConfigError):
    """A cluster that is ready has the data directory."""


class Started(NamedTuple):
    session: Session
    process: "subprocess.Popen[bytes]"
    warnings: list[str]


def launch(
    spec: ClusterSpec,
    data_dir: str | None,
    *,
    ephemeral: bool,
    detached: bool = False,
    standby: Standby | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Started:
    """Return once the cluster is ready. If this raises, nothing is left running.

    `on_wait` is called before waiting for another start on the same directory.
    """
    spec.check_each_part()
    request = Launch(spec, data_dir, ephemeral, None if detached else os.getpid())
    if data_dir is None:
        return _start(request, standby)
    with start_lock(data_dir, on_wait):
        settle(data_dir)
        if location := locate(data_dir):
            raise AlreadyRunningError(
                f"{data_dir} is in use by another cluster (pid {location.controller_pid}). "
                "Stop that with `mqhost down`, or choose another --data-dir."
            )
        return _start(request, standby)


def _start(request: Launch, standby: Standby | None) -> Started:
    data_dir, ephemeral = request.data_dir, request.ephemeral
    fixtures = read_fixtures(request.spec)
    standby = standby or Standby()
    process = standby.process
    with standby.early_output as early_output:
        try:
            launched = _exchange(process, request)
            if launched is None:
                early_output.seek(0)
                last_line = b"".join(early_output.read().splitlines()[-1:]).decode(errors="replace")
                where = f"See {data_dir}/output/controller.log." if data_dir and not ephemeral else ""
                raise errors.MqhostError(f"The controller ended while it was starting. {last_line or where}")
            session = Session(launched.data_dir)
            warnings = load_fixtures(session, fixtures, launched.created_topics)
        except BaseException:
            end_process(process)
            raise
    return Started(session, process, launched.warnings + warnings)


def _exchange(process: "subprocess.Popen[bytes]", request: Launch) -> Launched | None:
    assert process.stdin and process.stdout
    with process.stdout:
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(dump(request))
        line = process.stdout.readline()
    if not line:
        return None
    failure, value = orjson.loads(line)
    if failure is not None:
        raise getattr(errors, str(failure[0]), errors.MqhostError)(failure[1])
    launched: Launched = loader(Launched)(value)
    return launched


def apply(session: Session, spec: ClusterSpec) -> list[str]:
    """Change a running cluster to match a description. Returns warnings."""
    spec.check_each_part()
    fixtures = read_fixtures(spec)
    applied = session.call(ApplySpec(spec), 120)
    return applied.notices + load_fixtures(session, fixtures, applied.created_topics)


def reset(session: Session, *, force: bool = False) -> list[str]:
    """Bring back the state just after start. Returns what to tell the user."""
    from mqhost.cluster import apps

    if not force and any(app.is_running for app in apps.find_apps(session)) and _may_refuse_reset(session):
        _reset(session, force)  # A refusal must change nothing, so it comes before the apps are ended.
    return apps.reset_without_apps(session, lambda: _reset(session, force))


def _may_refuse_reset(session: Session) -> bool:
    """A throw-away cluster keeps its data elsewhere, and holds nothing of earlier runs."""
    return session.location().storage_dir == session.data_dir


def _reset(session: Session, force: bool) -> list[str]:
    reply = session.call(Reset(has_read_files=False, force=force), 120)
    notices = []
    if reply.from_earlier_runs:
        notices.append(f"Deleted what earlier runs stored: {reply.from_earlier_runs}.")
    if reply.topics_with_files:
        fixtures = read_fixtures(ClusterSpec(topics=reply.topics_with_files))
        session.call(Reset(has_read_files=True, force=force), 120)
        notices += load_fixtures(session, fixtures, session.image().topics)
        session.call(ForgetObservations())
    return notices


def end_process(process: "subprocess.Popen[bytes]") -> None:
    """Stop a controller that is our child, and reap it."""
    process.terminate()
    process.send_signal(signal.SIGCONT)
    # `wait` with a timeout would oversleep by up to 50 ms.
    deadline = real_seconds() + STOP_TIMEOUT_SECONDS
    while process.poll() is None and real_seconds() < deadline:
        time.sleep(POLL_SECONDS)
    process.kill()
    process.wait()


def stop(session: Session) -> bool:
    """Stop whatever runs on the session's directory, and wait for it. False if nothing did."""
    has_ended = settle(session.data_dir)
    location = locate(session.data_dir)
    return (location is not None and stop_controller(location)) or has_ended
