"""The Java kit as a user gets it: installed by Maven, and used by a Spring Boot app outside the checkout."""

import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.support.footprint import Footprint, is_alive
from tools import java_kit
from tools.waiting import until

pytestmark = [pytest.mark.processes, pytest.mark.timeout(900)]
# Kafka's client needs these for OAuth, and does not bring them.
FOR_OAUTH = ["com.fasterxml.jackson.core:jackson-databind", "org.bitbucket.b_c:jose4j:0.9.6"]
MORE_TESTS = Path(__file__).parent / "java"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    java_kit.install_kit()
    return tmp_path_factory.mktemp("java") / "shop"


@pytest.fixture(scope="module")
def class_path(project):
    return java_kit.build_example(project, MORE_TESTS, FOR_OAUTH)


def passed(maven_output):
    return int(re.findall(r"Tests run: (\d+), Failures: 0, Errors: 0, Skipped: 0", maven_output)[-1])


def run(command, directory):
    return subprocess.run(command, cwd=directory, env=java_kit.environment(), capture_output=True, text=True)


def test_the_kits_own_tests_pass():
    assert passed(java_kit.maven(java_kit.KIT, "test")) >= 16


def test_the_example_passes_on_a_cached_context(project, class_path):
    output = java_kit.maven(project, "test")
    assert passed(output) == 20
    assert "The test starts anyway" not in output


def test_contexts_take_turns_on_the_cluster_of_mqhost_run(project, class_path):
    tests = java_kit.junit_command(class_path, "shop.CachedContextTest")
    done = run(["mqhost", "run", "--schema-registry", "--", *tests], project)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr


def test_the_example_passes_on_spring_boot_4(project):
    newer = project.with_name("boot4")
    dependencies = [*FOR_OAUTH, "org.springframework.boot:spring-boot-starter-kafka"]
    java_kit.build_example(newer, MORE_TESTS, dependencies, "4.2.0")
    assert passed(java_kit.maven(newer, "test")) == 20


def test_the_kit_brings_no_class_that_could_clash(class_path):
    assert "gson" not in class_path
    (jar,) = [each for each in class_path.split(":") if "mqhost-junit" in each]
    with zipfile.ZipFile(jar) as archive:
        assert {name.split("/")[0] for name in archive.namelist()} == {"mqhost", "META-INF"}


def test_a_failed_spring_test_shows_the_events(project, class_path):
    done = run(java_kit.junit_command(class_path, "shop.Misbehaving#fails(mqhost.KafkaCluster)"), project)
    assert done.returncode == 1
    assert re.search(r"on purpose.*mqhost events.*Broker 2", done.stdout, re.DOTALL), done.stdout


def test_nothing_is_left_after_kill_9_of_the_jvm(class_path, tmp_path):
    announced = tmp_path / "data-dir"
    command = java_kit.junit_command(class_path, "shop.Misbehaving#hangs(mqhost.KafkaCluster)")
    variables = java_kit.environment() | {"DATA_DIR_FILE": str(announced)}
    with subprocess.Popen(command, cwd=tmp_path, env=variables) as jvm:
        try:
            until(lambda: announced.exists() and announced.read_text().endswith("\n"), timeout_seconds=120)
            data_dir = announced.read_text().strip()
            footprint = Footprint(data_dir)
            children = psutil.Process(jvm.pid).children(recursive=True)
            assert "sleep" in [child.name() for child in children]
        finally:
            jvm.kill()
    until(lambda: not any(map(is_alive, children)))
    footprint.assert_released()
    assert not os.path.exists(os.path.dirname(data_dir))


@pytest.mark.parametrize("is_idempotent", [False, True], ids=["planted", "fixed"])
def test_the_explorer_tells_a_producer_that_doubles_a_write_from_a_sound_one(
    project, class_path, is_idempotent
):
    setting = f"-Dspring.kafka.producer.properties.enable.idempotence={str(is_idempotent).lower()}"
    test = java_kit.junit_command(
        class_path, "shop.CheckoutTest#writesAnOrderOnce(mqhost.KafkaCluster)", setting
    )
    done = run(
        ["mqhost", "explore", "--kinds", "lost-reply", "--budget", "600", "--json", "--", *test], project
    )
    result = json.loads(done.stdout)
    outcomes = [(each["point"], each["outcome"]) for each in result["runs"]]
    assert outcomes == [("lost-reply@orders:1", "passed" if is_idempotent else "failed")], done.stderr
    assert done.returncode == len(result["failures"]) == (0 if is_idempotent else 1)
    assert is_idempotent or "holds it twice" in result["failures"][0]["story"]
