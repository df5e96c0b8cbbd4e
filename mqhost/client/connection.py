"""Making a librdkafka client: quiet, quick, and soon aware that a cluster cannot be reached."""

import re
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, libversion
from confluent_kafka.admin import AdminClient, ClusterMetadata  # type: ignore[attr-defined]

from mqhost.client.errors import ClientError, explained
from mqhost.real_time import real_seconds

Settings = Mapping[str, Any]
Client = TypeVar("Client", AdminClient, Consumer, Producer)
T = TypeVar("T")

TIMEOUT_SECONDS = 30.0
# A name such as localhost has several addresses, and librdkafka reports failure after the first.
_REFUSAL_GRACE_SECONDS = 0.7
_HANDOVER_SECONDS = 5.0  # How long a lost broker or leader is given to be replaced.
_TIMEOUTS = ("_TIMED_OUT", "_TIMED_OUT_QUEUE")
# With a request in flight, its connection broke, or its broker was fenced and left the metadata.
BROKER_LOST = ("_TRANSPORT", "_DESTROY_BROKER")
# Errors that are normal until the brokers and this client have heard of a new topic or leader.
LEADER_UNSETTLED = (
    "UNKNOWN_TOPIC_OR_PART",
    "_UNKNOWN_PARTITION",
    "NOT_LEADER_FOR_PARTITION",
    "LEADER_NOT_AVAILABLE",
    "OFFSET_NOT_AVAILABLE",
    "FENCED_LEADER_EPOCH",
    "UNKNOWN_LEADER_EPOCH",
)
COORDINATOR_UNSETTLED = ("NOT_COORDINATOR", "COORDINATOR_NOT_AVAILABLE", "COORDINATOR_LOAD_IN_PROGRESS")

_QUICK = {
    "enable.sparse.connections": False,  # Else a first request can wait 500 ms for its connection.
    "socket.nagle.disable": True,
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.ms": 20,
    "topic.metadata.refresh.fast.interval.ms": 20,
}
# A fetch brings at least one whole batch, however large. librdkafka's default of 100 MB would refuse some
# that a broker stored, whether they are that large on the wire or only once decompressed.
_ANY_BATCH = {"receive.message.max.bytes": 2**31 - 1}


def library_release() -> tuple[int, int]:
    """The major and minor version of the app's librdkafka, which confluent-kafka's own version follows."""
    number = libversion()[1]  # 0xMMmmrrPP
    return number >> 24, number >> 16 & 0xFF


def require_release(needed: tuple[int, int], doing: str) -> None:
    """For the few calls that old releases lack, when `direct` cannot stand in for them."""
    if library_release() < needed:
        raise ClientError(
            f"Cannot {doing} with these security settings and confluent-kafka {libversion()[0]}. "
            "Use PLAIN or SCRAM with PEM files, "
            f"or run mqhost where confluent-kafka is {needed[0]}.{needed[1]} or later."
        )


def connect(
    make: Callable[[dict[str, Any]], Client],
    role: str,
    settings: Settings,
    timeout_seconds: float,
    on_error: Callable[[KafkaError], None] = lambda error: None,
) -> tuple[Client, ClusterMetadata]:
    """A client that has had its first answer, and that answer.

    Its id starts with `mqhost-`, which faults and findings leave alone, unless `settings` gives one.
    `on_error` hears, while the client is polled, of the failures that librdkafka retries in silence.
    """
    errors: dict[int, str] = {}

    def remember(error: KafkaError) -> None:
        # librdkafka sometimes files a refused certificate under _TRANSPORT.
        errors[KafkaError._SSL if "certificate verify failed" in error.str() else error.code()] = error.str()
        on_error(error)

    quiet = {} if "debug" in settings else {"log_level": 0}
    if library_release() >= (2, 5):  # Earlier releases push no metrics, and refuse the setting.
        quiet["enable.metrics.push"] = False
    defaults = {"client.id": f"mqhost-{role}", **_QUICK, **quiet, **(_ANY_BATCH if role == "reader" else {})}
    with explained("use these client settings"):
        client = make({**defaults, **settings, "error_cb": remember})
    started = real_seconds()
    attempt_seconds = 0.25
    while True:
        try:
            return client, client.list_topics(timeout=attempt_seconds)
        except KafkaException:
            client.poll(0)
        waited = real_seconds() - started
        refused = KafkaError._ALL_BROKERS_DOWN in errors and waited > _REFUSAL_GRACE_SECONDS
        if refused or KafkaError._AUTHENTICATION in errors or waited >= timeout_seconds:
            if isinstance(client, Consumer):
                client.close()
            raise _unreachable(settings.get("bootstrap.servers", ""), errors)
        attempt_seconds = min(attempt_seconds * 2, timeout_seconds - waited)


def patiently(
    client: AdminClient | Consumer,
    timeout_seconds: float,
    ask: Callable[[float], T],
    passing: Collection[str] = (),
) -> T:
    """Make a read-only request, in several short attempts. `ask` is given each attempt's seconds.

    librdkafka would spend the whole timeout on one hung broker, though the cluster soon replaces it.
    A lost broker, and the errors named in `passing`, are retried for a few seconds.
    """
    deadline = real_seconds() + timeout_seconds
    handover_deadline = None
    attempt_seconds = 1.0
    while True:
        try:
            return ask(max(0.1, min(attempt_seconds, deadline - real_seconds())))
        except KafkaException as exception:
            code, now = exception.args[0].name(), real_seconds()
            if now >= deadline:
                raise
            if code in _TIMEOUTS:
                attempt_seconds *= 1.5
            else:
                handover_deadline = handover_deadline or now + _HANDOVER_SECONDS
                if code not in (*BROKER_LOST, *passing) or now >= handover_deadline:
                    raise
                time.sleep(0.02)
        with suppress(KafkaException):
            client.list_topics(timeout=0.25)  # Refreshes the client's idea of the brokers and leaders.


def _unreachable(servers: str, errors: Mapping[int, str]) -> ClientError:
    advice = {
        KafkaError._AUTHENTICATION: "Check sasl.mechanism, sasl.username and sasl.password.",
        KafkaError._SSL: "Check security.protocol and ssl.ca.location.",
        KafkaError._RESOLVE: "Check the address.",
        KafkaError._TRANSPORT: "Check the address, security.protocol, and that the cluster is running.",
    }
    for code, next_step in advice.items():
        if code in errors:
            cause = re.sub(r"^\S+: | \(after \d+ms.*", "", errors[code]).rstrip(". ")
            return ClientError(
                f"Cannot reach Kafka at {servers}: {cause}. {next_step}", KafkaError(code).name()
            )
    return ClientError(f"Kafka at '{servers}' did not answer. Check the address.", "_TIMED_OUT")
