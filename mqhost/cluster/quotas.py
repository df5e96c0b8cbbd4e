"""`Cluster`'s calls on quotas, in the words of `mqhost quota`."""

from mqhost.client import quotas
from mqhost.client.quotas import QuotaInfo
from mqhost.cluster.arguments import expect
from mqhost.cluster.session import Session
from mqhost.metadata.quotas import KEYS, Entity


def entity(user: str | None, client_id: str | None, ip: str | None) -> Entity:
    given = {"user": user, "client_id": client_id, "ip": ip}
    return quotas.entity_for(*(expect(what, name, str | None, "a name") for what, name in given.items()))


def set_values(session: Session, whose: Entity, *given: float | None) -> list[QuotaInfo]:
    """`given` is in the order of `KEYS`."""
    values = {
        key: expect(key, value, int | float, "a number")
        for key, value in zip(KEYS, given, strict=True)
        if value is not None
    }
    return quotas.set_quotas(session.owner_settings(), whose, values)


def find(session: Session) -> list[QuotaInfo]:
    return quotas.find_quotas(session.owner_settings())


def delete(session: Session, whose: Entity, key: str | None) -> list[QuotaInfo]:
    keys = [] if key is None else [expect("key", key, str, "a quota's name")]
    return quotas.delete_quotas(session.owner_settings(), whose, keys)
