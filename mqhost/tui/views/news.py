"""Events and findings as lines, for the views that show them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from mqhost.observe.events import Event, EventKind, tone_of
from mqhost.observe.snapshot import Finding
from mqhost.text import clock_time
from mqhost.tui.lines import Line, dim, join, rule, shorten, text, wrap
from mqhost.tui.views.view import Scene

_MARKS = {
    "bad": ("✗", "bold red"),
    "warning": ("▼", "yellow"),
    "good": ("▲", "green"),
    "plain": ("•", "cyan"),
}
_FINDING_MARK = text(" ! ", "bold yellow")
_SUMMARIES = {
    EventKind.LEADER_CHANGED: "New leaders for {}",
    EventKind.ISR_SHRUNK: "The ISR shrank in {}",
    EventKind.ISR_EXPANDED: "The ISR grew in {}",
    EventKind.PARTITION_OFFLINE: "No leader for {}",
}
_MAX_UNMERGED_EVENTS = 3
_BURST_MS = 500
_SENTENCE_WIDTH = 62  # Of a typical event, not counting its topic or group name.


def is_shown(event: Event, scene: Scene) -> bool:
    """Events of internal topics are hidden by default, unless they are bad news."""
    return scene.shows_internal or event.topic not in scene.internal_topics or tone_of(event) == "bad"


def event_lead(event: Event) -> Line:
    return join(dim(f" {clock_time(event.time_ms)}"), " ", text(*_MARKS[tone_of(event)]), " ")


def _abridged(sentence: str, about: Event | Finding, width: int) -> str:
    """Shorten a long topic or group name, so that the rest of the sentence fits."""
    for name in filter(None, (about.topic, about.group)):
        sentence = sentence.replace(name, shorten(name, max(24, width - _SENTENCE_WIDTH)), 1)
    return sentence


def event_words(event: Event, width: int | None = None) -> Line:
    """Given a width, long names are shortened to suit it."""
    told = _abridged(event.text, event, width) if width else event.text
    is_about_broker = event.kind.startswith(("broker_", "controller_"))
    what = text(told + ("," if event.cause else ""), "bold" if is_about_broker else "")
    return what + dim(" because ") + text(event.cause) if event.cause else what


def events_pane(
    scene: Scene, width: int, height: int, about: Callable[[Event], bool] | None = None
) -> list[Line]:
    """The latest events that fit, oldest first. `about` chooses among them."""
    events = (event for event in reversed(scene.snapshot.events) if is_shown(event, scene))
    lines: list[Line] = []
    for event in _summarised(filter(about, events)):
        told = wrap(event_words(event, width), width, first=event_lead(event))[:3]
        if lines and len(lines) + len(told) >= height:
            break
        lines[:0] = told
    return [
        rule("Its events" if about else "Events", width),
        *(lines[: height - 1] or [dim(" Nothing has happened yet.")]),
    ]


def _summarised(events: Iterable[Event]) -> Iterator[Event]:
    """Newest first. Merge the events of many partitions, or they would hide the broker death behind them."""
    burst: dict[tuple[EventKind, str], list[Event]] = {}
    newest_ms = 0
    for event in events:
        if event.kind not in _SUMMARIES or newest_ms - event.time_ms > _BURST_MS:
            yield from _told(burst)
            burst = {}
        if event.kind in _SUMMARIES:
            newest_ms = newest_ms if burst else event.time_ms
            burst.setdefault((event.kind, event.cause), []).append(event)
        else:
            yield event
    yield from _told(burst)


def _told(burst: dict[tuple[EventKind, str], list[Event]]) -> Iterator[Event]:
    # Elections matter more than ISR changes, so they go at the bottom, where they stay in sight longest.
    for (kind, _), alike in sorted(burst.items(), key=lambda entry: entry[0][0].startswith("isr")):
        if len(alike) <= _MAX_UNMERGED_EVENTS:
            yield from alike
        else:
            topics = {event.topic for event in alike}
            where = alike[0].topic if len(topics) == 1 else f"{len(topics)} topics"
            number = len({(event.topic, event.partition) for event in alike})
            yield replace(alike[0], text=_SUMMARIES[kind].format(f"{number:,} partitions of {where}"))


def finding_lines(finding: Finding, width: int) -> list[Line]:
    lines = wrap(text(finding.summary, "bold"), width, first=_FINDING_MARK)
    lines += wrap(text(finding.evidence), width, first="   ")
    return lines + wrap(text(finding.fix), width, first=text("   Fix: ", "green"))


def finding_summaries(findings: Sequence[Finding], width: int, height: int) -> list[Line]:
    """Wrap the summaries if all then fit. Otherwise clip each to one line, which shows that it was cut."""
    summaries = [text(_abridged(finding.summary, finding, width)) for finding in findings[:height]]
    lines = [line for summary in summaries for line in wrap(summary, width, first=_FINDING_MARK)]
    return lines if len(lines) <= height else [_FINDING_MARK + summary for summary in summaries]
