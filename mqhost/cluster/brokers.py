"""One broker of a cluster, and the failures that it can be given."""

from mqhost.bus.messages.supervisor import ActOnBroker, BrokerAction, RemoveBroker
from mqhost.cluster.session import Session
from mqhost.errors import MqhostError
from mqhost.observe.snapshot import BrokerInfo

# Starting may mean recovery, and removal copies every replica.
_ACTION_TIMEOUT_SECONDS = 120.0
_REMOVAL_TIMEOUT_SECONDS = 3600.0


class Broker:
    """A broker, from `cluster.broker(id)`. Its properties are looked up each time that they are read."""

    def __init__(self, session: Session, broker_id: int) -> None:
        self._session = session
        self.id = broker_id

    def __repr__(self) -> str:
        return f"<Broker {self.id}>"

    @property
    def state(self) -> str:
        """`up`, `starting`, `down`, `paused` or `isolated`."""
        return find_broker(self._session, self.id).state

    @property
    def pid(self) -> int | None:
        """None while it is down."""
        return find_broker(self._session, self.id).pid

    @property
    def host(self) -> str:
        return find_broker(self._session, self.id).host

    @property
    def port(self) -> int:
        """It stays the same through restarts."""
        return find_broker(self._session, self.id).port

    def stop(self) -> None:
        """Shut it down cleanly, handing its partitions over first. It stays down until started."""
        self._act("stop")

    def kill(self, *, lose_unflushed: bool = False) -> None:
        """End it with SIGKILL, and return once the other brokers know the new leaders.

        `lose_unflushed` also drops what it had not fsynced, as a power cut would.
        """
        self._act("kill_and_lose_unflushed" if lose_unflushed else "kill")

    def start(self) -> None:
        """Start it, and return once it serves clients. It may still be catching up."""
        self._act("start")

    def restart(self) -> None:
        """Stop it cleanly, and start it again."""
        self.stop()
        self.start()

    def pause(self) -> None:
        """Freeze it until `resume`. Returns at once: the cluster finds out by its timeouts."""
        self._act("pause")

    def resume(self) -> None:
        """End a pause."""
        self._act("resume")

    def isolate(self) -> None:
        """Cut it off from its peers and the controller, not from clients, until `heal`. Returns at once."""
        self._act("isolate")

    def heal(self) -> None:
        """End its isolation."""
        self._act("heal")

    def remove(self) -> None:
        """Rebuild its replicas on the other brokers, then stop it and forget it."""
        self._session.call(RemoveBroker(self.id), _REMOVAL_TIMEOUT_SECONDS)

    def _act(self, action: BrokerAction) -> None:
        self._session.call(ActOnBroker(self.id, action), _ACTION_TIMEOUT_SECONDS)


def find_broker(session: Session, broker_id: int | None) -> BrokerInfo:
    brokers = {broker.id: broker for broker in session.overview().brokers}
    if broker_id is None or broker_id not in brokers:
        raise MqhostError(f"There is no broker {broker_id!r}. The ids are {', '.join(map(str, brokers))}.")
    return brokers[broker_id]
