"""Running a test that is a command, in any language, beside its `--app`."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from mqhost.cluster import launch
from mqhost.cluster.app_variables import for_one_run
from mqhost.cluster.apps import App, run_app
from mqhost.cluster.session import Session
from mqhost.explorer.director import Director
from mqhost.explorer.exploration import Result
from mqhost.real_time import real_seconds

_POLL_SECONDS = 0.01
_TELLING_LINE = re.compile(r"assert|expected|error|exception|panic|fail", re.IGNORECASE)


@contextmanager
def directed(
    session: Session, director: Director | None, app_commands: Sequence[str], variables: Mapping[str, str]
) -> Iterator[list[App]]:
    """The gate comes first and goes first, so that it sees all of the apps' work and nothing of their end."""
    with ExitStack() as apps:
        try:
            if director:
                director.start(session)
            yield [
                apps.enter_context(run_app(session, each, variables, is_lasting=True))
                for each in app_commands
            ]
        finally:
            if director:
                director.stop()


class CommandRunner:
    def __init__(
        self,
        session: Session,
        command: Sequence[str],
        app_commands: Sequence[str],
        variables: Mapping[str, str],
    ) -> None:
        self._session = session
        self._command = command
        self._app_commands = app_commands
        self._variables = variables
        self._is_clean = True

    def __call__(self, director: Director, limit_seconds: float | None) -> Result:
        """The result's details are the output of the command and of the apps."""
        if not self._is_clean:
            launch.reset(self._session)
        self._is_clean, started = False, real_seconds()
        with (
            directed(self._session, director, self._app_commands, self._variables) as apps,
            run_app(self._session, self._command, for_one_run(self._variables), is_listed=False) as test,
        ):
            while (exit_code := test.exit_code) is None and not director.is_overdue(started, limit_seconds):
                time.sleep(_POLL_SECONDS)
            ended = [f" (the app had ended with code {code})" for app in apps if (code := app.exit_code)]
        if exit_code == 0:
            return Result(True)
        output = test.output + "".join(f"\n--- {app.command}\n{app.output}" for app in apps if app.output)
        if exit_code is None:
            message = f"The test was still running after {real_seconds() - started:.0f} s, and was ended."
        else:
            lines = [line.strip() for line in test.output.splitlines() if line.strip()]
            telling = [line for line in lines if _TELLING_LINE.search(line)] or lines
            message = f"exit code {exit_code}{''.join(f', after: {line[:300]}' for line in telling[-1:])}"
        return Result(False, message + "".join(ended), exit_code is None, output)
