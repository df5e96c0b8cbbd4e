import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.projects import outcomes

pytestmark = pytest.mark.processes

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name):
    result = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.mark.parametrize(
    ("name", "billed", "verdict"),
    [
        ("at_most_once", "0 1 2 3 5 6 7 8 9", "1 lost, 0 repeated"),
        ("at_least_once", "0 1 2 3 4 4 5 6 7 8 9", "0 lost, 1 repeated"),
        ("exactly_once", "0 1 2 3 4 5 6 7 8 9", "0 lost, 0 repeated"),
    ],
)
def test_a_crash_costs_what_the_guarantee_says(name, billed, verdict):
    assert run(name) == [f"billed: {billed}", f"10 orders: {verdict}"]


def test_each_way_to_choose_a_partition_spreads_a_customer_as_it_says():
    places = {"explicit": [], "keyed": [], "keyless": []}
    for line in run("partitioning"):
        places[line.partition(":")[0]].append(line.partition(" is in ")[2].split())
    assert places["explicit"] == [["2"]] * 4
    assert [len(partitions) for partitions in places["keyed"]] == [1] * 4
    assert len({partitions[0] for partitions in places["keyed"]}) > 1
    assert all(len(partitions) > 1 for partitions in places["keyless"])


def test_the_schema_change_is_caught_until_the_manuals_fix_is_made(tmp_path):
    shutil.copytree(EXAMPLES / "schema_change", tmp_path, dirs_exist_ok=True)
    seen, printed = outcomes(tmp_path)
    assert list(seen.values()) == ["PASSED", "FAILED"], printed
    assert re.search("READER_FIELD_MISSING_DEFAULT_VALUE.*currency", printed)

    manual = (EXAMPLES.parent / "docs/schema-registry.md").read_text()
    before, after = re.search(r"```diff\n-(.*)\n\+(.*)\n", manual).groups()
    schema = tmp_path / "order.avsc"
    schema.write_text(schema.read_text().replace(before, after))
    seen, printed = outcomes(tmp_path)
    assert list(seen.values()) == ["PASSED", "PASSED"], printed
