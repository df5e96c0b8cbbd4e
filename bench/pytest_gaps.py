"""The time from one pytest test's last line to the next one's first, with the `kafka_cluster` fixture."""

import json
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from bench.results import Table

_SUITE = """
import json, pathlib, time
import pytest
from bench.everyday import small_test

spans = []

@pytest.mark.mqhost(topics=["orders:3"])
@pytest.mark.parametrize("number", range(40))
def test_small(kafka_cluster, number):
    started = time.perf_counter()
    small_test(kafka_cluster)
    spans.append((started, time.perf_counter()))

def teardown_module():
    pathlib.Path("spans.json").write_text(json.dumps(spans))
"""


def between_tests(repeats, with_kafka):
    table = Table("Under pytest")
    checkout = Path(__file__).parent.parent
    with tempfile.TemporaryDirectory() as project:
        Path(project, "test_suite.py").write_text(_SUITE)
        for _ in range(repeats):
            command = [sys.executable, "-m", "pytest", "-q", "-o", f"pythonpath={checkout}"]
            subprocess.run(command, cwd=project, check=True, capture_output=True)
            spans = json.loads(Path(project, "spans.json").read_text())
            gaps_ms = [(started - ended) * 1000 for (_, ended), (started, _) in pairwise(spans)]
            table.add("From one test's end to the next one's start, p50 in ms", "mqhost", median(gaps_ms))
    return [table]
