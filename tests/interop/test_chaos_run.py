import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop.clients import go_programs


@pytest.mark.timeout(600)
def test_a_go_test_suite_passes_under_chaos(tmp_path):
    suite = [go_programs() / "chaos.test", "-test.timeout=2m"]
    command = [
        Path(sys.executable).with_name("mqhost"),
        "run",
        "--topic",
        "orders:3",
        "--chaos",
        "--",
        *suite,
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (result.returncode, result.stdout) == (0, "PASS\n"), result.stderr
    assert "broker" in result.stderr  # the failures, printed as they happened
