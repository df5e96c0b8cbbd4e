"""Framing, versions and the order of replies."""

from mqhost.protocol import codec
from mqhost.protocol.messages.api_versions import ApiVersionsResponse
from tests.interop.judge.cases import scenario
from tests.interop.judge.session import layout_of
from tests.interop.judge.steps import LATEST, batch, list_offsets, metadata, produce_fields, wanted
from tools.wire import frame, make, request_header

SOFTWARE = {"client_software_name": "judge", "client_software_version": "1.0"}


def send_raw(s, label, data):
    """Note whether the broker answers these bytes or hangs up."""
    connection = s.connect()
    connection.send_bytes(data)
    s.note(f"closed after {label}", connection.is_closed())


@scenario
def served_versions_and_features(s):
    s.ask("ApiVersions", **SOFTWARE)


@scenario(once=True)
def api_versions_from_the_future(s):
    connection = s.connect()
    connection.send_bytes(frame(request_header(18, 99, 7, flexible=True) + b"unknown layout"))
    reply = connection.receive_frame()
    s.note("correlation id", reply[:4])
    s.transcript.add_reply("ApiVersions", 0, codec.decode(ApiVersionsResponse, 0, reply, 4))
    metadata(s, to=connection)


@scenario(once=True)
def api_versions_from_badly_named_software(s):
    for name, version in [("", "1"), ("a b", "1"), ("ok", ""), ("ok", "-1"), ("ok.", "1"), ("é", "1")]:
        s.ask("ApiVersions", to=s.connect(), client_software_name=name, client_software_version=version)


@scenario(once=True)
def api_versions_meant_for_another_broker(s):
    cluster_id = metadata(s).cluster_id
    for fields in [
        {"cluster_id": cluster_id, "node_id": 2},
        {"cluster_id": "another", "node_id": 1},
        {"cluster_id": cluster_id},
        {"node_id": 1},
    ]:
        s.ask("ApiVersions", to=s.connect(), **SOFTWARE, **fields)
    s.note("error", s.arrange("ApiVersions", **SOFTWARE, cluster_id=cluster_id, node_id=1).error_code)


@scenario(once=True)
def unknown_api_keys(s):
    for key in (-1, 4, 52, 999):
        send_raw(s, f"key {key}", frame(request_header(key, 0, 1) + bytes(64)))


@scenario(once=True)
def versions_outside_the_served_range(s):
    for key, version in [(3, -1), (3, 99), (0, 2), (1, 3), (2, 0), (19, 1), (18, -1)]:
        send_raw(s, f"key {key} version {version}", frame(request_header(key, version, 1) + bytes(64)))


@scenario(once=True)
def impossible_frame_sizes(s):
    for size in (-1, 0, 200_000_000):
        send_raw(s, f"size {size}", size.to_bytes(4, signed=True))


@scenario(once=True)
def requests_that_are_cut_short(s):
    whole = request_header(3, 1, 1) + b"\x00\x00\x00\x01\x00\x05topic"
    for size in (3, 9, 12, len(whole) - 8, len(whole) - 1):
        send_raw(s, f"{size} bytes", frame(whole[:size]))


@scenario(once=True)
def odd_but_legal_requests(s):
    send_raw(s, "bytes after the body", frame(request_header(3, 1, 1) + bytes(4) + b"extra"))
    send_raw(s, "an unknown header tag", frame(request_header(3, 12, 1) + b"\x01\x09\x01x" + b"\x01\0\0\0"))
    send_raw(s, "an unknown body tag", frame(request_header(3, 12, 1) + b"\0" + b"\x01\0\0\x01\x09\x01x"))
    metadata(s, to=s.connect(client_id=None))


@scenario
def a_parked_fetch_holds_up_what_follows_it(s):
    topic, connection = s.topic(), s.connect()
    pipelined = [
        s.send("Fetch", connection, topics=[wanted(topic, 0)], min_bytes=1, max_wait_ms=200),
        s.send("Produce", connection, **produce_fields(topic, batch(s))),
        s.send("Fetch", connection, topics=[wanted(topic, 0)]),
    ]
    for pending in pipelined:
        s.receive(pending)


@scenario
def acks_0_gets_no_reply(s):
    topic, connection = s.topic(), s.connect()
    request = make(layout_of("Produce"), **produce_fields(topic, batch(s), acks=0))
    connection.send(request, s.version("Produce"), expect_reply=False)
    list_offsets(s, topic, LATEST, to=connection, wait_for=lambda reply: reply.topics[0].partitions[0].offset)


@scenario
def a_failure_under_acks_0_closes_the_connection(s):
    topic = s.topic()
    for target, records, broker_id in [(s.no_topic(), batch(s), 1), (topic, b"", 1), (topic, batch(s), 2)]:
        connection = s.connect(broker_id)
        request = make(layout_of("Produce"), **produce_fields(target, records, acks=0))
        connection.send(request, s.version("Produce"), expect_reply=False)
        metadata(s, to=connection, version=1)


@scenario
def a_login_where_none_is_needed(s):
    connection = s.connect()
    s.ask("SaslHandshake", to=connection, mechanism="PLAIN")
    s.ask("SaslAuthenticate", to=connection, auth_bytes=b"\0alice\0secret")
    metadata(s, to=connection, version=1)


@scenario
def acls_with_no_authorizer(s):
    everything = {"resource_type_filter": 1, "pattern_type_filter": 1, "operation": 1, "permission_type": 1}
    acl = {"resource_type": 2, "resource_name": "t", "principal": "User:a", "host": "*"}
    s.ask("DescribeAcls", **everything)
    s.ask("CreateAcls", creations=[acl | {"operation": 3, "permission_type": 3}])
    s.ask("DeleteAcls", filters=[everything])
