"""Starting and stopping the controller process, which does the rest."""

import fcntl
import os
import signal
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import orjson

from mqhost import errors
from mqhost.bus.calls import dump, loader
from mqhost.bus.control_calls import ApplySpec, Launch, Launched
from mqhost.bus.locator import LOCK_FILE, locate
from mqhost.bus.observe_calls import ForgetObservations
from mqhost.bus.reset_calls import Reset
from mqhost.cluster.fixtures import load_fixtures, read_fixtures
from mqhost.cluster.session import Session
from mqhost.cluster.standby import Standby
from mqhost.config.cluster import ClusterSpec
from mqhost.real_time import real_seconds

# A clean stop flushes every log. Past this the controller is killed, and the next start recovers.
_STOP_TIMEOUT_SECONDS = 60.0
_POLL_SECONDS = 0.003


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
) -> Started:
    """Return once the cluster is ready. If this raises, nothing is left running."""
    spec.check_each_part()
    fixtures = read_fixtures(spec)
    request = Launch(spec, data_dir, ephemeral, None if detached else os.getpid())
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
    """Bring a running cluster up to a description. Returns warnings."""
    spec.check_each_part()
    fixtures = read_fixtures(spec)
    return load_fixtures(session, fixtures, session.call(ApplySpec(spec), 120))


def reset(session: Session, *, force: bool = False) -> list[str]:
    """Bring back the state just after start. Returns what to tell the user."""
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
    deadline = real_seconds() + _STOP_TIMEOUT_SECONDS
    while process.poll() is None and real_seconds() < deadline:
        time.sleep(_POLL_SECONDS)
    process.kill()
    process.wait()


def stop(session: Session) -> bool:
    """Stop whatever runs on the session's directory, and wait for it. False if nothing did."""
    location = locate(session.data_dir)
    if location is None:
        return False
    try:
        # Opened first: the file goes midway through the controller's clean-up, and its lock only at the end.
        lock = os.open(os.path.join(location.runtime_dir, LOCK_FILE), os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        # The lock shows that the pid is still the controller's. A signal reaches it even if it is stuck.
        for signals in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
            with suppress(ProcessLookupError):
                for number in signals:
                    os.kill(location.controller_pid, number)
            deadline = real_seconds() + _STOP_TIMEOUT_SECONDS
            while real_seconds() < deadline:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    return True
                time.sleep(_POLL_SECONDS)
    finally:
        os.close(lock)
    raise errors.MqhostError(f"The controller (pid {location.controller_pid}) does not end, even if killed.")
