"""Producer ids that never repeat, issued without asking the controller.

Each start of any broker gets a new broker epoch, so each can have a range of ids to itself: the broker
with epoch 3 issues 30000000000, 30000000001, and so on. Kafka's brokers lease blocks of ids instead.
"""

from mqhost.environment import Environment

_IDS_PER_BROKER_EPOCH = 10**10  # Decimal, so that people can read the epoch off an id.


class ProducerIds:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._issued = 0

    def issue(self) -> int:
        assert self._environment.broker_epoch >= 0 and self._issued < _IDS_PER_BROKER_EPOCH
        self._issued += 1
        return self._environment.broker_epoch * _IDS_PER_BROKER_EPOCH + self._issued - 1
