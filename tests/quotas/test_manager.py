from types import SimpleNamespace

from mqhost.config.broker import BrokerConfig
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.quotas import PRODUCE, entity_of, path_of, stored_quotas
from mqhost.quotas.manager import QuotaManager
from mqhost.quotas.rates import MAX_ACCOUNTS


def image_with(*entities, key=PRODUCE):
    image = MetadataImage()
    image.apply(1, {path_of(entity_of(names)): {key: 1000} for names in entities})
    return image


def manager_of(image, **settings):
    clock = SimpleNamespace(kafka=SimpleNamespace(now_ms=lambda: 0))
    manager = QuotaManager(SimpleNamespace(image=image, clock=clock, config=BrokerConfig.resolve(settings)))
    assert manager.load()
    return manager


def test_the_most_specific_quota_wins_and_is_counted_under_real_names():
    ranked = [
        {"user": "ada", "client-id": "shop"},
        {"user": "ada", "client-id": None},
        {"user": "ada"},
        {"user": None, "client-id": "shop"},
        {"user": None, "client-id": None},
        {"user": None},
        {"client-id": "shop"},
        {"client-id": None},
    ]
    for rank, names in enumerate(ranked):
        quota = manager_of(image_with(*ranked[rank:])).find(PRODUCE, "ada", "shop")
        assert dict(quota.entity) == names
        assert dict(quota.account) == {kind: ranked[0][kind] for kind in names}
    assert manager_of(image_with(*ranked[:3])).find(PRODUCE, "bob", "shop") is None


def test_no_name_is_taken_for_the_default_or_for_another_entity():
    entities = [{"user": name} for name in (None, "<default>", "a,client-id=b", "a/b", "%3C", "é")]
    assert set(stored_quotas(image_with(*entities))) == set(map(entity_of, entities))


def test_an_address_is_matched_however_it_was_written():
    manager = manager_of(image_with({"ip": "0:0:0:0:0:0:0:1"}, key="connection_creation_rate"))
    assert manager.find_for_address("::1") and not manager.find_for_address("127.0.0.1")


def test_the_window_is_a_setting():
    settings = {"quota.window.num": "3", "quota.window.size.seconds": "2"}
    manager = manager_of(image_with({"user": "ada"}), **settings)
    assert manager.record(manager.find(PRODUCE, "ada", ""), 5000) == 1000


def test_a_flood_of_client_ids_pushes_out_only_the_accounts_that_lie_idle():
    manager = manager_of(image_with({"client-id": None}))
    busy, idle = (manager.find(PRODUCE, "", name) for name in ("busy", "idle"))
    assert manager.record(busy, 20_000) == manager.record(idle, 20_000) == 10_000
    for number in range(MAX_ACCOUNTS):
        manager.record(busy._replace(account=number), 1)
        manager.record(busy, 0)
    assert (manager.record(busy, 0), manager.record(idle, 0)) == (10_000, 0)
