"""The Go kit has every method and fault of `mqhost control`, with every parameter."""

import re

import pytest

from tests.kits.offered import missing, offered
from tests.support.projects import ROOT

pytestmark = pytest.mark.processes
SOURCE = "".join(path.read_text() for path in (ROOT / "kits/go").glob("*.go") if "_test" not in path.name)
FUNCTIONS = re.findall(r"^func [^\n]*\{\n.*?^\}", SOURCE, re.MULTILINE | re.DOTALL)
STRUCTS = dict(re.findall(r"^type (\w+) struct \{\n(.*?)^\}", SOURCE, re.MULTILINE | re.DOTALL))


def sent_by(call):
    """The quoted names in the functions that match, and in the structs that those take."""
    texts = []
    for function in filter(re.compile(call).search, FUNCTIONS):
        taken = function.partition("\n")[0].rpartition(")")[0]
        texts += [function, *(STRUCTS.get(word, "") for word in re.findall(r"\w+", taken))]
        texts += ['"timeout"'] * ("wait[" in function)
    return set(re.findall(r'"(\w+)', " ".join(texts)))


def test_every_method_is_there():
    gaps = missing(
        "methods", lambda name: sent_by(rf'(\.do\(|\]\([\w., ]+|\.call\(ctx, )"{re.escape(name)}"')
    )
    other_units = {f"advance_time({unit})" for unit in offered("methods")["advance_time"] - {"milliseconds"}}
    # A time.Duration stands for every unit, and each fault's type sends its own name.
    assert gaps == other_units | {"inject(fault)"}


def test_every_fault_is_there():
    assert not missing("faults", lambda name: sent_by(f'"fault": "{name}"'))
