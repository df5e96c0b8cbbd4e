"""The Schema Registry: what it adds to a cluster, and how that grows with its schemas."""

import http.client
import json
import time
from contextlib import closing
from statistics import median
from urllib.parse import urlsplit

from bench import workloads
from bench.growth import timed
from bench.peers import Mqhost
from bench.results import Table

_FLAG = "--schema-registry"
_SIZES = (1000, 10_000)
_LOOK_UPS = 500


def registry(repeats, with_kafka):
    cost, growth = Table("The Schema Registry"), Table("Its growth")
    for _ in range(repeats):
        for column, options in (("Without", []), (f"With `{_FLAG}`", [_FLAG])):
            _empty_cluster(cost, column, options)
    for count in _SIZES:
        _many_schemas(growth, count, repeats)
    return [cost, growth]


def _empty_cluster(table, column, options):
    with closing(Mqhost(options=options)) as peer:
        peer.prepare()
        with timed(table, "Launch until ready", column):
            peer.start()
        table.add("Idle memory, PSS in MiB", column, peer.memory_mib())
        if options:
            with _connect(peer) as connection:
                with timed(table, "The first Avro registration", column):
                    assert _ask(connection, "POST /subjects/s1/versions", schema=_schema(1))["id"] == 1
                table.add("A look-up by id, p50 in ms", column, _median_ms(connection, _by_id, 1))
            table.add("Memory after those, PSS in MiB", column, peer.memory_mib())


def _many_schemas(table, count, repeats):
    column = f"{count:,} schemas"
    with Mqhost(options=[_FLAG]) as peer:
        _store(peer, count)
        for _ in range(repeats):
            peer.command("down")
            with timed(table, "Launch until ready", column):
                peer.start()
            table.add("Idle memory, PSS in MiB", column, peer.memory_mib())
            with _connect(peer) as connection:
                assert len(_ask(connection, "GET /subjects")) == count
                table.add("A look-up by id, p50 in ms", column, _median_ms(connection, _by_id, count))
                table.add("A look-up by schema, p50 in ms", column, _median_ms(connection, _by_text, count))


def _store(peer, count):
    """Write the schemas to the registry's topic, which is much quicker than registering each."""
    producer = workloads.new_producer(peer.servers, "_schemas")
    for number in range(1, count + 1):
        key = {"keytype": "SCHEMA", "subject": f"s{number}", "version": 1, "magic": 1}
        value = {"subject": f"s{number}", "version": 1, "id": number, "schema": _schema(number)}
        producer.produce("_schemas", _compact(value | {"deleted": False}), _compact(key))
    assert producer.flush(60) == 0
    with _connect(peer) as connection:  # A write is answered only once all before it is replayed.
        _ask(connection, "PUT /config", compatibility="BACKWARD")


def _schema(number):
    fields = [{"name": f"field{index}", "type": "string"} for index in range(10)]
    return _compact({"type": "record", "name": f"Record{number}", "fields": fields})


def _compact(document):
    return json.dumps(document, separators=(",", ":"))


def _by_id(connection, number):
    assert f'"Record{number}"' in _ask(connection, f"GET /schemas/ids/{number}?subject=s{number}")["schema"]


def _by_text(connection, number):
    assert _ask(connection, f"POST /subjects/s{number}", schema=_schema(number))["id"] == number


def _median_ms(connection, look_up, count):
    samples = []
    for index in range(_LOOK_UPS):
        started = time.perf_counter()
        look_up(connection, 1 + index * count // _LOOK_UPS)
        samples.append((time.perf_counter() - started) * 1000)
    return median(samples)


def _connect(peer):
    address = urlsplit(peer.cluster.schema_registry_url).netloc
    return closing(http.client.HTTPConnection(address, timeout=60))


def _ask(connection, request, **body):
    connection.request(*request.split(), json.dumps(body).encode() if body else None)
    response = connection.getresponse()
    reply = json.loads(response.read())
    assert response.status == 200, reply
    return reply
