"""An exploration as text, and as the object that `--json` prints."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict

from mqhost.explorer.director import Director
from mqhost.explorer.exploration import Exploration, Failure, tell, why_not_reached
from mqhost.explorer.kinds.base import Story
from mqhost.explorer.points import format_points
from mqhost.text import counted, safe_text

Replay = Callable[[str], str]  # From a point to the command that replays it.

_LISTED = 6


def story_lines(story: Story) -> list[str]:
    return [safe_text(line) for line in (story.headline, *story.seen, story.advice) if line]


def report(title: str, exploration: Exploration, replay: Replay) -> str:
    if exploration.unstable and not exploration.runs:
        when = "passes only sometimes" if exploration.clean_result else "does not pass"
        return safe_text(f"{title}: not explored, as it {when} undisturbed. {exploration.unstable.message}")
    failures = counted(len(exploration.failures), "failure") if exploration.failures else "no failure"
    lines = [f"{title}: {counted(exploration.run_count, 'run')} in {exploration.seconds:.0f} s, {failures}"]
    for failure in exploration.failures:
        headline, *rest = story_lines(failure.story)
        lines += ["", f"  {headline}    failed {failure.reproduced} of {failure.tries} times"]
        lines += [f"    {line}" for line in (*rest, _ending(failure), f"Replay: {replay(failure.point)}")]
    if exploration.failures:
        lines.append("")
    lines += [f"  {line}" for line in _coverage(exploration)]
    return safe_text("\n".join(lines), keep="\n")


def replay_report(director: Director) -> str:
    points = tuple(each.point for each in director.disturbances)
    if not director.has_struck:
        reason = why_not_reached(director) or "Explore again, if the test or the app has changed."
        return safe_text(f"{format_points(points)} was not reached, so it was not tested. {reason}")
    story = story_lines(tell(director.disturbances))
    return "\n  ".join([f"replayed {format_points(points)}", *story])


def as_json(exploration: Exploration, replay: Replay) -> dict[str, object]:
    return {
        "runs": list(map(asdict, exploration.runs)),
        "failures": [
            {
                "point": failure.point,
                "kind": failure.kind,
                "story": "\n".join([*story_lines(failure.story), _ending(failure)]),
                "reproduced": failure.reproduced,
                "tries": failure.tries,
                "replay": replay(failure.point),
            }
            for failure in exploration.failures
        ],
        "unexplored": len(exploration.waiting),
        "merged": [format_points(each.points) for each in exploration.merged],
        "unstable": exploration.unstable is not None,
        "seconds": round(exploration.seconds, 3),
    }


def _ending(failure: Failure) -> str:
    result = failure.result
    return safe_text(result.message if result.was_ended else f"The test failed: {result.message}")


def _coverage(exploration: Exploration) -> list[str]:
    lines = []
    if passed := Counter(run.kind for run in exploration.runs if run.outcome == "passed"):
        lines.append(f"Passed: {_tally(passed)}.")
    for run in exploration.runs:
        if run.outcome != "not_reached" and run.note:
            lines.append(
                f"{'Timed out' if run.outcome == 'timed_out' else 'Unconfirmed'}: {run.point}. {run.note}"
            )
    if missed := [run.point for run in exploration.runs if run.outcome == "not_reached"]:
        lines.append(f"Not reached: {_some(missed)}.")
    if merged := Counter(each.points[-1].kind for each in exploration.merged):
        lines.append(f"Left until that is fixed, as they would show the same: {_tally(merged)}.")
    if waiting := Counter(each.points[-1].kind for each in exploration.waiting):
        reason = "the budget ran out" if exploration.is_complete else "it was interrupted"
        reason = "the test became unstable" if exploration.unstable else reason
        lines.append(f"Not tried, as {reason}: {_tally(waiting)}.")
    if exploration.plan.unnamed:
        lines.append(f"Tried only if named, as a sound app may fail: {', '.join(exploration.plan.unnamed)}.")
    if exploration.plan.left_alone:
        lines.append(f"Left alone, as the test's own: {_some(exploration.plan.left_alone)}.")
    if exploration.failures and exploration.plan.may_blame_the_test:
        lines.append(
            "If a client above is the test's own, give it a client id, and have the explorer ignore it."
        )
    if exploration.is_complete and not any(trace.steps for trace in exploration.plan.clean):
        lines.append(
            "Nothing to disturb: no client wrote or read here. Does the test start a cluster of its own?"
        )
    elif exploration.is_complete and not exploration.plan.candidates:
        lines.append("Nothing to disturb: the app wrote, read and committed nothing that these kinds act on.")
    return lines


def _tally(kinds: Counter[str]) -> str:
    return ", ".join(kind if count == 1 else f"{kind} ({count})" for kind, count in kinds.items())


def _some(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED} more" if names[_LISTED:] else "")
