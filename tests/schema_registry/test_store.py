"""The store against real brokers, in this process, so that a test can hold a write or a comparison back."""

import asyncio
import threading

import pytest

from mqhost import Cluster
from mqhost.bus.messages.schema_registry import SchemasLocation
from mqhost.clock import Clock
from mqhost.protocol.api_error import ApiError
from mqhost.schema_registry import formats
from mqhost.schema_registry.registration import register
from mqhost.schema_registry.store.ids import IssuedIds, Note
from mqhost.schema_registry.store.leader import Leader
from mqhost.schema_registry.store.store import Store
from mqhost.schema_registry.submissions import Submission
from tests.support.registry import record


@pytest.fixture(scope="module")
def cluster():
    with Cluster(1) as started:
        yield started


@pytest.fixture
def run(cluster, tmp_path):
    """Runs a story, which is given a function that opens a store as a new registry process would."""
    cluster.reset()
    cluster.create_topic("_schemas", 1, config={"cleanup.policy": "compact"})
    image, clock = cluster._session.image(), Clock()
    location = SchemasLocation(image.topics["_schemas"].id, image.brokers[1].listeners["LOCAL"], None)
    opened = []

    async def locate():
        return location

    def keep(resource):
        opened.append(resource)
        return resource

    async def open_store(leader=Leader):
        ids = keep(IssuedIds(str(tmp_path / "ids"), durable=False))
        store = Store(lambda: keep(leader(locate, clock)), ids, clock)
        await store.refresh()
        return store

    async def tell(story):
        try:
            await story(open_store)
        finally:
            for resource in opened:
                resource.close()

    return lambda story: asyncio.run(tell(story))


def avro(name, *optional):
    return Submission("AVRO", record(name, *optional))


def test_the_write_of_a_dead_registry_cannot_land_after_its_successors(run):
    async def story(open_store):
        is_held, release, outcome = asyncio.Event(), asyncio.Event(), asyncio.Future()

        class Delayed(Leader):
            async def append(self, batch):
                if b"Late" not in batch:
                    return await super().append(batch)
                is_held.set()
                await release.wait()
                try:
                    outcome.set_result(await super().append(batch))
                except ApiError as error:
                    outcome.set_result(error.code.name)
                raise asyncio.CancelledError

        dead = asyncio.create_task(register(await open_store(Delayed), "orders", avro("Late")))
        await is_held.wait()
        acknowledged = await register(await open_store(), "orders", avro("Prompt"))
        release.set()
        assert await outcome == "INVALID_PRODUCER_EPOCH" and dead.cancelled()
        assert (await open_store()).state.require("orders", 1).content == acknowledged.content

    run(story)


@pytest.mark.parametrize("has_landed", [False, True])
def test_a_write_with_no_reply_is_stored_once(cluster, run, has_landed):
    failures = [ConnectionError()]

    class Unlucky(Leader):
        async def append(self, batch):
            if b"Order" in batch and failures:
                if has_landed:
                    await super().append(batch)
                raise failures.pop()
            return await super().append(batch)

    async def story(open_store):
        version = await register(await open_store(Unlucky), "orders", avro("Order"))
        assert (version.id, version.number) == (1, 1)

    run(story)
    assert not failures
    assert len([each for each in cluster.records("_schemas") if each.value]) == 1


def test_a_slow_comparison_holds_up_nothing_and_is_repeated_if_its_subject_changes(run, monkeypatch):
    has_begun, may_end, compared = threading.Event(), threading.Event(), []
    compare = formats.incompatibilities

    def compare_slowly(level, new, earlier, **options):
        if "slow" in new.text:
            compared.append([number for number, _ in earlier])
            has_begun.set()
            assert may_end.wait(30)
        return compare(level, new, earlier, **options)

    async def story(open_store):
        store = await open_store()
        await register(store, "orders", avro("Order"))
        slow = asyncio.create_task(register(store, "orders", avro("Order", "slow")))
        await asyncio.to_thread(has_begun.wait, 30)
        assert (await register(store, "orders", avro("Order", "quick"))).number == 2
        may_end.set()
        assert (await slow).number == 3

    monkeypatch.setattr(formats, "incompatibilities", compare_slowly)
    run(story)
    assert compared == [[1], [2]]


def test_once_an_import_has_taken_the_last_id_unused_ones_are_issued(tmp_path):
    ids = IssuedIds(str(tmp_path / "ids"), durable=False)
    ids.add([Note(".", 1, "aa"), Note(".", 2**31 - 1, "bb")])
    ids.close()
    assert ids.choose(".", "cc", "topic", ()) == 2


def test_a_line_of_ids_that_a_crash_cut_short_spoils_no_other(tmp_path):
    path = tmp_path / "ids"
    path.write_bytes(b'\n[".",4,"aa",""]\n[".",5,"b')
    for note in (Note(".", 6, "cc"), Note(".other", 1, "dd")):
        ids = IssuedIds(str(path), durable=True)
        ids.add([note])
        ids.close()
    assert [ids.choose(".", fingerprint, "topic", ()) for fingerprint in ("aa", "cc", "dd")] == [4, 6, 7]
