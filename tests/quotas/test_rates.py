import random

import pytest

from mqhost.bus.messages.controller import ChargeMutations
from mqhost.quotas.mutations import MutationAccounts
from mqhost.quotas.rates import SampledRate, Window

WINDOW = Window(11, 1000)


def test_a_new_client_has_ten_seconds_of_its_quota_at_once():
    rate = SampledRate(WINDOW)
    assert rate.record(10_000, 1000, now_ms=0) == 0
    assert rate.record(5000, 1000, now_ms=0) == 5000
    rate.refund(5000)
    assert rate.record(0, 1000, now_ms=0) == 0


def test_usage_is_forgotten_once_it_has_left_the_window():
    rate = SampledRate(WINDOW)
    rate.record(50_000, 1000, now_ms=0)
    assert rate.record(0, 1000, now_ms=10_999) == 39_001
    assert rate.record(0, 1000, now_ms=11_000) == 0


def test_a_throttle_time_fits_its_field():
    assert SampledRate(WINDOW).record(1e9, 5e-324, now_ms=0) == 2**31 - 1


@pytest.mark.parametrize("seed", range(5))
def test_a_greedy_client_that_waits_as_told_gets_its_quota(seed):
    chance, rate, now_ms, sent = random.Random(seed), SampledRate(WINDOW), 0, 0
    while now_ms < 600_000:
        sent += (size := chance.randint(1, 500))
        now_ms += max(1, rate.record(size, 1000, now_ms))
    assert 950 < sent * 1000 / now_ms < 1100


def test_a_topic_is_admitted_while_there_is_no_debt_however_large_it_is():
    accounts = MutationAccounts()

    def charge(partitions, now_ms, account="ada", may_refuse=True):
        return accounts.charge(ChargeMutations(account, 1, partitions, may_refuse), WINDOW, now_ms)

    assert charge([10, 10, 1], now_ms=0) == (2, 9000)
    assert charge([1], now_ms=0, account="bob") == (1, 0)
    assert charge([1], now_ms=8000) == (0, 1000)
    assert charge([1], now_ms=8000, may_refuse=False) == (1, 2000)
    assert charge([100], now_ms=10_000) == (1, 0)
    assert charge([11, 1, 1], now_ms=10**9) == (2, 1000)  # The bucket holds no more than one window's worth.
