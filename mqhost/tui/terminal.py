"""The screen and the keyboard. Their modes are restored however the program ends or is suspended."""

import codecs
import os
import select
import signal
import socket
import sys
import termios
import tty
from contextlib import ExitStack, suppress
from typing import Self

from rich.console import Console
from rich.control import Control
from rich.segment import Segments

from mqhost.tui.keys import split_keys
from mqhost.tui.lines import Line

# The alternate screen, no cursor, bracketed paste, and no line wrapping: if the terminal draws a character
# wider than we expect, only that line is spoilt.
_TAKE_OVER = b"\x1b[?1049h\x1b[?25l\x1b[?2004h\x1b[?7l"
_HAND_BACK = b"\x1b[0m\x1b[?7h\x1b[?2004l\x1b[?25h\x1b[?1049l"
_ESCAPE_WAIT_SECONDS = 0.04  # An escape that nothing follows within this time is the Escape key.


class Terminal:
    def __init__(self) -> None:
        self._console = Console(force_terminal=True)
        self._input, self._output = sys.stdin.fileno(), sys.stdout.fileno()
        self._decode = codecs.getincrementaldecoder(sys.stdin.encoding)("replace").decode
        self._unfinished = ""
        self._painted: list[Line] = []
        self._is_disturbed = self._is_suspending = False
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._woken, self._waker = map(cleanup.enter_context, socket.socketpair())
            self._waker.setblocking(False)
            # A signal may land on any thread. This makes it end the main thread's wait.
            cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._waker.fileno()))
            handlers = dict.fromkeys((signal.SIGWINCH, signal.SIGCONT, signal.SIGTSTP), self._on_signal)
            endings = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
            for number, handler in (handlers | dict.fromkeys(endings, _interrupt)).items():
                cleanup.callback(signal.signal, number, signal.signal(number, handler))
            self._modes = termios.tcgetattr(self._input)
            cleanup.callback(self._hand_back)
            self._take_over()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def wake(self) -> None:
        """End `read_keys` early. Any thread may call this."""
        with suppress(OSError):  # It is awake already, or closed.
            self._waker.send(b"\0")

    def size(self) -> tuple[int, int]:
        columns, rows = os.get_terminal_size(self._output)
        return columns or 80, rows or 24

    def paint(self, lines: list[Line]) -> None:
        """Send only the lines that changed."""
        segments = []
        for row, line in enumerate(lines):
            if row >= len(self._painted) or line != self._painted[row]:
                segments += [Control.move_to(0, row).segment, *line]
        self._painted = lines
        with self._console.capture() as capture:
            self._console.print(Segments(segments), crop=False, end="")
        self._write(capture.get().encode(self._console.encoding, "replace"))

    def read_keys(self, timeout_seconds: float) -> list[str]:
        """Wait for keys, a signal, `wake` or the timeout."""
        is_escaping = self._unfinished == "\x1b"
        wait_seconds = _ESCAPE_WAIT_SECONDS if is_escaping else timeout_seconds
        ready, _, _ = select.select([self._input, self._woken], [], [], wait_seconds)
        if self._woken in ready:
            self._woken.recv(4096)
        self._follow_signals()
        if self._input in ready and select.select([self._input], [], [], 0)[0]:
            if not (data := os.read(self._input, 4096)):
                raise KeyboardInterrupt  # The terminal was closed.
            keys, self._unfinished = split_keys(self._unfinished + self._decode(data))
            return keys
        if not ready:
            self._unfinished = ""
        return ["escape"] if is_escaping and not ready else []

    def _on_signal(self, number: int, frame: object) -> None:
        self._is_disturbed = True
        self._is_suspending |= number == signal.SIGTSTP

    def _follow_signals(self) -> None:
        if self._is_suspending:
            self._is_suspending = False
            self._hand_back()
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, self._on_signal)
        if self._is_disturbed:
            self._is_disturbed = False
            self._take_over()

    def _take_over(self) -> None:
        tty.setcbreak(self._input, termios.TCSANOW)
        self._write(_TAKE_OVER)
        self._painted = []

    def _hand_back(self) -> None:
        with suppress(OSError, termios.error):  # A terminal that was closed needs nothing.
            termios.tcsetattr(self._input, termios.TCSAFLUSH, self._modes)
            self._write(_HAND_BACK)

    def _write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._output, data) :]


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt
