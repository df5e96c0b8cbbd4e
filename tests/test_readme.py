"""The README's examples run as they are written, and every link in the manual leads somewhere."""

import re

import pytest

from mqhost import Cluster
from tests.support.projects import ROOT, outcomes, run_in

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_commands_survive_a_killed_broker(tmp_path):
    commands = re.search(r"^source .venv/bin/activate\n(.*?)^```", README, re.S | re.M)[1]
    with Cluster(data_dir=tmp_path):
        result = run_in(tmp_path, "env", f"MQHOST_DATA_DIR={tmp_path}", "sh", "-ec", commands)
    assert result.returncode == 0, result.stderr
    assert "hello" in result.stdout.splitlines()


def test_the_pytest_example_passes(tmp_path):
    (tmp_path / "test_it.py").write_text(re.search(r"^```python\n(.*?)^```", README, re.S | re.M)[1])
    seen, printed = outcomes(tmp_path)
    assert list(seen.values()) == ["PASSED"], printed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)
