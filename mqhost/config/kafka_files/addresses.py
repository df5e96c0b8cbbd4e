"""A file's listeners, moved to this machine's loopback.

    ports: ["19092:9094"]
    KAFKA_LISTENERS: INSIDE://:9092,OUTSIDE://:9094,CONTROLLER://:9093
    KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://localhost:19092

An app on the host reaches that broker by OUTSIDE, at port 19092, so mqhost listens there. INSIDE is for other
containers and CONTROLLER is for the quorum, so neither is opened. No file opens a port to other machines, and
clients are never sent to a host that a file names: it could be the production cluster.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from mqhost.config.kafka_files.images import Node
from mqhost.config.kafka_files.report import Report, listed
from mqhost.config.listeners import DEFAULT_PORT, MAX_PORT, SECURITY_PROTOCOLS
from mqhost.config.setting import quoted
from mqhost.errors import ConfigError

MAX_LISTENERS = 32
ADDRESS_SETTINGS = (
    *("listeners", "advertised.listeners", "listener.security.protocol.map"),
    *("host.name", "port", "advertised.host.name", "advertised.port"),  # Before Kafka 3.0.
)
_LISTENER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_USUAL_PORTS = range(9090, 9100)  # And those plus 10,000s, such as 29092.
_THIS_MACHINE = ("localhost", "127.0.0.1", "[::1]")


@dataclass(frozen=True)
class FileListener:
    name: str
    security_protocol: str
    port: int  # The one that it binds.
    advertised_host: str
    advertised_port: int

    @property
    def is_for_this_machine(self) -> bool:
        return self.advertised_host in _THIS_MACHINE


@dataclass(frozen=True)
class Addresses:
    listeners: list[FileListener]  # Every broker has them all. The first gives the bootstrap servers.
    ports: list[dict[str, int]]  # For each broker, by listener. 0 is a free one.

    def settings(self) -> dict[str, str]:
        """Kafka's settings for the first broker."""
        entries = [(each.name, each.advertised_host, self.ports[0][each.name]) for each in self.listeners]
        return {
            "listeners": ",".join(f"{name}://localhost:{port}" for name, _, port in entries),
            "advertised.listeners": ",".join(
                f"{name}://{'localhost' if host == 'localhost' else '127.0.0.1'}:{port}"
                for name, host, port in entries
            ),
            "listener.security.protocol.map": ",".join(
                f"{each.name}:{each.security_protocol}" for each in self.listeners
            ),
        }


def plan_addresses(nodes: list[Node], brokers: int, first_port: int | None, report: Report) -> Addresses:
    """Ports for `brokers` brokers, of which the file describes the first. `first_port` is `--port`."""
    opened: dict[str, FileListener] = {}
    unopened: list[str] = []
    wanted: list[dict[str, int]] = []
    for node in nodes:
        listeners = [FileListener("PLAINTEXT", "PLAINTEXT", 0, "localhost", 0)]
        with report.collecting(f"Service {node.name}" if node.service else ""):
            listeners = _client_listeners(node)
        wanted.append(_ports_on_this_machine(node, listeners, report))
        for listener in listeners:
            if listener.name in wanted[-1]:
                opened.setdefault(listener.name, listener)
            else:
                unopened.append(listener.name)
    if unopened := [name for name in unopened if name not in opened]:
        report.notices.append(f"Listeners left out, as only containers can reach them: {listed(unopened)}.")
    hosts = [each.advertised_host for each in opened.values() if not each.is_for_this_machine]
    if hosts := [host for host in hosts if re.fullmatch(r"[\w.-]+", host)]:
        report.notices.append(f"Clients are sent to 127.0.0.1, not to {listed(hosts)}.")
    # First comes the listener that an app on this machine is most likely to use.
    ordered = sorted(
        opened.values(),
        key=lambda each: (not each.is_for_this_machine, SECURITY_PROTOCOLS.index(each.security_protocol)),
    )
    return Addresses(ordered, _distinct_ports(wanted, [each.name for each in ordered], brokers, first_port))


def _distinct_ports(
    wanted: list[dict[str, int]], names: list[str], brokers: int, first_port: int | None
) -> list[dict[str, int]]:
    ports = [dict.fromkeys(names, 0) for _ in range(brokers)]
    if first_port == 0:
        return ports
    taken: set[int] = set()
    for name in names:
        for index, own in enumerate(wanted):
            port = first_port + index if first_port and name == names[0] else own.get(name, 0)
            if port not in taken:  # Containers each have their own port 9092, and this machine has one.
                ports[index][name] = port
                taken.add(port)
    for name in names:  # The brokers that the file does not describe take the next ports.
        for index in range(len(wanted), brokers):
            port = ports[index - 1][name]
            while port and port in taken:
                port += 1
            ports[index][name] = port if port <= MAX_PORT else 0
            taken.add(port)
    return ports


def _ports_on_this_machine(node: Node, listeners: list[FileListener], report: Report) -> dict[str, int]:
    service = node.service
    if service is None:
        # An advertised port of this machine that differs from the bound one is a container's published port.
        return {
            each.name: each.advertised_port if each.is_for_this_machine else each.port for each in listeners
        }
    ports: dict[str, int] = {}
    for listener in listeners:
        if published := service.host_ports(listener.port):
            is_advertised = listener.advertised_port in published and not node.replica
            own = published[node.replica] if node.replica < len(published) else 0
            ports[listener.name] = listener.advertised_port if is_advertised else own
    for (
        listener
    ) in listeners:  # Published, though not from the port that it binds: the author meant this one.
        is_published = any(listener.advertised_port in each.host for each in service.ports)
        if is_published and listener.is_for_this_machine and listener.advertised_port not in ports.values():
            ports.setdefault(listener.name, listener.advertised_port)
    if ports:
        return ports
    if not any(name in node.settings for name in ("listeners", "advertised.listeners")):
        # The listener is set somewhere that cannot be read, such as in the image.
        for each in service.ports:
            if each.host and each.container and each.container[0] % 10_000 in _USUAL_PORTS:
                return {listeners[0].name: each.host[0]}
    report.notices.append(
        "Where the file publishes no port of a broker, its listeners are opened on loopback."
    )
    local = [each for each in listeners if each.is_for_this_machine]
    return {each.name: each.advertised_port for each in local or listeners}


def _client_listeners(node: Node) -> list[FileListener]:
    settings = node.settings
    bound, advertised = _entries(node, "listeners"), _entries(node, "advertised.listeners")
    if not bound and not advertised:
        bound = {"PLAINTEXT": (settings.get("host.name", ""), _port(settings.get("port", ""), DEFAULT_PORT))}
    if not advertised and "PLAINTEXT" in bound:
        host, port = bound["PLAINTEXT"]
        old_style = (
            settings.get("advertised.host.name", host),
            _port(settings.get("advertised.port", ""), port),
        )
        advertised = bound | {"PLAINTEXT": old_style}
    protocols = {protocol: protocol for protocol in SECURITY_PROTOCOLS}
    for entry in settings.get("listener.security.protocol.map", "").upper().split(","):
        name, _, protocol = entry.partition(":")
        protocols[name.strip()] = protocol.strip()
    controllers = settings.get("controller.listener.names", "CONTROLLER").upper().replace(" ", "").split(",")
    listeners = []
    for name, (host, port) in (advertised or bound).items():
        if name not in controllers:
            bound_port = bound.get(name, ("", None))[1]
            listener = FileListener(name, protocols.get(name, "PLAINTEXT"), bound_port or port or 0, host, 0)
            listeners.append(replace(listener, advertised_port=port or listener.port))
    for listener in listeners:
        if listener.security_protocol not in SECURITY_PROTOCOLS:
            raise ConfigError(
                f"listener.security.protocol.map gives {listener.name} the protocol "
                f"{quoted(listener.security_protocol)}: use one of {listed(SECURITY_PROTOCOLS)}."
            )
    if not 1 <= len(listeners) <= MAX_LISTENERS:
        raise ConfigError(f"It has {len(listeners)} listeners for clients: give it 1 to {MAX_LISTENERS}.")
    return listeners


def _entries(node: Node, setting: str) -> dict[str, tuple[str, int | None]]:
    """Host and port by listener. The port is None if a command or an unset variable was to give it."""
    entries = {}
    for entry in filter(None, map(str.strip, node.settings.get(setting, "").split(","))):
        name, slashes, address = entry.partition("://")
        host, _, port = address.rpartition(":")
        is_left_open = not port or not set(port).isdisjoint("${}")
        if not (
            slashes and _LISTENER_NAME.fullmatch(name) and (is_left_open or _port(port, None) is not None)
        ):
            raise ConfigError(f"Invalid value {quoted(entry)} for {setting}: write NAME://HOST:PORT.")
        entries[name.upper()] = (host.lower(), _port(port, None))
    return entries


def _port(text: str, otherwise: int | None) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,5}", text) and int(text) <= MAX_PORT else otherwise
