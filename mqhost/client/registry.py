"""Requests to a Schema Registry, mqhost's or any other that has Confluent's REST API."""

import base64
import http.client
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self
from urllib.parse import quote, unquote, urlencode, urlsplit

import orjson

from mqhost.errors import ConfigError, MqhostError
from mqhost.text import did_you_mean

NO_SUBJECT, NO_VERSION, NO_SCHEMA, SUBJECT_IS_DELETED, VERSION_IS_DELETED = 40401, 40402, 40403, 40404, 40406
INCOMPATIBLE = 409  # In mqhost's registry. Confluent's gives 40901 from version 8.2 on.

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_SECONDS = 30  # Longer than the registry waits for its topic, so that we learn why it gave up.
_PAGE_ENTRIES = 1000  # The most that Confluent's registry gives at once.


class RegistryError(MqhostError):
    """A registry refused a request. `code` is its `error_code`, or 0 if it did not answer."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Link(NamedTuple):
    """A reference from one schema to a version of another."""

    name: str  # The Avro full name, the Protobuf import path or the JSON `$ref`.
    subject: str
    version: int


class SchemaText(NamedTuple):
    schema_type: str
    text: str
    references: tuple[Link, ...] = ()

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        links = (Link(*(each[name] for name in Link._fields)) for each in document.get("references") or ())
        return cls(document.get("schemaType") or "AVRO", document["schema"], tuple(links))

    def to_document(self) -> dict[str, object]:
        references = [link._asdict() for link in self.references]
        return {"schemaType": self.schema_type, "schema": self.text, "references": references}


class Entry(NamedTuple):
    """One version of a subject."""

    subject: str
    version: int
    id: int
    schema: SchemaText

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        schema = SchemaText.from_document(document)
        return cls(document["subject"], document["version"], document["id"], schema)


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(_TIMEOUT_SECONDS)
        self.sock.connect(self._path)


class Registry:
    """Each request has a connection of its own, so there is nothing to close and any thread may ask."""

    def __init__(
        self, name: str, connect: Callable[[], http.client.HTTPConnection], prefix: str = "", login: str = ""
    ) -> None:
        self._name = name
        self._connect = connect
        self._prefix = prefix
        self._headers = {"Content-Type": _MEDIA_TYPE, "Accept": f"{_MEDIA_TYPE}, application/json"}
        if login:
            self._headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()

    @classmethod
    def at_socket(cls, path: str) -> Self:
        """An mqhost cluster's own, by the socket on which its owner needs no login or certificate."""
        return cls("the Schema Registry", partial(_UnixConnection, path))

    @classmethod
    def at_url(cls, url: str, ca_file: str | None = None) -> Self:
        """The URL may hold `NAME:PASSWORD@`, so no message repeats it whole."""
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
                raise ValueError
            address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise ConfigError(
                "Write the registry's URL as http://HOST:PORT or https://NAME:PASSWORD@HOST, "
                "with %2F, %23 and %3F for any /, # and ? in the password."
            ) from None
        connect = partial(http.client.HTTPConnection, *address, timeout=_TIMEOUT_SECONDS)
        if parts.scheme == "https":
            try:
                tls = ssl.create_default_context(cafile=ca_file)
            except OSError as error:
                raise ConfigError(f"Cannot read certificates from {ca_file}: {error.strerror}.") from None
            connect = partial(http.client.HTTPSConnection, *address, timeout=_TIMEOUT_SECONDS, context=tls)
        login, _, place = parts.netloc.rpartition("@")
        prefix = quote(parts.path.rstrip("/"), safe="/%:")
        return cls(f"the registry at {parts.scheme}://{place}", connect, prefix, unquote(login))

    def subjects(self) -> list[str]:
        return list(self._ask("GET", ["subjects"]))

    def entries(self) -> list[Entry]:
        """Every live version, by subject and then version."""
        found: dict[tuple[str, int], Entry] = {}
        while True:
            known = len(found)
            page = self._ask("GET", ["schemas"], offset=known, limit=_PAGE_ENTRIES)
            found |= {(entry.subject, entry.version): entry for entry in map(Entry.from_document, page)}
            if len(page) != _PAGE_ENTRIES or len(found) == known:  # Some registries ignore `offset`.
                return [found[key] for key in sorted(found)]

    def versions(self, subject: str) -> list[int]:
        return list(self._ask("GET", ["subjects", subject, "versions"]))

    def entry(self, subject: str, version: int | None = None, *, deleted: bool = False) -> Entry:
        """The latest, unless a version is given."""
        path = ["subjects", subject, "versions", version or "latest"]
        try:
            return Entry.from_document(self._ask("GET", path, deleted=deleted))
        except RegistryError as error:
            if error.code != NO_SUBJECT:
                raise
        advice = did_you_mean(subject, self.subjects(), "`mqhost schema list` shows those that exist.")
        raise RegistryError(f"There is no subject '{subject}'. {advice}", NO_SUBJECT)

    def schema(self, id_or_guid: int | str, subject: str = "") -> SchemaText:
        """Each context has its own ids, and `subject` tells the registry in which one to look first."""
        kind = "ids" if isinstance(id_or_guid, int) else "guids"
        return SchemaText.from_document(self._ask("GET", ["schemas", kind, id_or_guid], subject=subject))

    def register(self, subject: str, schema: SchemaText, *, normalize: bool = False) -> int:
        """Return the schema's id."""
        return int(self._ask("POST", ["subjects", subject, "versions"], schema, normalize=normalize)["id"])

    def look_up(self, subject: str, schema: SchemaText, *, normalize: bool = False) -> Entry:
        return Entry.from_document(self._ask("POST", ["subjects", subject], schema, normalize=normalize))

    def incompatibilities(
        self, subject: str, schema: SchemaText, version: int | None = None, *, normalize: bool = False
    ) -> list[str]:
        """Why the subject's level would refuse the schema, or why that one version would. Empty if not."""
        path: list[str | int] = ["compatibility", "subjects", subject, "versions"]
        reply = self._ask(
            "POST", [*path, version] if version else path, schema, verbose=True, normalize=normalize
        )
        return [] if reply["is_compatible"] else reply.get("messages") or ["The registry gives no reason."]

    def level(self, subject: str) -> str:
        """The compatibility level in force."""
        return str(self._ask("GET", ["config", subject], defaultToGlobal=True)["compatibilityLevel"])

    def delete(self, subject: str, version: int | None = None, *, permanent: bool = False) -> list[int]:
        """Return the versions deleted. A registry deletes for good only what is already soft-deleted."""
        path: list[str | int] = (
            ["subjects", subject, "versions", version] if version else ["subjects", subject]
        )
        try:
            deleted = self._ask("DELETE", path)
        except RegistryError as error:
            if not (permanent and error.code in (SUBJECT_IS_DELETED, VERSION_IS_DELETED)):
                raise
        if permanent:
            deleted = self._ask("DELETE", path, permanent=True)
        return deleted if isinstance(deleted, list) else [deleted]

    def _ask(
        self, method: str, path: Sequence[str | int], schema: SchemaText | None = None, **flags: str | int
    ) -> Any:
        if "" in path:
            raise ConfigError("A subject's name cannot be empty.")
        target = self._prefix + "".join("/" + quote(str(part), safe="") for part in path)
        if given := {name: "true" if value is True else value for name, value in flags.items() if value}:
            target += "?" + urlencode(given)
        try:
            connection = self._connect()
            try:
                connection.request(
                    method, target, schema and orjson.dumps(schema.to_document()), self._headers
                )
                response = connection.getresponse()
                body = response.read()
            finally:
                connection.close()
        except ssl.SSLCertVerificationError as error:
            raise RegistryError(
                f"Cannot trust {self._name}: {error.verify_message}. Check its name, or give --registry-ca."
            ) from None
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or error
            raise RegistryError(f"Cannot reach {self._name}: {cause}. Check that it is up.") from None
        if response.status == 401:
            raise RegistryError(f"The login to {self._name} failed. Put NAME:PASSWORD@ in its URL.", 401)
        try:
            reply = orjson.loads(body)
            if response.status == 200:
                return reply
            refusal = RegistryError(str(reply["message"]), int(reply["error_code"]))
        except (ValueError, TypeError, KeyError):
            raise RegistryError(
                f"The answer from {self._name} ({response.status} {response.reason}) is not a Schema "
                "Registry's. Check the URL."
            ) from None
        raise refusal
