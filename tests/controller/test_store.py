import threading
from contextlib import closing, suppress

from mqhost.controller.store import SqliteStore
from mqhost.errors import MqhostError


def test_closing_the_store_under_a_save_keeps_whole_versions(tmp_path):
    def save_until_closed(store, has_saved):
        with suppress(MqhostError):
            for version in range(1, 10_000):
                store.save(version, {f"/{number}": version for number in range(500)})
                has_saved.set()

    for attempt in range(30):
        path, has_saved = str(tmp_path / f"{attempt}.db"), threading.Event()
        store = SqliteStore(path, durable=False)
        saver = threading.Thread(target=save_until_closed, args=(store, has_saved))
        saver.start()
        has_saved.wait()
        store.close()
        saver.join()
        with closing(SqliteStore(path, durable=False)) as store:
            version, nodes = store.load()
        assert list(nodes.values()) == [version] * 500
