"""What happened and why, what looks like a mistake, and who is asking for what."""

from itertools import groupby

from mqhost.observe.snapshot import RequestCounts
from mqhost.tui.figures import size
from mqhost.tui.lines import ACCENT, Line, beside, block, dim, fit, join, rule, selected, text, wrap
from mqhost.tui.table import Cursor, Scroll, Table
from mqhost.tui.views.news import event_lead, event_words, finding_lines, is_shown
from mqhost.tui.views.view import WIDE, Focus, Scene, View, neighbour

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
            self._pane = neighbour(_PANES, self._pane, key)
            return True
        movers = (self._events_cursor.press, self._findings_scroll.press, self._requests_cursor.press)
        return movers[_PANES.index(self._pane)](key)

    def draw(self, scene: Scene, width: int, height: int) -> list[Line]:
        self._is_alone = height < _TALL
        if self._is_alone:
            draw = {"Events": self._events, "Findings": self._findings, "Requests": self._requests}[
                self._pane
            ]
            return draw(scene, width, height)
        if width >= WIDE:
            half = width // 2
            right = self._findings(scene, width - half - 2, height // 2)
            right += self._requests(scene, width - half - 2, height - len(right))
            return beside(self._events(scene, half, height), right, half)
        below = self._findings(scene, width, height // 3) + self._requests(scene, width, height // 3)
        return block(self._events(scene, width, height - len(below)), height - len(below)) + below

    def _rule(self, pane: str, scene: Scene, width: int, note: str) -> Line:
        titles = []
        for name in _PANES if self._is_alone else (pane,):
            style = f"bold underline {ACCENT}" if name == self._pane else "dim" if self._is_alone else "bold"
            titles.append(text(name, style))
            if name == "Findings" and scene.snapshot.findings:
                titles[-1] += text(f" {len(scene.snapshot.findings)}", "bold yellow")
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
        lead = selected(lead[:1]) + lead[1:] if self._pane == "Events" else lead
        told = wrap(event_words(chosen), width, first=lead)[: height - 1]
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
            r for r in _requests(scene) if self.matches(f"{r.client_id} {r.api} {r.last_error or ''}")
        ]
        if not requests:
            nothing = (
                " No requests to show."
                if scene.is_mqhost
                else " Kafka's protocol does not tell who asks what."
            )
            return [self._rule("Requests", scene, width, ""), dim(nothing)]
        longest = max(10, *(len(each.last_error or "") for each in requests))
        table = Table(requests, lambda r: scene.is_stale)
        table.names("CLIENT", 12, lambda r: r.client_id, most=40)
        table.names("API", 15, lambda r: r.api, most=40)
        table.figures("COUNT", 9, lambda r: r.requests)
        table.figures("MEAN MS", 8, lambda r: f"{r.mean_latency_ms:,.1f}", spare=1)
        table.figures("SENT", 9, lambda r: size(r.request_bytes), spare=2)
        table.figures("RECEIVED", 9, lambda r: size(r.response_bytes), spare=3)
        table.figures("ERRORS", 6, lambda r: r.errors, "red")
        table.add(
            "LAST ERROR", min(longest, width // 4), lambda r: text(r.last_error or "", "red"), most=longest
        )
        cursor = self._requests_cursor
        shown = cursor.place([(each.client_id, each.api) for each in requests], height - 2)
        rows = table.draw(width, shown, cursor.index if self._pane == "Requests" else None)
        return [self._rule("Requests", scene, width, cursor.position()), *rows]


def _requests(scene: Scene) -> list[RequestCounts]:
    """Sorted by client, with each client's busiest API first."""
    shown = (r for r in scene.snapshot.requests if scene.shows_client(r.client_id))
    return sorted(shown, key=lambda each: (each.client_id, -each.requests))


def client_summary(scene: Scene, width: int, height: int) -> list[Line]:
    """For the first screen: as many as fit of the busiest clients."""
    clients = [list(each) for _, each in groupby(_requests(scene), lambda each: each.client_id)]
    if not clients:
        return []
    busiest = sorted(clients, key=lambda apis: -apis[0].requests)[: max(1, height - 2)]
    table = Table([apis for apis in clients if apis in busiest], lambda apis: scene.is_stale)
    table.names("CLIENT", 12, lambda apis: apis[0].client_id, most=40)
    table.add("MOSTLY", 22, lambda apis: apis[0].api)
    table.figures("REQUESTS", 10, lambda apis: sum(each.requests for each in apis))
    table.figures("SENT", 9, lambda apis: size(sum(each.request_bytes for each in apis)))
    table.figures("RECEIVED", 9, lambda apis: size(sum(each.response_bytes for each in apis)))
    table.figures("ERRORS", 6, lambda apis: sum(each.errors for each in apis))
    return [rule("Clients", width, detail=f"{len(clients):,}"), *table.draw(width)]
