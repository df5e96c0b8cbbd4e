"""Talking to a Schema Registry over plain HTTP, as any client does."""

import http.client
import json
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


class Registry:
    def __init__(self, url, headers=None, tls=None):
        self.url, self.headers, self.tls = url, headers or {}, tls

    def send(self, method, path, body=None, headers=None):
        address = urlsplit(self.url).netloc
        if self.tls:
            connection = http.client.HTTPSConnection(address, timeout=30, context=self.tls)
        else:
            connection = http.client.HTTPConnection(address, timeout=30)
        with closing(connection):
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request(method, path, data, self.headers | (headers or {}))
            response = connection.getresponse()
            text = response.read()
        return Reply(response.status, json.loads(text) if text else None, response.headers)

    def __call__(self, request, body=None):
        """The reply to a request such as `GET /subjects`, which must succeed."""
        reply = self.send(*request.split(), body)
        assert reply.status == 200, reply.body
        return reply.body

    def refusal(self, request, body=None, headers=None):
        """The error code of a request that must fail."""
        reply = self.send(*request.split(), body, headers)
        assert reply.status != 200, reply.body
        assert str(reply.body["error_code"])[:3] == str(reply.status) and reply.body["message"]
        return reply.body["error_code"]

    def register(self, subject, schema, **fields):
        """Return the id and the version."""
        reply = self(f"POST /subjects/{subject}/versions", {"schema": schema, **fields})
        return reply["id"], reply["version"]


def record(name, *optional, **required):
    """An Avro record in the registry's own spelling. Optional fields are strings with a default."""
    fields = [{"name": field, "type": kind} for field, kind in required.items()]
    fields += [{"name": field, "type": "string", "default": ""} for field in optional]
    return json.dumps({"type": "record", "name": name, "fields": fields}, separators=(",", ":"))
