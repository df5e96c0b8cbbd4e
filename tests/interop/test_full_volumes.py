"""A disk and a /dev/shm that really are full: small file systems, in a mount namespace of their own."""

import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from mqhost import Cluster
from mqhost.protocol.error_codes import ErrorCode
from tests.support.clusters import roles, values, wait_for_event, write
from tools.waiting import until

LARGEST_VOLUME_BYTES = 8 << 20


@contextmanager
def cluster_with_small_volume(data_dir, mount_point, size):
    """Yields the cluster, and the path by which this process reaches the volume."""
    up = [
        sys.executable,
        "-m",
        "mqhost",
        "up",
        "-d",
        "--port",
        "0",
        "-t",
        "orders:1:3",
        "--data-dir",
        data_dir,
    ]
    script = (
        f"mount -t tmpfs -o size={size} none {shlex.quote(str(mount_point))} && {shlex.join(map(str, up))}"
    )
    started = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script + " --json"], check=True, capture_output=True
    )
    root = Path(f"/proc/{json.loads(started.stdout)['controller']['pid']}/root")
    try:
        yield Cluster.attach(data_dir), root / Path(mount_point).relative_to("/")
    finally:
        subprocess.run([*up[:3], "down", "--data-dir", data_dir], check=True, capture_output=True)


def fill(path):
    """Writes no more than the small volumes hold, so that a wrong path cannot fill a real one."""
    with pytest.raises(OSError, match="No space left"), open(path, "wb", buffering=0) as file:
        for _ in range(LARGEST_VOLUME_BYTES // 4096 + 1):
            file.write(bytes(4096))


def test_a_full_disk_refuses_writes_and_takes_them_again_once_there_is_room(tmp_path):
    with Cluster(data_dir=tmp_path):
        pass  # So that the volume can go where broker 1 keeps its logs.
    with cluster_with_small_volume(tmp_path, tmp_path / "broker-1", "4m") as (cluster, volume):
        leader = roles(cluster, "orders")[0]
        assert (leader.id, write(leader, "orders", b"before")) == (1, ErrorCode.NONE)
        fill(volume / "filler")
        assert write(leader, "orders", bytes(100_000)) == ErrorCode.KAFKA_STORAGE_ERROR
        assert "No space left" in wait_for_event(cluster, "storage_failed", broker=1).cause
        cluster.create_topic("later", 3, 3)
        (volume / "filler").unlink()
        assert write(leader, "orders", b"after") == ErrorCode.NONE
        for partition in range(3):
            cluster.produce("later", b"made in the end", partition=partition)
        leader.kill()
        leader.start()
        cluster.wait_until_healthy()
        assert values(cluster, "orders") == [b"before", b"after"]
        log = "orders-0/00000000000000000000.log"
        assert (volume / log).read_bytes() == (tmp_path / "broker-2" / log).read_bytes()


def test_a_full_dev_shm_stalls_replication_until_there_is_room(tmp_path):
    with cluster_with_small_volume(tmp_path, "/dev/shm", "8m") as (cluster, volume):
        fill(volume / "filler")
        leader = roles(cluster, "orders")[0]
        assert write(leader, "orders", b"waits", timeout_ms=200) == ErrorCode.REQUEST_TIMED_OUT
        assert "shared memory" in wait_for_event(cluster, "storage_failed", broker=leader.id).text
        (volume / "filler").unlink()
        until(lambda: values(cluster, "orders") == [b"waits"])
        cluster.wait_until_healthy()
        assert write(leader, "orders", b"flows") == ErrorCode.NONE
        assert list(volume.iterdir()) == []
