"""The Java kit has every method, parameter and fault of `mqhost control`."""

import json
import re
import subprocess
import sys

import pytest

from tools.java_kit import KIT

pytestmark = pytest.mark.processes
SOURCES = {file.stem: file.read_text() for file in (KIT / "src/main/java/mqhost").glob("*.java")}

LEFT_OUT = {
    "methods": "It is for writers of kits.",
    "client_config": "It has librdkafka's names. client_settings has Java's.",
    "schema_registry_config": "The same.",
    "add_partitions(count)": "Java's admin client takes the total, and so does the kit.",
    "reset(force)": "A kit's cluster holds no data of earlier runs.",
    "advance_time(force)": "The same.",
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


@pytest.fixture(scope="module")
def offered():
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "methods"})
    reply = subprocess.check_output(
        [sys.executable, "-m", "mqhost", "control", "-n", "1"], input=request.encode()
    )
    return json.loads(reply)["result"]


def missing(offered):
    source = "".join(SOURCES.values()).replace("self()", 'Parameters.of("id", id)')
    found = set()
    for group, caller in (("methods", "call"), ("faults", "named")):
        for name, described in offered[group].items():
            statements = "".join(re.findall(rf'{caller}\(\s*"{re.escape(name)}"[^;]*;', source))
            if not statements:
                found.add(name)
                continue
            statements += SOURCES[BUILDERS[name]] if name in BUILDERS else ""
            if group == "faults":
                statements += filters_of(name)
            names = [parameter["name"] for parameter in described["parameters"]]
            found |= {f"{name}({each})" for each in names if f'"{each}"' not in statements}
    return found


def filters_of(fault):
    """The statements by which the fault's class makes a narrower copy of itself."""
    source = SOURCES["Fault"] + SOURCES["RequestFault"]
    (kind,) = re.findall(rf'new (\w+)\(\s*named\("{fault}"', source)
    return "".join(re.findall(rf"new {kind}\(parameters\(\)[^;]*;", source))


def test_nothing_is_missing_but_what_is_left_out_for_a_reason(offered):
    assert missing(offered) == LEFT_OUT.keys()


def test_a_new_method_parameter_or_fault_would_be_noticed(offered):
    new = {"parameters": [{"name": "group"}]}
    more = {
        "methods": offered["methods"] | {"broker.melt": new, "broker.kill": new},
        "faults": offered["faults"] | {"flood": new, "small-fetches": new},
    }
    assert missing(more) - missing(offered) == {
        "broker.melt",
        "broker.kill(group)",
        "flood",
        "small-fetches(group)",
    }
