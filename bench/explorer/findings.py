"""What the explorer reports: for the buggy apps, and for the fixed ones."""

from functools import cache
from statistics import median

from bench.explorer.runs import TESTS, each, explore, run, share
from bench.results import TextTable

_FIXED_EXPLORATIONS = 5
_AMPLE_BUDGET = "--mqhost-budget=900"  # So that jobs which slow each other still try every point.


@cache  # Two parts need it.
def explore_buggy(app):
    return explore(TESTS[app], "buggy")


def explore_all_buggy(apps, jobs):
    def measure(app):
        return explore_buggy(app), explore_buggy(app).report

    results = each("bugs", measure, [(app,) for app in apps], jobs)
    return {app: explored for (app,), (explored,) in results.items()}


def bugs(apps, jobs):
    def replay(app, point):
        replayed = run(*explore_buggy(app).replays[point])
        # One that does not reach its point fails too, and must not count.
        fails_again = replayed.exit_code == 1 and f"replayed {point}" in replayed.output
        return fails_again, "failed again" if fails_again else replayed.output

    explore_all_buggy(apps, jobs)
    replays = each("replays", replay, [(app, at) for app in apps for at in explore_buggy(app).replays], jobs)

    def row(name, apps, points):
        explorations = list(map(explore_buggy, apps))
        return [
            name,
            share(explored.replays for explored in explorations),
            ", ".join(f"`{point}`" for point in points),
            share(again for (app, _), (again,) in replays.items() if app in apps),
            _median_runs(explorations),
            f"{median(explored.seconds for explored in explorations):.1f}",
        ]

    rows = [*(row(app, [app], explore_buggy(app).replays) for app in apps), row("All (medians)", apps, ())]
    head = ["Buggy app", "Found", "At", "Replays that fail again", "Runs", f"Seconds, {jobs} at once"]
    return [TextTable(head, rows)]


def alarms(apps, jobs):
    def measure(app):
        explored = explore(TESTS[app], "fixed", _AMPLE_BUDGET)
        return explored, explored.report

    def row(name, tries):
        return [
            name,
            share(explored.replays for explored in tries),
            share(not explored.is_complete for explored in tries),
            sum(explored.report.count(word) for explored in tries for word in ("Unconfirmed:", "Timed out:")),
            _median_runs(tries),
            f"{median(explored.seconds for explored in tries):.0f}",
        ]

    results = each("alarms", measure, [(app,) for app in apps] * _FIXED_EXPLORATIONS, jobs)
    rows = [row(app, tries) for (app,), tries in results.items()]
    rows.append(row("All (medians)", [explored for tries in results.values() for explored in tries]))
    head = ["Fixed app", "False alarms", "Unstable or cut short", "Unconfirmed or timed-out points"]
    return [TextTable([*head, "Runs", f"Seconds, {jobs} at once"], rows)]


def _median_runs(explorations):
    return f"{median(explored.runs for explored in explorations):g}"
