"""Which addresses each broker listens on, and what it tells clients.

Settings describe broker 1. Every other broker has the same listeners, with ports
that count up by broker id. A file written for Kafka gives each broker's id and
ports instead (`BrokerPorts`).

Once clients need more than an address (TLS, a login, ACLs, or listeners of
their own design), each broker also gets the owner's listener. It is on loopback,
takes only a secret that the cluster's owner can read, and serves mqhost's own
commands, which therefore work whatever the other listeners demand.
"""

from __future__ import annotations

import errno
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from mqhost.config.broker import BrokerConfig
from mqhost.config.container_addresses import addresses_for_containers, bridge_addresses
from mqhost.config.setting import quoted
from mqhost.errors import ConfigError

DEFAULT_PORT = 9092
DEFAULT_REGISTRY_PORT = 8081
MAX_PORT = 65535
CONTAINER_PORT_OFFSET = 10_000  # 9092 on the host, 19092 from a container.

LOCAL_LISTENER = "LOCAL"
CONTAINER_LISTENER = "CONTAINER"
OWNER_LISTENER = "MQHOST_OWNER"

SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
LOOPBACKS = ("127.0.0.1", "::1")
EVERY_INTERFACE = ("0.0.0.0", "::")
NO_SUCH_ADDRESS = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)  # From binding one that the machine lacks.
HOST_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:")


class Listener(NamedTuple):
    name: str
    security_protocol: str
    bind_hosts: tuple[str, ...]  # The first is required. The rest are skipped if the machine lacks them.
    port: int  # 0: the controller picks a free one.
    advertised_host: str
    advertised_port: int  # 0: the port that was picked.

    def with_port(self, port: int) -> Listener:
        """This listener, once a free port has been picked for it."""
        return self._replace(port=port, advertised_port=self.advertised_port or port)

    @property
    def address(self) -> str:
        """What a client puts in bootstrap.servers."""
        return join_address(self.advertised_host, self.advertised_port)

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def needs_login(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def is_loopback(self) -> bool:
        return all(map(_is_loopback, self.bind_hosts))

    @property
    def is_open_to_other_machines(self) -> bool:
        beyond = {host for host in self.bind_hosts if not _is_loopback(host)}
        return bool(beyond) and not beyond <= set(bridge_addresses())


@dataclass(frozen=True)
class BrokerPorts:
    """A broker that a Compose file or a server.properties describes. It is stored."""

    id: int
    ports: dict[str, int] = field(default_factory=dict)  # By listener. Those left out count up by broker.


def plan_listeners(
    config: BrokerConfig,
    *,
    broker_id: int,
    port: int | None = None,
    advertise: str | None = None,
    tls: bool = False,
    has_users: bool = False,
    all_interfaces: bool = False,
    broker_ports: tuple[BrokerPorts, ...] | None = None,
) -> tuple[Listener, ...]:
    """One broker's listeners; `bootstrap_servers` names the first.

    `port` is broker 1's, or 0 for free ports. The `listeners` setting replaces it.
    """
    port = DEFAULT_PORT if port is None else port
    planned = _from_settings(config) or [
        Listener(LOCAL_LISTENER, "PLAINTEXT", LOOPBACKS, port, "127.0.0.1", port)
    ]
    if advertise:
        planned.append(_for_containers(advertise, planned[0].port, all_interfaces=all_interfaces))
    position, own_ports = broker_id - 1, {}
    if broker_ports:
        position = [each.id for each in broker_ports].index(broker_id)
        own_ports = broker_ports[position].ports
    # A file that has a SASL listener has chosen where its users log in, and its other listeners stay open.
    stay_open = own_ports if any(listener.needs_login for listener in planned) else {}
    listeners = []
    for listener in planned:
        login = listener.needs_login or (has_users and listener.name not in stay_open)
        bound, advertised = (
            own_ports.get(listener.name, first and first + position)
            for first in (listener.port, listener.advertised_port)
        )
        protocol = _protocol(tls=tls or listener.uses_tls, login=login)
        listeners.append(
            listener._replace(security_protocol=protocol, port=bound, advertised_port=advertised)
        )
    if config.listeners or config.authorizer_class_name or listeners[0].security_protocol != "PLAINTEXT":
        listeners.append(Listener(OWNER_LISTENER, "SASL_PLAINTEXT", LOOPBACKS[:1], 0, "127.0.0.1", 0))
    return tuple(listeners)


def plan_registry_listener(first_brokers: tuple[Listener, ...], port: int | None) -> Listener:
    """The Schema Registry has one port. It is as strict as the first listener, and open to containers too."""
    first = first_brokers[0]
    if port is None:
        port = first.port and DEFAULT_REGISTRY_PORT
    followed = [first, *(each for each in first_brokers if each.name == CONTAINER_LISTENER)]
    hosts = tuple(dict.fromkeys(host for each in followed for host in each.bind_hosts))
    if not set(hosts).isdisjoint(EVERY_INTERFACE):
        hosts = EVERY_INTERFACE
    return first._replace(bind_hosts=hosts, port=port, advertised_port=port)


def check_listeners(first_brokers: tuple[Listener, ...], brokers: int) -> None:
    """Refuse broker 1's listeners if the other brokers' ports would not fit beside them."""
    names = [listener.name for listener in first_brokers]
    for index, listener in enumerate(first_brokers):
        if names.count(listener.name) > 1:
            raise ConfigError(f"Two listeners are named {listener.name}: rename one.")
        if max(listener.port, listener.advertised_port) + brokers - 1 > MAX_PORT:
            raise ConfigError(f"The ports of {brokers} brokers would run past {MAX_PORT}: start lower.")
        for other in first_brokers[:index]:
            if listener.port and other.port and abs(listener.port - other.port) < brokers:
                raise ConfigError(
                    f"Listeners {other.name} (port {other.port}) and {listener.name} (port {listener.port}) "
                    f"overlap, because ports count up by broker: put them at least {brokers} apart."
                )


def exposure_warning(
    listeners: tuple[Listener, ...], config: BrokerConfig, oauth: bool = False
) -> str | None:
    """What to tell someone who opens the cluster to other machines with no login."""
    tls_needs_certificate = config.ssl_client_auth == "required"
    warnings = [
        f"Listener {listener.name} is open beyond this machine and asks for no login. "
        for listener in listeners
        if listener.is_open_to_other_machines
        and not (listener.needs_login or (listener.uses_tls and tls_needs_certificate))
    ]
    is_checked = oauth or config.sasl_oauthbearer_jwks_endpoint_url
    takes_unsigned = "OAUTHBEARER" in config.sasl_enabled_mechanisms and not is_checked
    for listener in listeners if takes_unsigned and not warnings else ():
        if listener.is_open_to_other_machines:
            return (
                f"Listener {listener.name} is open beyond this machine and takes unsigned OAuth tokens, "
                "which anyone can make. Add --oauth unless you trust the network."
            )
    return "".join(warnings) + "Add --user NAME:PASSWORD unless you trust the network." if warnings else None


def unreachable_warning(bound: tuple[Listener, ...], advertise: str | None) -> str | None:
    """What to tell someone on Linux whose listener for containers found no address but loopback."""
    for listener in bound if advertise and sys.platform == "linux" else ():
        host = listener.advertised_host
        is_meant = host == "localhost" or _is_loopback(host)
        if listener.name == CONTAINER_LISTENER and listener.is_loopback and not is_meant:
            return (
                f"Listener {CONTAINER_LISTENER} is on loopback alone, as this machine has no address "
                f"or container bridge for {host}. That suits Docker Desktop. Otherwise start the container "
                "engine first, advertise an address of this machine, or add --all-interfaces."
            )
    return None


def on_free_ports(setting_text: str) -> str:
    """A `listeners` or `advertised.listeners` value with every port set to 0."""
    return ",".join(entry.rpartition(":")[0] + ":0" for entry in setting_text.split(",") if entry.strip())


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _is_loopback(host: str) -> bool:
    return host == "::1" or host.startswith("127.")


def _protocol(*, tls: bool, login: bool) -> str:
    return ("SASL_" if login else "") + ("SSL" if tls else "PLAINTEXT")


def _for_containers(advertise: str, first_port: int, *, all_interfaces: bool) -> Listener:
    address = _split_address(advertise)
    if address is None or _means_every_interface(address[0]):
        raise ConfigError(
            f"Cannot advertise {quoted(advertise)}: give the HOST or HOST:PORT by which containers "
            "reach this machine, such as host.docker.internal."
        )
    host, port = address
    if port is None:
        port = first_port and first_port + CONTAINER_PORT_OFFSET
    bind_hosts = EVERY_INTERFACE if all_interfaces else (*LOOPBACKS, *addresses_for_containers(host))
    return Listener(CONTAINER_LISTENER, "PLAINTEXT", tuple(dict.fromkeys(bind_hosts)), port, host, port)


def _means_every_interface(host: str) -> bool:
    """0.0.0.0 or ::, however it is spelt."""
    return set(host) <= set("0.:")


def _from_settings(config: BrokerConfig) -> list[Listener]:
    protocols = _protocols_by_listener(config.listener_security_protocol_map)
    advertised = {}
    for entry in config.advertised_listeners:
        name, host, port = _parse_entry("advertised.listeners", entry)
        if host in EVERY_INTERFACE:
            raise ConfigError(f"Clients cannot connect to {host}: name a host in advertised.listeners.")
        advertised[name] = (host or "127.0.0.1", port)
    listeners = []
    for entry in config.listeners:
        name, host, port = _parse_entry("listeners", entry)
        if name not in protocols:
            raise ConfigError(
                f"Listener {name} has no security protocol: add {name}:PLAINTEXT, or another protocol, "
                "to listener.security.protocol.map."
            )
        bind_hosts = {"": EVERY_INTERFACE, "::": EVERY_INTERFACE, "localhost": LOOPBACKS}.get(host, (host,))
        own_address = ("127.0.0.1" if host in ("", *EVERY_INTERFACE) else host, port)
        listeners.append(
            Listener(name, protocols[name], bind_hosts, port, *advertised.pop(name, own_address))
        )
    for name in advertised:
        raise ConfigError(f"advertised.listeners names {name}, but listeners does not: add it there.")
    if config.listener_security_protocol_map and not listeners:
        raise ConfigError("listener.security.protocol.map has no effect without listeners: set both.")
    return listeners


def _protocols_by_listener(protocol_map: str) -> dict[str, str]:
    protocols = {protocol: protocol for protocol in SECURITY_PROTOCOLS}
    for entry in filter(str.strip, protocol_map.split(",")):
        name, _, protocol = (part.strip() for part in entry.upper().partition(":"))
        if protocol not in SECURITY_PROTOCOLS:
            raise BrokerConfig.listener_security_protocol_map.refuse(
                entry, f"write NAME:PROTOCOL, with one of {', '.join(SECURITY_PROTOCOLS)}"
            )
        protocols[name] = protocol
    return protocols


def _parse_entry(setting_name: str, entry: str) -> tuple[str, str, int]:
    name, _, rest = entry.partition("://")
    host, port = _split_address(rest) or ("", None)
    if port is None or not name or not HOST_CHARACTERS.issuperset(name):
        raise BrokerConfig.DECLARED[setting_name].refuse(entry, "write NAME://HOST:PORT")
    return name.upper(), host, port


def _split_address(text: str) -> tuple[str, int | None] | None:
    """Split HOST, HOST:PORT or [IPV6]:PORT. None if it is none of these."""
    if text.startswith("["):
        host, _, port = text[1:].partition("]")
        port = port.removeprefix(":")
    elif text.count(":") == 1:
        host, _, port = text.partition(":")
    else:
        host, port = text, ""
    if not HOST_CHARACTERS.issuperset(host) or len(host) > 253:
        return None
    if not port:
        return host, None
    return (host, int(port)) if port.isdecimal() and len(port) <= 5 and int(port) <= MAX_PORT else None
