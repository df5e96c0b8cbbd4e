"""Arming faults. They are kept outside the metadata, so that no pause or isolation stands in their way."""

from dataclasses import asdict, dataclass
from typing import Any

from mqhost import faults
from mqhost.bus.calls import ControlCall
from mqhost.faults import Fault

KINDS: dict[str, type[Fault]] = {
    "error-reply": faults.ErrorReply,
    "delay": faults.Delay,
    "lost-reply": faults.LostReply,
    "disconnect": faults.Disconnect,
    "slow-replica": faults.SlowReplica,
    "disk-full": faults.DiskFull,
}


@dataclass
class PlainFault:
    kind: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, fault: Fault) -> "PlainFault":
        return cls(next(name for name, kind in KINDS.items() if isinstance(fault, kind)), asdict(fault))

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


@dataclass
class AddFault(ControlCall[ArmedFault]):
    """Answered once every broker that can answer has it. The others have it before they serve again."""

    fault: PlainFault


@dataclass
class ClearFaults(ControlCall[int]):
    """The reply is the number that were armed."""

    ids: list[int] | None = None  # None: all.


@dataclass
class GetFaults(ControlCall[FaultList]):
    pass


@dataclass
class GetFaultHits(ControlCall[int]):
    """Of a fault that is armed, or was."""

    id: int


@dataclass
class SetFaults(ControlCall[None]):
    """From the controller to a broker."""

    armed: FaultList


@dataclass
class ClaimHits(ControlCall[list[int]]):
    """A request passes the filters of these faults. The reply says which of them hit it."""

    ids: list[int]
    broker_id: int
    api: str
    client_id: str
