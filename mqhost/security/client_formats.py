"""librdkafka settings, spelt for a shell, a librdkafka file or a Java properties file."""

import shlex
from collections.abc import Mapping

from mqhost.errors import ConfigError

_JAAS_SPECIAL = '\\"'
_PROPERTIES_SPECIAL = "\\"


def environment_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """`bootstrap.servers` is KAFKA_BOOTSTRAP_SERVERS, and so on. Spring has its own name for that one."""
    variables = {"KAFKA_" + name.upper().replace(".", "_"): value for name, value in settings.items()}
    return variables | {"SPRING_KAFKA_BOOTSTRAP_SERVERS": settings["bootstrap.servers"]}


def java_settings(settings: Mapping[str, str]) -> dict[str, str]:
    java = dict(settings)
    if ca := java.pop("ssl.ca.location", None):
        java |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": ca}
    if identity := java.pop("ssl.key.location", None):
        del java["ssl.certificate.location"]  # One file holds both.
        java |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": identity}
    login = [(name, java.pop(f"sasl.{name}")) for name in ("username", "password") if f"sasl.{name}" in java]
    if login:
        module = "plain.Plain" if java["sasl.mechanism"] == "PLAIN" else "scram.Scram"
        options = " ".join(f'{name}="{_escaped(value, _JAAS_SPECIAL)}"' for name, value in login)
        java["sasl.jaas.config"] = f"org.apache.kafka.common.security.{module}LoginModule required {options};"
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
