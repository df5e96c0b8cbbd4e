"""The Node kit has every method and fault of `mqhost control`, and its types have every parameter."""

import re

import pytest

from tests.kits.offered import missing
from tests.support.projects import ROOT

pytestmark = pytest.mark.processes
LIBRARY = ROOT / "kits/node/lib"
CODE = "".join(path.read_text() for path in LIBRARY.glob("*.cjs"))
TYPES = re.sub(r"/\*\*.*?\*/", "", (LIBRARY / "api.d.cts").read_text(), flags=re.DOTALL)
DECLARED = dict(
    re.findall(r"^export (?:interface|type) (\w+)(.*?)(?=^export|\Z)", TYPES, re.MULTILINE | re.DOTALL)
)


def names_in(interface, member):
    """In a member's declaration and in the option types that it takes, spelled as `control` does."""
    found = re.search(
        rf'^  (?:readonly )?"?{member}"?[(:<].*?;\n(?=\n|  [\w"]|\}})', DECLARED[interface], re.M | re.S
    )
    text = found[0].partition("): Promise")[0] if found else ""
    text += " ".join(DECLARED.get(word, "") for word in re.findall(r"\w+", text))
    words = re.findall(r"\w+", text.replace("timeoutMs", "timeout"))
    return {re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", word) for word in words}


def names_for(method):
    handle, _, name = method.rpartition(".")
    typed = names_in(handle.title() or "Cluster", re.sub("_(.)", lambda after: after[1].upper(), name))
    if method in (
        "bootstrap_servers",
        "schema_registry_url",
        "oauth_token_url",
    ):  # `begin_test` gives them, so they need no await.
        return typed
    calls = re.findall(rf'\("{re.escape(method)}"(.*)', CODE)
    is_public = not method.endswith("_test")
    if not calls or (is_public and not typed):
        return set()
    return {method} | typed | set(re.findall(r"\w+", " ".join(calls)))


def test_every_method_is_there():
    assert not missing("methods", names_for)


def test_every_fault_is_there():
    assert not missing("faults", lambda name: names_in("Faults", name))
