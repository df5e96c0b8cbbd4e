"""What the brokers saw between two resets of one run, with running counts of records."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from mqhost.bus.messages.gate import Entry, Summary

# "test": known to be the test's own. "test?": taken for it, by where it was made or which process has it.
Owner = Literal["app", "test?", "test"]
COMMITS = ("OffsetCommit", "TxnOffsetCommit")
ACKNOWLEDGEMENT = "ShareAcknowledge"  # A share group's commit, even if it travels in a ShareFetch.
DELIVERIES = ("Fetch", "ShareFetch")


@dataclass(eq=False)
class Step:
    """One request or reply at the gate."""

    summary: Summary
    at_seconds: float
    owner: Owner = "app"
    app_id: int | None = None  # Of the app's process that sent it, if mqhost runs that process.
    # For each topic or group that the step moves on, the count once it has.
    totals: dict[str, int] = field(default_factory=dict)  # Of what the app wrote, got or committed.
    stored: dict[str, int] = field(default_factory=dict)  # Of what anybody wrote.

    @property
    def is_apps(self) -> bool:
        return self.owner == "app"

    @property
    def client(self) -> str:
        """As a story names it."""
        software = f" ({self.summary.software})" if self.summary.software else ""
        return f"Client '{self.summary.client_id}'{software}"

    def is_request(self, *apis: str) -> bool:
        return not self.summary.is_reply and self.summary.api in apis

    def is_reply(self, *apis: str) -> bool:
        return self.summary.is_reply and self.summary.api in apis

    def entries(self, topic: str) -> list[Entry]:
        return [entry for entry in self.summary.entries if entry.topic == topic]


def count_of(entry: Entry) -> int:
    """How many records a Fetch reply brings of one partition."""
    return sum(end - start for start, end in entry.spans)


class Trace:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.topics: list[str] = []  # In order of first appearance, as are the groups.
        self.groups: list[str] = []
        self.written: Counter[str] = Counter()
        self.stored: Counter[str] = Counter()
        self.delivered: Counter[str] = Counter()
        self.acquired: Counter[str] = Counter()  # As `delivered`, for share groups.
        self._acknowledged: Counter[str] = Counter()  # By group.
        self.assignments: dict[tuple[str, str], Step] = {}  # The app's members, by group and member id.
        self._committed: defaultdict[str, dict[tuple[str, int], int]] = defaultdict(dict)
        self._in_transaction: defaultdict[str, set[str]] = defaultdict(set)

    @property
    def has_moved_records(self) -> bool:
        """Whether the app has written or read any."""
        return bool(self.written or self.delivered or self.acquired)

    def with_owners(self, owner_of: Callable[[Step], Owner]) -> "Trace":
        trace = Trace()
        for step in self.steps:
            trace.add(Step(step.summary, step.at_seconds, owner_of(step), step.app_id))
        return trace

    def notice_names(self, summary: Summary) -> None:
        if summary.api in ("Produce", *DELIVERIES):
            for entry in summary.entries:
                if entry.topic not in self.topics:
                    self.topics.append(entry.topic)
        if summary.api in (*COMMITS, ACKNOWLEDGEMENT) and summary.group not in self.groups:
            self.groups.append(summary.group)

    def add(self, step: Step) -> None:
        summary = step.summary
        self.steps.append(step)
        self.notice_names(summary)
        if step.is_request("Produce"):
            step.stored = _add_up(self.stored, ((each.topic, each.count) for each in summary.entries))
        if not step.is_apps:
            return
        if step.is_request("Produce"):
            step.totals = _add_up(self.written, ((each.topic, each.count) for each in summary.entries))
            if summary.transactional_id:
                self._in_transaction[summary.transactional_id].update(step.totals)
        elif step.is_reply("Fetch"):
            step.totals = _add_up(self.delivered, ((each.topic, count_of(each)) for each in summary.entries))
        elif step.is_reply("ShareFetch"):
            step.totals = _add_up(self.acquired, ((each.topic, count_of(each)) for each in summary.entries))
        elif step.is_request(ACKNOWLEDGEMENT):
            step.totals = _add_up(self._acknowledged, ((summary.group, e.count) for e in summary.entries))
        elif step.is_request("EndTxn"):
            topics = self._in_transaction.pop(summary.transactional_id, ())
            step.totals = {topic: self.written[topic] for topic in sorted(topics)}
        elif step.is_request(*COMMITS):
            committed = self._committed[summary.group]
            if moved := _moved(committed, summary.entries):
                step.totals = {summary.group: sum((committed | moved).values())}
        elif step.is_reply(*COMMITS):
            committed = self._committed[summary.group]
            committed |= _moved(committed, [entry for entry in summary.entries if not entry.error])
        elif summary.is_assignment:
            self.assignments[summary.group, summary.member] = step

    def apps_steps(self) -> list[Step]:
        return [step for step in self.steps if step.is_apps]

    def readers(self, step: Step, topic: str) -> list[tuple[str, str]]:
        """The groups and members on whose behalf a Fetch may be, since it names neither."""
        fetched = {entry.partition for entry in step.entries(topic)}
        return [
            key
            for key, assigned in self.assignments.items()
            if (assigned.summary.client_id, assigned.app_id) == (step.summary.client_id, step.app_id)
            and any(entry.partition in fetched for entry in assigned.entries(topic))
        ]

    def appended(self, topic: str) -> int:
        """How many of the app's records reached the topic. A retry that is known gets its first offsets."""
        batches = {
            (entry.partition, entry.offset, entry.digest): entry.count
            for step in self.apps_steps()
            if step.is_reply("Produce")
            for entry in step.entries(topic)
            if entry.offset >= 0
        }
        return sum(batches.values())


def _moved(committed: dict[tuple[str, int], int], entries: list[Entry]) -> dict[tuple[str, int], int]:
    offsets = {(entry.topic, entry.partition): entry.offset for entry in entries}
    return {key: offset for key, offset in offsets.items() if offset > committed.get(key, 0)}


def _add_up(totals: Counter[str], counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    moved = {}
    for name, count in counts:
        if count:
            totals[name] += count
            moved[name] = totals[name]
    return moved
