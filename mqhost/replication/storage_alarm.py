"""Reports a broker's storage errors. A failing disk fails every write, so one event stands for many."""

from mqhost.environment import Environment
from mqhost.metadata.nodes import TopicPartition
from mqhost.observe.events import EventKind
from mqhost.observe.repeats import Repeats
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode

RETRY_MS = 200  # How soon to try again after a disk, shared memory or a link has failed.
_QUIET_MS = 5000


class StorageAlarm:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._repeats = Repeats(quiet_for=_QUIET_MS)

    def report(self, key: TopicPartition, error: Exception, doing: str = "write") -> None:
        if self._repeats.is_news(now=self._environment.clock.liveness.now_ms()):
            text = f"Broker {self._environment.broker_id} cannot {doing} {key[0]}-{key[1]}"
            cause = f"of an error: {getattr(error, 'strerror', None) or error}"
            self._environment.report(EventKind.STORAGE_FAILED, key, text, cause)

    def refusal(self, key: TopicPartition, error: OSError, doing: str = "write") -> ApiError:
        self.report(key, error, doing)
        return ApiError(ErrorCode.KAFKA_STORAGE_ERROR, f"The broker's disk failed: {error.strerror}.")
