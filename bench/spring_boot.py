"""One Spring Boot suite with the Java kit, with `@EmbeddedKafka`, and on an mqhost cluster that already runs.

The third starts nothing and cleans nothing, so the difference from it is what each of the others adds.
"""

import re
import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from bench.results import Table
from mqhost import Cluster
from tools import java_kit

_SAMPLE_SECONDS = 0.25


class _Run(NamedTuple):
    seconds: float
    first_test_seconds: float
    """From the JVM's start to the end of the first test."""
    test_ms: float
    between_tests_ms: float
    peak_bytes: int


def suites(repeats, with_kafka):
    if not with_kafka:  # Which promises that no Java is needed.
        return []
    table = Table("A Spring Boot suite of 20 tests")
    java_kit.install_kit()
    with tempfile.TemporaryDirectory() as directory:
        project, embedded = Path(directory, "shop"), ["org.springframework.kafka:spring-kafka-test"]
        class_path = java_kit.build_example(project, Path(__file__).parent / "spring", embedded)
        for _ in range(repeats):
            with Cluster(topics=["orders:3:3"]) as cluster:
                address = {"SPRING_KAFKA_BOOTSTRAP_SERVERS": cluster.bootstrap_servers}
                bare = _run(project, class_path, "WithRunningCluster", address)
            runs = {
                "mqhost kit": _run(project, class_path, "WithKit", {}),
                "@EmbeddedKafka": _run(project, class_path, "WithEmbeddedKafka", {}),
                "No cluster to start": bare,
            }
            for column, run in runs.items():
                table.add("The suite, s", column, run.seconds)
                table.add("Until the first test has passed, s", column, run.first_test_seconds)
                table.add("A test, with the step to the next, ms", column, run.test_ms + run.between_tests_ms)
                table.add("Peak memory of the JVM and its children, MiB", column, run.peak_bytes / 2**20)
                if run is not bare:
                    added_ms = run.between_tests_ms - bare.between_tests_ms
                    table.add("Added to the suite in all, s", column, run.seconds - bare.seconds)
                    table.add("Added between two tests, ms", column, added_ms)
    return [table]


def _run(project, class_path, variant, variables):
    command = java_kit.junit_command(class_path, f"shop.Suite${variant}")
    variables = java_kit.environment() | variables
    log, peak_bytes, started = project / "output", 0, time.perf_counter()
    with log.open("w") as output, subprocess.Popen(command, cwd=project, env=variables, stdout=output) as jvm:
        while jvm.poll() is None:
            peak_bytes = max(peak_bytes, _memory_bytes(jvm.pid))
            with suppress(subprocess.TimeoutExpired):
                jvm.wait(_SAMPLE_SECONDS)
    seconds = time.perf_counter() - started
    assert jvm.returncode == 0, log.read_text()[-5000:]
    tests = [tuple(map(float, pair)) for pair in re.findall(r"^TEST (\S+) (\S+)$", log.read_text(), re.M)]
    return _Run(
        seconds,
        tests[0][1] / 1000,
        median(ended - began for began, ended in tests),
        median(later[0] - earlier[1] for earlier, later in pairwise(tests)),
        peak_bytes,
    )


def _memory_bytes(pid):
    """Proportional set sizes, so that the pages which brokers share count once."""
    with suppress(psutil.NoSuchProcess):
        jvm = psutil.Process(pid)
        return sum(process.memory_full_info().pss for process in [jvm, *jvm.children(recursive=True)])
    return 0
