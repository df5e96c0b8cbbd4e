"""How long a client that has used too much must wait (KIP-13, KIP-599).

A quota refuses no bytes. It slows the client down until its average is back at the limit. The average is
taken over a window of 11 samples of one second each, and a younger window counts as 10 s long. So a new
client has 10 s of its quota to spend at once. With 1,000 bytes a second:

    it sends  10,000 bytes    10,000 / 10 s is at the quota.           It does not wait.
    and then   5,000 more     15,000 bytes would need 15 s, not 10.    It waits for 5 s.

Invariant: after waiting for the throttle time, the client's usage over the window is at its quota.

Creating and deleting partitions comes in rare, large bursts, and a burst that has left the window would be
forgiven. So those are paid from a token bucket, which remembers a debt until time has paid it off.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

MAX_ACCOUNTS = 10_000  # Clients choose their own ids. Past this, the account used longest ago is forgotten.


class Window(NamedTuple):
    samples: int
    sample_ms: int

    @property
    def length_ms(self) -> int:
        return self.samples * self.sample_ms


@dataclass(slots=True)
class _Sample:
    start_ms: int
    last_use_ms: int
    used: float = 0


class SampledRate:
    """Kafka's `Rate`, with the throttle time of its `QuotaUtils`."""

    def __init__(self, window: Window) -> None:
        self._window = window
        # One more than the window holds, because the oldest sample may lie partly inside it.
        self._samples: deque[_Sample] = deque(maxlen=window.samples + 1)

    def record(self, amount: float, quota_per_second: float, now_ms: int) -> int:
        """Add to the usage, and return the throttle time in milliseconds."""
        samples, window = self._samples, self._window
        while samples and now_ms - samples[0].last_use_ms >= window.length_ms:
            samples.popleft()
        if not samples or now_ms - samples[-1].start_ms >= window.sample_ms:
            samples.append(_Sample(now_ms, now_ms))
        samples[-1].used += amount
        samples[-1].last_use_ms = now_ms
        age_ms = max(0, now_ms - samples[0].start_ms)
        missing_samples = max(0, window.samples - 1 - age_ms // window.sample_ms)
        needed_ms = sum(sample.used for sample in samples) * 1000 / quota_per_second
        return _wait_ms(needed_ms - max(1, age_ms + missing_samples * window.sample_ms))

    def refund(self, amount: float) -> None:
        """Take back what was just recorded."""
        self._samples[-1].used -= amount


class TokenBucket:
    """It starts full, and holds as many tokens as one window adds."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._tokens = float("inf")
        self._filled_ms = 0

    def pay(self, tokens: int, quota_per_second: float, now_ms: int) -> int:
        """Take the tokens, though that may leave a debt. Return the milliseconds that paying it will take."""
        added = max(0, now_ms - self._filled_ms) * quota_per_second / 1000
        self._tokens = min(self._tokens + added, quota_per_second * self._window.length_ms / 1000) - tokens
        self._filled_ms = now_ms
        return _wait_ms(-self._tokens * 1000 / quota_per_second)


def _wait_ms(exact_ms: float) -> int:
    return round(min(max(exact_ms, 0), 2**31 - 1))  # Replies carry it as an int32.
