"""A fault that hit nothing, so that the test which armed it passed without meeting it.

The evidence is not in the brokers' reports, as that of other findings is: it must outlive both the fault
and the broker. Brokers tell the supervisor of each request that comes nearer than any before it.
"""

from dataclasses import dataclass
from typing import Any

from mqhost.observe.reports import OWN_CLIENT_PREFIX
from mqhost.observe.snapshot import Finding
from mqhost.text import counted

# How long an armed fault may wait for its request. Consumers commit every five seconds by default.
_PATIENCE_MS = 6000
_PATIENCE_AFTER_NEAR_MISS_MS = 2000  # Once a request of the right API has gone by.


@dataclass
class Miss:
    """One filter that a request did not pass. The values are written as they are to be shown."""

    filter: str  # Or "acks", "acknowledgements" or "exempt": conditions that the user did not write.
    wanted: str
    seen: list[str]


@dataclass
class NearestRequest:
    distance: float
    broker_id: int
    api: str
    client_id: str
    misses: list[Miss]


@dataclass
class UnhitFault:
    id: int
    description: str
    arguments: dict[str, Any]
    armed_ms: int
    is_cleared: bool = False
    matches: int = 0  # Requests that passed its filters, and were spared all the same.
    nearest: NearestRequest | None = None


def is_overdue(fault: UnhitFault, now_ms: int) -> bool:
    misses = fault.nearest.misses if fault.nearest else []
    is_near = bool(misses) and not fault.matches and all(miss.filter != "api" for miss in misses)
    patience_ms = _PATIENCE_AFTER_NEAR_MISS_MS if is_near else _PATIENCE_MS
    return fault.is_cleared or now_ms - fault.armed_ms >= patience_ms


def fault_never_hit(fault: UnhitFault) -> Finding:
    outcome = "was cleared before it hit anything" if fault.is_cleared else "has hit nothing"
    summary = f"Fault {fault.id}, {fault.description}, {outcome}, so the app was not tested against it."
    evidence, fix = _why_spared(fault) if fault.matches else _why_missed(fault)
    named = (fault.arguments.get(name) for name in ("topic", "group", "client_id"))
    return Finding("fault_never_hit", summary, evidence, fix, *named)


def _why_spared(fault: UnhitFault) -> tuple[str, str]:
    passed = f"{counted(fault.matches, 'request')} passed its filters"
    after, rate = fault.arguments.get("after") or 0, fault.arguments.get("rate")
    if fault.matches <= after:
        return f"{passed}, and after={after} lets that many go.", "Lower after, or send more requests."
    if rate is not None and rate < 1:
        return f"{passed}, and rate={rate} picked none.", "Raise the rate, or use times= instead."
    return (
        f"{passed}, but an older fault hit first, and a request can end in only one way.",
        "Give the older fault times=, or clear it first.",
    )


def _why_missed(fault: UnhitFault) -> tuple[str, str]:
    keep_armed = (
        "Arm it before the app acts, and keep it armed until the app has flushed, polled or committed."
    )
    nearest = fault.nearest
    names = [miss.filter for miss in nearest.misses] if nearest else []
    if nearest is None or ("exempt" in names and len(names) > 1):
        return "No request of an app arrived while it was armed.", keep_armed
    request = (
        f"The nearest request was {nearest.api} of client {nearest.client_id!r} on broker {nearest.broker_id}"
    )
    if not names:
        return f"{request}, which passed its filters, but had no records to get.", keep_armed
    evidence = f"{request}: {'; '.join(map(_explain, nearest.misses))}."
    if names == ["exempt"]:
        return evidence, "Send the request with the app's own client, rather than with Cluster or a command."
    if "acks" in names:
        return evidence, "Change the producer's acks, or use LostReply, which works with any."
    if names == ["acknowledgements"]:
        return evidence, "Keep it armed until the app has acknowledged records, or use ErrorReply."
    correct = f"Correct the fault's {' and '.join(names)}."
    return evidence, f"{keep_armed} If it was: {correct.lower()}" if "api" in names else correct


def _explain(miss: Miss) -> str:
    if miss.filter == "exempt":
        return f"clients whose id starts with {OWN_CLIENT_PREFIX!r} are mqhost's own, and exempt"
    if miss.filter == "acks":
        return f"it had acks={miss.seen[0]}, and this error can only follow a write with acks={miss.wanted}"
    if miss.filter == "acknowledgements":
        return "it acknowledged nothing, so there was no work for this error to follow"
    return f"it missed {miss.filter}={miss.wanted}, as it had {', '.join(miss.seen) or 'none'}"
