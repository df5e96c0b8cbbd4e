"""The generated codec, held against kio: an independent codec made from the same specifications."""

import dataclasses
import datetime
import importlib
import io
import random
import textwrap
import uuid
from functools import cache

import pytest
from kio.index import load_entity_schema
from kio.schema.index import schema_name_map
from kio.serial import entity_reader, entity_writer
from kio.static.constants import EntityType

from mqhost.protocol import codec, framing
from mqhost.protocol.messages import API_MODULES, consumer_protocol, group_records, transaction_records
from mqhost.protocol.messages.api_versions import ApiVersionsRequest, ApiVersionsResponse
from mqhost.protocol.messages.describe_groups import DescribeGroupsRequest
from mqhost.protocol.messages.fetch import FetchResponse
from mqhost.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from mqhost.protocol.messages.produce import ProduceRequest
from mqhost.protocol.schema import NO_UUID, Message, Struct, parse_versions
from mqhost.protocol.wire import MalformedMessageError
from tools.wire import make

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MILLISECOND = datetime.timedelta(milliseconds=1)
INTEGER_RANGES = {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)}
INTEGER_RANGES["uint16"] = (0, 2**16 - 1)


def known_to_kio():
    """Each of our layouts that kio has too, with kio's name for it."""
    for api, module in API_MODULES.items():
        if api == "StreamsGroupTopologyDescriptionUpdate":  # Newer than kio. Kafka itself judges it.
            continue
        request = getattr(importlib.import_module(f"mqhost.protocol.messages.{module}"), f"{api}Request")
        yield request, (module, EntityType.request)
        yield request.RESPONSE, (module, EntityType.response)
    yield consumer_protocol.ConsumerProtocolSubscription, ("consumer_protocol_subscription", EntityType.data)
    yield consumer_protocol.ConsumerProtocolAssignment, ("consumer_protocol_assignment", EntityType.data)


KIO_NAMES = dict(known_to_kio())
COORDINATOR_RECORDS = [
    layout
    for module in (group_records, transaction_records)
    for layout in vars(module).values()
    if isinstance(layout, type) and issubclass(layout, Message) and layout is not Message
]


@cache
def fields_at(layout, version):
    return {name: f for name, f in layout.FIELDS.items() if version in parse_versions(f.versions)}


def random_struct(rng, layout, version):
    fields = fields_at(layout, version).items()
    given = [(name, field) for name, field in fields if field.tag is None or rng.random() < 0.7]
    return layout(**{name: random_value(rng, name, field, version) for name, field in given})


def random_value(rng, name, field, version):
    if version in parse_versions(field.nullable) and rng.random() < 0.2:
        return None
    if field.is_array:
        element = field._replace(is_array=False, nullable="none")
        return [random_value(rng, name, element, version) for _ in range(rng.choice([0, 1, 1, 2]))]
    size = rng.choice([0, 1, 3, 3, 126, 127])  # A compact length takes a second byte from 127 on.
    match field.kind:
        case "bool":
            return rng.random() < 0.5
        case "float64":
            return rng.choice([0.0, -1.5, 1024.0, rng.random() * 1e300])
        case "string":
            return "".join(rng.choices("az-é漢🙂" if size < 9 else "az", k=size))
        case "bytes" | "records":
            return rng.randbytes(size)
        case "uuid":
            return rng.choice([NO_UUID, rng.randbytes(16)])
        case "int16" if name.endswith("error_code"):
            return rng.randint(-1, 100)  # kio knows error codes as an enum,
        case "int64" if name.endswith("_ms"):
            return rng.randrange(2**31) * 1000  # and times as dates.
        case str(kind):
            lowest, highest = INTEGER_RANGES[kind]
            return rng.choice([lowest, highest, 0, rng.randint(lowest, highest)])
    return random_struct(rng, field.kind, version)


def plain(value, version):
    """Either codec's message as nested lists, so that names, which differ, play no part."""
    match value:
        case Struct():
            return [plain(getattr(value, name), version) for name in fields_at(type(value), version)]
        case list() | tuple():
            return [plain(element, version) for element in value]
        case datetime.datetime():
            return (value - EPOCH) // MILLISECOND
        case datetime.timedelta():
            return value // MILLISECOND
        case uuid.UUID():
            return value.bytes
    if dataclasses.is_dataclass(value):
        return [plain(getattr(value, field.name), version) for field in dataclasses.fields(value)]
    return value


def assert_same(ours, theirs, version):
    if isinstance(ours, Struct):
        pairs = zip(fields_at(type(ours), version).items(), dataclasses.fields(theirs), strict=True)
        for (name, field), their_field in pairs:
            value = getattr(ours, name)
            if value is None and field.tag is not None and field.nullable == "none":
                value = field.kind()  # We leave an absent tagged struct None; kio fills in its defaults.
            assert_same(value, getattr(theirs, their_field.name), version)
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, version)
    else:
        assert (None if ours == NO_UUID else ours) == plain(theirs, version)


@pytest.mark.parametrize("layout", KIO_NAMES, ids=lambda layout: layout.__name__)
def test_kio_reads_what_we_write_and_writes_the_same_bytes(layout):
    name, entity_type = KIO_NAMES[layout]
    versions = [version for version in layout.VERSIONS if version in schema_name_map[name]]
    assert versions
    rng = random.Random(layout.__name__)
    for version in versions:
        schema = load_entity_schema(name, version, entity_type)
        for _ in range(8):
            message = random_struct(rng, layout, version)
            encoded = codec.encode(message, version)
            theirs, size = entity_reader(schema)(encoded, 0)
            assert size == len(encoded)
            assert_same(message, theirs, version)
            rewritten = io.BytesIO()
            entity_writer(schema)(rewritten, theirs)
            assert rewritten.getvalue() == encoded


@pytest.mark.parametrize("layout", [*KIO_NAMES, *COORDINATOR_RECORDS], ids=lambda layout: layout.__name__)
def test_a_message_survives_whole_and_is_refused_cleanly_when_damaged(layout):
    rng = random.Random(layout.__name__)
    for version in layout.VERSIONS:
        for _ in range(4):
            message = random_struct(rng, layout, version)
            encoded = codec.encode(message, version)
            assert codec.decode(layout, version, encoded) == message
            assert codec.decode(layout, version, b"head" + encoded + b"tail", 4) == message
            for size in rng.sample(range(len(encoded)), min(len(encoded), 12)):
                with pytest.raises(MalformedMessageError):
                    codec.decode(layout, version, encoded[:size])
            for position in rng.sample(range(len(encoded)), min(len(encoded), 12)):
                mutated = bytearray(encoded)
                mutated[position] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)])
                try:
                    accepted = codec.decode(layout, version, mutated)
                except MalformedMessageError:
                    continue
                assert codec.decode(layout, version, codec.encode(accepted, version)) == accepted


def test_unknown_tagged_fields_are_stepped_over():
    message = HeartbeatRequest(group_id="g", generation_id=3)
    with_tags = codec.encode(message, 4)[:-1] + b"\x02" + b"\x05\x03abc" + b"\x81\x01\x00"
    assert codec.decode(HeartbeatRequest, 4, with_tags) == message
    with pytest.raises(MalformedMessageError):
        codec.decode(HeartbeatRequest, 4, with_tags[:-1] + b"\x09")


def test_a_tagged_field_cannot_be_longer_than_its_stated_size():
    encoded = codec.encode(ApiVersionsResponse(finalized_features_epoch=7), 3)
    assert encoded[-11:-8] == b"\x01\x01\x08"  # One field, with tag 1, of 8 bytes.
    with pytest.raises(MalformedMessageError):
        codec.decode(ApiVersionsResponse, 3, encoded[:-9] + b"\x02" + encoded[-8:])


def test_a_required_field_cannot_be_null():
    with pytest.raises(MalformedMessageError, match="null"):
        codec.decode(DescribeGroupsRequest, 0, b"\xff\xff\xff\xff")


def test_an_array_is_bounded_before_it_is_built():
    count = codec.MAX_REQUEST_ENTRIES + 1
    with pytest.raises(MalformedMessageError, match="array elements"):
        codec.decode(DescribeGroupsRequest, 0, count.to_bytes(4) + bytes(2 * count))
    with pytest.raises(MalformedMessageError, match="past the end"):
        codec.decode(DescribeGroupsRequest, 0, b"\x7f\xff\xff\xff")


@pytest.mark.parametrize("version", [0, 4])
def test_a_string_holds_32767_bytes(version):
    longest = HeartbeatRequest(group_id="g" * 32767)
    assert codec.decode(HeartbeatRequest, version, codec.encode(longest, version)) == longest
    with pytest.raises(MalformedMessageError, match="too long"):
        codec.encode(HeartbeatRequest(group_id="é" * 16384), version)


def test_record_bytes_are_not_copied_in_either_direction():
    payload = bytes(100_000)
    encoded = codec.encode(make(ProduceRequest, topic_data=[{"partition_data": [{"records": payload}]}]), 9)
    assert codec.decode(ProduceRequest, 9, encoded).topic_data[0].partition_data[0].records.obj is encoded

    response = make(FetchResponse, responses=[{"partitions": [{"records": payload}, {"records": payload}]}])
    chunks = framing.frame_response(response, 12, 7)
    assert sum(chunk is payload for chunk in chunks) == 2
    whole = b"".join(chunks)
    assert int.from_bytes(whole[:4]) == len(whole) - 4
    assert codec.decode(FetchResponse, 12, whole, 9) == response


@pytest.mark.parametrize("client_id", ["app", "", None])
@pytest.mark.parametrize(
    ("layout", "version"), [(HeartbeatRequest, 3), (HeartbeatRequest, 4), (ApiVersionsRequest, 3)]
)
def test_a_request_header_written_by_kio_is_read(layout, version, client_id):
    schema = load_entity_schema(KIO_NAMES[layout][0], version, EntityType.request).__header_schema__
    header = schema(
        request_api_key=layout.API_KEY, request_api_version=version, correlation_id=9, client_id=client_id
    )
    written = io.BytesIO()
    entity_writer(schema)(written, header)
    data = memoryview(written.getvalue())
    read, position = framing.read_request_header(data)
    assert read == (layout.API_KEY, version, 9, client_id or "")
    assert framing.body_position(data, position, layout, version) == len(data)
    for size in range(len(data)):
        with pytest.raises(MalformedMessageError):
            framing.body_position(data[:size], framing.read_request_header(data[:size])[1], layout, version)


@pytest.mark.parametrize(
    ("layout", "version"), [(HeartbeatResponse, 3), (HeartbeatResponse, 4), (ApiVersionsResponse, 3)]
)
def test_kio_reads_our_response_header(layout, version):
    schema = load_entity_schema(KIO_NAMES[layout][0], version, EntityType.response).__header_schema__
    data = b"".join(framing.frame_response(layout(), version, 9))
    header, size = entity_reader(schema)(data, 4)
    assert header.correlation_id == 9
    assert data[4 + size :] == codec.encode(layout(), version)


def test_the_codec_explains_itself_with_the_text_that_it_really_compiles():
    assert textwrap.indent(codec.decoder_source(HeartbeatResponse, 1), "    ") in codec.__doc__
