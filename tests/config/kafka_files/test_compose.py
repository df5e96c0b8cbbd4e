"""Compose's own reading rules, and what becomes of services, listeners, topics and users."""

import json
import os

import pytest

from mqhost.config.cluster import TopicSpec
from mqhost.config.file import read_config_file
from mqhost.config.kafka_files.variables import interpolate
from mqhost.config.topic_list import parse_topic_list
from mqhost.errors import ConfigError


def ports(spec):
    return {each.id: each.ports for each in spec.broker_ports}


def said(spec):
    return "\n".join(spec.all_notices())


def compose(others=None, image="apache/kafka", **kafka):
    """JSON is YAML too."""
    return json.dumps({"services": {"kafka": {"image": image, **kafka}, **(others or {})}})


TWO_BROKERS = """\
x-common: &common
  KAFKA_LISTENERS: INSIDE://:9092,OUTSIDE://:9094,CONTROLLER://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_PROCESS_ROLES: broker
  KAFKA_NUM_PARTITIONS: 4
  KAFKA_AUTO_CREATE_TOPICS_ENABLE: false
services:
  quorum:
    image: apache/kafka:4.0.0
    environment: {<<: *common, KAFKA_NODE_ID: 9, KAFKA_PROCESS_ROLES: controller}
  a:
    image: apache/kafka:4.0.0
    ports: [19092:9094]
    environment:
      KAFKA_NODE_ID: 0
      KAFKA_ADVERTISED_LISTENERS: INSIDE://a:9092,OUTSIDE://localhost:19092
      KAFKA_HEAP_OPTS: -Xmx1g
      <<: [*common]
  b:
    image: apache/kafka-native
    ports: ["29092:9094"]
    environment:
      <<: *common
      KAFKA_NODE_ID: 7
      KAFKA_ADVERTISED_LISTENERS: INSIDE://b:9092,OUTSIDE://localhost:29092
  registry: {image: "confluentinc/cp-schema-registry:7.6.1", ports: ["18081:8081"]}
  shop: {build: ., env_file: absent.env, environment: {KEY: "${SHOP_KEY:?}"}}
"""


def test_brokers_have_the_files_ids_and_published_ports(read):
    spec = read(TWO_BROKERS)
    assert (spec.brokers, ports(spec)) == (2, {0: {"OUTSIDE": 19092}, 7: {"OUTSIDE": 29092}})
    assert spec.config == {
        "num.partitions": "4",
        "auto.create.topics.enable": "false",
        "listeners": "OUTSIDE://localhost:19092",
        "advertised.listeners": "OUTSIDE://localhost:19092",
        "listener.security.protocol.map": "OUTSIDE:PLAINTEXT",
    }
    assert "Services left out: quorum, shop." in spec.notices
    assert "INSIDE" in said(spec) and "KAFKA_HEAP_OPTS" in said(spec)
    assert (spec.schema_registry, spec.schema_registry_port) == (True, 18081)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"port": 0}, {0: 0, 7: 0}),
        ({"port": 7000}, {0: 7000, 7: 7001}),
        ({"brokers": 1}, {0: 19092}),
        ({"brokers": 3}, {0: 19092, 7: 29092, 1: 29093}),
    ],
)
def test_flags_replace_what_the_file_gives(read, given, expected):
    assert ports(read(TWO_BROKERS, **given)) == {id: {"OUTSIDE": port} for id, port in expected.items()}


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + TWO_BROKERS.encode(),
        TWO_BROKERS.replace("\n", "\r\n").encode(),
        TWO_BROKERS.replace("\n", "\r").encode(),
        b"---\n" + TWO_BROKERS.replace("\n", "  \n\n").encode(),
    ],
    ids=["mark", "crlf", "cr", "blanks"],
)
def test_a_file_reads_the_same_however_it_is_saved(read, saved):
    assert read(saved) == read(TWO_BROKERS)


@pytest.mark.parametrize(
    ("entry", "port"),
    [
        ("7001:9092", 7001),
        ("0.0.0.0:7001:9092/tcp", 7001),
        ("[::1]:7001:9092", 7001),
        ("7000-7002:9091-9093", 7001),
        ("7001-7005:9092", 7001),
        ({"target": 9092, "published": "7001"}, 7001),
        ({"target": 9092}, 0),
        (9092, 0),
        ("127.0.0.1::9092", 0),
    ],
)
def test_every_form_of_ports(read, entry, port):
    spec = read(compose(ports=["6000:9092/udp", entry]))
    assert ports(spec) == {1: {"PLAINTEXT": port}}
    assert spec.config["listeners"] == f"PLAINTEXT://localhost:{port}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$SET/${SET}/$$SET/$ 1", "a/a/$SET/$ 1"),
        ("${EMPTY:-d}/${EMPTY-d}/${UNSET-d}/$UNSET", "d//d/"),
        ("${SET:+x}/${EMPTY:+x}/${EMPTY+x}/${UNSET+x}", "x//x/"),
        ("${UNSET:-${EMPTY:-${SET}}}!", "a!"),
        ("${SET:-${UNSET:?unused}}", "a"),
    ],
)
def test_variables(text, expected):
    assert interpolate(text, {"SET": "a", "EMPTY": ""}) == expected


def test_each_source_of_variables_has_composes_rank(read, write, monkeypatch):
    monkeypatch.setenv("PARTITIONS", "5")
    monkeypatch.setenv("KAFKA_MESSAGE_MAX_BYTES", "2000")
    write(".env", "PARTITIONS=2\nexport HOURS=7 # a comment\nSIZE=${HOURS}0\n")
    write("k.env", "KAFKA_NUM_PARTITIONS=1\nKAFKA_GROUP_MAX_SIZE: $SIZE\nKAFKA_SUPER_USERS='User:$a'\n")
    environment = ["KAFKA_NUM_PARTITIONS=$PARTITIONS", "KAFKA_LOG_RETENTION_HOURS=${HOURS}"]
    environment += ["KAFKA_MESSAGE_MAX_BYTES", "KAFKA_MAX_CONNECTIONS=${NOT_SET_ANYWHERE}"]
    spec = read(compose(env_file=["k.env", {"path": "no.env", "required": False}], environment=environment))
    assert {name: text for name, text in spec.config.items() if "listener" not in name} == {
        "num.partitions": "5",
        "log.retention.hours": "7",
        "group.max.size": "70",
        "super.users": "User:$a",
        "message.max.bytes": "2000",
    }
    assert "NOT_SET_ANYWHERE" in said(spec)


def test_include_and_extends_are_relative_to_their_own_file(read, write):
    write("infra/base/k.env", "KAFKA_NUM_PARTITIONS=8\nKAFKA_BROKER_ID=1\n")
    write("infra/base/base.yml", "services: {base: {image: apache/kafka, env_file: k.env}}")
    write(
        "infra/kafka.yml",
        """
        services:
          kafka:
            extends: {file: base/base.yml, service: base}
            environment: [KAFKA_BROKER_ID=4]
            ports: ["7001:9092"]
        """,
    )
    spec = read("include: [infra/kafka.yml]")
    assert (ports(spec), spec.config["num.partitions"]) == ({4: {"PLAINTEXT": 7001}}, "8")


def test_profiles_choose_the_brokers(read, monkeypatch):
    other = {"image": "apache/kafka", "profiles": ["big"], "environment": {"KAFKA_NODE_ID": 5}}
    text = compose({"other": other}, profiles=["small"], environment={"KAFKA_NODE_ID": 3})
    assert list(ports(read(text))) == [3]
    monkeypatch.setenv("COMPOSE_PROFILES", "big")
    assert list(ports(read(text))) == [5]


def test_a_scaled_service_of_the_first_format_is_several_brokers(read):
    spec = read("kafka: {image: wurstmeister/kafka, scale: 3, ports: ['7001-7002:9092']}")
    assert ports(spec) == {1: {"PLAINTEXT": 7001}, 2: {"PLAINTEXT": 7002}, 3: {"PLAINTEXT": 0}}


def test_a_second_cluster_is_not_merged_into_the_first(read):
    mirror = {
        "image": "bitnami/kafka",
        "environment": ["KAFKA_BROKER_ID=2", "KAFKA_ZOOKEEPER_CONNECT=z2:2181"],
    }
    setup = {"image": "x", "command": "kafka-topics --create --topic copy --bootstrap-server mirror:9092"}
    spec = read(compose({"mirror": mirror, "setup": setup}, environment=["KAFKA_ZOOKEEPER_CONNECT=z1:2181"]))
    assert (spec.brokers, spec.topics) == (1, ())
    assert "more than one cluster" in said(spec)


STRIMZI_COMMAND = "export ID=$$(uuid) && bin/kafka-server-start.sh x --override num.partitions=$${N}"


@pytest.mark.parametrize(
    ("image", "service"),
    [
        ("confluentinc/cp-kafka:7.6.1", {"environment": {"KAFKA_NUM_PARTITIONS": 3}}),
        ("mirror.test:5000/confluentinc/cp-server@sha256:0a", {"environment": ["KAFKA_NUM_PARTITIONS='3'"]}),
        ("confluentinc/confluent-local", {"environment": {"KAFKA_NUM_PARTITIONS": 3}}),
        ("bitnamilegacy/kafka", {"environment": {"KAFKA_CFG_NUM_PARTITIONS": 3, "KAFKA_NUM_PARTITIONS": 9}}),
        ("wurstmeister/kafka", {"command": ["start-kafka.sh"], "environment": {"KAFKA_NUM_PARTITIONS": 3}}),
        ("quay.io/debezium/kafka:2.7", {"command": "start", "environment": {"KAFKA_NUM_PARTITIONS": 3}}),
        ("quay.io/strimzi/kafka", {"command": ["sh", "-c", STRIMZI_COMMAND], "environment": {"N": 3}}),
        ("apache/kafka", {"volumes": ["./conf:/mnt/shared/config:ro"]}),
        ("our/own", {"environment": {"KAFKA_NUM_PARTITIONS": 3, "KAFKA_LISTENERS": "PLAINTEXT://:9092"}}),
    ],
)
def test_each_image_names_settings_in_its_own_way(read, write, image, service):
    write("conf/server.properties", "num.partitions=3")
    others = {
        "zookeeper": {"image": image, "command": "bin/zookeeper-server-start.sh z", "ports": ["2181:2181"]},
        "connect": {"image": "confluentinc/cp-kafka-connect", "command": "/etc/confluent/docker/run"},
        "tools": {"image": image, "command": "sleep infinity", "environment": ["KAFKA_BROKER_ID=ignored"]},
    }
    spec = read(compose(others, image, ports=["7001:9092"], **service))
    assert (spec.brokers, spec.config["num.partitions"]) == (1, "3")
    assert list(spec.broker_ports[0].ports.values()) == [7001]


@pytest.mark.parametrize("host", ["kafka", "10.1.2.3", "", "_{HOSTNAME_COMMAND}", "prod.example.com"])
def test_clients_are_never_sent_to_another_host(read, host):
    spec = read(compose(environment={"KAFKA_ADVERTISED_LISTENERS": f"PLAINTEXT://{host}:7001"}))
    assert spec.config["advertised.listeners"] == "PLAINTEXT://127.0.0.1:7001"


def test_replicas_are_lowered_to_the_number_of_brokers(read):
    spec = read(compose(environment={"KAFKA_MIN_INSYNC_REPLICAS": 2, "KAFKA_CREATE_TOPICS": "a:4:3"}))
    assert (spec.config["min.insync.replicas"], spec.topics) == ("1", (TopicSpec("a", 4, 1),))
    assert "min.insync.replicas, the replicas of topic a" in said(spec)


def test_a_file_may_create_an_internal_topic(read):
    spec = read(compose(environment={"KAFKA_CREATE_TOPICS": "__consumer_offsets:50:1,a"}))
    assert spec.topics == (TopicSpec("a"),)


def test_wurstmeisters_list_of_topics():
    assert parse_topic_list("a:3:1, b:1:1:compact,delete,c,", "d:1:1:compact --config=retention.ms=5") == (
        TopicSpec("a", 3, 1),
        TopicSpec("b", 1, 1, {"cleanup.policy": "compact,delete"}),
        TopicSpec("c"),
        TopicSpec("d", 1, 1, {"cleanup.policy": "compact", "retention.ms": "5"}),
    )


CREATE = "/opt/kafka/bin/kafka-topics.sh --create --partitions=2 --config retention.ms=5 --topic"


@pytest.mark.parametrize(
    "setup",
    [
        {"command": f"bash -c 'cub kafka-ready 1 20 && {CREATE} a&&{CREATE} b; {CREATE} a'"},
        {"entrypoint": ["/bin/sh", "-c"], "command": f'"\n# Let\'s go\n{CREATE} a\n{CREATE} \\\n b\n"\n'},
        {"entrypoint": ["sh", "-ec"], "command": [f"{CREATE} a # {CREATE} no\n{CREATE} 'b' || true"]},
        {"command": ["sh", "-c", f"for t in $$ALL\ndo {CREATE} $$t; done"], "environment": {"ALL": "a b"}},
        {"command": ["bash", "-c", f'T=("a"\n"b"); for t in "$${{T[@]}}"; do {CREATE} "$$t"; done']},
        {"command": "sh /scripts/topics.sh", "volumes": ["./scripts:/scripts"]},
    ],
)
def test_topics_of_a_setup_service(read, write, setup):
    write("scripts/topics.sh", f"#!/bin/sh\r\n{CREATE} a\r\n{CREATE} b\r\n")
    spec = read(compose({"setup": {"image": "apache/kafka", **setup}}))
    assert spec.brokers == 1
    assert spec.topics == tuple(TopicSpec(name, 2, None, {"retention.ms": "5"}) for name in "ab")


def test_no_command_is_run_and_nothing_is_written(read, tmp_path):
    touch = f"touch {tmp_path}/ran"
    spec = read(
        compose(
            {"setup": {"image": "x", "command": ["sh", "-c", f"{touch}; {CREATE} $$({touch})"]}},
            environment={"HOSTNAME_COMMAND": touch, "KAFKA_LOG_DIRS": f"{tmp_path}/logs"},
            volumes=["./data:/var/lib/kafka"],
        )
    )
    assert (spec.topics, os.listdir(tmp_path)) == ((), ["compose.yml"])
    assert "Service setup creates topics that only running it would tell" in said(spec)


SASL = {"KAFKA_LISTENERS": "SASL_SSL://:9092", "KAFKA_SSL_KEYSTORE_LOCATION": "/secrets/absent.jks"}
PLAIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required username="x" user_ada="s3;cr//et";'
ADD_SCRAM = "kafka-configs --alter --add-config 'SCRAM-SHA-256=[password=s3;cr//et]' --entity-name ada"


@pytest.mark.parametrize(
    ("image", "environment", "others"),
    [
        ("apache/kafka", {"KAFKA_LISTENER_NAME_SASL__SSL_PLAIN_SASL_JAAS_CONFIG": PLAIN}, {}),
        ("apache/kafka", {"KAFKA_OPTS": "-Xmx1g -Djava.security.auth.login.config=/secrets/j.conf"}, {}),
        ("bitnami/kafka", {"KAFKA_CLIENT_USER": "ada", "KAFKA_CLIENT_PASSWORD": "s3;cr//et"}, {}),
        ("apache/kafka", {}, {"setup": {"image": "x", "command": ADD_SCRAM}}),
    ],
)
def test_users_and_a_keystore_that_is_not_here(read, write, image, environment, others):
    write("j.conf", f'KafkaServer {{ {PLAIN} // user_old="x"\n}};\nServer {{ user_zookeeper="z"; }};')
    spec = read(compose(others, image, environment=SASL | environment, volumes=[".:/secrets"]))
    assert spec.users == {"ada": "s3;cr//et"}
    assert "ssl.keystore.location" not in spec.config
    assert "mqhost's own certificate" in said(spec) and "s3;" not in said(spec)


def test_kerberos_matters_only_on_a_listener_that_is_opened(read):
    environment = {
        "KAFKA_LISTENERS": "PLAINTEXT://:9092,SASL_PLAINTEXT://:9093",
        "KAFKA_SASL_ENABLED_MECHANISMS": "GSSAPI",
    }
    assert read(compose(environment=environment, ports=["7001:9092"])).brokers == 1
    with pytest.raises(ConfigError, match="GSSAPI"):
        read(compose(environment=environment, ports=["7001:9093"]))


def test_a_refusal_gives_every_cause(read):
    environment = {"KAFKA_NUM_PARTITIONS": "many", "KAFKA_NODE_ID": "one", "KAFKA_CREATE_TOPICS": "a/b"}
    with pytest.raises(ConfigError) as refusal:
        read(compose(environment=environment | {"A": "${NEEDED:?}"}, ports=["x:y"], env_file="absent.env"))
    for cause in ("6 things", "'many'", "'one'", "a/b", "NEEDED", "'x:y'", "absent.env"):
        assert cause in str(refusal.value)


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
LOOPS = "for a in 1 2 3 4 5 6 7 8 9; do " * 7 + "true; " + "done; " * 7
BAD_FILES = {
    "larger than 1 MiB": "#" * 2**20 + "\n",
    "nests more than 50": "a: " + "[" * 60 + "]" * 60,
    "nest": "a: " + "[" * 100_000,
    "more than 200,000 values": LAUGHS,
    "no anchor above": "a: &a [*a]",
    "not plain data": "a: !!python/object/apply:os.getpid []",
    "not valid YAML at line 2.* not tabs": "services:\n\tkafka: {}",
    "UTF-16": "services: {}".encode("utf-16"),
    "not UTF-8": "# é\nservices: {}".encode("latin-1"),
    "not a Compose file": "apiVersion: v1\nkind: Pod",
    "No service is a Kafka broker .it has db": "services: {db: {image: postgres}}",
    "includes itself": "include: [compose.yml]",
    "round in a loop": compose(extends="kafka"),
    "nest more than 20": compose(environment={"A": "${U:-" * 30 + "}" * 30}),
    "command is too long": compose(command=["sh", "-c", f"start-kafka.sh; {LOOPS}"]),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(read, cause):
    with pytest.raises(ConfigError, match=cause):
        read(BAD_FILES[cause])


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "compose.yml")
    with pytest.raises(ConfigError, match="not a file"):
        read_config_file(tmp_path / "compose.yml")
