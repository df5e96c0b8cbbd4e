"""The README's examples run as they are written."""

import re
import shlex

import pytest

from mqhost import Cluster
from tests.support.projects import PYTEST, ROOT, outcomes, run_in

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


@pytest.mark.processes
@pytest.mark.slow
def test_the_report_is_what_the_explorer_prints():
    def without_seconds_and_versions(text):
        return re.sub(r"in \d+ s|\d+\.\d+\.\d+", "", text)

    arguments, shown = re.search(r"^```console\n\$ pytest (.*?)\n(.*?)^```", README, re.S | re.M).groups()
    result = run_in(ROOT / "examples/buggy_apps", *PYTEST, *shlex.split(arguments))
    assert without_seconds_and_versions(shown) in without_seconds_and_versions(result.stdout)
