"""The registry as a part of the cluster: its topic, its process, resets, failures and security."""

import base64
import itertools
import json
import os
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from mqhost import Cluster, faults
from mqhost.errors import ConfigError
from tests.support.clusters import wait_for_event
from tests.support.commands import Mqhost
from tests.support.projects import outcomes
from tests.support.registry import Registry, record
from tools.waiting import until

pytestmark = pytest.mark.processes

ORDER, REFUND = record("Order"), record("Refund")


def kill_registry(cluster):
    """Return once its successor listens."""

    def other_than(pid):
        found = cluster._session.overview().schema_registry
        return found.state == "up" and found.pid != pid and found.pid

    victim = until(lambda: other_than(None))
    os.kill(victim, signal.SIGKILL)
    until(lambda: other_than(victim))


def test_its_records_are_in_confluents_format(cluster, registry):
    schema_id, _ = registry.register("a", '"int"')
    registry("PUT /config", {"compatibility": "FULL"})
    registry("PUT /mode/a", {"mode": "READWRITE"})
    registry("DELETE /subjects/a")
    registry("DELETE /subjects/a?permanent=true")
    version = {"subject": "a", "version": 1, "id": schema_id, "schemaType": "AVRO", "schema": '"int"'}
    stored = [(each.key, each.value and json.loads(each.value)) for each in cluster.records("_schemas")]
    assert [each for each in stored if b"NOOP" not in each[0]] == [
        (b'{"keytype":"SCHEMA","subject":"a","version":1,"magic":1}', version | {"deleted": False}),
        (b'{"keytype":"CONFIG","magic":0}', {"compatibilityLevel": "FULL"}),
        (b'{"keytype":"MODE","subject":"a","magic":0}', {"subject": "a", "mode": "READWRITE"}),
        (b'{"keytype":"DELETE_SUBJECT","subject":"a","magic":0}', {"subject": "a", "version": 1}),
        (b'{"keytype":"SCHEMA","subject":"a","version":1,"magic":1}', None),
        (b'{"keytype":"MODE","subject":"a","magic":0}', None),
    ]


def test_it_replays_what_another_server_wrote_and_skips_what_it_cannot_read(cluster, registry):
    value = {"subject": "old", "version": 4, "id": 900, "schema": '{"type": "boolean"}', "deleted": False}
    key = '{"keytype":"SCHEMA","subject":"old","version":4,"magic":1}'
    cluster.produce("_schemas", "{", key)
    cluster.produce("_schemas", "?", '{"keytype":"ASSOC","magic":0}')
    cluster.produce("_schemas", json.dumps(value), key)
    until(lambda: registry("GET /subjects") == ["old"])
    assert registry.register("old", '"boolean"') == (900, 4)
    assert registry.register("new", record("AfterOld")) == (901, 1)


def test_after_a_reset_an_id_means_its_old_schema_or_nothing(cluster, registry):
    order, _ = registry.register("a", ORDER)
    registry("DELETE /subjects/a")
    registry("DELETE /subjects/a?permanent=true")
    os.kill(cluster.snapshot().schema_registry.pid, signal.SIGKILL)
    cluster.reset()
    assert registry("GET /subjects?deleted=true") == []
    assert registry.register("a", record("NeverSeen"))[0] > order
    assert registry.refusal(f"GET /schemas/ids/{order}") == 40403
    assert registry.register("b", ORDER) == (order, 1)


def test_an_import_cannot_take_the_id_that_another_schema_had_before_a_reset(cluster, registry):
    cached, _ = registry.register("a", record("Cached"))
    cluster.reset()
    registry("PUT /mode", {"mode": "IMPORT"})
    assert registry.refusal("POST /subjects/a/versions", {"schema": REFUND, "id": cached}) == 42205
    assert registry.register("a", record("Cached"), id=cached) == (cached, 1)


def test_an_id_that_has_had_two_schemas_is_never_chosen_again(cluster, registry):
    shared, _ = registry.register("a", record("First"))
    registry("DELETE /subjects/a")
    registry("DELETE /subjects/a?permanent=true")
    registry("PUT /mode", {"mode": "IMPORT"})
    assert registry.register("a", record("Second"), id=shared) == (shared, 1)
    cluster.reset()
    assert min(registry.register(name, record(name))[0] for name in ("First", "Second")) > shared


def test_a_schema_whose_reference_changed_over_a_reset_gets_another_id(cluster, registry):
    ids = []
    for kind in ("int", "string", "int"):
        cluster.reset()
        registry.register("inner", record("Inner", field=kind))
        references = [{"name": "Inner", "subject": "inner", "version": 1}]
        ids.append(registry.register("outer", record("Outer", inner="Inner"), references=references)[0])
    assert ids[0] == ids[2] != ids[1]


def test_faults_and_clearing_records_leave_it_alone(cluster, registry):
    with cluster.inject(faults.Disconnect()) as fault:
        registry.register("a", ORDER)
        cluster.clear_records()
        kill_registry(cluster)
        assert registry("GET /subjects") == ["a"]
    assert fault.hits == 0
    wait_for_event(cluster, "schema_registry_died")


def test_it_makes_its_topic_again_if_a_client_deletes_it(cluster, registry):
    order, _ = registry.register("a", ORDER)
    cluster.delete_topic("_schemas")
    assert registry.register("b", record("AfterDeletion"))[0] > order
    assert registry("GET /subjects") == ["b"]


def test_kills_lose_no_acknowledged_schema_and_give_no_id_twice(cluster, registry):
    acknowledged, numbers, must_stop = [], itertools.count(), threading.Event()

    def register_for_ever(subject):
        while not must_stop.is_set():
            schema = record("Busy", f"field{next(numbers)}")
            with suppress(OSError, HTTPException):
                reply = registry.send("POST", f"/subjects/{subject}/versions", {"schema": schema})
                assert reply.status == 200, reply.body
                acknowledged.append((subject, reply.body["version"], reply.body["id"], schema))
            must_stop.wait(0.005)

    def await_progress():
        count = len(acknowledged)
        until(lambda: len(acknowledged) >= count + 5)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(register_for_ever, subject) for subject in "aab"]
        try:
            for failure, also_the_registry in [("kill", False), ("kill", True), ("pause", True)]:
                await_progress()
                leader = cluster.broker(cluster.partition("_schemas").leader)
                getattr(leader, failure)()
                if also_the_registry:
                    kill_registry(cluster)
                await_progress()
                leader.start() if failure == "kill" else leader.resume()
                cluster.wait_until_healthy()
        finally:
            must_stop.set()
    for writer in writers:
        writer.result()
    kill_registry(cluster)
    stored = [
        (e["subject"], e["version"], e["id"], e["schema"]) for e in registry("GET /schemas?limit=99999")
    ]
    assert set(acknowledged) <= set(stored)
    logged = [json.loads(each.value) for each in cluster.records("_schemas") if each.value]
    assert len({each["id"] for each in logged}) == len({each["schema"] for each in logged}) == len(stored)


def test_status_and_env_give_its_address(cluster, mqhost):
    url = cluster.schema_registry_url
    assert mqhost.json("status")["schema_registry_url"] == url
    assert url in mqhost("status").out.decode()
    variables = mqhost.json("env")
    assert variables["SCHEMA_REGISTRY_URL"] == variables["SPRING_KAFKA_PROPERTIES_SCHEMA_REGISTRY_URL"] == url
    assert f"schema.registry.url={url}" in mqhost("env --format java").lines
    assert url not in mqhost("env --format librdkafka").out.decode()


def test_up_adds_it_and_takes_it_away_and_its_schemas_outlast_a_restart(tmp_path):
    mqhost = Mqhost("--data-dir", tmp_path / "data")
    with Cluster(1, data_dir=tmp_path / "data") as cluster:
        assert cluster.snapshot().topic("_schemas") is None
        with pytest.raises(ConfigError, match="schema_registry=True"):
            _ = cluster.schema_registry_url
        registry = Registry(mqhost.json("up -d --schema-registry")["schema_registry_url"])
        assert [registry.register("a", ORDER), registry.register("b", REFUND)] == [(1, 1), (2, 1)]
        registry("DELETE /subjects/a/versions/1")
        registry("DELETE /subjects/b")
        registry("DELETE /subjects/b?permanent=true")
        cluster.run_cleanup("_schemas")
        assert "schema_registry_url" not in mqhost.json("up -d --no-schema-registry")
        with pytest.raises(ConnectionError):
            registry("GET /subjects")
    with Cluster(data_dir=tmp_path / "data", schema_registry=True) as cluster:
        registry = Registry(cluster.schema_registry_url)
        assert registry("GET /schemas/ids/1")["schema"] == ORDER
        assert registry.register("b", REFUND) == (3, 1)


def test_a_busy_port_starts_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(ConfigError, match="-registry-port"):
        Cluster(data_dir=tmp_path / "data", schema_registry_port=busy.getsockname()[1]).start()
    assert not (tmp_path / "data").exists()


def test_it_follows_tls_users_and_advertise():
    def login(text):
        return {"Authorization": "Basic " + base64.b64encode(text.encode()).decode()}

    with Cluster(
        1, schema_registry=True, tls=True, users={"ada": "se:cret"}, advertise="localhost"
    ) as cluster:
        config, mqhost = cluster.schema_registry_config(), Mqhost("--data-dir", cluster.data_dir)
        tls = ssl.create_default_context(cafile=config["ssl.ca.location"])
        anonymous = Registry(config["url"], tls=tls)
        ada = Registry(config["url"], login(config["basic.auth.user.info"]), tls)
        assert ada.register("a", ORDER) == (1, 1)
        for headers in ({}, login("ada:guess"), login("bob:se:cret"), {"Authorization": "Basic é"}):
            assert anonymous.refusal("GET /subjects", headers=headers) == 401
        wait_for_event(cluster, "login_failed", "password of user 'ada' is wrong")
        variables = mqhost.json("env --listener container --user ada:se:cret")
        assert variables["SCHEMA_REGISTRY_URL"] == config["url"].replace("127.0.0.1", "localhost")
        assert variables["SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO"] == "ada:se:cret"
        mqhost("up -d --user ada:changed")
        assert ada.refusal("GET /subjects") == 401


SUITE = """
import json, urllib.request
import pytest

pytestmark = pytest.mark.mqhost(brokers=1, schema_registry=True)
urls, ids = [], []

in_another_cluster = pytest.param("long", marks=pytest.mark.mqhost(topics=["other"]))

@pytest.mark.parametrize("kind", ["int", in_another_cluster, "float"])
def test_registers(kafka_cluster, kind):
    for url in urls[:-1]:
        with pytest.raises(OSError):
            urllib.request.urlopen(url)
    urls.append(kafka_cluster.schema_registry_url)
    body, headers = json.dumps({"schema": f'"{kind}"'}).encode(), {"Content-Type": "application/json"}
    request = urllib.request.Request(urls[-1] + "/subjects/a/versions", body, headers)
    reply = json.load(urllib.request.urlopen(request))
    assert reply["version"] == 1 and reply["id"] not in ids
    ids.append(reply["id"])
"""


def test_each_test_gets_an_empty_registry_on_a_new_port_and_no_id_of_an_earlier_tests(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    found, printed = outcomes(tmp_path)
    assert list(found.values()) == ["PASSED"] * 3, printed
