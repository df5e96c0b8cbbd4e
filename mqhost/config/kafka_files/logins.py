"""The users that a file declares, and its TLS and SASL settings as they apply to the opened listeners."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from mqhost.config.kafka_files.addresses import FileListener
from mqhost.config.kafka_files.formats import read_bytes
from mqhost.config.kafka_files.images import Image, Node, unquoted
from mqhost.config.kafka_files.report import Report, listed
from mqhost.config.kafka_files.shell import Script, option_values
from mqhost.config.listeners import SECURITY_PROTOCOLS
from mqhost.errors import ConfigError

_JAAS_PATH = re.compile(r"-Djava\.security\.auth\.login\.config==?([^\s'\"]+)")
_JAAS_TOKEN = re.compile(
    r"""(?P<comment>//.*|/\*(?s:.*?)(?:\*/|\Z))
      | (?P<section>[\w.-]+)\s*\{
      | (?P<option>[\w.@$-]+)\s*=\s*(?P<value>"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s;]+)
      | (?P<word>[\w.@$-]+)""",
    re.VERBOSE,
)
_SCRAM_CREDENTIAL = re.compile(r"SCRAM-SHA-\d+=\[([^\[\]]*)\]")
_BITNAMI_USERS = [
    ("KAFKA_CLIENT_USERS", "KAFKA_CLIENT_PASSWORDS"),
    ("KAFKA_CLIENT_USER", "KAFKA_CLIENT_PASSWORD"),
    ("KAFKA_BROKER_USER", "KAFKA_BROKER_PASSWORD"),
    ("KAFKA_INTER_BROKER_USER", "KAFKA_INTER_BROKER_PASSWORD"),
]
_BITNAMI_DEFAULT_USER, _BITNAMI_DEFAULT_PASSWORD = "user", "bitnami"
_PER_LISTENER = re.compile(
    r"listener\.name\.(.+?)\.((?:sasl|ssl)\.(?!sasl\.|ssl\.).*|connections\.max\.reauth\.ms)"
)
_CLIENT_AUTH = "ssl.client.auth"
_JWKS_URL = "sasl.oauthbearer.jwks.endpoint.url"
_UNSECURED_OPTIONS = {
    "unsecuredValidatorPrincipalClaimName": "sasl.oauthbearer.unsecured.principal.claim.name",
    "unsecuredValidatorScopeClaimName": "sasl.oauthbearer.unsecured.scope.claim.name",
    "unsecuredValidatorRequiredScope": "sasl.oauthbearer.unsecured.required.scope",
    "unsecuredValidatorAllowableClockSkewMs": "sasl.oauthbearer.unsecured.allowable.clock.skew.ms",
}
_MECHANISM_SUFFIX = r"(\.(plain|scram\.sha\.\d+|gssapi|oauthbearer))?"


def find_users(nodes: list[Node], scripts: Iterable[Script]) -> dict[str, str]:
    """Passwords by name, in the file's order."""
    users: dict[str, str] = {}
    for node in nodes:
        in_jaas = [user for text in _jaas_texts(node) for user in _users_in_jaas(text)]
        for name, password in [*_users_in_variables(node), *in_jaas]:
            users.setdefault(name, password)
    for script in scripts:
        users.update(_scram_users(script))
    return {name: password for name, password in users.items() if name and password}


def security_settings(
    node: Node, listeners: list[FileListener], directory: Path, report: Report
) -> tuple[dict[str, str], list[str]]:
    """The node's settings, less the names that come second: those that no opened listener would use."""
    in_use = {
        "ssl": [each.name for each in listeners if each.security_protocol.endswith("SSL")],
        "sasl": [each.name for each in listeners if each.security_protocol.startswith("SASL")],
    }
    settings: dict[str, str] = {}
    of_listeners: dict[str, str] = {}
    unused = []
    for name, text in node.settings.items():
        prefixed = _PER_LISTENER.fullmatch(name)
        plain_name = prefixed[2] if prefixed else name
        is_for_logins = prefixed and plain_name == "connections.max.reauth.ms"
        users = in_use.get("sasl" if is_for_logins else plain_name.partition(".")[0])
        if name == _CLIENT_AUTH:  # Kafka asks a SASL_SSL client for a certificate only by a prefixed setting.
            users = [each.name for each in listeners if each.security_protocol == "SSL"]
        if plain_name == "sasl.jaas.config" and users:
            continue  # `find_users` reads it.
        if users is None:
            settings[name] = text
        elif not users or (prefixed and not any(_is_prefix_of(prefixed[1], each) for each in users)):
            unused.append(name)
        elif not prefixed:
            settings[name] = text
        elif plain_name == "sasl.enabled.mechanisms" and plain_name in of_listeners:
            of_listeners[plain_name] += f",{text}"
        elif plain_name == "sasl.server.callback.handler.class":
            settings[name] = text  # Each mechanism has its own, and any of them may be a plug-in.
        else:
            of_listeners.setdefault(plain_name, text)
    settings |= of_listeners  # mqhost has one set of security settings for all its listeners.
    if mechanisms := settings.get("sasl.enabled.mechanisms"):
        # People list protocols here too, and Kafka starts all the same.
        names = [
            name for name in map(str.strip, mechanisms.upper().split(",")) if name not in SECURITY_PROTOCOLS
        ]
        settings["sasl.enabled.mechanisms"] = ",".join(dict.fromkeys(names))
        if "OAUTHBEARER" in names:
            settings |= _oauth_settings(node, settings.get(_JWKS_URL, ""))
    if _CLIENT_AUTH in settings:
        shared = settings[_CLIENT_AUTH]
        using_tls = [each for each in listeners if each.name in in_use["ssl"]]
        if others := [each.name for each in using_tls if _client_auth(node, each) != shared]:
            report.notices.append(
                f"{_CLIENT_AUTH}={shared} holds for {listed(others)} too, as all listeners share one value."
            )
    if in_use["ssl"]:
        unused += _keep_readable_stores(settings, node, directory, report)
    return settings, unused


def with_super_users_first(users: dict[str, str], config: Mapping[str, str]) -> dict[str, str]:
    """`client_config()` logs in as the first user, and a new cluster has no ACL that lets another in."""
    super_users = {principal.strip() for principal in config.get("super.users", "").split(";")}
    return dict(sorted(users.items(), key=lambda user: f"User:{user[0]}" not in super_users))


def note_missing_acls(config: Mapping[str, str], report: Report) -> None:
    """Kafka keeps ACLs in its metadata, so no file brings them along."""
    is_open = config.get("allow.everyone.if.no.acl.found", "").strip().lower() == "true"
    if config.get("authorizer.class.name") and not is_open:
        report.notices.append(
            "The cluster starts with no ACLs, so its authorizer denies all but super.users: "
            "use `mqhost acl create`, or add -c allow.everyone.if.no.acl.found=true."
        )


def _oauth_settings(node: Node, jwks_url: str) -> dict[str, str]:
    """The unsecured validator's options, and where this machine has a key set that a container mounts."""
    found = {
        _UNSECURED_OPTIONS[token["option"]]: unquoted(token["value"])
        for text in _jaas_texts(node)
        for token in _JAAS_TOKEN.finditer(text)
        if token["option"] in _UNSECURED_OPTIONS
    }
    if node.service and jwks_url.startswith("file:/"):
        path = node.service.mounted("/" + unquote(jwks_url).removeprefix("file:").lstrip("/"))
        if isinstance(path, Path):
            found[_JWKS_URL] = path.absolute().as_uri()
    return found


def _client_auth(node: Node, listener: FileListener) -> str:
    """What Kafka would ask of that listener's clients."""
    for name, text in node.settings.items():
        prefixed = _PER_LISTENER.fullmatch(name)
        if prefixed and prefixed[2] == _CLIENT_AUTH and _is_prefix_of(prefixed[1], listener.name):
            return text
    return node.settings.get(_CLIENT_AUTH, "none") if listener.security_protocol == "SSL" else "none"


def _is_prefix_of(prefix: str, listener: str) -> bool:
    """A variable's name cannot tell a dot from an underscore or a hyphen, so they count alike."""
    written, name = (re.sub("[_-]", ".", text.lower()) for text in (prefix, listener))
    return bool(re.fullmatch(re.escape(name) + _MECHANISM_SUFFIX, written))


def _keep_readable_stores(settings: dict[str, str], node: Node, directory: Path, report: Report) -> list[str]:
    """Keep the key and trust stores that are here and in PEM. Returns the names that it takes out."""
    readable: dict[str, str] = {}
    for store, needed in (("ssl.keystore", b"PRIVATE KEY-----"), ("ssl.truststore", b"CERTIFICATE-----")):
        location = settings.get(f"{store}.location", "")
        path = node.service.mounted(location) if node.service else directory / location
        if (
            settings.get(f"{store}.type", "").upper() == "PEM"
            and isinstance(path, Path)
            and os.path.isfile(path)
        ):
            data = read_bytes(path)
            if needed in data and b"ENCRYPTED" not in data:
                readable[f"{store}.location"] = str(path)
    if "ssl.keystore.location" not in readable:
        report.notices.append(
            "TLS uses mqhost's own certificate, as the file's keystore is not an unencrypted PEM file on "
            "this machine. `mqhost env` gives the CA for clients to trust."
        )
    taken_out = [name for name in settings if name.startswith(("ssl.key", "ssl.trust"))]
    for name in taken_out:
        del settings[name]
    settings |= readable
    return [name for name in taken_out if name not in readable]


def _users_in_variables(node: Node) -> Iterator[tuple[str, str]]:
    variables = {name: unquoted(text) for name, text in node.variables.items()}
    has_jaas_file = node.service and any("jaas" in target for target in node.service.mounts)
    if node.image is Image.BITNAMI and "KAFKA_CLIENT_USER" not in variables and not has_jaas_file:
        variables.setdefault("KAFKA_CLIENT_USERS", _BITNAMI_DEFAULT_USER)
    for names_variable, passwords_variable in _BITNAMI_USERS:
        if variables.get(names_variable):
            names = [variables[names_variable]]
            passwords = [variables.get(passwords_variable, _BITNAMI_DEFAULT_PASSWORD)]
            if names_variable.endswith("S"):
                names, passwords = (re.split("[,;] *| +", each[0]) for each in (names, passwords))
            if len(names) != len(passwords):
                raise ConfigError(
                    f"{names_variable} and {passwords_variable} differ in length: pair them up."
                )
            yield from zip(names, passwords, strict=True)


def _jaas_texts(node: Node) -> Iterator[str]:
    for name, text in node.settings.items():
        if name.endswith("sasl.jaas.config") and not name.startswith("confluent."):
            yield text
    if service := node.service:
        named = [path for text in node.variables.values() for path in _JAAS_PATH.findall(text)]
        usual = [
            *(target for target in service.mounts if "jaas" in target),
            "/bitnami/kafka/config/kafka_jaas.conf",
        ]
        for path in named or usual:
            yield (service.read_mounted(path) or b"").decode(errors="replace")


def _users_in_jaas(text: str) -> Iterator[tuple[str, str]]:
    """PLAIN lists users as user_NAME="PASSWORD". Under SCRAM, the text gives only the broker's own login."""
    is_for_brokers, is_scram = True, False  # Other sections are for ZooKeeper and for clients.
    login: dict[str, str] = {}
    for token in _JAAS_TOKEN.finditer(text):
        if token["section"]:
            is_for_brokers = token["section"].endswith("KafkaServer")
        elif token["word"] and token["word"].endswith("LoginModule"):
            is_scram, login = token["word"].endswith("ScramLoginModule"), {}
        elif token["option"] and is_for_brokers:
            login[token["option"]] = value = re.sub(r"\\(.)", r"\1", unquoted(token["value"]))
            if token["option"].startswith("user_"):
                yield token["option"].removeprefix("user_"), value
            elif is_scram and "username" in login and "password" in login:
                yield login["username"], login["password"]


def _scram_users(script: Script) -> Iterator[tuple[str, str]]:
    for tool, option in (("kafka-configs", "--add-config"), ("kafka-storage", "--add-scram")):
        for arguments in script.arguments_of(tool):
            names = [*option_values(arguments, "--entity-name"), *option_values(arguments, "--user"), ""]
            for credential in _SCRAM_CREDENTIAL.findall(" ".join(option_values(arguments, option))):
                fields = {
                    key.strip(): unquoted(text)
                    for key, _, text in (f.partition("=") for f in credential.split(","))
                }
                name, password = fields.get("name", names[0]), fields.get("password", "")
                if "${" not in name + password:
                    yield name, password
