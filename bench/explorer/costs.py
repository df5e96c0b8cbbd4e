"""What the explorer adds to each run of a test, and how the number of runs grows with the records."""

import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from bench.explorer.runs import TESTS, each, explore, pytest, run
from bench.results import TextTable

_SIZED_TESTS = Path(__file__).with_name("sized_tests.py")
_SIZED_APPS = ("checkout", "loyalty", "invoicer")  # A producer, a consumer, and transactions.
_RECORDS = (10, 100)
_STOPWATCH = ("-p", "bench.explorer.stopwatch")
_UNDISTURBED_RUNS = "9"
_SHORT_BUDGET = "--mqhost-budget=12"


def own_cost(apps):
    """The cost has two parts: all that happens between two runs, and the gate's delay of requests in one.

    The first comes from an exploration of the fixed form, and includes the reset. For the second, the test
    is repeated with no explorer, and then with the replay of a point that it never reaches.
    """

    def measure(app):
        test = TESTS[app]
        explored = _spans(lambda **variables: explore(test, "fixed", _SHORT_BUDGET, *_STOPWATCH, **variables))
        between = [(later[0] - earlier[1]) * 1000 for earlier, later in pairwise(explored)]
        plain, gated = (_median_run_ms(test, *more) for more in ([], ["--mqhost-replay=lost-reply@none:1"]))
        figures = plain, gated - plain, median(between), mean(between), gated - plain + mean(between)
        return figures, f"{figures[-1]:.0f} ms"

    results = each("cost", measure, [(app,) for app in _among(apps)])
    rows = [[app, *map(median, zip(*tries, strict=True))] for (app,), tries in results.items()]
    rows.append(["All (medians)", *map(median, list(zip(*rows, strict=True))[1:])])
    head = ["Ms for each run", "The test alone", "The gate adds", "Between runs, median", "Mean"]
    rows = [[name, *map(round, row)] for name, *row in rows]
    return [TextTable([*head, "Own cost (gate + mean)"], rows)]


def _among(apps):
    return [app for app in _SIZED_APPS if app in apps] or _SIZED_APPS


def _median_run_ms(test, *options):
    command = pytest(test, "fixed", *_STOPWATCH, *options)
    spans = _spans(lambda **variables: run(*command, BENCH_RUNS=_UNDISTURBED_RUNS, **variables))
    return median((end - start) * 1000 for start, end in spans)


def _spans(run_tests):
    """When each run of the test's body started and ended."""
    with tempfile.NamedTemporaryFile("r") as file:
        run_tests(BENCH_SPANS_FILE=file.name)
        return [tuple(map(float, line.split())) for line in file]


def volume(apps, jobs):
    def measure(app, records):
        test = f"{_SIZED_TESTS}::test_{app}"
        explored = explore(test, "fixed", "--mqhost-budget=900", BENCH_RECORDS=str(records))
        if explored.replays or not explored.is_complete:
            return f"not comparable: {explored.report.splitlines()[0]}", explored.report
        return explored.runs, explored.report

    apps = _among(apps)
    cases = [(app, records) for app in apps for records in _RECORDS]
    results = each("volume", measure, cases, jobs)
    rows = [[app, *(", ".join(map(str, results[app, records])) for records in _RECORDS)] for app in apps]
    return [TextTable(["Runs of a fixed app", *(f"{records} records" for records in _RECORDS)], rows)]
