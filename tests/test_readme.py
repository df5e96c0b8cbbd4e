"""The README's examples run as they are written."""

import re

import pytest

from mqhost import Cluster
from tests.support.projects import ROOT, outcomes, run_in

README = (ROOT / "README.md").read_text()


@pytest.mark.processes
def test_the_commands_survive_a_killed_broker(tmp_path):
    commands = re.search(r"^source .venv/bin/activate\n(.*?)^```", README, re.S | re.M)[1]
    with Cluster(data_dir=tmp_path):
        result = run_in(tmp_path, "env", f"MQHOST_DATA_DIR={tmp_path}", "sh", "-ec", commands)
    assert result.returncode == 0, result.stderr
    assert "hello" in result.stdout.splitlines()


@pytest.mark.processes
def test_the_pytest_example_passes(tmp_path):
    (tmp_path / "test_it.py").write_text(re.search(r"^```python\n(.*?)^```", README, re.S | re.M)[1])
    seen, printed = outcomes(tmp_path)
    assert list(seen.values()) == ["PASSED"], printed
