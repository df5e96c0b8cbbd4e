"""The pytest plugin: `kafka_cluster`, `kafka_cluster_session` and the `mqhost` marker.

Every pytest run on the machine imports this, so the rest of mqhost loads only when a fixture is used.
Clusters take free ports and temporary directories, so each pytest-xdist worker simply has its own.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pytest

from mqhost.errors import ConfigError, MqhostError

if TYPE_CHECKING:
    from mqhost.cluster.apps import App
    from mqhost.cluster.handle import Cluster
    from mqhost.config.cluster import ClusterSpec

__all__ = ["kafka_cluster", "kafka_cluster_session"]

_MARKER_ARGUMENTS = (
    "brokers",
    "topics",
    "config",
    "timings",
    "advertise",
    "all_interfaces",
    "tls",
    "racks",
    "users",
    "oauth",
    "config_file",
    "schema_registry",
    "schema_compatibility",
)
_KEPT_CLUSTERS = 3  # Of different shapes. Past this, the one that was used longest ago is stopped.
# Ports that earlier tests had, and no later one gets. The kernel has about 14,000 to offer.
_REMEMBERED_PORTS = 3000
_APPS: WeakKeyDictionary[pytest.Item, list[App]] = WeakKeyDictionary()  # pytest 6.2 has no stash.
# By cluster id and fault id, since a cluster that is never reset would repeat them after every test.
_WARNED_FAULTS: set[tuple[str, int]] = set()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("mqhost_config_file", "the file that describes mqhost's clusters, such as a Compose file")
    add = parser.getgroup("mqhost").addoption
    meaning = "run each test that uses kafka_cluster again, for each moment at which Kafka could misbehave"
    add("--mqhost-explore", action="store_true", help=meaning)
    add("--mqhost-replay", metavar="POINT", help="run the tests with one disturbance that the explorer named")
    meaning = "explore only these kinds of disturbance; 'default' stands for the usual ones"
    add("--mqhost-kinds", action="append", default=[], metavar="A,B", help=meaning)
    add("--mqhost-budget", type=float, metavar="SECONDS", help="for exploring each test (default: 120)")
    meaning = "end a disturbed run after this long (default: thrice an undisturbed run, plus 20)"
    add("--mqhost-timeout", type=float, metavar="SECONDS", help=meaning)
    meaning = "a client id that is the test's own, and is not to be disturbed (may be repeated)"
    add("--mqhost-ignore-client", action="append", default=[], metavar="ID", help=meaning)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"mqhost({', '.join(_MARKER_ARGUMENTS)}): the shape of this test's kafka_cluster"
    )
    config.addinivalue_line("markers", "mqhost_replay(point, ...): run this test with each such disturbance")
    if config.option.mqhost_explore or config.option.mqhost_replay is not None:
        from mqhost.explorer import pytest_runs

        pytest_runs.configure(config)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    option = item.config.option
    if not (option.mqhost_explore or option.mqhost_replay or item.get_closest_marker("mqhost_replay")):
        return None
    from mqhost.explorer import pytest_runs

    return pytest_runs.run_and_report(item, nextitem)


@pytest.fixture
def kafka_cluster(
    request: pytest.FixtureRequest, _mqhost_clusters: dict[str, Cluster], _mqhost_used_ports: deque[int]
) -> Iterator[Cluster]:
    """A running `mqhost.Cluster`, as it was just after its start, on ports that no earlier test had.

    It has the topics and settings of the project's mqhost.toml, under those of `@pytest.mark.mqhost`.
    """
    from dataclasses import replace

    from mqhost.cluster.handle import Cluster

    spec = _spec(request.config, list(request.node.iter_markers("mqhost")))
    if spec.wants_schema_registry:
        spec = replace(spec, schema_ids_file=request.getfixturevalue("_mqhost_schema_ids_file"))
    shape = repr((spec, spec.users))
    cluster = _mqhost_clusters[shape] = _mqhost_clusters.pop(shape, Cluster._from_spec(spec))
    while len(_mqhost_clusters) > _KEPT_CLUSTERS:
        _mqhost_clusters.pop(next(iter(_mqhost_clusters))).stop()
    try:
        _renew(cluster, _mqhost_used_ports)
    except MqhostError:  # It is new, or the last test stopped it or broke it beyond a reset.
        cluster.stop()
        if not _ports(_started(cluster)).isdisjoint(_mqhost_used_ports):
            _renew(cluster, _mqhost_used_ports)
    _mqhost_used_ports += _ports(cluster)
    yield cluster
    # Only brokers that are up and answering can move to new ports.
    if _is_broken(cluster):
        cluster.stop()


@pytest.fixture(scope="session")
def kafka_cluster_session(pytestconfig: pytest.Config) -> Iterator[Cluster]:
    """A running `mqhost.Cluster` that is never reset, for an app that lives across tests."""
    from mqhost.cluster.handle import Cluster

    with _started(Cluster._from_spec(_spec(pytestconfig, []))) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def _mqhost_clusters() -> Iterator[dict[str, Cluster]]:
    clusters: dict[str, Cluster] = {}
    yield clusters
    for cluster in clusters.values():
        cluster.stop()


@pytest.fixture(scope="session")
def _mqhost_used_ports() -> deque[int]:
    return deque(maxlen=_REMEMBERED_PORTS)


@pytest.fixture(scope="session")
def _mqhost_schema_ids_file(tmp_path_factory: pytest.TempPathFactory) -> str:
    """The next test may get another cluster, which must not reuse an id that a client has cached either."""
    return str(tmp_path_factory.mktemp("mqhost") / "schema-ids")


def _renew(cluster: Cluster, used_ports: deque[int]) -> None:
    """Change ports first. Otherwise a client left over from the last test could write after the reset."""
    from mqhost.bus.messages.supervisor import MoveToNewPorts

    cluster._session.call(MoveToNewPorts(list(used_ports)))
    cluster.reset()


def _ports(cluster: Cluster) -> set[int]:
    overview = cluster._session.overview()
    ports = {each.port for broker in overview.brokers for each in broker.listeners}
    if overview.schema_registry:
        ports.add(int(overview.schema_registry.url.rpartition(":")[2]))
    return ports


def _spec(config: pytest.Config, markers: list[pytest.Mark]) -> ClusterSpec:
    """The file, then the markers of the module, the class and the test, each over the one before."""
    from mqhost.cluster import arguments
    from mqhost.cluster.handle import Cluster
    from mqhost.config.cluster import ClusterSpec
    from mqhost.config.data_dir import find_config_file
    from mqhost.config.file import read_config_file
    from mqhost.text import did_you_mean

    try:
        spec, named_file = ClusterSpec(), config.getini("mqhost_config_file") or None
        for marker in reversed(markers):
            if marker.args:
                raise ConfigError("Name the arguments of pytest.mark.mqhost, as in brokers=5.")
            for name in marker.kwargs:
                if name not in _MARKER_ARGUMENTS:
                    advice = did_you_mean(name, _MARKER_ARGUMENTS, f"Use {', '.join(_MARKER_ARGUMENTS)}.")
                    raise ConfigError(f"pytest.mark.mqhost takes no '{name}'. {advice}")
            options = dict(marker.kwargs)
            named_file = options.pop("config_file", named_file)
            spec = spec.overlay(Cluster(**options)._spec)
        if named_file is None:
            path = find_config_file(config.rootpath)
        else:
            path = arguments.path("config_file", named_file, start=config.rootpath)
        return (read_config_file(path, spec) if path else ClusterSpec()).on_free_ports().overlay(spec)
    except ConfigError as error:
        raise _without_traceback(error) from None


def _started(cluster: Cluster) -> Cluster:
    try:
        return cluster.start()
    except MqhostError as error:
        raise _without_traceback(error) from None


def _is_broken(cluster: Cluster) -> bool:
    try:
        overview = cluster._session.overview()
    except MqhostError:
        return True
    return overview.controller.paused or any(broker.state != "up" for broker in overview.brokers)


def _without_traceback(error: MqhostError) -> BaseException:
    return pytest.fail.Exception(f"mqhost: {error}", pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Add what happened in the cluster to a failed test's report, whichever fixture gave the cluster."""
    report: pytest.TestReport = (yield).get_result()
    if report.failed and "mqhost.cluster.handle" in sys.modules:
        clusters = _clusters_of(item)
        for cluster, name in clusters.items():
            report.sections += _sections(cluster, name)
        report.sections += _app_sections(item, clusters)


def _clusters_of(item: pytest.Item) -> dict[Cluster, str]:
    """Each with the name of the fixture that gave it."""
    handle = sys.modules.get("mqhost.cluster.handle")
    fixtures = getattr(item, "funcargs", None) or {}
    return {value: name for name, value in fixtures.items() if handle and isinstance(value, handle.Cluster)}


def _warn_of_unhit_faults(item: pytest.Item) -> None:
    """A test whose fault hit nothing has proved nothing. xdist carries warnings to its summary too."""
    for cluster in _clusters_of(item):
        from mqhost.bus.messages.faults import GetUnhitFaults

        with suppress(MqhostError):  # The test has stopped it.
            for fault_id, finding in cluster._session.call(GetUnhitFaults(), 5):
                if (key := (cluster.cluster_id, fault_id)) not in _WARNED_FAULTS:
                    _WARNED_FAULTS.add(key)
                    item.warn(pytest.PytestWarning(f"{finding.name}: {finding}"))


def _sections(cluster: Cluster, name: str) -> list[tuple[str, str]]:
    from mqhost.cluster.report import cluster_sections

    try:
        sections = cluster_sections(cluster._session)
    except MqhostError as error:
        sections = {"events": str(error)}
    return [(f"mqhost {title} ({name})", text) for title, text in sections.items()]


def _app_sections(item: pytest.Item, clusters: Iterable[Cluster]) -> list[tuple[str, str]]:
    from mqhost.cluster.report import app_section

    apps = list(_APPS.get(item, ()))
    for cluster in clusters:
        with suppress(MqhostError):
            apps += [app for app in cluster.apps if app not in apps and app._final_state is None]
    return [(f"mqhost app {app.id}", app_section(app)) for app in apps]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    # Finalizers run last to first, so this comes before the fixtures' teardown.
    item.addfinalizer(lambda: _warn_of_unhit_faults(item))
    yield from _owning_apps(item, item.addfinalizer)


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, Any, None]:
    yield from _owning_apps(request.node, request.addfinalizer)


def _owning_apps(
    node: pytest.Item, at_the_end: Callable[[Callable[[], None]], None]
) -> Generator[None, Any, None]:
    """End each app with the test or fixture that ran it, whichever cluster it is on."""

    def recent() -> list[App]:
        return list(getattr(sys.modules.get("mqhost.cluster.apps"), "recent", ()))

    def close() -> None:
        for app in own:
            app.close()
        _APPS[node] = [app for app in _APPS.get(node, ()) if app not in own]

    earlier = recent()
    own: list[App] = []
    at_the_end(
        close
    )  # Finalizers run last to first, so a fixture's own teardown still finds its app running.
    yield
    for app in recent():
        if app not in earlier and not app._has_owner:
            app._has_owner = True
            own.append(app)
            _APPS.setdefault(node, []).append(app)
