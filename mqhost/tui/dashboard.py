"""The frame around the views, and where each key goes. It touches no terminal."""

import threading
import time
from collections.abc import Callable, Hashable

from mqhost.bus.messages.supervisor import BrokerAction
from mqhost.errors import MqhostError
from mqhost.observe.snapshot import Snapshot
from mqhost.text import clock_time, counted, duration_text
from mqhost.tui.figures import Trends
from mqhost.tui.keys import Pasted
from mqhost.tui.lines import ACCENT, Line, block, dim, fit, hints, join, shorten, spread, text, width_of, wrap
from mqhost.tui.source import Source
from mqhost.tui.table import Scroll
from mqhost.tui.views.cluster import ClusterView
from mqhost.tui.views.events import EventsView
from mqhost.tui.views.groups import GroupsView
from mqhost.tui.views.help import help_lines
from mqhost.tui.views.records import RecordsView
from mqhost.tui.views.topic import TopicView
from mqhost.tui.views.view import Focus, Prompt, Scene, View, neighbour

_SMALLEST = (50, 14)
_VIEWS_WITHOUT_REGISTRY = 5
_MESSAGE_SECONDS = 4
_MOVES = ("up", "down", "page_up", "page_down")
_ALIASES = {"j": "down", "k": "up", "h": "left", "l": "right", "g": "home", "G": "end", " ": "page_down"}
# Capitals, so that no slip of a finger kills a broker.
_ACTIONS: dict[str, BrokerAction] = {"K": "kill", "X": "stop", "S": "start", "P": "pause", "I": "isolate"}
_UNDOING: dict[tuple[str, str], BrokerAction] = {("P", "paused"): "resume", ("I", "isolated"): "heal"}


class Dashboard:
    def __init__(self, source: Source, wake: Callable[[], None], *, owns_cluster: bool) -> None:
        self.keeps_cluster: bool | None = None  # None until the user quits.
        self._source = source
        self._wake = wake
        self._owns_cluster = owns_cluster
        self._focus = focus = Focus()
        self._views: list[View] = [
            ClusterView(focus),
            TopicView(focus),
            GroupsView(focus),
            RecordsView(focus, source, wake),
            EventsView(focus),
        ]
        self._view: View = self._views[0]
        self._trends = Trends()
        self._sampled_second = 0
        self._shows_internal = self._is_asking_to_stop = False
        self._help: Scroll | None = None
        self._prompt: Prompt | None = None
        self._message: tuple[Line, float] = ([], 0.0)  # With the time at which it disappears.
        self._size = (80, 24)
        self._undrawn_key: str | None = ""

    def close(self) -> None:
        self._view.hide(for_good=True)

    def _scene(self) -> Scene | None:
        snapshot, is_stale = self._source.snapshot, bool(self._source.problem())
        if snapshot is None:
            return None
        self._offer_schemas(snapshot.schema_registry is not None)
        return Scene(snapshot, self._trends, self._source.is_mqhost, is_stale, self._shows_internal)

    def _offer_schemas(self, has_registry: bool) -> None:
        """`mqhost up` can add a registry to a running cluster, and take it away."""
        if has_registry and len(self._views) == _VIEWS_WITHOUT_REGISTRY:
            from mqhost.tui.views.schemas import SchemasView

            self._views.append(SchemasView(self._focus, self._source, self._wake))
        elif (
            not has_registry
            and len(self._views) > _VIEWS_WITHOUT_REGISTRY
            and self._views.pop() is self._view
        ):
            self._show(self._views[0])

    # Drawing

    def draw(self, width: int, height: int) -> list[Line]:
        """Exactly `height` lines of exactly `width` columns."""
        self._size, self._undrawn_key = (width, height), None
        scene, problem = self._scene(), self._source.problem()
        if scene and (second := scene.now_ms // 1000) != self._sampled_second:
            self._sampled_second = second
            self._trends.add({} if scene.is_stale else _trending(scene.snapshot))
        if width < _SMALLEST[0] or height < _SMALLEST[1]:
            lines = wrap(text("The dashboard needs {} columns and {} rows.".format(*_SMALLEST)), width)
        else:
            lines = [self._header(scene, width)]
            if warning := _warning(scene, problem):
                lines.append(text(f" {warning}".ljust(width), "reverse yellow"))
            lines += self._body(scene, width, height - len(lines) - 1)
        return [fit(line, width) for line in (*block(lines, height - 1), self._footer(scene, width))]

    def _body(self, scene: Scene | None, width: int, height: int) -> list[Line]:
        if self._help is not None:
            return self._help.window(help_lines(self._view.name, width), height)[0]
        if scene is None or not scene.brokers:
            return [[], dim(" Waiting for the cluster…")]
        return self._view.draw(scene, width, height)

    def _header(self, scene: Scene | None, width: int) -> Line:
        status = _health(scene) if scene else []
        if scene and (ahead_ms := scene.snapshot.time_ahead_ms):
            status = join(text(f"time +{duration_text(ahead_ms)}", "bold yellow"), status, gap="  ")
        findings = len(scene.snapshot.findings) if scene else 0
        clock = dim(clock_time(time.time_ns() // 1_000_000))
        long_mark, mark = (
            text(f"! {each}", "bold yellow") if findings else []
            for each in (counted(findings, "finding"), findings)
        )
        name = text(" mqhost ", "bold")
        for left, right in (
            (name + self._tabs(names=True), (long_mark, status, clock)),
            (name + self._tabs(names=True), (long_mark, status)),
            (self._tabs(names=True), (long_mark, status)),
            (self._tabs(names=True), (mark, status)),
            (self._tabs(names=False), (mark, status)),
        ):
            ending = join(" ", join(*right, gap="  "), " ")
            if width_of(left) + width_of(ending) <= width:
                break
        return spread(left, ending, width)

    def _tabs(self, *, names: bool) -> Line:
        tabs = []
        for number, view in enumerate(self._views, 1):
            if view is self._view:
                tabs += text(f" {number} {view.name} ", f"bold reverse {ACCENT}")
            else:
                tabs += dim(f" {number} ") + text(f"{view.name} " if names else "")
        return tabs

    def _footer(self, scene: Scene | None, width: int) -> Line:
        message, ends_at = self._message
        message = message if time.monotonic() < ends_at else []
        if self._is_asking_to_stop:
            choices = (("s", "stop it"), ("l", "leave it running"), ("Esc", "stay"))
            return text(" And the cluster? ", "bold") + hints(choices, width)
        if prompt := self._prompt:
            typed = join(
                text(f" {prompt.label}: ", f"bold {ACCENT}"),
                shorten(prompt.typed, width // 2),
                text(" ", "reverse"),
            )
            return join(typed, " ", message or dim(f" {prompt.hint}"))
        if message:
            return message
        if self._help is not None:
            return hints((("↑↓", "scroll"), ("Esc", "back")), width)
        view = self._view
        keys = [
            self._relabelled(key, meaning, scene)
            for key, meaning in view.keys
            if self._source.is_mqhost or key not in _ACTIONS
        ]
        left: Line = []
        if view.filter:
            left = text(f" {view.filter_label}: {shorten(view.filter, width // 4)} ", "reverse")
            keys.insert(0, ("Esc", "clear"))
        right = hints((("?", "help"), ("q", "quit")), width)
        return spread(left + hints(keys, width - width_of(left) - width_of(right)), right, width)

    def _relabelled(self, key: str, meaning: str, scene: Scene | None) -> tuple[str, str]:
        broker = scene and scene.snapshot.broker(self._focus.broker or 0)
        return key, _UNDOING.get((key, broker.state), meaning) if broker else meaning

    # Keys

    def press(self, key: str) -> None:
        # Drawing moves the cursors, so draw between keys that were typed ahead. Repeats of one move, and
        # letters in a prompt, need no drawing in between.
        is_run = self._prompt is not None or (key == self._undrawn_key and _ALIASES.get(key, key) in _MOVES)
        if self._undrawn_key is not None and not is_run:
            self.draw(*self._size)
        self._undrawn_key = key
        if self._prompt is not None:
            self._type(self._prompt, key)
        elif isinstance(key, Pasted):
            return
        elif self._is_asking_to_stop:
            self.keeps_cluster = {"s": False, "l": True}.get(key)
            self._is_asking_to_stop = key == "q"
        elif self._help is not None:
            if not self._help.press(_ALIASES.get(key, key)):
                self._help = None
        else:
            self._message = ([], 0.0)
            self._command(_ALIASES.get(key, key))

    def _command(self, key: str) -> None:
        view, scene = self._view, self._scene()
        if scene and (outcome := view.press(key, scene)):
            self._prompt = outcome if isinstance(outcome, Prompt) else None
            return
        match key:
            case "1" | "2" | "3" | "4" | "5" | "6" if int(key) <= len(self._views):
                self._show(self._views[int(key) - 1])
            case "tab" | "back_tab":
                self._show(neighbour(self._views, view, key))
            case "enter" if view.opens:
                self._show(next(each for each in self._views if each.name == view.opens))
            case "/":
                self._prompt = Prompt(
                    view.filter_label,
                    view.set_filter,
                    "Enter keeps it, Esc clears it",
                    view.filter,
                    is_live=True,
                )
            case "escape" if view.filter:
                view.filter = ""
            case "escape":
                self._show(self._views[0])
            case "a":
                self._shows_internal = not self._shows_internal
                self._say(f"Internal topics and clients are {'shown' if self._shows_internal else 'hidden'}.")
            case "?":
                self._help = Scroll()
            case "q" if self._owns_cluster:
                self._is_asking_to_stop = True
            case "q":
                self.keeps_cluster = True
            case _ if (
                key in _ACTIONS and view is self._views[0] and scene and self._focus.broker in scene.brokers
            ):
                broker = scene.brokers[self._focus.broker]
                action = _UNDOING.get((key, broker.state), _ACTIONS[key])
                threading.Thread(target=self._act, args=(broker.id, action), daemon=True).start()

    def _show(self, view: View) -> None:
        if view is not self._view:
            self._view.hide()
            self._view = view

    def _type(self, prompt: Prompt, key: str) -> None:
        self._message = ([], 0.0)
        if isinstance(key, Pasted) or len(key) == 1:
            prompt.typed = (prompt.typed + key.strip("\r\n"))[:1000]
        elif key == "backspace":
            prompt.typed = prompt.typed[:-1]
        elif key in ("erase_line", "escape"):
            prompt.typed = ""
        is_named = not isinstance(key, Pasted)
        try:
            if prompt.is_live or (is_named and key == "enter"):
                prompt.accept(prompt.typed)
        except MqhostError as error:
            return self._say(str(error), "red")
        if is_named and key in ("enter", "escape"):
            self._prompt = None

    def _act(self, broker_id: int, action: BrokerAction) -> None:
        try:
            self._source.act(broker_id, action)
        except MqhostError as error:
            self._say(str(error), "red")
            self._wake()

    def _say(self, message: str, style: str = "") -> None:
        self._message = text(f" {message}", style), time.monotonic() + _MESSAGE_SECONDS


def _warning(scene: Scene | None, problem: str) -> str:
    if problem:
        return f"{problem} Figures are stale." if scene else problem
    if scene and scene.snapshot.controller.paused:
        return "The controller is paused: no elections or ISR changes until it resumes."
    return ""


def _health(scene: Scene) -> Line:
    """The cluster's most serious problem, or that it is healthy."""
    if scene.is_stale:
        return text("~ stale", "bold yellow")
    partitions = [partition for topic in scene.topics.values() for partition in topic.partitions]
    if offline := sum(partition.leader is None for partition in partitions):
        return text(f"✗ {offline:,} offline", "bold red")
    if away := [broker for broker in scene.brokers.values() if broker.state != "up"]:
        what = f"broker {away[0].id} {away[0].state}" if len(away) == 1 else f"{len(away)} brokers away"
        return text(f"▼ {what}", "bold yellow")
    if behind := sum(not partition.is_healthy for partition in scene.snapshot.partitions):
        return text(f"▼ {behind:,} under-replicated", "bold yellow")
    if unheard := sum(partition.stale for partition in partitions):
        return text(f"~ {unheard:,} stale", "bold yellow")
    return text("● healthy", "green")


def _trending(snapshot: Snapshot) -> dict[Hashable, float]:
    values: dict[Hashable, float] = {("lag", group.name): group.lag for group in snapshot.groups}
    for broker in snapshot.brokers:
        values["broker", broker.id] = broker.rates.records_in_per_second
    values[("cluster",)] = sum(broker.rates.records_in_per_second for broker in snapshot.brokers)
    for topic in snapshot.topics:
        values["records in", topic.name] = topic.rates.records_in_per_second
        values["bytes in", topic.name] = topic.rates.bytes_in_per_second
        values["bytes out", topic.name] = topic.rates.bytes_out_per_second
        for partition in topic.partitions:
            if partition.records_in_per_second:
                values["partition", topic.name, partition.partition] = partition.records_in_per_second
    return values
