"""The table of methods. It is derived from `Cluster` and its handles, so a new call there is a method here.

`Cluster.reset` is the method `reset`, with the same parameters. `Broker.kill` is `broker.kill`, which also
takes the broker's `id`. A property is a method with no parameters. `OwnMethods` holds the few that need more
than a call, and those that only a kit has a use for.
"""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple, get_args

from mqhost.bus.messages.faults import KINDS
from mqhost.cluster.apps import App
from mqhost.cluster.brokers import Broker
from mqhost.cluster.handle import Cluster
from mqhost.cluster.injection import Injection
from mqhost.control.parameters import Parameters, check_names, to_arguments, type_names
from mqhost.control.results import to_json
from mqhost.control.rpc import UnknownMethodError
from mqhost.control.shared_cluster import SharedCluster
from mqhost.errors import ConfigError, MqhostError
from mqhost.security import client_formats
from mqhost.security.client_settings import registry_settings
from mqhost.text import did_you_mean, known_spelling

# Raise it when a kit comes to need something that earlier releases lack.
PROTOCOL = 1

EXCLUDED = {
    "attach": "The process chooses its cluster when it starts.",
    "aio": "Calls overlap, so every wait can be awaited as it is.",
}
HANDLES = {"broker": Broker, "injection": Injection, "app": App}
_ID = inspect.Parameter("id", inspect.Parameter.KEYWORD_ONLY, annotation="int")


class Method(NamedTuple):
    run: Callable[..., object]
    parameters: Parameters
    summary: str


class OwnMethods:
    def __init__(self, shared: SharedCluster, status: Callable[[], dict[str, Any]]) -> None:
        self._shared = shared
        self._cluster = shared.cluster
        self._status = status
        self._injections: dict[int, Injection] = {}

    def version(self) -> dict[str, object]:
        """The protocol's number, mqhost's release, and whether the cluster is that of `run` or `explore`."""
        return {"protocol": PROTOCOL, "version": version("mqhost"), "attached": self._shared.is_attached}

    def status(self) -> dict[str, Any]:
        """What `mqhost status --json` prints."""
        return self._status()

    def client_settings(self) -> dict[str, object]:
        """The addresses, and the settings that reach them for librdkafka, for Java and as variables."""
        settings = self._cluster.client_config()
        java, variables = (
            client_formats.java_settings(settings),
            client_formats.environment_variables(settings),
        )
        if registry := self._cluster._session.overview().schema_registry:
            for_registry = registry_settings(registry.url, settings)
            java |= client_formats.registry_java_settings(for_registry)
            variables |= client_formats.registry_variables(for_registry)
        return {
            "bootstrap_servers": settings["bootstrap.servers"],
            "schema_registry_url": registry.url if registry else None,
            "oauth_token_url": settings.get(client_formats.TOKEN_URL),
            "librdkafka": settings,
            "java": java,
            "env": variables | {"MQHOST_DATA_DIR": str(self._cluster.data_dir)},
        }

    def begin_test(self, keep_clients: bool = False) -> dict[str, object]:
        """Ready the cluster for a test, whatever the last one broke. Returns `client_settings`."""
        self._shared.begin_test(keep_clients=keep_clients)
        return self.client_settings()

    def end_test(self) -> None:
        """End the apps that the test ran, and let another process's test have the cluster."""
        self._shared.end_test()

    def report(self) -> str:
        """The events, findings and app output since `begin_test`, as text for a failed test's report."""
        return self._shared.report()

    def start(self) -> None:
        """Start the cluster again after `stop`, empty and on new ports."""
        self._shared.own_cluster().start()

    def stop(self) -> None:
        """Stop the cluster, and remove its data."""
        self._shared.own_cluster().stop()

    def broker(self, id: int) -> Broker:
        """A broker's `id`, `state`, `pid`, `host` and `port`."""
        return self._cluster.broker(id)

    def inject(self, fault: str, **arguments: Any) -> Injection:
        """Arm a fault, such as "lost-reply". Its arguments and filters are further parameters."""
        if not (kind := known_spelling(fault, KINDS)):
            advice = did_you_mean(fault, KINDS, f"Use one of {', '.join(KINDS)}.")
            raise ConfigError(f"There is no fault {fault[:100]!r}. {advice}")
        fields = dataclasses.fields(KINDS[kind])
        options = [name for name in _parameters(Cluster.inject) if name != "fault"]
        given = {name: value for name, value in arguments.items() if value is not None}
        check_names(kind, given, [*(field.name for field in fields), *options])
        for field in fields:
            if field.default is dataclasses.MISSING and field.name not in given:
                raise ConfigError(f"{kind} needs '{field.name}'.")
        chosen = {name: given.pop(name) for name in options if name in given}
        injection = self._cluster.inject(KINDS[kind](**given), **chosen)
        self._injections[injection.id] = injection
        return injection

    def records(self, topic: str, decode: bool = False) -> list[Any]:
        """The topic's committed records. With `decode`, what a registry's schema wrote is JSON."""
        records = self._cluster.records(topic)
        if not decode:
            return records
        from mqhost.client.serdes import Decoder, as_json_line

        decoder = Decoder(self._cluster._session.registry(), as_json=True)
        return [json.loads(as_json_line(decoder.decode(record))) for record in records]

    def _find(self, handle: str, id: int) -> object:
        if handle == "broker":
            return self._cluster.broker(id)
        known = self._injections if handle == "injection" else {app.id: app for app in self._cluster.apps}
        if id not in known:
            source = "inject" if handle == "injection" else "run_app since the last reset"
            raise MqhostError(f"There is no {handle} {id}. Give an id that came from {source}.")
        return known[id]


class MethodTable:
    def __init__(self, shared: SharedCluster, status: Callable[[], dict[str, Any]]) -> None:
        self._shared, self._cluster, own = shared, shared.cluster, OwnMethods(shared, status)
        self.methods = {"methods": Method(self._describe, {}, "Every method and fault, with its parameters.")}
        for target in (shared.cluster, own):
            for name in public_names(type(target)):
                if name not in EXCLUDED:
                    member = getattr(type(target), name)
                    self.methods[name] = Method(
                        partial(_use, target, name), _parameters(member), _summary(member)
                    )
        for handle, kind in HANDLES.items():
            for name in public_names(kind):
                run, member = partial(_use_handle, partial(own._find, handle), name), getattr(kind, name)
                self.methods[f"{handle}.{name}"] = Method(
                    run, {"id": _ID, **_parameters(member)}, _summary(member)
                )

    def is_wait(self, name: str) -> bool:
        return name.rpartition(".")[2].startswith("wait")

    def call(self, name: str, parameters: dict[str, Any]) -> object:
        if name not in self.methods:
            advice = did_you_mean(name, self.methods, "The method `methods` lists them.")
            raise UnknownMethodError(f"There is no method {name[:100]!r}. {advice}")
        arguments = to_arguments(name, self.methods[name].parameters, parameters)
        if name in ("produce", "produce_many"):
            self._encode_by_schemas(arguments)
        if name in ("create_topic", "register_schema") and self._shared.leftovers:
            return to_json(getattr(self._shared.leftovers, name)(**arguments))
        return to_json(self.methods[name].run(**arguments))

    def _encode_by_schemas(self, arguments: dict[str, Any]) -> None:
        """Read values as `mqhost produce --schema` does. JSON spells bytes, times and decimals as text."""
        for part, option in (("value", "schema"), ("key", "key_schema")):
            if (subject := arguments.pop(option, None)) is None:
                continue
            from mqhost.client.serdes import Encoder

            message = arguments.pop("message", None) if part == "value" else None
            encode = partial(
                _encoded, Encoder.for_subject(self._cluster._session.registry(), subject, message).encode_text
            )
            if part in arguments:
                arguments[part] = encode(arguments[part])
            elif arguments.get(f"{part}s"):
                arguments[f"{part}s"] = list(map(encode, arguments[f"{part}s"]))

    def _describe(self) -> dict[str, object]:
        def described(parameters: Iterable[inspect.Parameter]) -> list[dict[str, object]]:
            return [
                {"name": each.name, "types": type_names(each), "required": each.default is each.empty}
                for each in parameters
                if each.kind is not each.VAR_KEYWORD
            ]

        return {
            "methods": {
                name: {"summary": method.summary, "parameters": described(method.parameters.values())}
                for name, method in sorted(self.methods.items())
            },
            "faults": {
                kind: {"summary": _summary(fault), "parameters": described(_fault_parameters(fault))}
                for kind, fault in KINDS.items()
            },
        }


def public_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if not name.startswith("_")]


def _use(target: object, name: str, /, **arguments: object) -> object:
    found = getattr(target, name)
    return found if isinstance(getattr(type(target), name), property) else found(**arguments)


def _use_handle(find: Callable[[int], object], name: str, /, id: int, **arguments: object) -> object:
    return _use(find(id), name, **arguments)


def _parameters(member: Any) -> dict[str, inspect.Parameter]:
    if isinstance(member, property):
        return {}
    return dict(list(inspect.signature(member).parameters.items())[1:])


def _fault_parameters(fault: type) -> list[inspect.Parameter]:
    parameters = inspect.signature(fault).parameters.values()
    return [each.replace(annotation=get_args(each.annotation)[0]) for each in parameters]


def _summary(member: object) -> str:
    return (inspect.getdoc(member) or "").partition("\n")[0]


def _encoded(encode_text: Callable[[bytes, bool], bytes], value: object) -> bytes | None:
    if isinstance(value, bytes):
        raise ConfigError("With a schema, give the data as JSON, not as base64.")
    try:
        return None if value is None else encode_text(json.dumps(value).encode(), False)
    except ValueError as error:
        raise ConfigError(f"The schema refuses this: {error}") from None
