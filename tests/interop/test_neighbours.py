"""Others on the same machine: another OS user, and a client in a container.

These need Linux, and either root or user namespaces. Without root, the other user is one of ours from
/etc/subuid, which takes `newuidmap` (Debian's uidmap). They change neither accounts nor the host's network.
"""

import errno
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from mqhost import Cluster
from tests.interop.clients import CLIENTS
from tests.interop.programs import Program
from tests.interop.records import by_key, numbered
from tests.support.commands import COMMAND, Mqhost

NOBODY = 65534
IS_ROOT = os.geteuid() == 0

# It starts as root, since the interpreter may be in root's home.
AS_NOBODY = f"""
import json, os, socket, sys
os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY})
outcomes = {{}}
for path, is_socket in json.load(sys.stdin).items():
    try:
        socket.socket(socket.AF_UNIX).connect(path) if is_socket else os.open(path, os.O_RDONLY)
        outcomes[path] = 0
    except OSError as error:
        outcomes[path] = error.errno
json.dump(outcomes, sys.stdout)
"""


def test_another_user_reaches_neither_the_bus_nor_the_rings_nor_the_data():
    with ExitStack() as stack:
        # Nothing but mqhost's own care stands in the way: the parent is open to all, and so is the umask.
        parent = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        parent.chmod(0o755)
        stack.callback(os.umask, os.umask(0))
        (parent / "public").write_text("anyone may read this")
        cluster = stack.enter_context(Cluster(topics=["orders:3:3"], data_dir=parent / "data", tls=True))
        for partition in range(3):
            cluster.produce("orders", "paid", partition=partition)

        directories = [cluster.data_dir, Path(cluster._session.location().runtime_dir)]
        paths = [*directories, *(path for directory in directories for path in directory.rglob("*"))]
        bus = {path for path in paths if path.is_socket()}
        assert bus
        for broker in cluster.brokers:
            process = Path(f"/proc/{broker.pid}")
            rings = [line for line in (process / "maps").read_text().splitlines() if "/mqhost-" in line]
            assert rings
            assert all(ring.endswith("(deleted)") for ring in rings)  # So no name leads to one.
            paths += [process / "mem", process / "fd", *(process / "map_files" / r.split()[0] for r in rings)]
            # An abstract socket has no permissions.
            sockets = psutil.Process(broker.pid).net_connections("unix")
            assert not any(each.laddr.startswith(("@", "\0")) for each in sockets)

        targets = {str(path): path in bus for path in [parent / "public", *paths]}
        as_root = [] if IS_ROOT else ["unshare", "--map-root-user", "--map-auto"]
        printed = subprocess.check_output(
            [*as_root, sys.executable, "-c", AS_NOBODY], input=json.dumps(targets).encode()
        )
        outcomes = json.loads(printed)
        assert outcomes.pop(str(parent / "public")) == 0
        assert {
            path: code for path, code in outcomes.items() if code not in (errno.EACCES, errno.EPERM)
        } == {}


@contextmanager
def network_namespace(parent=()):
    """Gives the prefix that runs a command in a new namespace, which lasts no longer than this process."""
    new_user = [] if IS_ROOT or parent else ["--map-root-user"]
    same_user = [] if IS_ROOT else ["--user", "--preserve-credentials"]
    hold = "ip link set lo up && echo $$ && exec cat"
    with Program([*parent, "unshare", "--net", *new_user, "sh", "-c", hold]) as holder:
        holder.wait_until(holder.lines)
        yield ["nsenter", "--net", *same_user, "--target", holder.lines()[0]]


def test_a_client_in_a_container_and_one_on_loopback_go_through_a_failover_together(tmp_path):
    [client] = [each for each in CLIENTS if each.name == "confluent-kafka"]
    mqhost = Mqhost("--data-dir", tmp_path / "data")
    with ExitStack() as stack:
        # The host is a namespace too, so that nothing here touches the machine's own network.
        host = stack.enter_context(network_namespace())
        container = stack.enter_context(network_namespace(host))
        link = f"ip link add bridge-end type veth peer name eth0 netns {container[-1]}"
        for inside, command in [
            (host, f"{link} && ip address add 192.0.2.1/24 dev bridge-end && ip link set bridge-end up"),
            (container, "ip address add 192.0.2.2/24 dev eth0 && ip link set eth0 up"),
        ]:
            subprocess.run([*inside, "sh", "-c", command], check=True)

        def run_on_host(command):
            words = mqhost.words(command, ())
            return subprocess.check_output([*host, *COMMAND, *words], text=True)

        run_on_host(
            "up -d -t orders:3:3 -c min.insync.replicas=2 --advertise 192.0.2.1 --tls --user app:secret"
        )
        cluster = Cluster.attach(tmp_path / "data")
        stack.callback(cluster.stop)

        producers, consumers = [], []
        for inside, listener, first in [
            (host, "local", "127.0.0.1:9092"),
            (container, "container", "192.0.2.1:19092"),
        ]:
            settings = mqhost.json("env -f librdkafka --user app:secret --listener", listener)
            assert settings["bootstrap.servers"].startswith(first)
            placed = replace(client, driver=lambda inside=inside: [*inside, *client.driver()])
            consumers.append(
                stack.enter_context(placed.start("consume", settings, topic="orders", group=listener))
            )
            producers.append(stack.enter_context(placed.start("produce", settings, topic="orders")))

        sent = []

        def exchange_records():
            for producer in producers:
                lines = numbered(len(sent), len(sent) + 100)
                producer.write(lines)
                sent.extend(lines)
                for consumer in consumers:
                    consumer.wait_for_lines(sent)

        exchange_records()
        cluster.broker(1).kill()
        exchange_records()
        cluster.broker(1).start()
        cluster.wait_until_healthy()
        cluster.broker(2).kill()
        exchange_records()

        for producer in producers:
            producer.finish()
        for consumer in consumers:
            assert by_key(consumer.stop()) == by_key(sent)


def test_advertise_lets_containers_in_and_keeps_the_network_out(tmp_path):
    mqhost = Mqhost("--data-dir", tmp_path / "data")
    with ExitStack() as stack:
        host = stack.enter_context(network_namespace())
        peers = {}
        for name, network in (("docker0", "198.51.100"), ("br-lan", "203.0.113")):
            peer = peers[name] = stack.enter_context(network_namespace(host))
            link = f"ip link add {name} type veth peer name eth0 netns {peer[-1]}"
            for inside, command in [
                (host, f"{link} && ip address add {network}.1/24 dev {name} && ip link set {name} up"),
                (peer, f"ip address add {network}.2/24 dev eth0 && ip link set eth0 up"),
            ]:
                subprocess.run([*inside, "sh", "-c", command], check=True)

        def run_on_host(command):
            words = [*host, *COMMAND, *mqhost.words(command, ())]
            return subprocess.run(words, capture_output=True, text=True, check=True).stderr

        def reaches(name, address):
            connect = f"import socket; socket.create_connection(({address!r}, 19092), 5)"
            return not subprocess.run(
                [*peers[name], sys.executable, "-c", connect], capture_output=True
            ).returncode

        def who_gets_in():
            return reaches("docker0", "198.51.100.1"), reaches("br-lan", "203.0.113.1")

        stack.callback(run_on_host, "down")
        assert "Listener" not in run_on_host("up -d -n 1 --advertise host.docker.internal")
        assert who_gets_in() == (True, False)
        for options, expected in [
            ("--all-interfaces", (True, True)),
            ("--no-all-interfaces --advertise 203.0.113.1", (False, True)),
        ]:
            run_on_host("down")
            assert "open beyond this machine" in run_on_host(f"up -d {options}")
            assert who_gets_in() == expected

        run_on_host("down")
        run_on_host("up -d --advertise host.docker.internal")
        subprocess.run([*host, "ip", "link", "delete", "docker0"], check=True)
        run_on_host("broker restart 1")
        run_on_host("down")
        assert "on loopback alone" in run_on_host("up -d")
