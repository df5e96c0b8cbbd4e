"""Arming faults. They are kept outside the metadata, so that no pause or isolation stands in their way."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from mqhost import faults
from mqhost.bus.calls import ControlCall
from mqhost.faults import Fault
from mqhost.observe.findings.faults import Miss
from mqhost.observe.snapshot import Finding

# Every fault by its name on the command line and on the bus, such as `lost-reply` for `LostReply`.
KINDS: dict[str, type[Fault]] = {
    re.sub(r"\B(?=[A-Z])", "-", name).lower(): getattr(faults, name)
    for name in faults.__all__
    if name != "Fault"
}


@dataclass
class PlainFault:
    kind: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, fault: Fault) -> "PlainFault":
        return cls(next(name for name, kind in KINDS.items() if isinstance(fault, kind)), asdict(fault))

    @property
    def ends_request(self) -> bool:
        return getattr(KINDS[self.kind], "ENDS_REQUEST", False)

    def load(self) -> Fault:
        return KINDS[self.kind](**self.arguments)


@dataclass
class ArmedFault:
    id: int
    fault: PlainFault
    hits: int = 0

    @property
    def is_spent(self) -> bool:
        return self.hits == self.fault.arguments.get("times")


@dataclass
class FaultList:
    version: int
    faults: list[ArmedFault]  # Oldest first.
    gate_address: str = ""  # The explorer's on the bus, while it directs a run.


class AddFault(ControlCall[ArmedFault]):
    """Answered once every broker that can answer has it. The others have it before they serve again."""

    fault: PlainFault
    must_hit: bool = True  # If it then hits nothing, that is a finding.


class ClearFaults(ControlCall[int]):
    """The reply is the number that were armed."""

    ids: list[int] | None = None  # None: all.


class GetFaults(ControlCall[FaultList]):
    pass


class GetFaultHits(ControlCall[int]):
    """Of a fault that is armed, or was."""

    id: int


class GetUnhitFaults(ControlCall[list[tuple[int, Finding]]]):
    """By id, each fault that had to hit and has not, however lately it was armed."""


class SetFaults(ControlCall[None]):
    """From the supervisor to a broker."""

    armed: FaultList


class ClaimHits(ControlCall[list[int]]):
    """A request passes the filters of these faults. The reply says which of them hit it."""

    ids: list[int]
    broker_id: int
    api: str
    client_id: str


class NearMiss(ControlCall[None]):
    """No request to this broker has come nearer to a fault without being hit."""

    id: int
    distance: float
    broker_id: int
    api: str
    client_id: str
    misses: list[Miss]
