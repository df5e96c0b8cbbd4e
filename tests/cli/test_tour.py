"""docs/tour.md, command by command, with the output that it promises."""

import re
import time
from pathlib import Path

import pytest

from tests.support.commands import Mqhost

pytestmark = pytest.mark.processes

TOUR = Path(__file__).parents[2] / "docs/tour.md"
# These only look, and are repeated until the cluster has got as far as a reader would find it.
LOOKS = ("events", "topic describe", "consume")


def steps():
    for block in re.findall(r"```console\n(.*?)```", TOUR.read_text(encoding="utf-8"), re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            line, _, shown = step.partition("\n")
            yield line, shown


def check(line, shown):
    piped, command = re.fullmatch(r"(?:echo (\w+) \| )?mqhost (.*)", line).groups()
    promised = re.compile(".*".join(map(re.escape, shown.split("…"))), re.DOTALL)
    deadline = time.monotonic() + 30 * command.startswith(LOOKS)
    while True:
        status, out, err = Mqhost().attempt(command, stdin=f"{piped}\n".encode() if piped else b"")
        if promised.fullmatch(printed := out.decode() + err) and status == shown.startswith("mqhost: "):
            return
        assert time.monotonic() < deadline, (
            f"$ {line}\n{printed}\nended with {status}. The tour has:\n{shown}"
        )
        time.sleep(0.05)


def test_the_tour_goes_as_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (export, _), *commands, (unset, _) = steps()
    name, value = export.removeprefix("export ").split("=")
    assert unset == f"unset {name}"
    monkeypatch.setenv(name, value)
    try:
        for line, shown in commands:
            check(line, shown)
    finally:
        Mqhost().attempt("down")
    assert list(tmp_path.iterdir()) == []
