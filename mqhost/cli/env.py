"""`mqhost env`: the settings with which an app reaches the cluster."""

import os
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress

from mqhost.cli.output import note, print_json
from mqhost.cli.parser import Parser
from mqhost.cli.target import session
from mqhost.config.cluster import parse_user, password_variable
from mqhost.config.data_dir import find_config_file
from mqhost.config.file import read_config_file
from mqhost.config.listeners import CONTAINER_LISTENER
from mqhost.config.setting import quoted
from mqhost.errors import ConfigError
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import CONFIG_FILE
from mqhost.security import client_formats
from mqhost.security.client_settings import app_settings, registry_settings
from mqhost.security.credentials import USERS, has_password

Settings = Mapping[str, str]
# How each format names the settings, and how it writes them.
FORMATS: dict[str, tuple[Callable[[Settings], Settings], Callable[[Settings], list[str]]]] = {
    "shell": (client_formats.environment_variables, client_formats.shell_lines),
    "librdkafka": (dict, client_formats.librdkafka_lines),
    "java": (client_formats.java_settings, client_formats.java_lines),
}
# librdkafka knows nothing of a Schema Registry, and refuses a setting that it does not know.
_REGISTRY_NAMES = {"shell": client_formats.registry_variables, "java": client_formats.registry_java_settings}


def define(parser: Parser) -> None:
    parser.runs(
        env,
        example='eval "$(mqhost env)"\nmqhost env --format java --user alice > client.properties\n'
        "mqhost env --format librdkafka --listener container --json",
        json=True,
    )
    add = parser.add_argument
    add("-f", "--format", choices=list(FORMATS), default="shell", help="whose names to use (default: shell)")
    add("--listener", metavar="NAME", help="such as container, which --advertise adds (default: the first)")
    add(
        "--user",
        metavar="NAME[:PASSWORD]",
        help="who logs in; NAME alone reads $MQHOST_PASSWORD_NAME or mqhost.toml "
        "(default: a user whose password is in one of those)",
    )


def env(arguments: Namespace) -> None:
    cluster = session(arguments)
    image, login = cluster.image(), None
    settings = app_settings(image, listener=arguments.listener)
    if "sasl.mechanism" in settings:
        login = _given_login(image, arguments.user) if arguments.user else _any_login(image)
        settings = app_settings(image, login, arguments.listener)
        if login is None:
            note("The login is left out, as the cluster keeps no passwords. Add --user NAME:PASSWORD.")
    elif arguments.user:
        raise ConfigError("This listener asks for no login: leave --user out.")
    if settings.get("security.protocol", "").endswith("SSL"):
        config = image.broker_config()
        if config.ssl_keystore_location:
            note("The brokers use your own certificate. Add its CA, unless clients trust that already.")
        if config.ssl_client_auth == "required" and config.ssl_truststore_location:
            note("Add a client certificate from a CA in ssl.truststore.location.")

    if arguments.format == "java" and (token_url := settings.get(client_formats.TOKEN_URL)):
        note(f"Start Java with -D{client_formats.ALLOWED_URLS}={token_url}, as `mqhost run` does.")

    rename, write = FORMATS[arguments.format]
    named = dict(rename(settings))
    if arguments.format in _REGISTRY_NAMES and (registry := cluster.overview().schema_registry):
        for_containers = (arguments.listener or "").upper() == CONTAINER_LISTENER
        url = (for_containers and registry.container_url) or registry.url
        named |= _REGISTRY_NAMES[arguments.format](registry_settings(url, app_settings(image, login)))
    if arguments.json:
        print_json(named)
        return
    for name, value in named.items():
        if not value.isprintable():
            raise ConfigError(f"The value of {name} holds a control character: use --json.")
    print(*write(named), sep="\n")


def _given_login(image: MetadataImage, text: str) -> tuple[str, str]:
    name = text.partition(":")[0]
    if name not in image.children(USERS):
        # What was typed is not quoted: with the colon mistyped, it holds the password.
        names = ", ".join(map(quoted, sorted(image.children(USERS))[:10])) or "none"
        raise ConfigError(f"There is no such user; there are: {names}. Declare one with `mqhost up --user`.")
    known = None if ":" in text else _known_password(image, name)
    _, password = (name, known) if known else parse_user(text, os.environ)
    if not has_password(image, name, password):
        raise ConfigError(
            f"That is not the password of user {quoted(name)}. `mqhost up --user` sets a new one."
        )
    return name, password


def _any_login(image: MetadataImage) -> tuple[str, str] | None:
    for name in [*_declared_users(image), *sorted(image.children(USERS))]:
        if (password := _known_password(image, name)) and has_password(image, name, password):
            return name, password
    return None


def _known_password(image: MetadataImage, name: str) -> str | None:
    return os.environ.get(password_variable(name)) or _declared_users(image).get(name)


def _declared_users(image: MetadataImage) -> dict[str, str]:
    """Those of the file that the cluster was started from, and of the nearest mqhost.toml."""
    users: dict[str, str] = {}
    if started_from := image.nodes.get(CONFIG_FILE):
        with suppress(ConfigError):  # It has been changed or moved since.
            users = read_config_file(started_from["path"]).users
    path = find_config_file()
    return users | (read_config_file(path).users if path else {})
