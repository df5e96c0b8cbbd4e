"""What keeps a short timer from deleting something that a test would still find on Kafka.

Under fast timings, a broker looks for expired records, producers, offsets and transactional ids every
few seconds. Kafka looks every few minutes, so on Kafka they outlive their expiry by longer than a test
runs, and tests rely on that without knowing it. One replays last year's events into a topic with the
default retention of a week, and reads them back. They are expired on arrival, yet Kafka keeps them for
up to five minutes.

So whatever expires gets a grace period, counted from when this broker stored or loaded it:

    grace = the lesser of its configured lifetime, and the wait that the short timer saves

With `retention.ms` of a week, old records stay for five minutes. With `retention.ms=1000` they go after a
second, since that test is waiting for them to go. A timer that the user has set saves nothing, so it
gives no grace, and neither does any timer under Kafka's timings.
"""

from mqhost.config.broker import BrokerConfig
from mqhost.config.setting import Setting


def saved_wait_ms(config: BrokerConfig, timer: Setting[int]) -> int:
    """How much shorter a timer is than on a Kafka that was given the same settings."""
    if any(timer.name in layer for layer in config.layers.values()):
        return 0
    return timer.default - int(getattr(config, timer.attribute))


def grace_ms(config: BrokerConfig, timer: Setting[int], lifetime_ms: int) -> int:
    """How long to keep something after storing or loading it, even if it has already expired."""
    return min(lifetime_ms, saved_wait_ms(config, timer))
