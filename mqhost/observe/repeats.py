"""Reporting a lasting problem once, rather than at every retry.

A full disk fails every write, and a refused client tries again at once. One event for each attempt would
push everything else out of the cluster's history.
"""

from collections.abc import Hashable
from math import inf

MAX_REMEMBERED = 1000  # Of problems that lapse by themselves, which clients can invent without end.


class Repeats:
    def __init__(self, quiet_for: float = inf) -> None:
        """After `quiet_for`, in the unit of `is_news`'s `now`, a problem that persists is reported again."""
        self._quiet_for = quiet_for
        self._quiet_until: dict[Hashable, float] = {}

    def is_news(self, problem: Hashable = None, now: int = 0) -> bool:
        """Whether to report the problem. `now` is any count that rises: a time, or a metadata version."""
        if now < self._quiet_until.get(problem, -inf):
            return False
        if len(self._quiet_until) >= MAX_REMEMBERED and self._quiet_for != inf:
            self._quiet_until.clear()
        self._quiet_until[problem] = now + self._quiet_for
        return True

    def solved(self, problem: Hashable = None) -> None:
        """If the problem comes back, it is news again."""
        self._quiet_until.pop(problem, None)
