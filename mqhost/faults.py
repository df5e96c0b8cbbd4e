"""Failures to aim at a cluster, with `Cluster.inject` or `mqhost fault add`.

    with cluster.inject(faults.LostReply(api="Produce", times=1)) as fault:
        app.place_order(43)
    assert fault.hits == 1

A fault is plain data. It is checked when it is made, and can be injected any number of times.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, fields

from mqhost.errors import ConfigError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import API_MODULES
from mqhost.text import did_you_mean, known_spelling

__all__ = ["Delay", "Disconnect", "DiskFull", "ErrorReply", "Fault", "LostReply", "SlowReplica"]

_MAX_SECONDS = 86_400
_MAX_WHOLE_NUMBER = 2**63 - 1

# What librdkafka, and Kafka's older releases, call the same errors.
_OTHER_ERROR_NAMES = {
    "NOT_LEADER_FOR_PARTITION": "NOT_LEADER_OR_FOLLOWER",
    "UNKNOWN_TOPIC_OR_PART": "UNKNOWN_TOPIC_OR_PARTITION",
    "MSG_SIZE_TOO_LARGE": "MESSAGE_TOO_LARGE",
    "INVALID_MSG": "CORRUPT_MESSAGE",
}

# The APIs whose requests can pass each filter.
_NAME_BOTH = (
    "AlterConfigs ConsumerGroupHeartbeat DescribeConfigs IncrementalAlterConfigs OffsetCommit OffsetDelete "
    "OffsetFetch TxnOffsetCommit"
)
_APIS_THAT_NAME = {
    "topic": f"{_NAME_BOTH} AddPartitionsToTxn AlterPartitionReassignments CreatePartitions CreateTopics "
    "DeleteRecords DeleteTopics DescribeLogDirs DescribeProducers DescribeTopicPartitions ElectLeaders Fetch "
    "ListOffsets ListPartitionReassignments Metadata OffsetForLeaderEpoch Produce WriteTxnMarkers",
    "group": f"{_NAME_BOTH} AddOffsetsToTxn ConsumerGroupDescribe DeleteGroups DescribeGroups "
    "FindCoordinator Heartbeat JoinGroup LeaveGroup SyncGroup",
}


@dataclass(frozen=True, repr=False)
class Fault:
    """The base of all six faults."""

    def __repr__(self) -> str:
        declared = sorted(fields(self), key=lambda field: bool(field.kw_only))
        given = [(field.name, getattr(self, field.name)) for field in declared]
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given if v is not None)})"


@dataclass(frozen=True, repr=False, kw_only=True)
class _RequestFault(Fault):
    """A request is hit, as a whole, if it passes every filter. mqhost's own clients are exempt."""

    api: str | None = None
    """Only this API, by Kafka's name, such as `Produce` or `OffsetCommit`."""
    topic: str | None = None
    """Only requests that name this topic."""
    group: str | None = None
    """Only requests that name this group."""
    broker: int | None = None
    """Only requests to this broker."""
    client_id: str | None = None
    """Only requests from clients with this `client.id`."""
    times: int | None = None
    """Stop after this many hits, counted across the cluster."""
    rate: float | None = None
    """Hit only this share of the requests that pass the filters: above 0, and at most 1."""
    seed: int | None = None
    """With `rate`: the same seed picks the same ones, counting requests in the order of their arrival."""

    def __post_init__(self) -> None:
        for name in ("api", "topic", "group", "client_id"):
            if not isinstance(value := getattr(self, name), str | None):
                raise ConfigError(
                    f"A fault's {name} is one name, not {value!r}. For more, inject more faults."
                )
        if self.api is not None:
            object.__setattr__(self, "api", _known_name("API", self.api, API_MODULES, "Produce"))
            for name, apis in _APIS_THAT_NAME.items():
                if getattr(self, name) is not None and self.api not in apis.split():
                    raise ConfigError(
                        f"{self.api} requests name no {name}, so this fault would hit nothing. "
                        f"Leave the {name} out, or filter by client_id."
                    )
        for name, lowest in (("broker", 1), ("times", 1), ("seed", 0)):
            if (value := getattr(self, name)) is not None:
                _check_whole_number(name, value, lowest)
        if self.rate is not None:
            _check_amount("rate", self.rate, 1)
        elif self.seed is not None:
            raise ConfigError("A fault's seed has no effect without a rate. Give one, or leave the seed out.")


@dataclass(frozen=True, repr=False)
class ErrorReply(_RequestFault):
    """Answer with an error, such as `NOT_ENOUGH_REPLICAS`, and do not carry the request out."""

    error: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.error, str):
            raise ConfigError(f"Give the error by its name, such as NOT_ENOUGH_REPLICAS, not {self.error!r}.")
        names = [name for name in ErrorCode.__members__ if name != "NONE"]
        given = _OTHER_ERROR_NAMES.get(self.error, self.error)
        object.__setattr__(self, "error", _known_name("error", given, names, "NOT_ENOUGH_REPLICAS"))


@dataclass(frozen=True, repr=False)
class Delay(_RequestFault):
    """Carry the request out, and hold its reply. Clearing the fault lets held replies go."""

    seconds: float

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_amount("seconds", self.seconds, _MAX_SECONDS)


@dataclass(frozen=True, repr=False)
class LostReply(_RequestFault):
    """Carry the request out, then close the connection unanswered."""


@dataclass(frozen=True, repr=False)
class Disconnect(_RequestFault):
    """Close the connection before carrying the request out."""


@dataclass(frozen=True, repr=False)
class SlowReplica(Fault):
    """Delay each pull of this broker's replicas, so that `acks=all` waits for it until it leaves the ISR."""

    broker: int
    seconds: float

    def __post_init__(self) -> None:
        _check_whole_number("broker", self.broker, 1)
        _check_amount("seconds", self.seconds, _MAX_SECONDS)


@dataclass(frozen=True, repr=False)
class DiskFull(Fault):
    """Fail this broker's appends as a full disk would, as a leader and as a follower."""

    broker: int

    def __post_init__(self) -> None:
        _check_whole_number("broker", self.broker, 1)


def _known_name(what: str, given: str, known: Collection[str], example: str) -> str:
    if spelling := known_spelling(given, known):
        return spelling
    advice = did_you_mean(given, known, f"Use Kafka's names, such as {example}.", likeness=0.4)
    raise ConfigError(f"There is no {what} {given[:100]!r}. {advice}")


def _check_whole_number(name: str, value: object, lowest: int) -> None:
    if type(value) is not int or not lowest <= value <= _MAX_WHOLE_NUMBER:
        raise ConfigError(f"A fault's {name} must be a whole number from {lowest} up, not {value!r}.")


def _check_amount(name: str, value: object, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= highest:
        raise ConfigError(f"A fault's {name} must be above 0 and at most {highest}, not {value!r}.")
