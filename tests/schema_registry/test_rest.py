"""The REST API's rules, against a running registry."""

import hashlib
import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor

from mqhost.schema_registry.rest.app import MAX_BODY_BYTES
from tests.support.clusters import wait_for_event
from tests.support.registry import record

ORDER, NOTED_ORDER, PRICED_ORDER = record("Order"), record("Order", "note"), record("Order", price="long")
ADDRESS, CUSTOMER = record("Address", "city"), record("Customer", home="Address")


def to_address(version=1):
    return [{"name": "Address", "subject": "address", "version": version}]


def test_one_content_has_one_id_in_every_subject(registry):
    first, _ = registry.register("orders", ORDER)
    assert registry.register("orders", NOTED_ORDER) == (first + 1, 2)
    assert registry.register("returns", json.dumps(json.loads(NOTED_ORDER), indent=2)) == (first + 1, 1)
    assert registry.register("orders", ORDER) == (first, 1)
    assert registry(f"GET /schemas/ids/{first + 1}/subjects") == ["orders", "returns"]
    assert registry(f"GET /schemas/ids/{first + 1}/versions") == [
        {"subject": "orders", "version": 2},
        {"subject": "returns", "version": 1},
    ]
    assert registry(f"GET /schemas/ids/{first + 1}?subject=returns")["subject"] == "returns"
    assert registry(f"GET /schemas/ids/{first}?subject=returns&fetchMaxId=TRUE")["maxId"] == first + 1
    assert registry(f"GET /schemas/ids/{first}/schema") == json.loads(ORDER)
    guid = uuid.UUID(hashlib.md5(ORDER.encode()).hexdigest())
    assert registry(f"GET /schemas/guids/{guid}")["schema"] == ORDER
    assert registry(f"GET /schemas/guids/{guid}/ids") == [{"context": ".", "id": first}]


def test_the_same_text_in_two_formats_has_two_ids(registry):
    text = '{"type":"array","items":{"type":"string","x":1}}'
    as_avro, as_json = (
        registry(f"POST /subjects/{kind}/versions", {"schema": text, "schemaType": kind})
        for kind in ("AVRO", "JSON")
    )
    assert as_avro["schema"] == as_json["schema"] and as_avro["id"] != as_json["id"]


def test_lists_are_sorted_filtered_and_paged(registry):
    for subject in ("pear", "plum", "fig", "type%2Fdate.proto"):
        registry.register(subject, ORDER)
    registry.register("pear", NOTED_ORDER)
    assert registry("GET /subjects/?limit=0") == ["fig", "pear", "plum", "type/date.proto"]
    assert registry("GET /subjects?subjectPrefix=p&offset=1&limit=1") == ["plum"]
    assert [each["version"] for each in registry("GET /schemas?subjectPrefix=pe")] == [1, 2]
    assert [each["version"] for each in registry("GET /schemas?subjectPrefix=p&latestOnly=true")] == [2, 1]
    assert registry("GET /subjects/pear/versions/-1") == registry("GET /subjects/pear/versions/latest")
    assert registry.refusal("GET /subjects/pear/versions/3") == 40402
    assert registry.refusal("GET /subjects/kiwi/versions") == 40401
    assert registry.refusal(f"GET /subjects/pear/versions/{2**31}") == 42202


def test_a_look_up_matches_by_meaning_and_normalize_decides_the_id(registry):
    one_way, other_way = '{"type":"long","a":1,"b":2}', '{"type":"long","b":2,"a":1}'
    schema_id, _ = registry.register("times", other_way)
    assert registry("POST /subjects/times", {"schema": one_way})["id"] == schema_id
    assert registry.refusal("POST /subjects/times", {"schema": ORDER}) == 40403
    assert registry.refusal("POST /subjects/dates", {"schema": ORDER}) == 40401
    sorted_id, _ = registry.register("times", one_way)
    assert sorted_id != schema_id
    registry("PUT /config/dates", {"normalize": True})
    assert registry.register("dates", other_way) == (sorted_id, 1)


def test_an_incompatible_schema_is_refused_and_is_an_event(cluster, registry):
    registry.register("orders", ORDER)
    verdict = registry(
        "POST /compatibility/subjects/orders/versions/1?verbose=true", {"schema": PRICED_ORDER}
    )
    assert not verdict["is_compatible"] and "'price'" in verdict["messages"][0]
    assert registry.refusal("POST /subjects/orders/versions", {"schema": PRICED_ORDER}) == 409
    wait_for_event(cluster, "schema_refused", "'price'")
    assert registry("GET /subjects/orders/versions") == [1]
    registry("PUT /config/orders", {"compatibility": "forward"})
    assert registry.register("orders", PRICED_ORDER)[1] == 2


def test_only_a_transitive_level_looks_past_the_latest_live_version(registry):
    registry.register("orders", ORDER)
    registry.register("orders", NOTED_ORDER)
    check, body = "POST /compatibility/subjects/orders/versions", {"schema": record("Order", note="string")}
    assert registry(check, body) == {"is_compatible": True}
    registry("PUT /config", {"compatibility": "BACKWARD_TRANSITIVE"})
    assert registry(check, body) == {"is_compatible": False}
    registry("DELETE /subjects/orders/versions/1")
    assert registry(f"{check}?verbose=true", body) == {"is_compatible": True, "messages": []}
    assert registry.refusal(f"{check}/1", body) == 40402


def test_a_delete_is_soft_and_then_hard(registry):
    registry.register("orders", ORDER)
    second, _ = registry.register("orders", NOTED_ORDER)
    assert registry.refusal("DELETE /subjects/orders/versions/2?permanent=true") == 40407
    assert registry("DELETE /subjects/orders/versions/latest") == 2
    assert registry.refusal("DELETE /subjects/orders/versions/2") == 40406
    assert registry("GET /subjects/orders/versions/latest")["version"] == 1
    assert registry("GET /subjects/orders/versions?deletedOnly=true") == [2]
    assert registry("GET /subjects/orders/versions/2?deleted=true")["deleted"]
    assert registry(f"GET /schemas/ids/{second}")["schema"] == NOTED_ORDER
    assert registry.register("orders", NOTED_ORDER) == (second, 3)
    assert registry("GET /subjects/orders/versions?deleted=true") == [1, 3]

    registry("PUT /config/orders", {"compatibility": "FULL"})
    assert registry.refusal("DELETE /subjects/orders?permanent=true") == 40405
    assert registry("DELETE /subjects/orders") == [1, 3]
    assert registry.refusal("DELETE /subjects/orders") == 40404
    assert (registry("GET /subjects"), registry("GET /subjects?deleted=true")) == ([], ["orders"])
    assert registry("GET /config/orders") == {"compatibilityLevel": "FULL"}
    assert registry("DELETE /subjects/orders?permanent=true") == [1, 3]
    assert registry.refusal("GET /config/orders") == 40408
    assert registry.refusal(f"GET /schemas/ids/{second}") == 40403
    new_id, version = registry.register("orders", NOTED_ORDER)
    assert new_id > second and version == 1


def test_references_are_pinned_and_protected(registry):
    assert (
        registry.refusal("POST /subjects/c/versions", {"schema": CUSTOMER, "references": to_address()})
        == 42201
    )
    registry.register("address", ADDRESS)
    customer, _ = registry.register("customer", CUSTOMER, references=to_address(-1))
    assert registry(f"GET /schemas/ids/{customer}")["references"] == to_address()
    assert registry("GET /subjects/address/versions/1/referencedby") == [customer]
    inline = registry(f"GET /schemas/ids/{customer}?format=resolved")["schema"]
    assert "city" in inline and registry.register("customer", inline) == (customer, 1)
    assert registry.refusal("DELETE /subjects/address") == 42206
    registry("DELETE /subjects/customer")
    registry("DELETE /subjects/address")
    assert registry.refusal("DELETE /subjects/address?permanent=true") == 42206
    assert registry(f"GET /schemas/ids/{customer}?format=resolved")["schema"] == inline


def test_registering_again_keeps_a_deleted_version_that_a_deleted_schema_refers_to(registry):
    registry.register("address", ADDRESS)
    customer, _ = registry.register("customer", CUSTOMER, references=to_address())
    registry("DELETE /subjects/customer")
    registry("DELETE /subjects/address")
    assert registry.register("address", ADDRESS)[1] == 2
    assert registry("GET /subjects/address/versions?deleted=true") == [1, 2]
    assert "city" in registry(f"GET /schemas/ids/{customer}?format=resolved")["schema"]


def test_a_body_may_begin_with_a_byte_order_mark(registry):
    assert registry("PUT /config", '{"compatibility": "FULL"}'.encode("utf-8-sig")) == {
        "compatibility": "FULL"
    }


def test_a_long_run_of_context_prefixes_does_not_stall_it(registry):
    registry.register("orders", ORDER)
    registry("PUT /config/alias", {"alias": ":.:" * 2_000_000 + "orders"})
    assert registry("GET /subjects/alias/versions") == [1]


def test_a_context_is_listed_until_its_last_version_goes(registry):
    registry.register(":.staging:orders", ORDER)
    registry("DELETE /subjects/:.staging:orders")
    assert registry("GET /contexts") == [".", ".staging"]
    registry("DELETE /subjects/:.staging:orders?permanent=true")
    assert registry("GET /contexts") == ["."]


def test_metadata_is_part_of_the_identity_and_is_inherited(registry):
    plain, _ = registry.register("orders", ORDER)
    owned = {"properties": {"owner": "shop"}}
    labelled = registry("POST /subjects/orders/versions", {"metadata": owned})
    assert (labelled["schema"], labelled["version"]) == (ORDER, 2) and labelled["id"] != plain
    assert registry.register("orders", NOTED_ORDER) == registry.register("orders", NOTED_ORDER)
    found = registry("GET /subjects/orders/metadata?key=owner&value=shop")
    assert (found["version"], found["metadata"]) == (3, owned)
    assert registry.refusal("GET /subjects/orders/metadata?key=owner&value=bank") == 40403


def test_a_config_can_add_metadata_group_versions_and_name_an_alias(registry):
    config = {"compatibilityGroup": "major", "defaultMetadata": {"properties": {"major": "1"}}}
    registry("PUT /config/orders", config)
    registry.register("orders", ORDER)
    assert registry.refusal("POST /subjects/orders/versions", {"schema": PRICED_ORDER}) == 409
    registry.register("orders", PRICED_ORDER, metadata={"properties": {"major": "2"}})
    registry("PUT /config/sales", {"alias": "orders"})
    assert registry("GET /subjects/sales/versions") == [1, 2]


def test_a_subjects_config_replaces_its_contexts_and_a_put_merges(registry):
    registry("PUT /config", {"compatibility": "NONE", "normalize": True})
    assert registry("GET /config/a?defaultToGlobal=true") == {"compatibilityLevel": "NONE", "normalize": True}
    registry("PUT /config/a", {"compatibilityPolicy": "lenient"})
    merged = registry("PUT /config/a", {"compatibility": "FULL"})
    assert merged == {"compatibility": "FULL", "compatibilityPolicy": "LENIENT"}
    assert registry.refusal("PUT /config/a", {"compatibility": "SIDEWAYS"}) == 42203
    assert registry("DELETE /config")["compatibilityLevel"] == "NONE"
    assert registry("GET /config") == {"compatibilityLevel": "BACKWARD"}


def test_read_only_modes(registry):
    known = registry.register("orders", ORDER)
    registry("PUT /mode", {"mode": "READONLY"})
    assert registry.register("orders", ORDER) == known
    for request in ("POST /subjects/orders/versions", "DELETE /subjects/orders", "PUT /config/orders"):
        assert registry.refusal(request, {"schema": NOTED_ORDER}) == 42205
    registry("PUT /mode/orders", {"mode": "readwrite"})
    registry.register("orders", NOTED_ORDER)
    registry("PUT /mode", {"mode": "READONLY_OVERRIDE"})
    assert registry.refusal("DELETE /subjects/orders") == 42205
    assert registry.refusal("PUT /mode", {"mode": "SLEEPY"}) == 42204


def test_an_import_keeps_ids_and_versions(registry):
    high = registry(f"GET /schemas/ids/{registry.register('orders', ORDER)[0]}?fetchMaxId=true")["maxId"] + 70
    assert registry.refusal("PUT /mode", {"mode": "IMPORT"}) == 42205
    registry("PUT /mode/orders?force=true", {"mode": "IMPORT"})
    assert registry.register("orders", PRICED_ORDER, id=high, version=6) == (high, 6)
    for clash in ({}, {"id": high}, {"id": high + 1, "version": 6}):
        assert registry.refusal("POST /subjects/orders/versions", {"schema": NOTED_ORDER, **clash}) == 42205
    assert registry.register("other", record("AfterImport")) == (high + 1, 1)


def test_a_context_has_its_own_ids_and_references(registry):
    assert registry.register(":.eu:address", ADDRESS) == (1, 1)
    customer = {"schema": CUSTOMER, "references": to_address()}
    assert registry("POST /contexts/.eu/subjects/customer/versions", customer)["id"] == 2
    registry.register(":.:orders", ORDER)
    assert registry("GET /contexts") == [".", ".eu"]
    assert registry("GET /contexts/.eu/subjects") == [":.eu:address", ":.eu:customer"]
    assert registry("GET /subjects?subjectPrefix=") == ["orders"]
    for path in (
        "contexts/.eu/schemas/ids/2",
        "schemas/ids/2?subject=:.eu:",
        "schemas/ids/2?subject=customer",
    ):
        assert registry(f"GET /{path}")["schema"] == CUSTOMER
    registry("PUT /contexts/.eu/mode", {"mode": "READONLY"})
    assert registry.refusal("DELETE /subjects/:.eu:customer") == 42205
    assert registry("DELETE /subjects/orders") == [1]


def test_media_types_and_routes(registry):
    plain = {"Accept": "text/html, application/json;q=0.5"}
    assert registry.send("GET", "/subjects", headers=plain).headers["Content-Type"] == "application/json"
    assert registry.send("HEAD", "/subjects")[:2] == (200, None)
    assert registry.refusal("GET /subjects", headers={"Accept": "image/png"}) == 406
    assert registry.refusal("PUT /config", {}, {"Content-Type": "text/plain"}) == 415
    assert registry.refusal("PUT /subjects") == 405
    assert registry.refusal("GET /exporters") == 404
    assert registry.refusal("POST /subjects/a%0Ab/versions", {"schema": ORDER}) == 42208
    assert registry.refusal("POST /subjects/a/versions", b" " * (MAX_BODY_BYTES + 1)) == 42209
    assert registry.refusal("POST /subjects/a/versions", {"schema": "[" * 100_000}) == 42209


def test_no_bad_input_gives_a_server_error(registry):
    chance = random.Random(15)
    registry.register("address", ADDRESS)
    scalars = [
        None,
        True,
        -1,
        0,
        1,
        2**31 - 1,
        2**70,
        1.5,
        "",
        "1",
        "\0",
        "é",
        "IMPORT",
        "address",
        ORDER,
        "JSON",
    ]
    names = [
        "schema",
        "schemaType",
        "references",
        "metadata",
        "id",
        "version",
        "mode",
        "alias",
        "compatibility",
        "defaultMetadata",
    ]
    inner_names = ["name", "subject", "version", "tags", "properties", "sensitive"]
    parts = ["address", "1", "-1", "latest", "%ff", "%00", ":.:", ":.x", ":*:", "9" * 5000, "%C2%B2", "."]
    paths = ["subjects/{}", "subjects/{}/versions", "subjects/{}/versions/{}", "schemas/ids/{}", "config/{}"]
    paths += ["mode/{}", "compatibility/subjects/{}/versions/{}", "contexts/{}/schemas", "schemas/guids/{}"]
    flags = ["subject", "limit", "offset", "format", "subjectPrefix"]

    def junk(depth):
        kind = chance.randrange(3) if depth else 0
        if kind == 1:
            return [junk(depth - 1) for _ in range(2)]
        return (
            {name: junk(depth - 1) for name in chance.sample(inner_names, 3)}
            if kind
            else chance.choice(scalars)
        )

    statuses = set()
    for _ in range(600):
        path = chance.choice(paths).format(*chance.choices(parts, k=2))
        body = {"schema": ORDER} | {name: junk(chance.randrange(4)) for name in chance.sample(names, 2)}
        query = f"{chance.choice(flags)}={chance.choice(parts)}"
        reply = registry.send(
            chance.choice(["GET", "POST", "POST", "PUT", "DELETE"]), f"/{path}?{query}", body
        )
        assert reply.status < 500, (path, query, body)
        statuses.add(reply.status)
    assert {200, 400, 404, 422} <= statuses


def test_of_two_schemas_that_exclude_each_other_only_one_is_registered(registry):
    def register(kind):
        return registry.send("POST", "/subjects/race/versions", {"schema": record("Race", prize=kind)}).status

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(register, ["int", "string", "boolean"])) == [200, 409, 409]


def test_no_web_page_can_read_or_change_it(registry):
    for headers in (
        {"Host": "pages.example"},
        {"Host": "127.0.0.1.pages.example:8081"},
        {"Origin": "https://pages.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert registry.refusal("GET /subjects", headers=headers) == 403
        assert registry.refusal("POST /subjects/a/versions", {"schema": ORDER}, headers) == 403
    for host in ("localhost:8081", "[::1]:8081"):
        assert registry.send("GET", "/subjects", headers={"Host": host})[:2] == (200, [])
