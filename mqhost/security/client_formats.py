"""librdkafka settings, spelt for a shell, a librdkafka file or a Java properties file."""

import os
import re
import shlex
from collections.abc import Mapping

from mqhost.errors import ConfigError

TOKEN_URL = "sasl.oauthbearer.token.endpoint.url"
CLIENT_ID, CLIENT_SECRET = "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret"
# Java's client calls no token endpoint that this property of its JVM does not list.
ALLOWED_URLS = "org.apache.kafka.sasl.oauthbearer.allowed.urls"
_JAVA_SECURITY = "org.apache.kafka.common.security"
_JAAS_SPECIAL = '\\"'
_PROPERTIES_SPECIAL = "\\"


def environment_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """`bootstrap.servers` is KAFKA_BOOTSTRAP_SERVERS, and so on. Spring has its own name for that one."""
    variables = {"KAFKA_" + name.upper().replace(".", "_"): value for name, value in settings.items()}
    if url := settings.get(TOKEN_URL):
        others = re.sub(
            rf"-D{re.escape(ALLOWED_URLS)}=\S*", "", os.environ.get("JAVA_TOOL_OPTIONS", "")
        ).strip()
        variables |= {
            "OAUTH_TOKEN_URL": url,
            "SPRING_KAFKA_PROPERTIES_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL": url,
            "JAVA_TOOL_OPTIONS": f"{others} -D{ALLOWED_URLS}={url}".strip(),
        }
    return variables | {"SPRING_KAFKA_BOOTSTRAP_SERVERS": settings["bootstrap.servers"]}


def java_settings(settings: Mapping[str, str]) -> dict[str, str]:
    java = dict(settings)
    if ca := java.pop("ssl.ca.location", None):
        java |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": ca}
    if identity := java.pop("ssl.key.location", None):
        del java["ssl.certificate.location"]  # One file holds both.
        java |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": identity}
    if java.pop("sasl.oauthbearer.method", None):
        java["sasl.login.callback.handler.class"] = (
            f"{_JAVA_SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler"
        )
        module, names = "oauthbearer.OAuthBearer", {"clientId": CLIENT_ID, "clientSecret": CLIENT_SECRET}
    else:
        module = "plain.Plain" if java.get("sasl.mechanism") == "PLAIN" else "scram.Scram"
        names = {"username": "sasl.username", "password": "sasl.password"}
    if login := {option: java.pop(name) for option, name in names.items() if name in java}:
        options = " ".join(f'{name}="{_escaped(value, _JAAS_SPECIAL)}"' for name, value in login.items())
        java["sasl.jaas.config"] = f"{_JAVA_SECURITY}.{module}LoginModule required {options};"
    return java


def registry_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """From `registry_settings`: `url` is SCHEMA_REGISTRY_URL, and so on. Spring passes on Java's names."""
    spring = {
        f"spring.kafka.properties.{name}": value for name, value in registry_java_settings(settings).items()
    }
    named = {f"schema.registry.{name}": value for name, value in settings.items()} | spring
    return {name.upper().replace(".", "_"): value for name, value in named.items()}


def registry_java_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """As Confluent's serializers read them from a producer's or consumer's properties."""
    java = java_settings(settings)
    login = java.pop("basic.auth.user.info", None)
    named = {f"schema.registry.{name}": value for name, value in java.items()}
    return (
        named | {"basic.auth.credentials.source": "USER_INFO", "basic.auth.user.info": login}
        if login
        else named
    )


def shell_lines(variables: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]


def librdkafka_lines(settings: Mapping[str, str]) -> list[str]:
    """As `kcat -F` reads them. That format has no escapes."""
    for name, value in settings.items():
        if value != value.strip():
            raise ConfigError(
                f"The value of {name} starts or ends with a space, which a file loses: use --json."
            )
    return [f"{name}={value}" for name, value in settings.items()]


def java_lines(settings: Mapping[str, str]) -> list[str]:
    return [f"{name}={_ascii(_escaped(value, _PROPERTIES_SPECIAL))}" for name, value in settings.items()]


def _escaped(text: str, special: str) -> str:
    return "".join("\\" * (character in special) + character for character in text)


def _ascii(text: str) -> str:
    """Java reads a properties file as Latin-1, and its escapes are UTF-16 code units."""
    return "".join(
        each if each.isascii() else "\\u" + each.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
        for each in text
    )
