"""Runs a program on a terminal that exists only in memory, to type at it and read its screen."""

import os
import pty
import select
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import pyte

KEYS = {"up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D", "end": "\x1b[F", "enter": "\r"}

# As a login does: make the terminal the program's own, so that Ctrl-C and resizes reach it as signals.
_LOG_IN = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


class _Screen(pyte.Screen):
    def select_graphic_rendition(self, *attributes: int) -> None:
        """pyte has no faint text, so keep it as italics, which the dashboard does not use."""
        super().select_graphic_rendition(*(3 if each == 2 else each for each in attributes))


class VirtualTerminal:
    def __init__(
        self,
        command: Sequence[object],
        size: tuple[int, int] = (120, 40),
        environment: Mapping[str, str] = {},
    ) -> None:
        self.screen = _Screen(*size)
        self.output = bytearray()
        self._stream = pyte.ByteStream(self.screen)
        self._ours, self._theirs = pty.openpty()
        self.resize(*size)
        self.first_modes = self.modes()
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-c", _LOG_IN, *map(str, command)],
            stdin=self._theirs,
            env={**inherited, "TERM": "xterm-256color", "PYTHONUTF8": "1", **environment},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        os.close(self._ours)
        os.close(self._theirs)
        self.process.wait()

    @property
    def lines(self) -> list[str]:
        rows = (self.screen.buffer[row] for row in range(self.screen.lines))
        return ["".join(row[column].data for column in range(self.screen.columns)).rstrip() for row in rows]

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def modes(self) -> list[object]:
        return termios.tcgetattr(self._ours)

    def resize(self, columns: int, rows: int) -> None:
        self.screen.resize(rows, columns)
        self.screen.erase_in_display(2)
        termios.tcsetwinsize(self._ours, (rows, columns))

    def press(self, *keys: str) -> None:
        """Each is a name from `KEYS`, or text to type."""
        os.write(self._ours, "".join(KEYS.get(key, key) for key in keys).encode())

    def read(self, timeout_seconds: float) -> bool:
        """Take in what the program has written, waiting this long for the first of it."""
        before = len(self.output)
        while select.select([self._ours], [], [], timeout_seconds)[0]:
            self.output += (data := os.read(self._ours, 65536))
            self._stream.feed(data)
            timeout_seconds = 0
        return len(self.output) > before

    def wait_until(
        self, condition: Callable[[], object], wanted: str = "", timeout_seconds: float = 30
    ) -> None:
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"Waited for {wanted or 'a condition'}, but the screen shows:\n{self.text}"
                )
            self.read(0.05)

    def wait_for(self, *phrases: str, without: Sequence[str] = ()) -> None:
        def is_shown() -> bool:
            text = self.text
            return all(phrase in text for phrase in phrases) and not any(phrase in text for phrase in without)

        self.wait_until(is_shown, f"{phrases} without {without}")

    def wait_for_exit(self) -> int:
        self.wait_until(lambda: self.process.poll() is not None, "the program to end")
        self.read(0)
        return self.process.returncode
