"""Notes the errors that findings explain, with the settings behind them. A sound reply never comes here."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from mqhost.environment import Environment
from mqhost.observe.findings.failures import CAUSES, Failure
from mqhost.observe.findings.instances import Fencing, client_family
from mqhost.observe.messages import places_of_errors
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.protocol.schema import Request, Struct
from mqhost.records.batch import HEADER_BYTES, read_header
from mqhost.server.exchange import Exchange
from mqhost.server.monitoring.tables import put

_ERRORS_PER_REPLY = 32
_MAX_TEXT_LENGTH = 250
_FENCED = (ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH)
# A request's fields that hold a client's setting, for the errors that the setting causes.
_CLIENT_SETTINGS: dict[int, tuple[str, str]] = {
    ErrorCode.INVALID_SESSION_TIMEOUT: ("session_timeout_ms", "session.timeout.ms"),
    ErrorCode.INVALID_TRANSACTION_TIMEOUT: ("transaction_timeout_ms", "transaction.timeout.ms"),
    ErrorCode.INVALID_REQUIRED_ACKS: ("acks", "acks"),
    ErrorCode.UNSUPPORTED_ASSIGNOR: ("server_assignor", "group.remote.assignor"),
    ErrorCode.FENCED_INSTANCE_ID: ("group_instance_id", "group.instance.id"),
    ErrorCode.UNRELEASED_INSTANCE_ID: ("instance_id", "group.instance.id"),
}


class _Error(NamedTuple):
    code: int
    topic: str
    group: str
    entry: dict[str, Any]  # The fields of the part of the reply that has the error.


class ErrorCollector:
    def __init__(self, environment: Environment) -> None:
        self.failures: dict[tuple[str, int, str, str, int], Failure] = {}
        self.fencings: dict[tuple[str, int], Fencing] = {}
        self._environment = environment

    def note(self, exchange: Exchange, response: Struct) -> None:
        request = exchange.request
        errors = islice(self._errors(response, "", getattr(request, "group_id", "")), _ERRORS_PER_REPLY)
        # An error counts once for a request, however many partitions it is repeated for.
        for error in {error[:3]: error for error in errors}.values():
            if error.code in _FENCED:
                self._note_fencing(exchange, error.code)
            elif error.code in CAUSES and not exchange.is_faulted and not _is_routine(request, error.code):
                self._note_failure(exchange, error)

    def _errors(self, message: Struct, topic: str, group: str) -> Iterator[_Error]:
        layout: Any = type(message)
        fields = vars(message)
        if known := self._environment.image.topics_by_id.get(fields.get("topic_id", b"")):
            topic = known.name
        topic, group = fields.get("topic") or fields.get("name") or topic, fields.get("group_id") or group
        codes, nested = places_of_errors(layout)
        yield from (_Error(int(code), topic, group, fields) for name in codes if (code := fields.get(name)))
        for name in nested:
            for part in getattr(message, name) or ():
                yield from self._errors(part, topic, group)

    def _note_fencing(self, exchange: Exchange, code: int) -> None:
        request, client_id = exchange.request, exchange.context.client_id
        transactional_id, epoch = _claim_of(request)
        # A request that outlived its connection may be the last words of a process that has ended.
        if transactional_id and (transactional_id, epoch) not in self.fencings:
            is_injected = exchange.is_faulted or exchange.context.has_hung_up
            now_ms = self._environment.clock.wall_ms()
            fencing = Fencing(now_ms, client_id, transactional_id, epoch, request.API_NAME, code, is_injected)
            put(self.fencings, (transactional_id, epoch), fencing)

    def _note_failure(self, exchange: Exchange, error: _Error) -> None:
        now_ms, client_id = self._environment.clock.wall_ms(), exchange.context.client_id
        topic, group = error.topic[:_MAX_TEXT_LENGTH], error.group
        if error.code == ErrorCode.UNKNOWN_MEMBER_ID:
            topic = ""
        partition = error.entry.get("partition_index", error.entry.get("index", -1))
        # Each partition of a consumer is out of range once after a trim, and that is not the same error.
        each_partition = partition if error.code == ErrorCode.OFFSET_OUT_OF_RANGE else -1
        earlier = self.failures.get(
            key := (client_family(client_id), error.code, topic, group, each_partition)
        )
        failure = Failure(
            now_ms,
            earlier.first_ms if earlier else now_ms,
            (earlier.times if earlier else 0) + max(1, len(error.entry.get("record_errors") or ())),
            client_id,
            exchange.request.API_NAME,
            error.code,
            topic,
            partition,
            group,
            (error.entry.get("error_message") or "")[:_MAX_TEXT_LENGTH],
            self._settings(exchange.request, error),
        )
        put(self.failures, key, failure)

    def _settings(self, request: Request, error: _Error) -> dict[str, str]:
        environment, found = self._environment, {}
        if (own := _CLIENT_SETTINGS.get(error.code)) and (
            value := getattr(request, own[0], None)
        ) is not None:
            found[own[1]] = str(value)[:_MAX_TEXT_LENGTH]
        is_of_newer_group = request.API_NAME.startswith(("Share", "Streams"))
        if error.code == ErrorCode.GROUP_MAX_SIZE_REACHED and is_of_newer_group:
            return found  # Each has a limit of its own, which the broker's message names.
        for name in CAUSES[error.code].settings:
            attribute = name.replace(".", "_")
            config = environment.config if hasattr(environment.config, attribute) else None
            if config is None or (error.topic and name == "compression.type"):  # Brokers have that one too.
                value = getattr(environment.topic_config(error.topic), attribute)
            else:
                value = getattr(config, attribute)
            found[name] = ",".join(value) if isinstance(value, tuple | list) else str(value).lower()
        return found


def _is_routine(request: Request, code: int) -> bool:
    """A member that was expelled gets UNKNOWN_MEMBER_ID, and joins again. One that never joined cannot."""
    if code != ErrorCode.UNKNOWN_MEMBER_ID:
        return False
    return request.API_NAME != "OffsetCommit" or bool(getattr(request, "member_id", ""))


def _claim_of(request: Request) -> tuple[str | None, int]:
    """The transactional id and the epoch that a request was sent with."""
    if isinstance(request, ProduceRequest):
        batches = (data.records for topic in request.topic_data for data in topic.partition_data)
        batch = next((each for each in batches if each and len(each) >= HEADER_BYTES), None)
        return (request.transactional_id, read_header(batch).producer_epoch) if batch else (None, -1)
    fields = {name.removeprefix("v3_and_below_"): value for name, value in vars(request).items()}
    return fields.get("transactional_id"), fields.get("producer_epoch", -1)
