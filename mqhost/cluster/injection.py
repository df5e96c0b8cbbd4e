"""A fault that is armed in a cluster."""

from contextlib import suppress
from typing import Self

from mqhost.bus.messages.faults import KINDS, AddFault, ClearFaults, GetFaultHits, PlainFault
from mqhost.cluster.session import Session
from mqhost.errors import ConfigError, NotRunningError
from mqhost.faults import Fault


class Injection:
    """From `cluster.inject(fault)`. The fault is armed until `clear()`, or the end of a `with` block."""

    def __init__(self, session: Session, fault: Fault, *, must_hit: bool = True) -> None:
        if not isinstance(fault, tuple(KINDS.values())):
            raise ConfigError(
                f"Inject one of mqhost.faults, such as faults.Disconnect(times=1), not {fault!r}."
            )
        armed = session.call(AddFault(PlainFault.of(fault), must_hit))
        self.id = armed.id
        """What `mqhost fault list` and the events call it."""
        self.fault = armed.fault.load()
        """The fault, with the seed that was chosen if it has a rate and was given none."""
        self._session = session
        self._final_hits: int | None = None

    def __repr__(self) -> str:
        return f"<Injection {self.id} of {self.fault}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(NotRunningError):  # A stopped cluster has no faults left to clear.
            self.clear()

    @property
    def hits(self) -> int:
        """How many requests it has hit, across the cluster. `SlowReplica` and `DiskFull` count none."""
        return self._session.call(GetFaultHits(self.id)) if self._final_hits is None else self._final_hits

    def clear(self) -> None:
        """Disarm it. `hits` can still be read."""
        if self._final_hits is None:
            self._session.call(ClearFaults([self.id]))
            self._final_hits = self.hits
