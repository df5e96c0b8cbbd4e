"""The Java kit has every method, parameter and fault of `mqhost control`."""

import re

import pytest

from tests.kits.offered import missing
from tools.java_kit import KIT

pytestmark = pytest.mark.processes
SOURCES = {file.stem: file.read_text() for file in (KIT / "src/main/java/mqhost").glob("*.java")}
SOURCE = "".join(SOURCES.values()).replace("self()", 'Parameters.of("id", id)')

LEFT_OUT = {
    "client_config": "It has librdkafka's names. client_settings has Java's.",
    "schema_registry_config": "The same.",
    "add_partitions(count)": "Java's admin client takes the total, and so does the kit.",
    **{
        f"advance_time({unit})": "A Duration is sent as milliseconds."
        for unit in ("duration", "weeks", "days", "hours", "minutes", "seconds", "microseconds")
    },
}
# Where a call's parameters are put together, if not in the statement that makes the call.
BUILDERS = {
    **dict.fromkeys(("produce", "produce_many"), "NewRecord"),
    **dict.fromkeys(("create_acls", "delete_acls"), "Acl"),
    **dict.fromkeys(("set_quota", "delete_quota"), "Quota"),
    "inject": "Fault",
}


def words_for_method(name):
    statements = "".join(re.findall(rf'call\(\s*"{re.escape(name)}"[^;]*;', SOURCE))
    return literals(statements and statements + SOURCES.get(BUILDERS.get(name), ""))


def words_for_fault(name):
    """Those of its factory, and of the filters by which its class makes a narrower copy of itself."""
    words = set()
    for factory, kind in re.findall(rf'(new (\w+)\(\s*named\("{name}"[^;]*;)', SOURCE):
        words |= literals(factory + "".join(re.findall(rf"new {kind}\(parameters\(\)[^;]*;", SOURCE)))
    return words


def literals(code):
    return set(re.findall(r'"([\w.-]+)"', code))


def test_the_kit_has_every_method_but_those_left_out_for_a_reason():
    assert missing("methods", words_for_method) == LEFT_OUT.keys()


def test_the_kit_has_every_fault():
    assert missing("faults", words_for_fault) == set()


def test_a_name_counts_only_for_its_own_method_or_fault():
    assert words_for_method("broker.kill") == {"broker.kill", "id", "lose_unflushed"}
    assert words_for_fault("small-fetches") == {"small-fetches", "client_id", "topic"}
    assert not words_for_method("broker.melt") | words_for_fault("flood")
