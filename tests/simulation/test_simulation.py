"""A few seeds, to notice soon that something is badly wrong. `make simulate` runs thousands."""

import pytest

from tests.simulation.run import simulate

pytestmark = pytest.mark.simulated


@pytest.mark.parametrize("seed", range(4))
def test_nothing_is_lost_and_the_cluster_heals(seed):
    outcome = simulate(seed)
    assert not outcome.failure, str(outcome)
    assert outcome.committed_records > 0
