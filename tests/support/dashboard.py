"""`mqhost top` on a virtual terminal, and checks of what it leaves there."""

import codecs
from contextlib import contextmanager

from tests.support.commands import COMMAND
from tools.virtual_terminal import VirtualTerminal

# Markup, a colour, a new window title, a cleared screen and a change of direction.
HOSTILE = "[b]x[/]\x1b[45m\x1b]0;t\x07\x1b[2J\u202e"
SPELT_OUT = r"[b]x[/]\x1b[45m\x1b]0;t\x07\x1b[2J\u202e"


@contextmanager
def top(cluster, size=(120, 40), **environment):
    with VirtualTerminal([*COMMAND, "top", "--data-dir", cluster.data_dir], size, environment) as terminal:
        terminal.wait_for("Brokers", "q quit")
        yield terminal


def line_with(terminal, phrase):
    return next((line for line in terminal.lines if phrase in line), "")


def assert_nothing_acted_on(output):
    for sequence in (b"\x1b[45m", b"\x1b]0;", b"\x07", b"\x1b[2J", "\u202e".encode()):
        assert sequence not in output
    # Invalid UTF-8 would raise. The last read may have stopped within a character.
    codecs.getincrementaldecoder("utf-8")().decode(bytes(output))


def assert_restored(terminal):
    assert terminal.modes() == terminal.first_modes
    for taken, given_back in (("1049h", "1049l"), ("25l", "25h"), ("2004h", "2004l"), ("7l", "7h")):
        last_taken, last_given = (
            terminal.output.rfind(f"\x1b[?{mode}".encode()) for mode in (taken, given_back)
        )
        assert 0 <= last_taken < last_given
