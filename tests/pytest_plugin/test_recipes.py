"""The manual's pages on testing, run as they are written. A block's first line names its file."""

import re

import pytest

from tests.support.projects import ROOT, outcomes, run_in

pytestmark = pytest.mark.processes

PAGES = ["testing.md", "any-language.md", "faults.md", "test-data.md", "cluster.md", "time.md"]
MANUAL = "".join((ROOT / "docs" / page).read_text() for page in PAGES)
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", MANUAL, re.S | re.M)


def name_of(block):
    return block.partition("\n")[0].removeprefix("# ")


@pytest.fixture
def project(tmp_path):
    for language, block in BLOCKS:
        if language != "diff":
            (tmp_path / ("customers.jsonl" if language == "jsonl" else name_of(block))).write_text(block)
    return tmp_path


def test_the_python_recipes_pass(project):
    seen, printed = outcomes(project)
    assert list(seen.values()) == ["PASSED"] * 8, printed


def test_the_ci_recipe_passes(project):
    _, step = re.findall(r"- run: (.*)", (project / "steps.yml").read_text())
    result = run_in(project, "sh", "-c", step)
    assert result.returncode == 0, result.stderr


def test_the_diffs_are_the_fixes_of_the_buggy_apps():
    diffs = [block for language, block in BLOCKS if language == "diff"]
    assert diffs
    for block in diffs:
        lines = block.splitlines(keepends=True)[1:]
        before, after = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        buggy, fixed = (ROOT / "examples/buggy_apps" / form / name_of(block) for form in ("buggy", "fixed"))
        assert buggy.read_text().replace(before, after) == fixed.read_text()
