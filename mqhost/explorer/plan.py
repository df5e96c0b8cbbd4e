"""From two recorded runs to the points to try.

Each kind gets at most three points on each topic or group: the first, one in the middle and the last. So the
number of runs follows the app's shape, and not its volume.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mqhost.explorer.kinds import DEFAULT, KINDS
from mqhost.explorer.kinds.base import Disturbance
from mqhost.explorer.points import Point, Points, Subject
from mqhost.explorer.trace import DELIVERIES, Owner, Step, Trace

# After these, the client sends or reads something again, and that can be disturbed too.
_SECOND_KINDS = {
    "lost-reply": ("refused-batch",),
    "refused-batch": ("lost-reply",),
    "transaction-timeout": ("transaction-timeout",),
    "lost-commit": ("lost-commit",),
    "lock-expires": ("lock-expires",),
}


class Candidate(NamedTuple):
    points: Points
    cause: tuple[object, ...]


class Plan(NamedTuple):
    candidates: list[Candidate]
    clean: list[Trace]  # The first run's epochs, with the owners that the points assume.
    unnamed: list[str]  # Kinds that would have had points, had they been named.
    left_alone: list[str]  # What seemed to be the test's own doing.
    may_blame_the_test: bool = False


def make_plan(first: list[Trace], second: list[Trace], named: Collection[str], *, by_flow: bool) -> Plan:
    """`by_flow` also tells the test's clients by their place in the flow of records."""
    counts_any_client = not any(trace.has_moved_records for trace in first)
    if counts_any_client:  # As when the app is written in the test's own file.
        first, second = ([each.with_owners(_unguessed) for each in run] for run in (first, second))
    if by_flow or counts_any_client:
        first, second = (list(map(_without_the_ends, run)) for run in (first, second))
    rounds: list[tuple[int, int, Candidate]] = []
    for order, kind in enumerate(KINDS.values()):
        if kind.NAME in named or (not kind.ONLY_WHEN_NAMED and (not named or DEFAULT in named)):
            for epoch, (one, other) in enumerate(zip(first, second, strict=False), 1):
                for name, subject, numbers in _shared(kind, one, other, kind.NAME in named):
                    for turn, number in enumerate(_choose(numbers, kind.places(name, one))):
                        point = Point(kind.NAME, subject, number, epoch, counts_any_client)
                        rounds.append((turn, order, Candidate((point,), (epoch, *kind.cause(name, one)))))
    rounds.sort(key=lambda each: each[:2])
    candidates = [candidate for _, _, candidate in rounds]
    tried = {each.points[0].kind for each in candidates} | {"offset-gap"}  # `aborted-record` includes it.
    unnamed = [
        name
        for name, kind in KINDS.items()
        if not named
        and name not in tried
        and any(any(kind.offers(each, is_named=True).values()) for each in first)
    ]
    return Plan(
        candidates, first, unnamed, _left_alone(first), (by_flow or counts_any_client) and _is_in_doubt(first)
    )


def second_points(candidate: Candidate, passed: Disturbance, named: Collection[str]) -> list[Candidate]:
    """What to try during the recovery from a disturbance that the app survived."""
    (point,) = candidate.points
    found = []
    for kind in map(KINDS.__getitem__, _SECOND_KINDS.get(point.kind, ())):
        if not named or DEFAULT in named or kind.NAME in named:
            totals = (kind.counts(step).get(passed.name) for step in passed.later)
            if any(totals):
                found.append(Candidate((point, point._replace(kind=kind.NAME)), candidate.cause))
    return found


def _shared(
    kind: type[Disturbance], one: Trace, other: Trace, is_named: bool
) -> list[tuple[str, Subject, Sequence[int]]]:
    names, other_names = (one.groups, other.groups) if kind.NAMES_A_GROUP else (one.topics, other.topics)
    others = kind.offers(other, is_named=is_named)
    shared: list[tuple[str, Subject, Sequence[int]]] = []
    for name, numbers in kind.offers(one, is_named=is_named).items():
        subject = Subject.of(name, names, other_names)
        also = others.get(subject.among(other_names) or "", ())
        if isinstance(numbers, range) and isinstance(also, range):  # They may be long.
            shared.append(
                (name, subject, range(max(numbers.start, also.start), min(numbers.stop, also.stop)))
            )
        else:
            shared.append((name, subject, [number for number in numbers if number in also]))
    return shared


def _choose(numbers: Sequence[int], places: Sequence[float]) -> list[int]:
    return list(dict.fromkeys(numbers[int(place * (len(numbers) - 1))] for place in places if numbers))


def _unguessed(step: Step) -> Owner:
    return "test" if step.owner == "test" else "app"


def _without_the_ends(trace: Trace) -> Trace:
    """Where records flow from a topic through a consumer to another topic, the ends are the test's.

    It writes the first topic, and reads the last. Disturbing those would double the input or the count of
    the output, and blame the app. With only one topic, nothing tells which side is the app.
    """
    first_write: dict[str, float] = {}
    first_read: dict[str, float] = {}
    for step in trace.apps_steps():
        for topic in step.totals if step.summary.api in ("Produce", *DELIVERIES) else ():
            (first_read if step.summary.is_reply else first_write).setdefault(topic, step.at_seconds)
    outputs = {topic for topic, at in first_write.items() if at > min(first_read.values(), default=at)}
    inputs = first_read.keys() - outputs
    # A test may write to a second input later. Its writer and its reader are then those of the first.
    feeders = {step.summary.client_id for step in trace.steps if step.stored.keys() & inputs}
    for step in trace.apps_steps():
        assigned = {entry.topic for entry in step.summary.entries if step.summary.is_assignment}
        if assigned & inputs:
            fed = {
                topic for each in trace.steps if each.summary.client_id in feeders for topic in each.stored
            }
            inputs |= assigned & fed
    outputs -= inputs
    if not outputs:
        return trace
    newest = max(first_write[topic] for topic in outputs)
    ends = {topic for topic in outputs if first_read.get(topic, 0) > newest}

    def owner_of(step: Step) -> Owner:
        topics = {entry.topic for entry in step.summary.entries}
        is_an_end = topics and topics <= (inputs if step.summary.api == "Produce" else ends)
        return "test?" if is_an_end and step.is_apps and step.app_id is None else step.owner

    return trace.with_owners(owner_of)


def _left_alone(traces: list[Trace]) -> list[str]:
    found = [
        f"{'reads of' if step.summary.is_reply else 'writes to'} '{entry.topic}'"
        for trace in traces
        for step in trace.steps
        if step.owner == "test?" and (step.is_request("Produce") or step.is_reply(*DELIVERIES))
        for entry in step.summary.entries
    ]
    return list(dict.fromkeys(found))


def _is_in_doubt(traces: list[Trace]) -> bool:
    """Whether a topic's writer and its reader both count as the app's, with nothing to show it."""
    steps = [step for trace in traces for step in trace.apps_steps() if step.app_id is None]
    written = {topic for step in steps if step.is_request("Produce") for topic in step.totals}
    return any(step.is_reply(*DELIVERIES) and written & step.totals.keys() for step in steps)
