"""Running the example's tests as a user would, and reading what the explorer reports."""

import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/buggy_apps"
PLAIN_TESTS = (EXAMPLE / "test_plain.py").read_text()
TESTS = {app: f"test_plain.py::{name}" for name, app in re.findall(r"def (test_([a-z]+)\w*)", PLAIN_TESTS)}


class Finished(NamedTuple):
    exit_code: int
    output: str
    seconds: float


class Explored(NamedTuple):
    report: str
    runs: int
    seconds: float  # Of the whole pytest command.
    replays: dict[str, list[str]]  # For the point of each failure, the command that the report gives.
    is_complete: bool  # Not if the test was unstable, or the budget ran out.


def run(*command, **variables):
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables |= {"PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": "-p no:cacheprovider --tb=line"}
    started = time.monotonic()
    result = subprocess.run(
        command,
        cwd=EXAMPLE,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return Finished(result.returncode, result.stdout, time.monotonic() - started)


def pytest(test, form, *options):
    return ["pytest", "-c", "pytest.ini", test, "-o", f"pythonpath={form} .", *options]


def explore(test, form, *options, **variables):
    finished = run(*pytest(test, form, "--mqhost-explore", *options), **variables)
    section = re.search(r"= mqhost explorer =+\n(.*?)^=", finished.output, re.S | re.M)
    if not section:
        raise RuntimeError(f"pytest printed no report for {test}:\n{finished.output}")
    report = section[1].strip()
    runs = re.search(r": (\d+) runs? in", report)
    replays = {words[-1]: words for words in map(shlex.split, re.findall(r"Replay: (.*)", report))}
    is_complete = bool(runs) and "Not tried" not in report
    return Explored(report, int(runs[1]) if runs else 0, finished.seconds, replays, is_complete)


def each(title, measure, cases, jobs=1):
    """`measure(*case)` gives a result, and text to show now. Returns each case's results, in order."""
    pool = ThreadPoolExecutor(jobs)
    try:
        futures = {pool.submit(measure, *case): case for case in cases}
        for done, future in enumerate(as_completed(futures), 1):
            case = " ".join(map(str, futures[future]))
            print(f"[{title} {done}/{len(cases)}] {case}: {future.result()[1]}", file=sys.stderr, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    results = {}
    for future, case in futures.items():
        results.setdefault(case, []).append(future.result()[0])
    return results


def share(outcomes):
    outcomes = list(outcomes)
    return f"{sum(map(bool, outcomes))} of {len(outcomes)}"
