"""Producer ids that never repeat, and need no word with the controller.

No two lives of any brokers have the same broker epoch, so each life has a range of ids to itself.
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
