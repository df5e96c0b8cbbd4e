"""A pytest plugin that notes when each run of a test's body starts and ends, and can repeat the test."""

import os
import time

import pytest


def pytest_generate_tests(metafunc):
    if runs := os.environ.get("BENCH_RUNS"):
        metafunc.fixturenames.append("repetition")
        metafunc.parametrize("repetition", range(int(runs)))


@pytest.hookimpl(hookwrapper=True)
def pytest_pyfunc_call():
    started = time.monotonic()
    yield
    with open(os.environ["BENCH_SPANS_FILE"], "a") as file:
        print(started, time.monotonic(), file=file)
