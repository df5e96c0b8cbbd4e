"""The manual's pages on testing, run as they are written. A block's first line names its file."""

import re
import shutil

import pytest

from tests.support.projects import ROOT, outcomes, run_in

pytestmark = pytest.mark.processes

PAGES = ["testing.md", "any-language.md", "faults.md", "test-data.md", "cluster.md"]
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
    assert list(seen.values()) == ["PASSED"] * 7, printed


def test_the_ci_recipe_passes(project):
    _, step = re.findall(r"- run: (.*)", (project / "steps.yml").read_text())
    result = run_in(project, "sh", "-c", step)
    assert result.returncode == 0, result.stderr


def test_the_buggy_apps_fail_under_faults_until_they_are_fixed(tmp_path):
    shutil.copytree(ROOT / "examples/buggy_apps", tmp_path, dirs_exist_ok=True)
    seen, printed = outcomes(tmp_path)
    assert seen == {
        "test_an_order_is_charged_once": "PASSED",
        "test_an_order_is_charged_once_when_a_reply_is_lost": "FAILED",
        "test_an_order_is_shipped": "PASSED",
        "test_an_order_is_shipped_after_a_crash": "FAILED",
    }, printed
    assert "assert 2 == 1" in printed
    assert "assert [] == [b'42']" in printed

    for block in (block for language, block in BLOCKS if language == "diff"):
        lines = block.splitlines(keepends=True)[1:]
        before, after = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        app = tmp_path / name_of(block)
        app.write_text(app.read_text().replace(before, after))
    seen, printed = outcomes(tmp_path)
    assert list(seen.values()) == ["PASSED"] * 4, printed
