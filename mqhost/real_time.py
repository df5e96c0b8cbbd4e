"""The clock for timeouts in code that runs inside a user's own process.

A test may stop time, or jump ahead, with freezegun or time-machine. Both can replace `time.monotonic`.
A deadline measured with that would never come under a stopped clock, and would come at once after a jump.
Neither replaces the operating system's monotonic clock, so read that directly.

Brokers and the controller run in processes of their own, where nothing is replaced. They use `clock.py`.
"""

import time


def real_seconds() -> float:
    """Seconds since some fixed moment, so only the difference between two readings has a meaning."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)
