"""Tracing requests. A trace is on for as long as somebody keeps reading it."""

from dataclasses import dataclass, field
from typing import Any

from mqhost.bus.calls import ControlCall


@dataclass
class TraceFilter:
    """A request must match at least one entry of each list that is not empty."""

    client_ids: list[str] = field(default_factory=list)  # Empty: all but mqhost's own.
    apis: list[str] = field(default_factory=list)
    topics: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    brokers: list[int] = field(default_factory=list)
    errors_only: bool = False


@dataclass
class TracedRequest:
    """One line of `mqhost trace --json`, so its fields are public."""

    time_ms: int
    broker: int
    client_id: str
    client_host: str
    api: str
    version: int
    correlation_id: int
    latency_ms: float
    request_bytes: int
    response_bytes: int
    topics: list[str]
    groups: list[str]
    errors: list[str]
    request: dict[str, Any]
    response: dict[str, Any] | None  # None if no reply was sent.


@dataclass
class TracePage:
    requests: list[TracedRequest]
    dropped: int
    lapsed: bool = False  # A broker had dropped the trace, so requests may be missing.


class ReadTrace(ControlCall[TracePage]):
    """Take what a trace has caught since the last call. The first call starts it."""

    trace_id: str
    filter: TraceFilter
    resumed: bool = False  # This is not the first call.
    last: bool = False  # End the trace after this call.
