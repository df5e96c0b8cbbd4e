"""The names of event kinds and findings are public, so the manual lists each, and none that is gone."""

import re
from pathlib import Path

from mqhost.client import unknown_schemas
from mqhost.observe.events import EventKind
from mqhost.observe.findings.doctor import RULES
from mqhost.observe.findings.faults import fault_never_hit

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/dashboard.md").read_text(encoding="utf-8")


def test_the_manual_lists_every_finding():
    listed = re.findall(r"^\| `(\w+)` \|", MANUAL.partition("## doctor")[2], re.MULTILINE)
    assert sorted(listed) == sorted(
        [*(rule.__name__ for rule in (*RULES, fault_never_hit)), unknown_schemas.FINDING_NAME]
    )


def test_the_manual_lists_every_kind_of_event():
    table = MANUAL.partition("| About | Kinds |")[2].partition("## trace")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(EventKind)
