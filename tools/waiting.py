"""Waiting on a condition, where a sleep would be either too long or too short."""

import time


def until(attempt, accept=bool, timeout_seconds=30):
    """Repeat `attempt` until its result is acceptable, and return that result."""
    deadline = time.monotonic() + timeout_seconds
    pause_seconds = 0.002
    while not accept(result := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"after {timeout_seconds} s the result is still {result!r}")
        time.sleep(pause_seconds)
        pause_seconds = min(2 * pause_seconds, 0.05)
    return result
