import subprocess
import sys
from os import environ
from pathlib import Path

import pytest

from tests.simulation.run import simulate

pytestmark = pytest.mark.simulated


@pytest.mark.processes
def test_a_seed_replays_exactly_in_any_process():
    seeds = [3, 4, 5, 6]
    here = [simulate(seed) for seed in seeds]
    assert len({outcome.steps for outcome in here}) == len(seeds)
    program = f"from tests.simulation.run import simulate; print([simulate(s) for s in {seeds[::-1]}][::-1])"
    for hash_seed in ("1", "2"):
        there = subprocess.check_output(
            [sys.executable, "-c", program],
            cwd=Path(__file__).parents[2],
            env=environ | {"PYTHONHASHSEED": hash_seed},
            text=True,
        )
        assert there.strip() == repr(here)
