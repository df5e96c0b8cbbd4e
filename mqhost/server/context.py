"""What a handler knows besides the request: the broker, and who is asking through which listener."""

import sys
from collections.abc import Callable
from typing import TypeVar

from mqhost.broker.broker import Broker
from mqhost.bus.bus import CONTROLLER
from mqhost.bus.calls import Call, NoReplyError
from mqhost.config.broker import BrokerConfig
from mqhost.metadata.nodes import Endpoint
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.security.login import Login
from mqhost.security.resources import CLUSTER_NAME, DENIALS, Operation, ResourceType
from mqhost.server.fetch_session import FetchSession
from mqhost.server.monitoring.connection_habits import Habits

R = TypeVar("R")

_CONTROLLER_TIMEOUT_MS = 30_000


class Context:
    """One for each connection. Requests run one at a time, so it also describes the current one."""

    def __init__(self, broker: Broker, listener: str, client_host: str, login: Login) -> None:
        self.broker = broker
        self.image = broker.environment.image
        self.listener = listener
        self.client_host = client_host
        self.login = login
        self.client_id = ""
        self.client_port = 0
        self.client_software_name = self.client_software_version = ""
        self.version = 0
        self.fetch_session: FetchSession | None = None
        self.end_share_wait: Callable[[], None] | None = None  # Set while a ShareFetch waits.
        self.on_close: dict[str, Callable[[], None]] = {}  # By share group, to end its sessions here.
        self.has_hung_up = False
        self.was_member = False  # It has sent a group member's heartbeat or commit.
        self.habits = Habits()
        # For quotas: see `throttling.py`.
        self.is_uncounted = False  # Whether it has yet to be charged to connection_creation_rate.
        self.throttle_ms = 0  # How long to mute the connection after the current request.
        self.fetch_quota_bytes = sys.maxsize

    @property
    def config(self) -> BrokerConfig:
        return self.broker.environment.config

    @property
    def fetch_max_bytes(self) -> int:
        return min(self.broker.environment.config.fetch_max_bytes, self.fetch_quota_bytes)

    def hang_up(self) -> None:
        """The client is gone, so nothing need wait for records on its behalf."""
        self.has_hung_up = True
        if self.fetch_session:
            self.fetch_session.close()
        if self.end_share_wait:
            self.end_share_wait()

    def close(self) -> None:
        """The last request has been carried out. Until then, one may still acknowledge records."""
        while self.on_close:
            self.on_close.popitem()[1]()

    def allows(self, operation: Operation, kind: ResourceType, name: str, *, quietly: bool = False) -> bool:
        """A denial is reported as an event, unless `quietly` is set, as when filtering a list."""
        authorizer = self.broker.authorizer
        return authorizer.allows(
            self.login.principal, self.client_host, operation, kind, name, quietly=quietly
        )

    def require(self, operation: Operation, kind: ResourceType, name: str) -> None:
        if not self.broker.authorizer.allows(self.login.principal, self.client_host, operation, kind, name):
            raise ApiError(DENIALS[kind])

    def allows_on_cluster(self, operation: Operation, *, quietly: bool = False) -> bool:
        return self.allows(operation, ResourceType.CLUSTER, CLUSTER_NAME, quietly=quietly)

    def require_group(self, operation: Operation, group_id: str) -> None:
        self.require(operation, ResourceType.GROUP, group_id)
        if not group_id:
            raise ApiError(ErrorCode.INVALID_GROUP_ID)

    def require_cluster(self, operation: Operation) -> None:
        self.require(operation, ResourceType.CLUSTER, CLUSTER_NAME)

    def authorized_operations(self, kind: ResourceType, name: str) -> int:
        """The bit field that describe calls return on request."""
        return self.broker.authorizer.authorized_operations(
            self.login.principal, self.client_host, kind, name
        )

    def endpoint_of(self, broker_id: int) -> Endpoint | None:
        """Where this client can reach a live broker: on the listener that it came in by."""
        broker = self.image.brokers.get(broker_id)
        return broker.listeners.get(self.listener) if broker and not broker.fenced else None

    @property
    def cause(self) -> str:
        return f"client {self.client_id!r} asked"

    async def ask_controller(self, call: Call[R], timeout_ms: int = _CONTROLLER_TIMEOUT_MS) -> R:
        # A timeout of 0 means "do not wait". The work is quick here, so wait anyway and give the result.
        timeout_ms = timeout_ms if timeout_ms > 0 else _CONTROLLER_TIMEOUT_MS
        try:
            return await self.broker.environment.bus.call(CONTROLLER, call, timeout_ms)
        except NoReplyError:
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "The controller did not answer in time.") from None
