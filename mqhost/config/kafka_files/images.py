"""How each image turns its variables, mounted files and command into one Kafka node's settings."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from fnmatch import fnmatchcase

from mqhost.config.kafka_files.compose import Service
from mqhost.config.kafka_files.formats import parse_properties
from mqhost.config.kafka_files.shell import Script, option_values


class Image(Enum):
    """Each value matches the end of an image's name, so that a mirror's copy is recognised too."""

    CONFLUENT = r"cp-kafka|cp-server|cp-enterprise-kafka"
    CONFLUENT_LOCAL = r"confluent-local"
    BITNAMI = r"bitnami\w*[/-]kafka"
    DEBEZIUM = r"debezium/kafka"
    STRIMZI = r"strimzi/kafka"
    APACHE_OR_ALIKE = r"kafka|kafka-native|kafka-kraft"  # wurstmeister's too: it names settings the same way.

    @classmethod
    def named(cls, reference: str) -> Image | None:
        name = re.sub(r":[^:/]*$", "", reference.partition("@")[0]).lower()
        return next((image for image in cls if re.search(rf"(^|/)({image.value})$", name)), None)


# Variables that an image's scripts or the JVM read, and that are not Kafka's settings.
_NOT_SETTINGS = """
    KAFKA_OPTS KAFKA_*_OPTS KAFKA_JMX_* KAFKA_LOG4J* KAFKA_TOOLS_* KAFKA_GC_* KAFKA_DEBUG KAFKA_HOME
    KAFKA_VERSION KAFKA_IMAGE* KAFKA_DATA* KAFKA_REST_* KAFKA_CLUSTER_ID KAFKA_KRAFT_* KAFKA_ENABLE_KRAFT
    KAFKA_SSL_*_FILENAME KAFKA_SSL_*_CREDENTIALS KAFKA_TLS_* KAFKA_CERTIFICATE_PASSWORD KAFKA_*_PORT_NUMBER
    KAFKA_PORT_NUMBER KAFKA_CLIENT_LISTENER_NAME KAFKA_CLIENT_SASL_MECHANISM KAFKA_ZOOKEEPER_PROTOCOL
    KAFKA_ZOOKEEPER_USER KAFKA_ZOOKEEPER_PASSWORD KAFKA_ZOOKEEPER_TLS_* KAFKA_CONTROLLER_USER
    KAFKA_CONTROLLER_PASSWORD KAFKA_INITIAL_CONTROLLERS KAFKA_SKIP_KRAFT_STORAGE_INIT
""".split()  # noqa: SIM905
# Variables that `topics` and `logins` obey.
_READ_ELSEWHERE = re.compile(
    r"(KAFKA_)?CREATE_TOPICS(_SEPARATOR)?|KAFKA_(CLIENT|BROKER|INTER_BROKER)_(USER|PASSWORD)S?"
)
_DEBEZIUM_SETTINGS = {
    "BROKER_ID": "broker.id",
    "NODE_ID": "node.id",
    "ZOOKEEPER_CONNECT": "zookeeper.connect",
    "ADVERTISED_HOST_NAME": "advertised.host.name",
    "ADVERTISED_PORT": "advertised.port",
}
_CONFLUENT_LOCAL_LISTENERS = {
    "listeners": "PLAINTEXT://localhost:29092,PLAINTEXT_HOST://0.0.0.0:9092",
    "advertised.listeners": "PLAINTEXT://localhost:29092,PLAINTEXT_HOST://localhost:9092",
}
# Where images look for a server.properties in a mounted directory.
_PROPERTIES_PATHS = [
    f"{directory}/server.properties"
    for directory in ("/mnt/shared/config", "/bitnami/kafka/config", "/opt/kafka/config", "/kafka/config")
]
# The scripts by which Kafka's images start their broker. Confluent's other images have a `docker/run` too.
_STARTS_BROKER = re.compile(r"(^|/)(docker/(run|launch)|kafka/run\.sh|start-kafka\.sh)$")
_STARTS_OTHER = re.compile(
    r"zookeeper-server-start|connect-(distributed|standalone)|mirror-maker|kafka-topics"
)
_ONLY_BROKERS_HAVE = ("listeners", "advertised.listeners", "advertised.host.name", "process.roles")


@dataclass
class Node:
    """One Kafka process, as its file describes it."""

    name: str  # For messages.
    settings: dict[str, str] = field(repr=False)  # By Kafka's names.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    unused_variables: list[str] = field(default_factory=list)
    image: Image | None = None
    service: Service | None = None
    replica: int = 0  # Which of its service's containers it is.

    @property
    def is_broker(self) -> bool:
        return "broker" in self.settings.get("process.roles", "broker").lower()

    @property
    def written_id(self) -> str | None:
        """None if the id is left to ZooKeeper, to a command, or to Swarm's {{.Task.Slot}}."""
        text = self.settings.get("node.id") or self.settings.get("broker.id", "-1")
        return None if text == "-1" or (self.service and re.search("[${]", text)) else text


def node_from_variables(name: str, variables: Mapping[str, str], image: Image | None) -> Node:
    if image is None and any(variable.startswith("KAFKA_CFG_") for variable in variables):
        image = Image.BITNAMI
    node = Node(name, {}, variables, image=image)
    if image is Image.DEBEZIUM and variables.get("NODE_ROLE") == "controller":
        node.settings["process.roles"] = "controller"
    if image is Image.BITNAMI and variables.get("KAFKA_TLS_CLIENT_AUTH"):
        node.settings["ssl.client.auth"] = variables["KAFKA_TLS_CLIENT_AUTH"]
    # Bitnami's KAFKA_CFG_X comes last, to win over the older KAFKA_X.
    for variable in sorted(variables, key=lambda variable: variable.startswith("KAFKA_CFG_")):
        if setting := _setting_name(variable, image):
            if text := unquoted(variables[variable]):
                node.settings[setting] = text
        elif not _READ_ELSEWHERE.fullmatch(variable):
            node.unused_variables.append(variable)
    return node


def node_of_service(service: Service, script: Script) -> Node | None:
    """None if the service starts no Kafka node: the same images also run tools, Connect and ZooKeeper."""
    image = Image.named(service.image)
    start = next(script.arguments_of("kafka-server-start"), None)
    if image is Image.STRIMZI and start is not None:  # Its variables count only where the command uses them.
        node = Node(service.name, {}, script.variables, image=image)
    else:
        node = node_from_variables(service.name, script.variables, image)
        node.unused_variables = [name for name in node.unused_variables if name in service.environment]
    node.service = service
    if not _starts_kafka(node, service, script):
        return None
    if image is Image.CONFLUENT_LOCAL and "listeners" not in node.settings:
        node.settings = _CONFLUENT_LOCAL_LISTENERS | node.settings
    with service.report.collecting():
        node.settings = _mounted_properties(service, start or []) | node.settings
    for override in option_values(start or [], "--override"):
        name, _, text = override.partition("=")
        if text and not re.fullmatch(r"\$\{\w+\}", text):
            node.settings[name] = text
    return node


def unquoted(text: str) -> str:
    """In `- NAME="value"`, YAML keeps the quotes, which their author did not mean."""
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _setting_name(variable: str, image: Image | None) -> str | None:
    if image is Image.DEBEZIUM and variable in _DEBEZIUM_SETTINGS:
        return _DEBEZIUM_SETTINGS[variable]
    if image is Image.BITNAMI and variable.startswith("KAFKA_CFG_"):
        words = variable.removeprefix("KAFKA_CFG_")
    elif variable.startswith("KAFKA_") and not _READ_ELSEWHERE.fullmatch(variable):
        words = variable.removeprefix("KAFKA_")
    else:
        return None
    if any(fnmatchcase(f"KAFKA_{words}", pattern) for pattern in _NOT_SETTINGS):
        return None
    return re.sub("_{1,3}", lambda run: {1: ".", 2: "_", 3: "-"}[len(run[0])], words.lower())


def _starts_kafka(node: Node, service: Service, script: Script) -> bool:
    words = [word for program in script.programs for word in program]
    is_known = Image.named(service.image) is not None
    if any(True for _ in script.arguments_of("kafka-server-start")):
        return True
    if is_known and any(map(_STARTS_BROKER.search, words)):
        return True
    if any(map(_STARTS_OTHER.search, words)):
        return False
    is_configured = any(name in node.settings for name in _ONLY_BROKERS_HAVE)
    if not is_known:
        # An image of the team's own. An app may be given the same variables, so the name must fit too.
        if not service.image and service.name == "kafka" and not words:  # Built, with its settings inside.
            return True
        return is_configured and bool(
            re.search("kafka|broker", f"{service.name} {service.image}", re.IGNORECASE)
        )
    if words and words != ["start"]:  # A script that cannot be read. `start` is Debezium's usual command.
        return is_configured or bool(service.ports)
    # With no settings at all, these images stop at once. Such a service is there for `docker compose run`.
    return bool(node.settings or service.ports) or node.image not in (Image.CONFLUENT, Image.STRIMZI)


def _mounted_properties(service: Service, start_arguments: list[str]) -> dict[str, str]:
    named = [word for word in start_arguments if word.endswith(".properties") and "=" not in word]
    mounted = [target for target in service.mounts if posixpath.basename(target) == "server.properties"]
    for path in [*named, *mounted, *_PROPERTIES_PATHS]:
        if (data := service.read_mounted(path)) is not None:
            return parse_properties(data)
        if path not in _PROPERTIES_PATHS and (source := service.mounted(path)):
            service.report.notices.append(
                f"Its settings in {source!s} are left out, as that file is not here."
            )
            break
    return {}
