"""The Kafka clients that are tried, and how each one's driver is built and run.

Every driver in `drivers/` takes `COMMAND bootstrap.servers=... topic=... [NAME=VALUE]...`, with security
settings under librdkafka's names, and writes records as `key:value` lines.

| Command    | Does                                                                                      |
| ---------- | ----------------------------------------------------------------------------------------- |
| `produce`  | Sends standard input, compressed, with `acks=all`. Fails unless all of it is acknowledged  |
| `consume`  | Prints records as a member of `group`. On SIGTERM, commits and leaves                     |
| `share`    | Prints `key:delivery count` in share `group`. Rejects `bad`, and releases `flaky` once    |
| `copy`     | Copies to `target` in transactions with `group`'s offsets: each aborted, then done again  |
| `create`   | Creates the topic, grows it from 2 to 4 partitions, and changes `retention.ms` to 2000000 |
| `describe` | Prints `partitions N`, `retention.ms N` and a `group NAME` for each group                 |
| `delete`   | Deletes the topic                                                                         |
"""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import mqhost
from tests.interop.programs import Program
from tools.reference_kafka import QUICK_JVM_FLAGS, cached, jars, java_command, run_checked

DRIVERS = Path(__file__).parent / "drivers"
GO_FLAGS = "-gcflags='all=-N -l -dwarf=false'"  # Optimising would take longer than the programs run.


def built(language, *command):
    """A cached copy of one language's drivers, in which `command` has run."""
    source = DRIVERS / language

    def build(directory):
        shutil.copytree(source, directory, dirs_exist_ok=True)
        run_checked(command, cwd=directory)

    texts = [path.read_text() for path in sorted(source.rglob("*")) if path.is_file()]
    return cached(f"{language}-drivers", repr([command, texts]), build)


@cache
def jvm_flags():
    """With an archive of the classes that clients load, which halves the time that a JVM takes to start."""

    def record(directory):
        flags = [*QUICK_JVM_FLAGS, f"-XX:ArchiveClassesAtExit={directory / 'classes.jsa'}"]
        with mqhost.Cluster(1) as cluster:  # This tool has an admin client, a producer and a consumer.
            arguments = ["--bootstrap-server", cluster.bootstrap_servers, "--topic", "any"]
            arguments += ["--num-records", 1, "--producer-acks", "all", "--record-size", 1]
            run_checked(java_command("org.apache.kafka.tools.EndToEndLatency", *arguments, jvm_flags=flags))

    directory = cached("class-archive", f"{jars()} {run_checked(['java', '--version'])}", record)
    return [*QUICK_JVM_FLAGS, f"-XX:SharedArchiveFile={directory / 'classes.jsa'}"]


def kafka_tool(name, *arguments):
    return java_command(f"org.apache.kafka.tools.{name}", *arguments, jvm_flags=jvm_flags())


def java(main_class="Driver"):
    classes = built("java", "javac", "-cp", f"{jars()}/*", "Driver.java", "WordCount.java", "Disturbed.java")
    return java_command(main_class, jvm_flags=jvm_flags(), class_path=[classes])


def go_programs():
    build = f"go build {GO_FLAGS} -o driver . && go test {GO_FLAGS} -vet=off -c -o chaos.test ./chaos"
    return built("go", "sh", "-c", build)


def node(driver="driver.js"):
    return ["node", built("node", "npm", "install", "--no-audit", "--no-fund") / driver]


def python(driver, interpreter=sys.executable):
    return [interpreter, DRIVERS / "python" / driver]


def python_with(requirement):
    def install(directory):
        run_checked([sys.executable, "-m", "venv", directory])
        run_checked([directory / "bin/pip", "install", requirement])

    return cached("python-environment", requirement + sys.version, install) / "bin/python"


def kcat():
    if not shutil.which("kcat"):
        if os.geteuid() != 0:
            raise RuntimeError(
                "kcat is missing: install it with `apt-get install kcat` or `brew install kcat`"
            )
        run_checked(["apt-get", "update"])
        run_checked(["apt-get", "install", "-y", "kcat"])
    return "kcat"


@dataclass(frozen=True)
class Client:
    name: str
    driver: Callable[[], list]
    settings: tuple[str, ...] = ()
    idempotent: bool = True  # Otherwise the driver's producer may repeat a record when it retries.
    transactions: bool = True
    admin: bool = True

    def __str__(self):
        return self.name

    def start(self, command, connection, **arguments):
        pairs = [f"{name}={value}" for name, value in (connection | arguments).items()]
        return Program([*self.driver(), command, *pairs, *self.settings])

    def run(self, command, connection, lines=(), **arguments):
        with self.start(command, connection, **arguments) as program:
            program.write(lines)
            return program.finish()


CLIENTS = [
    Client("java", java),
    Client("java-consumer-protocol", java, ("group.protocol=consumer",), admin=False),
    Client("confluent-kafka", lambda: python("with_confluent_kafka.py")),
    Client(
        "confluent-kafka-consumer-protocol",
        lambda: python("with_confluent_kafka.py"),
        ("group.protocol=consumer",),
        admin=False,
    ),
    Client(
        "kafka-python-2.0",
        lambda: python("with_kafka_python.py", python_with("kafka-python==2.0.6")),
        idempotent=False,
        transactions=False,
    ),
    Client("kafka-python-3", lambda: python("with_kafka_python.py")),
    Client("aiokafka", lambda: python("with_aiokafka.py")),
    Client("kcat", lambda: ["sh", DRIVERS / "kcat.sh", kcat()], transactions=False, admin=False),
    Client("franz-go", lambda: [go_programs() / "driver", "franz-go"]),
    Client("sarama", lambda: [go_programs() / "driver", "sarama"], idempotent=False),
    Client("kafka-go", lambda: [go_programs() / "driver", "kafka-go"], idempotent=False, transactions=False),
    Client("kafkajs", node, idempotent=False),
]
