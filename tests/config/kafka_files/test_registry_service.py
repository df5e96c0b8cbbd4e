"""A registry service in a Compose file switches the Schema Registry on."""

import socket

import pytest

from mqhost import Cluster
from tests.config.kafka_files.test_compose import compose, said
from tests.support.registry import Registry

CONFLUENT, KARAPACE = "confluentinc/cp-schema-registry:7.6.1", "ghcr.io/aiven-open/karapace:5"
APICURIO = "quay.io/apicurio/apicurio-registry:3.0.6"


def service(image, *ports, **environment):
    return {"image": image, "ports": ports, "environment": environment}


@pytest.mark.parametrize(
    ("registry", "port"),
    [
        (service(CONFLUENT, "18081:8081"), 18081),
        (service(CONFLUENT), 0),
        (service(CONFLUENT, "9101:9101", "85:8085", SCHEMA_REGISTRY_LISTENERS="http://[::1]:8085,x:1"), 85),
        (service("bitnami/schema-registry", "8081:8081"), 8081),
        (service("our/own", "8082:8081", SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS="kafka:9092"), 8082),
        (service(KARAPACE, "8081:8085", KARAPACE_PORT="8085") | {"command": "start.sh registry"}, 8081),
        (service(KARAPACE, "8082:8081") | {"command": ["start.sh", "rest"]}, None),
        (service(KARAPACE, "8082:8081", KARAPACE_KARAPACE_REST="true"), None),
        (service(APICURIO, "8081:8080"), 8081),
        (service("apicurio/apicurio-registry-ui", "8888:8080"), None),
        (service("landoop/schema-registry-ui", "8000:8000"), None),
        (service("shop", "8081:8081", SCHEMA_REGISTRY_URL="http://elsewhere:8081"), None),
        (service(CONFLUENT, "8081:8081") | {"profiles": ["unchosen"]}, None),
    ],
)
def test_a_registry_is_at_its_published_port(read, registry, port):
    spec = read(compose({"other": registry}))
    assert (spec.wants_schema_registry, spec.schema_registry_port) == (port is not None, port)
    assert ("Services left out: other." in spec.notices) == (port is None)


def test_a_tool_in_the_registrys_image_is_not_the_registry(read):
    spec = read(compose({"seed": service(CONFLUENT), "registry": service(CONFLUENT, "8085:8081")}))
    assert spec.schema_registry_port == 8085 and "Services left out: seed." in spec.notices


def test_what_a_client_would_notice_is_said(read):
    registry = service(
        CONFLUENT,
        SCHEMA_REGISTRY_AUTHENTICATION_METHOD="BASIC",
    )
    notices = said(read(compose({"registry": registry})))
    assert "AUTHENTICATION_METHOD" in notices
    assert "same login" not in notices
    secured = {"KAFKA_LISTENERS": "SASL_PLAINTEXT://:9092"}
    assert "same login" in said(read(compose({"registry": service(CONFLUENT)}, environment=secured)))


@pytest.mark.processes
def test_it_answers_where_apicurio_did(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    path = tmp_path / "compose.yml"
    path.write_text(compose({"registry": service(APICURIO, f"{port}:8080")}, ports=["9092"]))
    with Cluster(config_file=path):
        registry = Registry(f"http://localhost:{port}")
        registry("POST /apis/ccompat/v7/subjects/a/versions", {"schema": '"int"'})
        assert registry("GET /subjects") == ["a"]


@pytest.mark.processes
def test_its_compatibility_level_holds_through_a_reset(tmp_path):
    path = tmp_path / "compose.yml"
    registry = service(CONFLUENT, SCHEMA_REGISTRY_SCHEMA_COMPATIBILITY_LEVEL="none")
    path.write_text(compose({"registry": registry}))
    with Cluster(config_file=path, port=0) as cluster:
        for _ in range(2):
            registry = Registry(cluster.schema_registry_url)
            assert registry("GET /config") == {"compatibilityLevel": "NONE"}
            for schema in ('"int"', '"string"'):
                registry("POST /subjects/a/versions", {"schema": schema})
            assert registry("GET /subjects/a/versions") == [1, 2]
            cluster.reset()
