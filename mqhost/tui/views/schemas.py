"""The Schema Registry's subjects, with one version of the chosen subject laid out in full."""

import threading
import time
from collections.abc import Callable
from itertools import groupby

from mqhost.client.registry import Entry
from mqhost.errors import MqhostError
from mqhost.tui.lines import Line, beside, block, dim, rule, text, wrap
from mqhost.tui.payload import lay_out
from mqhost.tui.source import Source
from mqhost.tui.table import Scroll, Table
from mqhost.tui.views.view import WIDE, Focus, Scene, View

_REFRESH_SECONDS = 1.0


class SchemasView(View):
    name = "Schemas"
    keys = (("↑↓", "subject"), ("←→", "version"), ("⏎", "open"), ("/", "filter"))

    def __init__(self, focus: Focus, source: Source, wake: Callable[[], None]) -> None:
        super().__init__(focus)
        self._source = source
        self._wake = wake
        self._subjects: list[list[Entry]] | None = None  # The versions of each. Replaced, never changed.
        self._level = ("", "")  # A subject, and its compatibility level.
        self._problem = ""
        self._chosen = ""
        self._steps_back = 0  # From the chosen subject's latest version.
        self._opened: Scroll | None = None
        self._next_fetch_at = 0.0
        self._is_fetching = False

    def hide(self, *, for_good: bool = False) -> None:
        self._opened, self._next_fetch_at = None, 0.0

    def press(self, key: str, scene: Scene) -> bool:
        if key in ("left", "right"):
            self._steps_back = max(0, self._steps_back + (1 if key == "left" else -1))
        elif self._opened is None and key == "enter":
            self._opened = Scroll()
        elif self._opened is not None and key in ("enter", "escape"):
            self._opened = None
        else:
            return (self._opened or self.cursor).press(key)
        return True

    def draw(self, scene: Scene, width: int, height: int) -> list[Line]:
        if not self._is_fetching and time.monotonic() >= self._next_fetch_at:
            self._is_fetching = True
            threading.Thread(target=self._fetch, daemon=True).start()
        registry = scene.snapshot.schema_registry
        note = text(self._problem[:60], "red") if self._problem else dim(registry.url if registry else "")
        subjects = [each for each in self._subjects or () if self.matches(each[0].subject)]
        if not subjects:
            nothing = (
                "No subject matches." if self._subjects else "No schemas yet. Try `mqhost schema register`."
            )
            return [
                rule("Subjects", width, note),
                dim(f" {'Reading…' if self._subjects is None else nothing}"),
            ]
        list_width, list_height = (width // 2, height) if width >= WIDE else (width, height * 2 // 5)
        shown = self.cursor.place([each[0].subject for each in subjects], list_height - 2)
        versions = subjects[self.cursor.index]
        if versions[0].subject != self._chosen:
            self._chosen, self._steps_back = versions[0].subject, 0
        self._steps_back = min(self._steps_back, len(versions) - 1)
        entry = versions[-1 - self._steps_back]
        if self._opened is not None:
            return self._details(entry, width, height)
        listed = [
            rule("Subjects", list_width, note, detail=self.cursor.position()),
            *_table(subjects).draw(list_width, shown, self.cursor.index),
        ]
        if width >= WIDE:
            return beside(listed, self._details(entry, width - list_width - 2, height), list_width)
        listed = block(listed, min(list_height, len(listed)))
        return listed + self._details(entry, width, height - len(listed))

    def _details(self, entry: Entry, width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        for link in entry.schema.references:
            reference = text(f"{link.name}, in version {link.version} of {link.subject}")
            lines += wrap(reference, width, first=dim(" refers to "))
        lines += lay_out(entry.schema.text.encode(), width)
        title = f"Version {entry.version}, id {entry.id}"
        if self._opened is not None:
            lines, note = self._opened.window(lines, height - 1)
            return [rule(title, width, f"{note}  Esc goes back".strip(), focused=True), *lines]
        notes = [self._level[1]] if self._level[0] == entry.subject else []
        notes += ["⏎ shows all"] if len(lines) >= height else []
        return [rule(title, width, ", ".join(notes)), *lines[: height - 1]]

    def _fetch(self) -> None:
        """On a thread of its own, so that the screen never waits for the registry."""
        started_at, before = time.monotonic(), (self._subjects, self._level, self._problem)
        try:
            registry = self._source.registry()
            subjects = [
                list(each) for _, each in groupby(registry.entries(), key=lambda entry: entry.subject)
            ]
            if subject := self._chosen or (subjects[0][0].subject if subjects else ""):
                self._level = subject, registry.level(subject)
            self._subjects, self._problem = subjects, ""
        except MqhostError as error:
            self._problem = str(error)
        finally:
            # A registry with thousands of schemas spends at most a tenth of its time on us.
            now = time.monotonic()
            self._next_fetch_at = now + (
                1 if self._problem else max(_REFRESH_SECONDS, 10 * (now - started_at))
            )
            self._is_fetching = False
        if before != (self._subjects, self._level, self._problem):
            self._wake()


def _table(subjects: list[list[Entry]]) -> Table[list[Entry]]:
    table = Table(subjects)
    table.names("SUBJECT", 16, lambda versions: versions[0].subject, most=80)
    table.add("TYPE", 8, lambda versions: versions[-1].schema.schema_type)
    table.figures("VERSIONS", 8, len, spare=1)
    table.figures("LATEST", 6, lambda versions: versions[-1].version)
    table.figures("ID", 7, lambda versions: str(versions[-1].id))
    return table
