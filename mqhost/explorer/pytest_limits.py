"""Ending a run that shares pytest's own process, and what it leaves behind.

A test that hangs is interrupted by a signal. Python handles a signal only between two of its own
instructions, so a call into a C library may never hear of it. Then only ending the process helps.
"""

import faulthandler
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import pytest

from mqhost.explorer.director import Director
from mqhost.real_time import real_seconds

_INTERRUPT = signal.SIGUSR2  # pytest-timeout has SIGALRM.
_INTERRUPT_AGAIN_SECONDS = 3.0  # A `finally` block may hang as well.
_STUCK_SECONDS = 70.0  # Ending pytest is drastic, and many of librdkafka's calls give up after 60 s.
_SHOWN_FRAMES = 4


@contextmanager
def time_limit(
    director: Director, limit_seconds: float | None, on_stuck: Callable[[str], None]
) -> Iterator[threading.Event]:
    """Gives whether the test was interrupted. If it cannot be, a thread tells `on_stuck` where it is."""
    was_ended, has_finished, started = threading.Event(), threading.Event(), real_seconds()
    main = threading.main_thread()
    if threading.current_thread() is not main:
        yield was_ended
        return
    unheard_since: float | None = None
    stderr = os.dup(2)  # Before pytest captures it.

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal unheard_since
        unheard_since = None
        # Between a test's phases, pytest would take the exception for a failure of its own.
        if any(each.f_code.co_name == "from_call" for each, _ in traceback.walk_stack(frame)):
            pytest.fail(f"The test was still running after {real_seconds() - started:.0f} s, and was ended.")

    def watch() -> None:
        nonlocal unheard_since
        while not has_finished.wait(_INTERRUPT_AGAIN_SECONDS if was_ended.is_set() else 0.25):
            # A call that keeps the interpreter's lock stops this thread too. This timer needs no lock.
            faulthandler.dump_traceback_later(
                _STUCK_SECONDS + _INTERRUPT_AGAIN_SECONDS, exit=True, file=stderr
            )
            if unheard_since and real_seconds() > unheard_since + _STUCK_SECONDS:
                frame = sys._current_frames()[main.ident or 0]
                on_stuck("".join(traceback.format_stack(frame, _SHOWN_FRAMES)))
            elif director.is_overdue(started, limit_seconds):
                was_ended.set()
                unheard_since = unheard_since or real_seconds()
                signal.pthread_kill(main.ident or 0, _INTERRUPT)

    earlier = signal.signal(_INTERRUPT, interrupt)
    faulthandler.dump_traceback_later(_STUCK_SECONDS, exit=True, file=stderr)
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield was_ended
    finally:
        has_finished.set()
        watcher.join()
        faulthandler.cancel_dump_traceback_later()
        os.close(stderr)
        signal.signal(_INTERRUPT, earlier)


def end_pytest(item: pytest.Item, text: str) -> None:
    """Fail the stuck test, write pytest's reports, and exit. xdist goes on with a new worker."""
    config = item.config
    try:
        if capture := config.pluginmanager.get_plugin("capturemanager"):
            capture.suspend(in_=True)
        failure = pytest.TestReport(item.nodeid, item.location, {}, "failed", text, "call")
        vars(failure)["mqhost_explorer"] = text
        for report in failure, pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown"):
            item.ihook.pytest_runtest_logreport(report=report)
        if not hasattr(config, "workerinput"):
            item.session._setupstate.stack.clear()  # A fixture's teardown could wait for the stuck call.
            config.hook.pytest_sessionfinish(session=item.session, exitstatus=pytest.ExitCode.TESTS_FAILED)
        sys.stdout.flush()
    finally:
        os._exit(pytest.ExitCode.TESTS_FAILED)  # Clusters and their apps end with this process.


@contextmanager
def daemon_threads() -> Iterator[None]:
    """A test that fails may never stop its app's thread, and Python would wait for that at exit."""
    start = threading.Thread.start

    def start_as_daemon(thread: threading.Thread) -> None:
        if thread.ident is None:
            thread.daemon = True
        start(thread)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "start", start_as_daemon)
        yield
