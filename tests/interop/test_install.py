"""mqhost installs beside any app, from wheels alone, and works with the oldest and the newest of everything.

Each environment is made by uv, outside the checkout. The newest Python comes from the PATH, or else from
conda-forge through micromamba or conda.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

CHECKOUT = Path(__file__).parents[2]
PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "x86_64-apple-darwin", "aarch64-apple-darwin"]
EXTRAS = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
USERS_EXTRAS = ",".join(sorted(EXTRAS.keys() - {"test", "lint"}))
APPS = [
    "quixstreams",
    "faststream[confluent,kafka]",
    "faust-streaming",
    "bytewax[kafka]",
    "apache-airflow-providers-apache-kafka",
    "confluent-kafka==2.3.0",
]
# A small sample that reaches each dependency. An old confluent-kafka has no group.protocol to choose.
SAMPLE_OF_THE_SUITE = [
    "tests/cli/test_commands.py",
    "tests/client/test_groups.py",
    "tests/client/test_old_libraries.py",
    "tests/client/test_record_files.py",
    "tests/config/kafka_files/test_compose.py",
    "tests/config/kafka_files/test_one_broker.py",
    "tests/groups/test_consumer_groups.py",
    "tests/records/test_compression.py",
    "tests/schema_registry/formats",
    "tests/test_shm_ring.py",
    "tests/tui/test_drawing.py",
    *("-k", "not (export or target or group.protocol or carries_on)"),
]

USERS_TESTS = """
import sys

def test_a_run_that_does_not_use_the_plugin_loads_next_to_nothing():
    loaded = {name for name in sys.modules if name.startswith(("mqhost", "confluent_kafka", "zmq", "rich"))}
    assert loaded == {"mqhost", "mqhost.errors", "mqhost.pytest_plugin"}

def test_the_fixture(kafka_cluster):
    kafka_cluster.produce("orders", "42")
    assert [record.value for record in kafka_cluster.records("orders")] == [b"42"]

def test_a_failure_is_explained(kafka_cluster):
    kafka_cluster.broker(1).kill()
    assert False
"""

QUIX_APP = """
from mqhost import Cluster
from quixstreams import Application

def add(order, state):
    state.set("total", total := state.get("total", 0) + order["price"])
    return total

with Cluster(topics=["orders:1", "totals:1"]) as cluster:
    for price in (1, 2, 3):
        cluster.produce("orders", '{"price": %d}' % price, key="ada")
    app = Application(
        cluster.bootstrap_servers,
        consumer_group="totals",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        loglevel="ERROR",
    )
    app.dataframe(app.topic("orders")).apply(add, stateful=True).to_topic(app.topic("totals"))
    app.run(count=3, timeout=60)
    print(*(record.value.decode() for record in cluster.wait_for_records("totals", 3)))
"""

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd, status=0, stdin=""):
    inherited = {
        name: text for name, text in os.environ.items() if not name.startswith(("PYTEST_", "PYTHON"))
    }
    own = {
        "MQHOST_DATA_DIR": os.fspath(cwd / "data"),
        "UV_PYTHON_DOWNLOADS": "never",  # Else uv would fetch each Python that it only resolves for.
        "MACOSX_DEPLOYMENT_TARGET": "15.0",
    }
    result = subprocess.run(
        command, cwd=cwd, env=inherited | own, input=stdin, capture_output=True, text=True
    )
    assert result.returncode == status, result.stdout[-6000:] + result.stderr[-6000:]
    return result.stdout


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return tmp_path_factory.mktemp("tools")


@pytest.fixture(scope="module")
def uv(tools):
    run(sys.executable, "-m", "pip", "install", "-q", "--target", tools, "uv", cwd=tools)
    return lambda *words, **options: run(tools / "bin/uv", "-q", *words, cwd=tools, **options)


@pytest.fixture(scope="module")
def wheel(uv, tools):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", tools / "dist", CHECKOUT)
    return next((tools / "dist").glob("mqhost-*.whl"))


@pytest.fixture
def resolve(uv):
    def resolved(requirements, *options):
        plain = ["--no-header", "--no-annotate", "--python", sys.executable]
        return uv("pip", "compile", "-", *plain, *options, stdin="\n".join(requirements)).splitlines()

    return resolved


@pytest.fixture
def install(uv, tmp_path):
    """Installs into this test's own environment, and returns the directory of its commands."""

    def installed(*requirements, python=sys.executable):
        if not (tmp_path / "venv").exists():
            uv("venv", "--python", python, tmp_path / "venv")
        uv("pip", "install", "--python", tmp_path / "venv/bin/python", *requirements)
        return tmp_path / "venv/bin"

    return installed


def with_extras(wheel):
    return f"mqhost[{USERS_EXTRAS}] @ {wheel.as_uri()}"


def newest_python(directory):
    name = f"python{PYTHONS[-1]}"
    # A version manager's shim is on the PATH even when it cannot run.
    if shutil.which(name) and subprocess.run([name, "-V"], capture_output=True).returncode == 0:
        return shutil.which(name)
    conda = shutil.which("micromamba") or shutil.which("conda")
    assert conda, f"Put {name} on the PATH, or micromamba or conda to fetch it."
    where = ["-p", directory / "python", "--override-channels", "-c", "conda-forge"]
    run(conda, "create", "-q", "-y", *where, f"python={PYTHONS[-1]}", cwd=directory)
    return directory / "python/bin" / name


def check_commands(commands, directory):
    where = run(commands / "python", "-c", "import mqhost; print(mqhost.__file__)", cwd=directory)
    assert where.startswith(os.fspath(commands.parent))

    def mqhost(command, **options):
        return run(commands / "mqhost", *command.split(), cwd=directory, **options)

    try:
        status = json.loads(mqhost("up -d --port 0 --topic orders --schema-registry --json"))
        with build_opener(ProxyHandler({})).open(f"{status['schema_registry_url']}/subjects") as reply:
            assert json.load(reply) == []
        mqhost("produce orders", stdin="hello")
        assert mqhost("consume orders -e -g billing") == "hello\n"
        assert "doctor" in mqhost("completion bash")  # Which imports every command.
    finally:
        mqhost("down --purge")
    assert not (directory / "data").exists()


def check_plugin(commands, directory):
    (directory / "test_user.py").write_text(USERS_TESTS)
    printed = run(commands / "pytest", "test_user.py", "--strict-markers", cwd=directory, status=1)
    assert "1 failed, 2 passed" in printed, printed
    assert "mqhost events (kafka_cluster)" in printed


def check_sample_of_the_suite(commands, directory):
    """On a copy of the tests, so that they import the installed mqhost."""
    for name in ("tests", "tools", "docs"):
        shutil.copytree(
            CHECKOUT / name, directory / name, ignore=shutil.ignore_patterns("node_modules", ".*")
        )
    shutil.copy(CHECKOUT / "pyproject.toml", directory)
    run(
        commands / "pytest",
        "-q",
        "--tb=short",
        "-n",
        "3",
        "--dist",
        "loadfile",
        *SAMPLE_OF_THE_SUITE,
        cwd=directory,
    )


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("python", PYTHONS)
def test_every_dependency_has_a_wheel(resolve, wheel, python, platform):
    """pip takes the newest version even if it has to compile it, so an older one's wheel is not enough."""
    wanted = [with_extras(wheel)], "--python-version", python, "--python-platform", platform
    assert resolve(*wanted, "--only-binary", ":all:") == resolve(*wanted)


@pytest.mark.parametrize("app", APPS)
def test_mqhost_changes_no_version_that_an_app_would_have(resolve, wheel, app):
    assert set(resolve([app])) < set(resolve([app, with_extras(wheel)]))


def test_a_plain_install_from_a_git_url_runs_the_commands_and_an_example(install, tmp_path):
    """The URL gives the latest commit, so a file that was never committed shows here."""
    commands = install(f"mqhost @ git+{CHECKOUT.as_uri()}")
    check_commands(commands, tmp_path)
    printed = run(commands / "python", CHECKOUT / "examples/exactly_once.py", cwd=tmp_path)
    assert "0 lost, 0 repeated" in printed


def test_the_lowest_versions(uv, install, wheel, tmp_path):
    extras = [f"--extra={name}" for name in USERS_EXTRAS.split(",") if name]
    lowest = ["--resolution", "lowest-direct", "--only-binary", ":all:", "--python", sys.executable]
    uv("pip", "compile", CHECKOUT / "pyproject.toml", *extras, *lowest, "-o", tmp_path / "lowest.txt")
    commands = install("-r", tmp_path / "lowest.txt", wheel, "pytest==6.2.5")
    check_commands(commands, tmp_path)
    check_plugin(commands, tmp_path)
    install("-c", tmp_path / "lowest.txt", f"mqhost[test] @ {wheel.as_uri()}")
    check_sample_of_the_suite(commands, tmp_path)


def test_the_newest_python(install, wheel, tmp_path):
    commands = install("--only-binary", ":all:", with_extras(wheel), "pytest", python=newest_python(tmp_path))
    check_commands(commands, tmp_path)
    check_plugin(commands, tmp_path)
    install(f"mqhost[test] @ {wheel.as_uri()}")
    check_sample_of_the_suite(commands, tmp_path)


def test_a_quix_streams_app_runs_from_the_same_environment(install, wheel, tmp_path):
    commands = install(wheel, "quixstreams")
    (tmp_path / "app.py").write_text(QUIX_APP)
    assert run(commands / "python", "app.py", cwd=tmp_path) == "1 3 6\n"
