import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mqhost import Cluster, ConfigError, NotRunningError
from mqhost.cluster import launch
from mqhost.cluster.session import Session
from mqhost.config.cluster import ClusterSpec, TopicSpec
from tests.support.footprint import Footprint
from tools.waiting import until

pytestmark = pytest.mark.processes

# No `__main__` guard, started by a thread that then ends, and used inside an event loop.
SCRIPT = """
import asyncio, sys, threading
from mqhost import Cluster

cluster = Cluster(2)
thread = threading.Thread(target=cluster.start)
thread.start()
thread.join()

async def main():
    cluster.produce("orders", "a")
    await cluster.aio.wait_for_records("orders", 1)

asyncio.run(main())
print(cluster.data_dir, flush=True)
sys.stdin.read()
"""


def live(all_are_up):
    with Cluster(topics=["orders"]) as cluster:
        all_are_up.wait(120)
        record = cluster.produce("orders", cluster.cluster_id)
        assert cluster.records("orders") == [record]
        footprint = Footprint(cluster.data_dir)
        assert footprint.rings or sys.platform != "linux"
        cluster.broker(2).pause()
        controller = cluster._process
    assert controller.returncode == 0
    with pytest.raises(NotRunningError):
        cluster.records("orders")
    footprint.assert_released()


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("how", ["in a row", "at once"])
def test_clusters_leave_nothing_behind_not_even_in_their_owner(pytestconfig, how):
    counts = {"in a row": 200, "at once": 8} if pytestconfig.getoption("full") else {}
    count = counts.get(how, 2)
    together = count if how == "at once" else 1
    owner = psutil.Process()

    def held():
        return owner.num_fds(), owner.num_threads(), len(owner.children())

    before = held()
    with ThreadPoolExecutor(together) as threads:
        list(threads.map(live, [threading.Barrier(together)] * count))
    until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)), timeout_seconds=10)


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_cluster_ends_with_its_owner(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        footprint = Footprint(owner.stdout.readline().strip())
        if ending == "kill":
            owner.kill()
    footprint.assert_released()


def test_a_records_file_is_loaded_once_and_a_data_dir_keeps_it(tmp_path):
    (tmp_path / "mqhost.toml").write_text('brokers = 2\n[topics.orders]\nrecords_file = "orders.jsonl"\n')
    (tmp_path / "orders.jsonl").write_text('{"key": "a", "value": {"id": 1}}\n')
    cluster = Cluster(1, config_file=tmp_path / "mqhost.toml", data_dir=tmp_path / "data")
    for _ in range(2):
        with cluster:
            assert len(cluster.brokers) == 1
            assert [(each.key, each.value) for each in cluster.records("orders")] == [(b"a", b'{"id":1}')]
    with cluster, pytest.raises(ConfigError, match="in use"):
        Cluster(data_dir=tmp_path / "data").start()


def test_a_records_file_that_fails_loads_nothing(tmp_path):
    toml = '[topics.orders]\nrecords_file = "orders.jsonl"\nconfig = { "max.message.bytes" = 500 }\n'
    (tmp_path / "mqhost.toml").write_text(toml)
    (tmp_path / "orders.jsonl").write_text('{"value": "a"}\n{"value": \n')
    cluster = Cluster(1, config_file=tmp_path / "mqhost.toml", data_dir=tmp_path / "data")
    with pytest.raises(ConfigError, match=r"orders\.jsonl, line 2"):
        cluster.start()
    assert not (tmp_path / "data").exists()

    (tmp_path / "orders.jsonl").write_text(f'{{"value": "a"}}\n{{"value": "{"b" * 600}"}}\n')
    with pytest.raises(ConfigError, match=r"orders\.jsonl, line 2: .*max\.message\.bytes"):
        cluster.start()
    (tmp_path / "orders.jsonl").write_text('{"value": "c"}\n')
    with cluster:
        assert [record.value for record in cluster.records("orders")] == [b"c"]


def test_a_record_that_its_topic_forbids_is_named_by_its_line(cluster, tmp_path):
    session, path = Session(cluster.data_dir), tmp_path / "table.jsonl"
    spec = ClusterSpec(topics=(TopicSpec("table", None, None, {"cleanup.policy": "compact"}, str(path)),))
    for line, message in {
        '{"value": 2}': "needs a .key.",
        '{"key": "b", "value": 2, "partition": 1}': "no partition 1",
        '{"key": "b", "value": 2, "timestamp": 1700000000000000}': "in the future",
    }.items():
        path.write_text('{"key": "a", "value": 1}\n\n' + line)
        with pytest.raises(ConfigError, match=rf"table\.jsonl, line 3: .*{message}"):
            launch.apply(session, spec)
        assert cluster.snapshot().topic("table") is None
