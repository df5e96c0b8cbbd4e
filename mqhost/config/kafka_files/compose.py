"""A Compose file's services, read by Compose's rules: include, extends, variables, env_file and ports.

Most services have nothing to do with Kafka, and what is wrong with them must not stop the cluster. So each
service keeps its own problems, and they count only if the service turns out to be a broker.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mqhost.config.kafka_files.formats import MAX_FILE_BYTES, read_bytes, read_env_file, read_yaml
from mqhost.config.kafka_files.report import Report
from mqhost.config.kafka_files.variables import interpolate
from mqhost.config.listeners import MAX_PORT
from mqhost.config.setting import quoted
from mqhost.errors import ConfigError

MAX_SERVICES = 1000
MAX_FILES = 100  # Reached through `include` and `extends`.
MAX_EXTENDS_DEPTH = 20
MAX_EXPANDED_CHARACTERS = 32 * MAX_FILE_BYTES  # Of all services together, once variables are filled in.

Command = str | list[str] | None

_PORT_RANGE = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


@dataclass(frozen=True)
class PublishedPorts:
    container: range
    host: range  # Empty if Docker would pick free ones.


@dataclass
class Service:
    name: str
    image: str = ""
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    entrypoint: Command = None
    command: Command = None
    ports: list[PublishedPorts] = field(default_factory=list)
    # By the path in the container: a file or directory of this machine, or a config's own content.
    mounts: dict[str, Path | bytes] = field(default_factory=dict, repr=False)
    profiles: list[str] = field(default_factory=list)
    replicas: int = 1
    uses_host_network: bool = False
    unset_variables: list[str] = field(default_factory=list)
    report: Report = field(default_factory=Report)

    def host_ports(self, container_port: int) -> list[int]:
        """Where a port is published. 0 stands for a free port."""
        if self.uses_host_network:
            return [container_port]
        found: list[int] = []
        for ports in self.ports:
            if container_port in ports.container:
                if len(ports.container) == len(ports.host):
                    found.append(ports.host[ports.container.index(container_port)])
                else:
                    found += ports.host[: self.replicas] or [0]
        return found

    def mounted(self, container_path: str) -> Path | bytes | None:
        """What is mounted at that path. A relative path is taken to start where Kafka is installed."""
        path = posixpath.normpath(posixpath.join("/opt/kafka", container_path))
        for target in sorted(self.mounts, key=len, reverse=True):
            source = self.mounts[target]
            if path == target or target.endswith("/" + container_path.removeprefix("./")):
                return source
            if path.startswith(target + "/") and isinstance(source, Path):
                return source / path.removeprefix(target + "/")
        return None

    def read_mounted(self, container_path: str) -> bytes | None:
        """None unless a file that is on this machine is mounted there."""
        source = self.mounted(container_path)
        if isinstance(source, Path):
            return read_bytes(source) if os.path.isfile(source) else None
        return source


class ComposeProject:
    def __init__(self, path: Path, environment: Mapping[str, str], report: Report) -> None:
        self._report = report
        self._documents: dict[Path, dict[str, Any]] = {}
        self._expanded_characters = 0
        self.services: list[Service] = []
        self.missing_includes: list[str] = []
        variables = self._add_file(path, {"PWD": str(path.parent), **environment}, included_by=())
        self.profiles = set(filter(None, variables.get("COMPOSE_PROFILES", "").replace(" ", "").split(",")))

    def _add_file(
        self, path: Path, variables: Mapping[str, str], included_by: tuple[Path, ...]
    ) -> Mapping[str, str]:
        if path in included_by:
            raise ConfigError(f"{path.name} includes itself: break the loop.")
        if os.path.isfile(path.parent / ".env"):  # A Python project may keep its virtual environment there.
            variables = {**read_env_file(path.parent / ".env", variables), **variables}
        document = self._document(path)
        for name in _services_of(document):
            if len(self.services) >= MAX_SERVICES:
                raise ConfigError(f"It has more than {MAX_SERVICES} services, which is the limit.")
            service = Service(name)
            self.services.append(service)
            self._fill(service, path, name, variables, depth=0)
            if self._expanded_characters > MAX_EXPANDED_CHARACTERS:
                raise ConfigError("Its services expand to more than 32 MiB, which is the limit.")
        for entry in _as_list(document.get("include")):
            for text in _as_list(entry.get("path") if isinstance(entry, dict) else entry):
                included = _host_path(interpolate(str(text), variables), path.parent)
                if not os.path.isfile(included):
                    self.missing_includes.append(str(text))
                elif included not in self._documents or included in (*included_by, path):
                    self._add_file(included, variables, (*included_by, path))
        return variables

    def _document(self, path: Path) -> dict[str, Any]:
        if path not in self._documents:
            if len(self._documents) >= MAX_FILES:
                raise ConfigError(f"It draws on more than {MAX_FILES} files, which is the limit.")
            documents = [each for each in read_yaml(path, self._report.notices) if each is not None]
            if len(documents) != 1 or not isinstance(documents[0], dict) or "apiVersion" in documents[0]:
                raise ConfigError(
                    f"{path.name} is not a Compose file, which is one document with `services:`."
                )
            self._documents[path] = documents[0]
        return self._documents[path]

    def _fill(
        self, service: Service, path: Path, name: str, variables: Mapping[str, str], depth: int
    ) -> None:
        """Lay the definition `name` of that file over `service`, after the one that it extends."""

        def note_unset(variable: str) -> str:
            service.unset_variables.append(variable)
            return ""

        def expand(value: Any, levels: int = 4) -> Any:
            if isinstance(value, str):
                text = ""
                with service.report.collecting():
                    if self._expanded_characters <= MAX_EXPANDED_CHARACTERS:
                        text = interpolate(value, variables, note_unset)
                self._expanded_characters += len(text) + 10
                return text
            if isinstance(value, list) and levels:
                return [expand(item, levels - 1) for item in value]
            if isinstance(value, dict) and levels:
                return {key: expand(item, levels - 1) for key, item in value.items()}
            return None  # No key that is read here nests any deeper.

        document = self._document(path)
        written = _services_of(document).get(name)
        if not isinstance(written, dict):
            raise ConfigError(
                f"{path.name} does not define the service {quoted(name)}: check its indentation."
            )
        definition = expand(written)
        if base := definition.get("extends"):
            with service.report.collecting("extends"):
                if depth >= MAX_EXTENDS_DEPTH:
                    raise ConfigError("It goes round in a loop: break it.")
                base = base if isinstance(base, dict) else {"service": base}
                base_path = _host_path(str(base.get("file") or path), path.parent)
                self._fill(service, base_path, str(base.get("service")), variables, depth + 1)
        service.image = str(definition.get("image") or service.image)
        service.entrypoint = _command(definition.get("entrypoint", service.entrypoint))
        service.command = _command(definition.get("command", service.command))
        service.profiles = list(map(str, _as_list(definition.get("profiles")))) or service.profiles
        service.uses_host_network |= "host" in (definition.get("network_mode"), definition.get("net"))
        replicas = str(definition.get("scale") or _as_dict(definition.get("deploy")).get("replicas"))
        service.replicas = int(replicas) if re.fullmatch("[0-9]{1,9}", replicas) else service.replicas
        # `environment` wins over every env_file, even over that of a service that extends this one.
        from_files: dict[str, str] = {}
        for entry in _as_list(definition.get("env_file")):
            with service.report.collecting("env_file"):
                entry = entry if isinstance(entry, dict) else {"path": entry}
                file = _host_path(str(entry.get("path")), path.parent)
                if str(entry.get("required")).lower() != "false" or os.path.exists(file):
                    from_files |= read_env_file(file, variables)
        service.environment = from_files | service.environment
        with service.report.collecting():
            service.environment |= _environment(definition.get("environment"), variables)
        for entry in _as_list(definition.get("ports")):
            with service.report.collecting():
                service.ports += _published_ports(entry)
        service.mounts |= _bind_mounts(definition, path.parent)
        for kind, directory in (("configs", "/"), ("secrets", "/run/secrets")):
            for entry in _as_list(definition.get(kind)):
                entry = entry if isinstance(entry, dict) else {"source": entry}
                source = _as_dict(expand(_as_dict(document.get(kind)).get(str(entry.get("source")))))
                target = posixpath.join(directory, str(entry.get("target") or entry.get("source")))
                if source.get("file"):
                    service.mounts[target] = _host_path(str(source["file"]), path.parent)
                elif source.get("content"):
                    service.mounts[target] = str(source["content"]).encode(errors="replace")


def _services_of(document: dict[str, Any]) -> dict[str, Any]:
    if "services" in document:
        return _as_dict(document["services"])
    # The first version of the format has its services at the top.
    return {name: value for name, value in document.items() if {"image", "build"} & set(_as_dict(value))}


def _environment(written: Any, variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if isinstance(written, dict):
        pairs = list(written.items())
    elif all(isinstance(entry, str) for entry in _as_list(written)) and not isinstance(written, str):
        split = (entry.partition("=") for entry in _as_list(written))
        pairs = [(name, value if equals else None) for name, equals, value in split]
    else:
        raise ConfigError("Write `environment` as `NAME: value` lines or as `- NAME=value` lines, not a mix.")
    for name, value in pairs:
        if isinstance(value, list | dict):
            raise ConfigError(f"The value of {quoted(name)} is not text: put it in quotes.")
        if value is not None or name in variables:  # A name alone passes this machine's value on.
            yield name.strip(), variables[name] if value is None else value


def _published_ports(entry: Any) -> list[PublishedPorts]:
    """Read [[ADDRESS:]HOST:]CONTAINER[/PROTOCOL], or the long form. Any address becomes loopback."""
    if isinstance(entry, dict):
        host, container, protocol = (str(entry.get(key) or "") for key in ("published", "target", "protocol"))
    else:
        ports, _, protocol = str(entry).partition("/")
        host, container = ["", *ports.split(":")][-2:]
    if protocol.lower() not in ("", "tcp") or not (host or container):  # Both came from unset variables.
        return []
    ranges = []
    for text in (container.strip(), host.strip() or "0"):
        numbers = _PORT_RANGE.fullmatch(text)
        if not numbers or not int(numbers[1]) <= int(numbers[2] or numbers[1]) <= MAX_PORT:
            raise ConfigError(
                f"Cannot read the port {quoted(str(entry))}: write HOST:CONTAINER, as in 9092:9092."
            )
        ranges.append(range(int(numbers[1]) or 1, int(numbers[2] or numbers[1]) + 1))
    return [PublishedPorts(*ranges)]


def _bind_mounts(definition: dict[str, Any], directory: Path) -> Iterator[tuple[str, Path]]:
    for entry in _as_list(definition.get("volumes")):
        if isinstance(entry, dict):
            source, target = str(entry.get("source")), str(entry.get("target"))
            is_path = entry.get("type") == "bind"
        else:
            source, target = [*str(entry).split(":"), ""][:2]
            is_path = source.startswith((".", "/", "~"))  # Anything else names a volume.
        if is_path and target:
            yield posixpath.normpath(target), _host_path(source, directory)


def _host_path(text: str, directory: Path) -> Path:
    return Path(os.path.normpath(directory / os.path.expanduser(text.replace("\0", ""))))


def _command(value: Any) -> Command:
    return [str(word or "") for word in value] if isinstance(value, list) else value and str(value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
