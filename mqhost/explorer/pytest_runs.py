"""`--mqhost-explore`, `--mqhost-replay` and the `mqhost_replay` marker.

A test is run as often as it takes, each time with fresh fixtures of function scope, and is reported once.
"""

import os
import shlex
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from mqhost.cluster.handle import Cluster
from mqhost.errors import ConfigError
from mqhost.explorer import connections, pytest_limits, python_clients
from mqhost.explorer.director import Clients, Director
from mqhost.explorer.exploration import DEFAULT_BUDGET_SECONDS, Exploration, Options, Result, direct
from mqhost.explorer.kinds import parse_kinds
from mqhost.explorer.points import Points, format_points, parse_points
from mqhost.explorer.report import replay_report, report

Reports = list[pytest.TestReport]

_DIRECTOR = pytest.StashKey[Director]()
_EARLIER_CHILDREN = pytest.StashKey[set[int]]()  # The processes that pytest had when the cluster was ready.


def configure(config: pytest.Config) -> None:
    read_options(config)
    config.pluginmanager.register(_Summary(), "mqhost-explorer-summary")


def read_options(config: pytest.Config) -> Options:
    option = config.option
    try:
        if option.mqhost_replay is not None:
            parse_points(option.mqhost_replay)
        kinds = parse_kinds(option.mqhost_kinds)
    except ConfigError as error:
        raise pytest.UsageError(f"mqhost: {error}") from None
    if option.mqhost_explore and option.mqhost_replay:
        raise pytest.UsageError("mqhost: Give --mqhost-explore or --mqhost-replay, not both.")
    if not all(seconds is None or seconds > 0 for seconds in (option.mqhost_budget, option.mqhost_timeout)):
        raise pytest.UsageError("mqhost: --mqhost-budget and --mqhost-timeout are in seconds, above 0.")
    clients = Clients(option.mqhost_ignore_client, python_clients.seems_the_tests)
    return Options(kinds, option.mqhost_budget or DEFAULT_BUDGET_SECONDS, option.mqhost_timeout, clients)


def run_and_report(item: pytest.Item, next_item: pytest.Item | None) -> bool | None:
    """In place of pytest's own protocol for one test. None leaves a test that has no cluster to pytest."""
    fixtures = set(getattr(item, "fixturenames", ()))
    if fixtures.isdisjoint({"kafka_cluster", "kafka_cluster_session"}) and not item.get_closest_marker(
        "mqhost_replay"
    ):
        return None
    if not item.config.pluginmanager.has_plugin("mqhost-explorer"):
        item.config.pluginmanager.register(_Directing(), "mqhost-explorer")
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = _choose_and_run(item)
    # Each run has kept the fixtures of wider scope for the next.
    ending = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(next_item), "teardown")
    if ending.excinfo:
        reports[-1] = pytest.TestReport.from_item_and_call(item, ending)
    for each in reports:
        item.ihook.pytest_runtest_logreport(report=each)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def _choose_and_run(item: pytest.Item) -> Reports:
    options, asked = read_options(item.config), item.config.option.mqhost_replay
    markers = list(item.iter_markers("mqhost_replay"))
    texts = [asked] if asked else [text for marker in markers for text in marker.args]
    if "kafka_cluster" not in getattr(item, "fixturenames", ()):
        reports = runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
        text = (
            f"{item.name}: not disturbed, as only the kafka_cluster fixture gives each run a clean cluster."
        )
        return _with_text(reports, text, fails=bool(asked or markers))
    if not asked and not markers:
        return _explore(item, options)
    try:
        pinned = list(map(parse_points, texts or [""]))
    except ConfigError as error:
        return _with_text(_run(item, direct((), options.clients), None).details, str(error), fails=True)
    for points in pinned:
        reports = _replay(item, points, options)
        if not all(each.passed for each in reports):
            break
    return reports


def _replay(item: pytest.Item, points: Points, options: Options) -> Reports:
    director = direct(points, options.clients)
    result = _run(item, director, options.limit_seconds)
    reports: Reports = result.details
    if any(each.skipped for each in reports) or (result.passed and director.has_struck):
        if not item.config.option.mqhost_replay:
            return reports
        return _with_text(reports, f"{item.name}: {replay_report(director)}", fails=False)
    return _with_text(reports, f"{item.name}: {replay_report(director)}", fails=True)


def _explore(item: pytest.Item, options: Options) -> Reports:
    def run(director: Director, limit_seconds: float | None) -> Result:
        with ExitStack() as stack:
            if exploration.run_count:  # The first run has warned of all that concerns the test as it is.
                stack.enter_context(warnings.catch_warnings(record=True))
            return _run(item, director, limit_seconds, lambda: report(item.name, exploration, replay))

    replay = partial(_replay_command, item)
    if cancel_timer := getattr(item.config.hook, "pytest_timeout_cancel_timer", None):
        cancel_timer(item=item)  # pytest-timeout's limit is for one run, and each run has a limit of ours.
    exploration = Exploration(run, options)
    try:
        with _progress(item) as on_progress:
            exploration.explore(on_progress)
    except KeyboardInterrupt:
        if summary := item.config.pluginmanager.get_plugin("mqhost-explorer-summary"):
            summary.texts.append(report(item.name, exploration, replay))
        raise
    text = report(item.name, exploration, replay)
    if exploration.failures:
        return _with_text(exploration.failures[0].result.details, text, fails=True)
    result = exploration.unstable or exploration.clean_result
    assert result is not None
    reports: Reports = result.details
    if any(each.skipped for each in reports):
        return reports
    return _with_text(reports, text, fails=False)


def _replay_command(item: pytest.Item, point: str) -> str:
    option = item.config.option
    file = os.path.relpath(item.path, item.config.invocation_params.dir)
    words = ["pytest", f"{file}::{item.nodeid.partition('::')[2]}"]
    words += ["-c", str(option.inifilename)] if option.inifilename else []
    settings = [each for each in option.override_ini or () if not each.startswith("strict")]
    words += [word for setting in settings for word in ("-o", setting)]
    words += [f"--mqhost-ignore-client={client_id}" for client_id in option.mqhost_ignore_client]
    return shlex.join([*words, "--mqhost-replay", point])


def _run(
    item: pytest.Item, director: Director, limit_seconds: float | None, found_so_far: Callable[[], str] = str
) -> Result:
    def on_stuck(stack: str) -> None:
        lines = [
            found_so_far(),
            f"{item.name} hangs in a call that cannot be interrupted, so pytest ends here.",
        ]
        if point := format_points(tuple(each.point for each in director.disturbances)):
            lines.append(f"Replay: {_replay_command(item, point)}")
        pytest_limits.end_pytest(item, "\n".join([*lines, stack]).strip())

    item._report_sections.clear()
    properties = list(item.user_properties)
    if getattr(item, "cls", None) and hasattr(item, "_instance"):  # Else one run's attributes reach the next.
        del item._instance
        vars(item)["_obj"] = None
    item.stash[_DIRECTOR] = director
    unbatched = any(each.COMES_BETWEEN_RECORDS for each in director.disturbances)
    try:
        with (
            python_clients.watching(unbatched=unbatched),
            pytest_limits.daemon_threads(),
            pytest_limits.time_limit(director, limit_seconds, on_stuck) as was_ended,
        ):
            reports = runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
    finally:
        del item.stash[_DIRECTOR]
        item.user_properties[:] = properties
        director.stop()
    bad = next((each for each in reports if not each.passed), None)
    if bad is None:
        return Result(True, details=reports)
    if director.traces:  # A test that failed may not have come to where it ends its own processes.
        for pid in connections.own_children() - item.stash[_EARLIER_CHILDREN]:
            connections.kill_tree(pid)
    message = getattr(getattr(bad.longrepr, "reprcrash", None), "message", None) or bad.longreprtext
    message = message.strip().partition("\n")[0][:300].removeprefix("Failed: ")
    return Result(False, message, was_ended.is_set(), reports)


def _with_text(reports: Reports, text: str, *, fails: bool) -> Reports:
    """Put the text in the test's report, with which it leaves an xdist worker and enters JUnit's XML."""
    main = next((each for each in reports if each.failed), None) or reports[min(1, len(reports) - 2)]
    if fails and not main.skipped:
        main.longrepr = f"{text}\n\n{main.longreprtext}".rstrip()
        main.outcome = "failed"
    vars(main)["mqhost_explorer"] = text
    return reports


@contextmanager
def _progress(item: pytest.Item) -> Iterator[Callable[[int, int | None], None]]:
    """A bar after what pytest has written on the line. It is drawn between runs, when nothing captures."""
    terminal: Any = item.config.pluginmanager.get_plugin("terminalreporter")
    if terminal is None or hasattr(item.config, "workerinput") or not terminal.isatty:
        yield lambda done, total: None
        return

    def show(text: str) -> None:
        # Save the cursor, clear what follows, write without wrapping, and go back.
        item.config.get_terminal_writer()._file.write(f"\x1b7\x1b[K\x1b[?7l{text}\x1b[?7h\x1b8")
        terminal.flush()

    def on_progress(done: int, total: int | None) -> None:
        filled = 20 * done // (total or 1)
        show(f" [{'#' * filled}{'-' * (20 - filled)}] {done}/{total} points")

    try:
        yield on_progress
    finally:
        show("")


class _Directing:
    """A run is directed from when its cluster is ready until the test's body has ended."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, Any, None]:
        outcome = yield
        director = request.node.stash.get(_DIRECTOR, None)
        is_ready = request.fixturename == "kafka_cluster" and not outcome.excinfo
        if director and is_ready and not director.traces and isinstance(outcome.get_result(), Cluster):
            request.node.stash[_EARLIER_CHILDREN] = connections.own_children()
            director.start(outcome.get_result()._session)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        yield
        if director := item.stash.get(_DIRECTOR, None):
            director.stop()


class _Summary:
    """Prints every test's exploration at the end."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := getattr(report, "mqhost_explorer", None):
            self.texts.append(text)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("mqhost explorer")
        for text in self.texts or ["No test that uses the kafka_cluster fixture was run."]:
            terminalreporter.write_line(text + "\n" * ("\n" in text))
