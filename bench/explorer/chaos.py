"""`mqhost run --chaos` on the same tests, for as long as the explorer took on each buggy app.

The test runs again and again with a new seed, until it fails or the time is up. The last run may overrun.
Both tools' times include starting pytest and a cluster, which chaos does for each run.

Chaos tells no cause, so any failure counts as found. The fixed form then gets the same seed, which shows how
much that failure says.
"""

import re
from typing import NamedTuple

from bench.explorer import findings
from bench.explorer.runs import PLAIN_TESTS, TESTS, each, pytest, run, share
from bench.results import TextTable

_INTERVAL_SECONDS = 0.3  # With its default of 2, a test of a second would meet hardly a fault.
_HANG_SECONDS = 60


class Trial(NamedTuple):
    runs: int
    fails_buggy: bool = False
    fails_fixed: bool = False


def beside_chaos(apps, jobs):
    explorations = findings.explore_all_buggy(apps, jobs)

    def measure(app):
        left_seconds = explorations[app].seconds
        runs = steps = 0
        while left_seconds > 0:
            runs += 1
            # Each app has other seeds, so that one lucky schedule does not decide for all.
            finished = _run(app, "buggy", seed := 10_000 * list(TESTS).index(app) + runs)
            left_seconds -= finished.seconds
            steps += finished.output.count("mqhost chaos ")
            if finished.exit_code:
                reason = re.search(r"^(?:E  |\S+\.py:\d+:) (.*)", finished.output, re.M)
                text = f"failed in run {runs}, with seed {seed}: {reason[1] if reason else finished.output}"
                return Trial(runs, True, _run(app, "fixed", seed).exit_code != 0), text
        return Trial(runs), f"passed {runs} runs, in which chaos took {steps} steps"

    trials = each("chaos", measure, [(app,) for app in apps], jobs)

    def row(name, apps):
        tried = [trials[app,][0] for app in apps]
        return [
            name,
            f"{sum(explorations[app].seconds for app in apps):.1f}",
            share(explorations[app].replays for app in apps),
            share(one.fails_buggy for one in tried),
            sum(one.runs for one in tried),
            share(one.fails_fixed for one in tried if one.fails_buggy),
        ]

    head = ["Buggy app", "Seconds", "The explorer finds", "Chaos finds", "Chaos's runs"]
    rows = [*(row(app, [app]) for app in apps), row("All", apps)]
    return [TextTable([*head, "Its seed fails the fixed form too"], rows)]


def _run(app, form, seed):
    marker = re.search(rf"mqhost\(brokers=(\d+)\)\ndef test_{app}_", PLAIN_TESTS)
    cluster = ["--config-file", "mqhost.toml", *(["--brokers", marker[1]] if marker else [])]
    chaos = ["--chaos", "--seed", str(seed), "--interval", str(_INTERVAL_SECONDS)]
    plugins = ["-p", "no:mqhost", "-p", "bench.explorer.attached"]
    limit = [f"--timeout={_HANG_SECONDS}", "--timeout-method=thread"]
    finished = run("mqhost", "run", *cluster, *chaos, "--", *pytest(TESTS[app], form, *plugins, *limit))
    if finished.exit_code not in (0, 1) or "collected 1 item" not in finished.output:
        raise RuntimeError(f"The test of {app} did not run:\n{finished.output}")
    return finished
