"""Which quota applies to a client, and who shares it. Kafka's `ClientQuotaManager`.

For each key, such as producer_byte_rate, the most specific entity that has a value wins. Usage is then
counted under the client's real names for the parts that this entity has. That is the client's *account*:

    user=ada                 1 MB/s     All of ada's clients share one account, and so 1 MB/s.
    client-id=<default>      1 MB/s     Each client id has its own account, and 1 MB/s to itself.

Each broker counts by itself, so a client that writes to three brokers gets three times its quota. Only
mutations are counted in one place, the controller (`mutations.py`).
"""

import asyncio
from typing import NamedTuple

from mqhost.config.setting import INT_MAX
from mqhost.environment import Environment
from mqhost.metadata import quotas
from mqhost.metadata.quotas import CLIENT_ID, CONNECTION, IP, USER, Entity
from mqhost.observe.events import Event, EventKind
from mqhost.observe.repeats import Repeats
from mqhost.quotas.rates import MAX_ACCOUNTS, SampledRate, Window

_QUIET_MS = 60_000  # A client that stays throttled is an event this often.
_MAX_NAME_IN_EVENT = 200


class Quota(NamedTuple):
    """One quota as it applies to one client."""

    key: str
    value: float
    entity: Entity  # Whose quota it is, perhaps a default.
    account: Entity


class QuotaManager:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._values: dict[str, dict[Entity, float]] = {}  # By key.
        self._accepting = asyncio.Lock()
        self.forget_usage()

    def forget_usage(self) -> None:
        self._rates: dict[tuple[str, Entity], SampledRate] = {}
        self._connections: SampledRate | None = None
        self._throttled = Repeats(quiet_for=_QUIET_MS)

    def load(self) -> bool:
        """Take up the quotas that the metadata has now, and say whether there are any."""
        self._values = {}
        for entity, values in quotas.stored_quotas(self._environment.image).items():
            address = dict(entity).get(IP)
            for same in [((IP, each),) for each in quotas.addresses_of(address)] if address else [entity]:
                for key, value in values.items():
                    self._values.setdefault(key, {})[same] = value
        return bool(self._values) or self._environment.config.max_connection_creation_rate < INT_MAX

    def find(self, key: str, user: str, client_id: str) -> Quota | None:
        if not (values := self._values.get(key)):
            return None
        users = [((USER, user),), ((USER, None),), ()]
        # As in Kafka, a client with no id matches no client id's quota, not even the default.
        clients = [((CLIENT_ID, client_id),), ((CLIENT_ID, None),), ()] if client_id else [()]
        for user_part in users:
            for client_part in clients:
                if (entity := (*user_part, *client_part)) in values:
                    account = tuple((kind, user if kind == USER else client_id) for kind, _ in entity)
                    return Quota(key, values[entity], entity, account)
        return None

    def find_for_address(self, address: str) -> Quota | None:
        values = self._values.get(CONNECTION, {})
        for entity in (((IP, address),), ((IP, None),)):
            if entity in values:
                return Quota(CONNECTION, values[entity], entity, ((IP, address),))
        return None

    @property
    def window(self) -> Window:
        config = self._environment.config
        return Window(config.quota_window_num, config.quota_window_size_seconds * 1000)

    def record(self, quota: Quota, amount: float) -> int:
        """Charge the account, and return its throttle time in milliseconds."""
        key = (quota.key, quota.account)
        rate = self._rates.pop(key, None) or SampledRate(self.window)
        self._rates[key] = rate
        if len(self._rates) > MAX_ACCOUNTS:
            del self._rates[next(iter(self._rates))]
        return rate.record(amount, quota.value, self._environment.clock.kafka.now_ms())

    async def admit_connection(self, client_id: str) -> None:
        """Past max.connection.creation.rate, new connections queue, and each waits for up to one sample."""
        environment = self._environment
        async with self._accepting:
            if (limit := environment.config.max_connection_creation_rate) == INT_MAX:
                return
            self._connections = self._connections or SampledRate(self.window)
            now_ms = environment.clock.kafka.now_ms()
            owed_ms = self._connections.record(1, limit, now_ms) if limit else INT_MAX
            if wait_ms := min(owed_ms, self.window.sample_ms):
                if self._throttled.is_news("connections", now_ms):
                    text = (
                        f"A new connection of client {client_id[:_MAX_NAME_IN_EVENT]!r} waited {wait_ms:,} ms"
                    )
                    cause = f"the broker passed max.connection.creation.rate={limit}"
                    environment.emit(Event(EventKind.CLIENT_THROTTLED, text, cause))
                await environment.clock.liveness.sleep(wait_ms)

    def refund(self, quota: Quota, amount: float) -> None:
        self._rates[quota.key, quota.account].refund(amount)

    def report(self, quota: Quota, client_id: str, throttle_ms: int) -> None:
        environment = self._environment
        if self._throttled.is_news((quota, client_id), environment.clock.kafka.now_ms()):
            text = f"Client {client_id[:_MAX_NAME_IN_EVENT]!r} was throttled for {throttle_ms:,} ms"
            owner = quotas.in_words(quota.entity)[: 2 * _MAX_NAME_IN_EVENT]
            cause = f"it passed {quota.key}={quotas.plain_number(quota.value)}, the quota of {owner}"
            environment.emit(Event(EventKind.CLIENT_THROTTLED, text, cause))
