"""A share consumer that reads records which the page cache no longer has."""

import os

import pytest

from mqhost import Cluster
from tests.support.share import ShareMember, configure_group


@pytest.mark.slow
@pytest.mark.processes
@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="only Linux can drop a file from the cache")
def test_records_that_come_from_the_disk_are_acquired_once(tmp_path):
    with Cluster(1, data_dir=tmp_path, topics=["jobs"]) as cluster:
        configure_group(cluster, "workers")
        with ShareMember(cluster, "workers", "jobs").join() as member:
            for offset, min_bytes in enumerate((1, 1000)):
                member.produce(bytes(500_000))
                (segment,) = tmp_path.glob("broker-*/jobs-0/*.log")
                with segment.open("rb") as file:
                    os.fsync(file.fileno())
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                assert member.fetch(min_bytes=min_bytes) == [(offset, offset, 1)]
