"""Failures to aim at a cluster, with `Cluster.inject` or `mqhost fault add`.

    with cluster.inject(faults.LostReply(api="Produce", times=1)) as fault:
        app.place_order(43)
    assert fault.hits == 1

A fault is plain data. It is checked when it is made, and can be injected any number of times.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Annotated, Any, ClassVar, get_args

from mqhost.errors import ConfigError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.late_errors import LATE_ERRORS
from mqhost.protocol.messages import API_MODULES
from mqhost.protocol.named_resources import can_name
from mqhost.protocol.partition_entries import APIS_BY_PARTITION
from mqhost.text import did_you_mean, known_spelling

__all__ = [
    "Delay",
    "Disconnect",
    "DiskFull",
    "ErrorReply",
    "Fault",
    "HoldPartition",
    "LateError",
    "LateRequest",
    "LostReply",
    "SlowReplica",
    "SmallFetches",
]

_MAX_SECONDS = 86_400
_MAX_WHOLE_NUMBER = 2**63 - 1

# What librdkafka, and Kafka's older releases, call the same errors.
_OTHER_ERROR_NAMES = {
    "NOT_LEADER_FOR_PARTITION": "NOT_LEADER_OR_FOLLOWER",
    "UNKNOWN_TOPIC_OR_PART": "UNKNOWN_TOPIC_OR_PARTITION",
    "MSG_SIZE_TOO_LARGE": "MESSAGE_TOO_LARGE",
    "INVALID_MSG": "CORRUPT_MESSAGE",
}


@dataclass(frozen=True)
class Argument:
    """The values that a field takes, and its help in `mqhost fault add`."""

    kind: type
    help: str
    lowest: int = 1  # Of a whole number.
    highest: int = _MAX_SECONDS  # Of an amount, which must also be above 0.

    def check(self, name: str, value: Any) -> None:
        if self.kind is str:
            if not isinstance(value, str):
                raise ConfigError(
                    f"A fault's {name} is one name, not {value!r}. For more, inject more faults."
                )
        elif self.kind is int:
            if type(value) is not int or not self.lowest <= value <= _MAX_WHOLE_NUMBER:
                raise ConfigError(
                    f"A fault's {name} must be a whole number from {self.lowest} up, not {value!r}."
                )
        elif isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= self.highest:
            raise ConfigError(f"A fault's {name} must be above 0 and at most {self.highest}, not {value!r}.")


_Broker = Annotated[int, Argument(int, "its id", lowest=0)]
_ClientId = Annotated[str | None, Argument(str, "only clients with this client.id")]
_Error = Annotated[str, Argument(str, "Kafka's name for it")]
_Seconds = Annotated[float, Argument(float, "for how long")]


@dataclass(frozen=True, repr=False)
class Fault:
    """The base of all faults. The first sentence of a fault's docstring is its help on the command line."""

    EXAMPLE: ClassVar[str]  # Its arguments, as in `mqhost fault add`.

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None or field.default is not None:
                get_args(field.type)[1].check(field.name, value)

    def __repr__(self) -> str:
        declared = sorted(fields(self), key=lambda field: bool(field.kw_only))
        given = [(field.name, getattr(self, field.name)) for field in declared]
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given if v is not None)})"


@dataclass(frozen=True, repr=False, kw_only=True)
class RequestFault(Fault):
    """A request is hit if it passes every filter. mqhost's own clients are exempt."""

    ENDS_REQUEST: ClassVar[bool] = True  # It decides how a request ends, so only one such fault can hit it.

    api: Annotated[str | None, Argument(str, "only this API, by Kafka's name, such as Produce")] = None
    topic: Annotated[str | None, Argument(str, "only requests that name this topic")] = None
    partition: Annotated[int | None, Argument(int, "only this partition; an error spares the others", 0)] = (
        None
    )
    group: Annotated[str | None, Argument(str, "only requests that name this group")] = None
    transactional_id: Annotated[
        str | None, Argument(str, "only requests that name this transactional id")
    ] = None
    broker: Annotated[int | None, Argument(int, "only requests to the broker with this id", 0)] = None
    client_id: _ClientId = None
    after: Annotated[int | None, Argument(int, "first let this many pass, across the cluster", 0)] = None
    times: Annotated[int | None, Argument(int, "stop after this many hits across the cluster")] = None
    rate: Annotated[float | None, Argument(float, "hit only this share of requests, up to 1", highest=1)] = (
        None
    )
    seed: Annotated[int | None, Argument(int, "with a rate: the same seed picks the same requests", 0)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.api is not None:
            object.__setattr__(self, "api", _known_name("API", self.api, API_MODULES, "Produce"))
            for name in ("topic", "partition", "group", "transactional_id"):
                if getattr(self, name) is not None and not _can_name(self.api, name):
                    raise ConfigError(
                        f"{self.api} requests name no {name}, so this fault would hit nothing. "
                        f"Leave the {name} out, or filter by client_id."
                    )
        if self.seed is not None and self.rate is None:
            raise ConfigError("A fault's seed has no effect without a rate. Give one, or leave the seed out.")

    def covers(self, topic: str, partition: int) -> bool:
        """Whether its error is for this partition of a request that it hit."""
        return self.partition is None or (self.partition == partition and self.topic in (None, topic))


@dataclass(frozen=True, repr=False)
class ErrorReply(RequestFault):
    """Answer with an error, and do not carry the request out."""

    EXAMPLE = "NOT_ENOUGH_REPLICAS --api Produce --times 3"
    error: _Error

    def __post_init__(self) -> None:
        object.__setattr__(self, "error", _known_error(self.error, "NOT_ENOUGH_REPLICAS"))
        super().__post_init__()


@dataclass(frozen=True, repr=False)
class LateError(RequestFault):
    """Carry the request out, then answer with an error. It must be one that can follow the work in Kafka."""

    EXAMPLE = "REQUEST_TIMED_OUT --api Produce --times 1"
    error: _Error

    def __post_init__(self) -> None:
        object.__setattr__(self, "error", _known_error(self.error, "REQUEST_TIMED_OUT"))
        super().__post_init__()
        possible = [error for error, apis in LATE_ERRORS.items() if self.api in (None, *apis)]
        if not possible:
            raise ConfigError(f"No error is known to follow the work of {self.api}. Use ErrorReply.")
        if self.error not in possible:
            raise ConfigError(
                f"Kafka never answers {self.error} after it has carried out {self.api or 'a request'}. "
                f"Use one of {', '.join(possible)}; or ErrorReply, which does not carry it out."
            )


@dataclass(frozen=True, repr=False)
class Delay(RequestFault):
    """Carry the request out, and hold its reply. Clearing the fault lets held replies go."""

    EXAMPLE = "0.5 --api Fetch --topic orders"
    ENDS_REQUEST = False
    seconds: _Seconds


@dataclass(frozen=True, repr=False)
class LostReply(RequestFault):
    """Carry the request out, then close the connection unanswered."""

    EXAMPLE = "--api Produce --times 1"


@dataclass(frozen=True, repr=False)
class Disconnect(RequestFault):
    """Close the connection before carrying the request out."""

    EXAMPLE = "--rate 0.1 --seed 7"


@dataclass(frozen=True, repr=False)
class LateRequest(RequestFault):
    """Close the connection, and carry the request out later, perhaps after its retry.

    Clearing the fault does not stop a request that is on its way. A reset does.
    """

    EXAMPLE = "2 --api Produce --times 1"
    seconds: Annotated[float, Argument(float, "how much later")]


@dataclass(frozen=True, repr=False, kw_only=True)
class FetchFault(Fault):
    """A limit on what consumers get, on whichever broker they ask. mqhost's own clients are exempt."""

    client_id: _ClientId = None


@dataclass(frozen=True, repr=False)
class HoldPartition(FetchFault):
    """Give consumers no more records of a partition, until the fault is cleared. Writes go on."""

    EXAMPLE = "orders 0"
    topic: Annotated[str, Argument(str, "its topic")]
    partition: Annotated[int, Argument(int, "its number", lowest=0)]


@dataclass(frozen=True, repr=False, kw_only=True)
class SmallFetches(FetchFault):
    """Answer each fetch with one batch at most. The partitions take turns."""

    EXAMPLE = "--topic orders"
    topic: Annotated[str | None, Argument(str, "only fetches that name this topic")] = None


@dataclass(frozen=True, repr=False)
class SlowReplica(Fault):
    """Delay a broker's fetches from its leaders. `acks=all` then waits for it, until it leaves the ISR."""

    EXAMPLE = "2 0.5"
    broker: _Broker
    seconds: _Seconds


@dataclass(frozen=True, repr=False)
class DiskFull(Fault):
    """Fail a broker's appends as a full disk would. It fails both as a leader and as a follower."""

    EXAMPLE = "2"
    broker: _Broker


def _can_name(api: str, name: str) -> bool:
    return api in APIS_BY_PARTITION if name == "partition" else can_name(_request_layout(api), name)


def _known_error(given: object, example: str) -> str:
    if not isinstance(given, str):
        raise ConfigError(f"Give the error by its name, such as {example}, not {given!r}.")
    names = [name for name in ErrorCode.__members__ if name != "NONE"]
    return _known_name("error", _OTHER_ERROR_NAMES.get(given, given), names, example)


def _request_layout(api: str) -> Any:
    return getattr(import_module(f"mqhost.protocol.messages.{API_MODULES[api]}"), f"{api}Request")


def _known_name(what: str, given: str, known: Collection[str], example: str) -> str:
    if spelling := known_spelling(given, known):
        return spelling
    advice = did_you_mean(given, known, f"Use Kafka's names, such as {example}.", likeness=0.4)
    raise ConfigError(f"There is no {what} {given[:100]!r}. {advice}")
