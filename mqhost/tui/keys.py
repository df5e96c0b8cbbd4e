"""Turning what a terminal sends into keys: a character, or a name such as `page_up`."""

import re


class Pasted(str):
    """Text that was pasted. It may go into a prompt, but is never taken for commands."""


_SEQUENCES = {
    "A": "up",
    "B": "down",
    "C": "right",
    "D": "left",
    "H": "home",
    "F": "end",
    "Z": "back_tab",
    "1~": "home",
    "7~": "home",
    "4~": "end",
    "8~": "end",
    "5~": "page_up",
    "6~": "page_down",
}
_CONTROLS = {
    "\r": "enter",
    "\n": "enter",
    "\t": "tab",
    "\x1b": "escape",
    "\x7f": "backspace",
    "\x08": "backspace",
    "\x15": "erase_line",
}
_KEY = re.compile(
    r"\x1b\[200~(?P<pasted>.*?)\x1b\[201~"
    r"|(?P<unfinished>\x1b\[200~.*|\x1b(?:\[[0-?]*|O)?)\Z"
    r"|\x1b[\[O](?P<sequence>[0-?]*[@-~])"
    r"|(?P<character>.)",
    re.DOTALL,
)


def split_keys(text: str) -> tuple[list[str], str]:
    """The keys in `text`, and the start of a sequence whose end has not come yet."""
    keys: list[str] = []
    for found in _KEY.finditer(text):
        if found["unfinished"]:
            return keys, found["unfinished"]
        if found["pasted"] is not None:
            keys.append(Pasted(found["pasted"]))
        elif name := _SEQUENCES.get(found["sequence"]) or _CONTROLS.get(found["character"]):
            keys.append(name)
        elif found["character"] and found["character"] >= " ":
            keys.append(found["character"])
    return keys, ""
