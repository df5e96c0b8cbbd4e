"""Apache Kafka itself, on loopback: the reference that tests and benchmarks compare mqhost with.

Needs Java 17 and Maven. `python -m tools.reference_kafka` runs a cluster until it is interrupted.
"""

import argparse
import base64
import fcntl
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

KAFKA_VERSION = "4.4.0"
HOST = "127.0.0.1"

# Compiling less and collecting on one thread about halves the CPU time that a short-lived JVM uses.
QUICK_JVM_FLAGS = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")
# What Kafka's kafka-server-start.sh and kafka-run-class.sh pass.
SHIPPED_JVM_FLAGS = (
    "-Xmx1G",
    "-Xms1G",
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
)

_LOG_BACK_END = [f"org.apache.logging.log4j:{name}:2.25.3" for name in ("log4j-core", "log4j-slf4j-impl")]
_LOG_SETTINGS = """\
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d] %p %m (%c)%n
rootLogger.level = ${sys:log.level}
rootLogger.appenderRef.console.ref = console
"""
# Reads lines of live pids until its input ends, as it does however the cluster's owner dies.
_JANITOR = 'while read line; do pids=$line; done; [ -z "$pids" ] || kill -9 $pids; rm -rf "$0"'


def cached(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    """A directory in the user's cache, which `build` fills once for each `recipe`, whoever asks first."""
    root = platformdirs.user_cache_path("mqhost-dev", ensure_exists=True)
    directory = root / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    complete = directory / ".complete"
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            complete.touch()
    return directory


def run_checked(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    stdin: str = "",
    timeout_seconds: float = 900,
) -> str:
    """Run a command and return its standard output. A failure raises with all that it printed."""
    result = subprocess.run(
        command, cwd=cwd, input=stdin, capture_output=True, text=True, timeout=timeout_seconds
    )
    if result.returncode:
        raise RuntimeError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def jars(
    artifacts: Sequence[str] = ("kafka_2.13", "kafka-tools", "kafka-streams"), version: str = KAFKA_VERSION
) -> Path:
    """The directory of Kafka's jars and their dependencies, fetched from Maven Central on first use."""
    return maven_jars(
        f"kafka-{version}", [f"org.apache.kafka:{artifact}:{version}" for artifact in artifacts]
    )


def maven_jars(name: str, coordinates: Sequence[str]) -> Path:
    """The same for any jars, each given as `group:artifact:version`."""
    coordinates = [*coordinates, *_LOG_BACK_END]
    template = (
        "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
    )
    dependencies = "".join(template.format(*coordinate.split(":")) for coordinate in coordinates)
    project = (
        "<project><modelVersion>4.0.0</modelVersion><groupId>mqhost</groupId>"
        "<artifactId>reference</artifactId><version>1</version>"
        f"<dependencies>{dependencies}</dependencies></project>"
    )

    def resolve(directory: Path) -> None:
        (directory / "pom.xml").write_text(project)
        (directory / "log4j2.properties").write_text(_LOG_SETTINGS)
        run_checked(["mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=."], cwd=directory)

    return cached(name, project + _LOG_SETTINGS, resolve)


def java_command(
    main_class: str,
    *arguments: object,
    jvm_flags: Sequence[str] = QUICK_JVM_FLAGS,
    class_path: Sequence[Path] = (),
    log_level: str = "WARN",
    jar_directory: Path | None = None,
) -> list[str]:
    """The command that runs a class beside Kafka's jars. Logs go to standard error."""
    directory = jar_directory or jars()
    return [
        "java",
        *jvm_flags,
        f"-Dlog4j2.configurationFile={directory / 'log4j2.properties'}",
        f"-Dlog.level={log_level}",
        "-cp",
        ":".join(map(str, [directory / "*", *class_path])),
        main_class,
        *map(str, arguments),
    ]


@dataclass
class Node:
    """One JVM that is both a broker and a controller."""

    id: int
    ports: dict[str, int]  # by listener name
    directory: Path
    process: subprocess.Popen[bytes] | None = None

    @property
    def port(self) -> int:
        return self.ports["PLAINTEXT"]

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process else None

    @property
    def log_dir(self) -> Path:
        return self.directory / "data"

    @property
    def settings_file(self) -> Path:
        return self.directory / "server.properties"

    @property
    def output_file(self) -> Path:
        return self.directory / "server.log"


class ReferenceKafka:
    """A throw-away Kafka cluster on free ports, as a context manager. `nodes` maps ids, from 1, to nodes.

    Settings are Kafka's defaults, but for internal topics' replication on fewer than three nodes, and
    `config`. `listeners` maps the names of further listeners to their security protocols; their JAAS and
    key store settings go in `config`. `format_arguments` go to the storage tool (`--add-scram`, say).
    """

    def __init__(
        self,
        nodes: int = 3,
        config: Mapping[str, object] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        format_arguments: Sequence[str] = (),
        racks: Sequence[str] = (),
        jvm_flags: Sequence[str] = QUICK_JVM_FLAGS,
        start_timeout_seconds: float = 240,
    ) -> None:
        self.nodes: dict[int, Node] = {}
        self.cluster_id = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        self._node_count = nodes
        self._config = dict(config or {})
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._format_arguments = format_arguments
        self._racks = racks  # The nodes take them in turn.
        self._jvm_flags = jvm_flags
        self._start_timeout_seconds = start_timeout_seconds
        self._reservations: list[socket.socket] = []
        self._janitor: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.format()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def bootstrap_servers(self) -> str:
        return self.addresses("PLAINTEXT")

    def addresses(self, listener: str) -> str:
        return ",".join(f"{HOST}:{node.ports[listener]}" for node in self.nodes.values())

    def format(self) -> None:
        """Choose ports and prepare the log directories. Apart from `start`, so that a start can be timed."""
        directory = Path(tempfile.mkdtemp(prefix="reference-kafka-"))
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, directory], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        for node_id in range(1, self._node_count + 1):
            ports = {name: self._reserve_port() for name in self._protocols}
            self.nodes[node_id] = Node(node_id, ports, directory / f"node-{node_id}")
        for node in self.nodes.values():
            node.directory.mkdir()
            node.settings_file.write_text(self._settings(node))
            arguments = ["-t", self.cluster_id, "-c", node.settings_file, *self._format_arguments]
            run_checked(java_command("kafka.tools.StorageTool", "format", *arguments))

    def start(self, *node_ids: int) -> None:
        """Start these nodes, or all that are down, and wait until they serve clients."""
        nodes = [node for node in self._select(node_ids) if node.process is None]
        for node in nodes:
            command = java_command(
                "kafka.Kafka", node.settings_file, jvm_flags=self._jvm_flags, log_level="INFO"
            )
            with node.output_file.open("wb") as output:
                node.process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
                )
            self._tell_janitor()
        deadline = time.monotonic() + self._start_timeout_seconds
        for node in nodes:
            assert node.process
            while b"Kafka Server started" not in node.output_file.read_bytes():
                if node.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(
                        f"Node {node.id} did not start:\n{node.output_file.read_text()[-4000:]}"
                    )
                time.sleep(0.02)

    def kill(self, *node_ids: int) -> None:
        """Send SIGKILL to these nodes, or to all. They keep their ports and data."""
        for node in self._select(node_ids):
            if node.process:
                node.process.kill()
                node.process.wait()
                node.process = None
                self._tell_janitor()

    def close(self) -> None:
        """End every node and delete its data."""
        self.kill()
        while self._reservations:
            self._reservations.pop().close()
        if self._janitor:
            self._janitor.communicate()
            self._janitor = None

    def _select(self, node_ids: Sequence[int]) -> list[Node]:
        return [self.nodes[node_id] for node_id in node_ids or self.nodes]

    def _tell_janitor(self) -> None:
        assert self._janitor and self._janitor.stdin
        pids = " ".join(str(node.pid) for node in self.nodes.values() if node.pid)
        self._janitor.stdin.write(f"{pids}\n".encode())

    def _reserve_port(self) -> int:
        # Bound but not listening: Kafka can bind it too, and the kernel hands it to nobody else.
        reservation = socket.socket()
        self._reservations.append(reservation)
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((HOST, 0))
        return int(reservation.getsockname()[1])

    def _settings(self, node: Node) -> str:
        listeners = ",".join(f"{name}://{HOST}:{port}" for name, port in node.ports.items())
        settings = {
            "process.roles": "broker,controller",
            "node.id": node.id,
            "controller.quorum.voters": ",".join(
                f"{voter.id}@{HOST}:{voter.ports['CONTROLLER']}" for voter in self.nodes.values()
            ),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "log.dirs": node.log_dir,
        }
        if self._racks:
            settings["broker.rack"] = self._racks[(node.id - 1) % len(self._racks)]
        if self._node_count < 3:
            settings["offsets.topic.replication.factor"] = self._node_count
            settings["transaction.state.log.replication.factor"] = self._node_count
            settings["transaction.state.log.min.isr"] = self._node_count
        return "".join(f"{key}={value}\n" for key, value in (settings | self._config).items())


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Run Apache Kafka {KAFKA_VERSION} and print its address.")
    parser.add_argument("-n", "--nodes", type=int, default=3)
    parser.add_argument("-c", "--config", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if not all("=" in setting for setting in arguments.config):
        parser.error("write each setting as KEY=VALUE")
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: sys.exit())
    with ReferenceKafka(
        arguments.nodes, dict(setting.split("=", 1) for setting in arguments.config)
    ) as kafka:
        print(kafka.bootstrap_servers, flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
