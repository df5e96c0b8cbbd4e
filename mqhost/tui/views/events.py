"""What happened and why, what looks like a mistake, and who is asking for what."""

from itertools import groupby

from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.observe.snapshot import RequestCounts
from mqhost.tui.figures import figure, size
from mqhost.tui.lines import ACCENT, Line, beside, block, dim, fit, join, rule, selected, text, width_of, wrap
from mqhost.tui.table import Column, Cursor, Scroll, Table
from mqhost.tui.views.news import event_lead, event_words, finding_lines, is_shown
from mqhost.tui.views.view import WIDE, Focus, Scene, View

_PANES = ("Events", "Findings", "Requests")
_TALL = 32  # With fewer rows, only one pane is shown at a time.


class EventsView(View):
    name = "Events"
    keys = (("←→", "pane"), ("↑↓", "move"), ("/", "filter"), ("a", "internal topics and clients"))

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self._pane = "Events"
        self._is_alone = False
        self._events_cursor = Cursor(follows=True)
        self._findings_scroll = Scroll()
        self._requests_cursor = Cursor()

    def press(self, key: str, scene: Scene) -> bool:
        if key in ("left", "right"):
            self._pane = _PANES[(_PANES.index(self._pane) + (1 if key == "right" else -1)) % len(_PANES)]
            return True
        movers = (self._events_cursor.press, self._findings_scroll.press, self._requests_cursor.press)
        return movers[_PANES.index(self._pane)](key)

    def draw(self, scene: Scene, width: int, height: int) -> list[Line]:
        self._is_alone = height < _TALL
        if self._is_alone:
            return (self._events, self._findings, self._requests)[_PANES.index(self._pane)](
                scene, width, height
            )
        if width >= WIDE:
            half = width // 2
            right = self._findings(scene, width - half - 2, height // 2)
            right += self._requests(scene, width - half - 2, height - len(right))
            return beside(self._events(scene, half, height), right, half)
        below = self._findings(scene, width, height // 3) + self._requests(scene, width, height // 3)
        return block(self._events(scene, width, height - len(below)), height - len(below)) + below

    def _rule(self, pane: str, scene: Scene, width: int, note: str) -> Line:
        findings = len(scene.snapshot.findings)
        titles = []
        for name in _PANES if self._is_alone else (pane,):
            style = f"bold underline {ACCENT}" if name == self._pane else "dim" if self._is_alone else "bold"
            titles.append(
                text(name, style)
                + (text(f" {findings}", "bold yellow") if name == "Findings" and findings else [])
            )
        return rule(join(*titles, gap=dim(" ─ ")), width, note)

    def _events(self, scene: Scene, width: int, height: int) -> list[Line]:
        events = [event for event in scene.snapshot.events if is_shown(event, scene)]
        if self.filter:
            events = [event for event in events if self.matches(f"{event.kind} {event}")]
        if not events:
            nothing = " No event matches." if self.filter else " Nothing has happened yet."
            return [self._rule("Events", scene, width, ""), dim(nothing)]
        cursor = self._events_cursor
        numbers = [event.number for event in events]
        cursor.place(numbers, height - 1)
        # The chosen event is told in full, over as many lines as it needs.
        chosen = events[cursor.index]
        lead = event_lead(chosen)
        told = wrap(
            event_words(chosen),
            width,
            first=selected(lead[:1]) + lead[1:] if self._pane == "Events" else lead,
        )[: height - 1]
        shown = [events[index] for index in cursor.place(numbers, height - len(told))]
        spare = height - len(told) - len(shown)
        lines: list[Line] = []
        for event in reversed(shown):  # Spare rows let the latest events wrap instead of being clipped.
            lead, words = event_lead(event), event_words(event, width)
            if event is chosen:
                lines[:0] = told
            elif spare and len(wrapped := wrap(words, width, first=lead)) - 1 <= spare:
                lines[:0] = wrapped
                spare -= len(wrapped) - 1
            else:
                lines.insert(0, fit(lead + words, width))
        return [self._rule("Events", scene, width, f"{chosen.kind}  {cursor.position()}"), *lines]

    def _findings(self, scene: Scene, width: int, height: int) -> list[Line]:
        findings = [each for each in scene.snapshot.findings if self.matches(f"{each.name} {each}")]
        lines = [line for finding in findings for line in ([], *finding_lines(finding, width))][1:]
        lines, note = self._findings_scroll.window(lines, height - 1)
        nothing = (
            " No finding matches."
            if scene.snapshot.findings
            else " No likely mistake in how clients use the cluster."
        )
        return [self._rule("Findings", scene, width, note), *(lines or [dim(nothing)])]

    def _requests(self, scene: Scene, width: int, height: int) -> list[Line]:
        requests = [
            each
            for each in _requests(scene)
            if self.matches(f"{each.client_id} {each.api} {each.last_error or ''}")
        ]
        if not requests:
            nothing = (
                " No requests to show."
                if scene.is_mqhost
                else " Kafka's protocol does not tell who asks what."
            )
            return [self._rule("Requests", scene, width, ""), dim(nothing)]
        longest_error = max(10, *(len(each.last_error or "") for each in requests))
        table = Table(
            width,
            Column("CLIENT", 12, most=min(40, max(width_of(each.client_id) for each in requests))),
            Column("API", 15, most=max(len(each.api) for each in requests)),
            Column("COUNT", 9, True),
            Column("MEAN MS", 8, True, spare=1),
            Column("SENT", 9, True, spare=2),
            Column("RECEIVED", 9, True, spare=3),
            Column("ERRORS", 6, True),
            Column("LAST ERROR", min(longest_error, width // 4), most=longest_error),
        )

        def row(index: int, chosen: bool) -> Line:
            each, stale = requests[index], scene.is_stale
            return table.row(
                each.client_id,
                each.api,
                figure(each.requests, stale),
                figure(f"{each.mean_latency_ms:,.1f}", stale),
                figure(size(each.request_bytes), stale),
                figure(size(each.response_bytes), stale),
                figure(each.errors, stale, "red"),
                text(each.last_error or "", "red"),
                chosen=chosen and self._pane == "Requests",
            )

        cursor = self._requests_cursor
        rows = cursor.rows([(each.client_id, each.api) for each in requests], height - 2, row)
        return [self._rule("Requests", scene, width, cursor.position()), table.heading(), *rows]


def _requests(scene: Scene) -> list[RequestCounts]:
    """By client, and for each its busiest API first."""
    shown = (
        r
        for r in scene.snapshot.requests
        if scene.shows_internal or not r.client_id.startswith(OWN_CLIENT_PREFIX)
    )
    return sorted(shown, key=lambda each: (each.client_id, -each.requests))


def client_summary(scene: Scene, width: int, height: int) -> list[Line]:
    """For the first screen: as many as fit of the busiest clients."""
    clients = [list(each) for _, each in groupby(_requests(scene), lambda each: each.client_id)]
    if not clients:
        return []
    busiest = sorted(clients, key=lambda apis: -apis[0].requests)[: max(1, height - 2)]
    table = Table(
        width,
        Column("CLIENT", 12, most=min(40, max(width_of(apis[0].client_id) for apis in busiest))),
        Column("MOSTLY", 22),
        Column("REQUESTS", 10, True),
        Column("SENT", 9, True),
        Column("RECEIVED", 9, True),
        Column("ERRORS", 6, True),
    )
    rows = (
        table.row(
            apis[0].client_id,
            apis[0].api,
            figure(sum(each.requests for each in apis), scene.is_stale),
            figure(size(sum(each.request_bytes for each in apis)), scene.is_stale),
            figure(size(sum(each.response_bytes for each in apis)), scene.is_stale),
            figure(sum(each.errors for each in apis), scene.is_stale),
        )
        for apis in clients
        if apis in busiest
    )
    return [rule(join(text("Clients ", "bold"), dim(f"{len(clients):,}")), width), table.heading(), *rows]
