"""What the registry stores: a schema's content, and the versions of subjects that hold it."""

import hashlib
import uuid
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import orjson

from mqhost.schema_registry import subjects
from mqhost.schema_registry.documents import (
    Document,
    as_object,
    as_text,
    integer_in,
    list_in,
    object_in,
    text_in,
)
from mqhost.schema_registry.errors import Code, Refusal
from mqhost.schema_registry.formats import Schema

LATEST = -1  # In place of a version's number.


class Reference(NamedTuple):
    name: str  # The Avro full name, the Protobuf import path or the JSON `$ref`.
    subject: str  # As it was given. Without a context, it is in the context of the schema that refers to it.
    version: int


class Metadata(NamedTuple):
    """Labels on a schema. Every part is sorted, so that equal labels are equal values."""

    tags: tuple[tuple[str, tuple[str, ...]], ...] = ()
    properties: tuple[tuple[str, str], ...] = ()
    sensitive: tuple[str, ...] = ()

    def under(self, above: Self | None) -> Self:
        """These labels, but for those that `above` gives too."""
        if above is None:
            return self
        return self._replace(
            tags=tuple(sorted(dict(self.tags + above.tags).items())),
            properties=tuple(sorted(dict(self.properties + above.properties).items())),
            sensitive=tuple(sorted({*self.sensitive, *above.sensitive})),
        )

    def to_document(self) -> Document:
        parts = {"tags": dict(self.tags), "properties": dict(self.properties), "sensitive": self.sensitive}
        return {name: part for name, part in parts.items() if part}


class Content(NamedTuple):
    """A schema's identity. Within a context, equal contents share one id, whatever their subjects."""

    schema_type: str
    text: str
    references: tuple[Reference, ...] = ()
    metadata: Metadata | None = None

    def guid(self) -> str:
        digest = hashlib.md5(self.text.encode(), usedforsecurity=False)
        for name, subject, version in self.references:
            digest.update(name.encode() + subject.encode() + version.to_bytes(4, signed=True))
        if self.metadata is not None:
            tags, properties, sensitive = self.metadata
            words = [word for path, own in tags for word in (path, *own)]
            words += [word for pair in properties for word in pair]
            digest.update(b"\x01" + "".join([*words, *sensitive]).encode())
        return str(uuid.UUID(bytes=digest.digest()))

    def to_document(self) -> Document:
        document: Document = {"schemaType": self.schema_type}
        if self.references:
            document["references"] = [reference._asdict() for reference in self.references]
        if self.metadata is not None:
            document["metadata"] = self.metadata.to_document()
        return document | {"schema": self.text}

    def fingerprint(self, referenced_ids: list[int]) -> str:
        """Equal for schemas that decode alike, even across a reset.

        The GUID would not do. It leaves the type out, and names references by subject and version, which
        may hold another schema after a reset.
        """
        whole = orjson.dumps([self.to_document(), referenced_ids])
        return hashlib.blake2b(whole, digest_size=16).hexdigest()


@dataclass(slots=True, eq=False)
class Version:
    subject: str
    number: int
    id: int
    content: Content
    is_deleted: bool = False  # Softly: it is hidden, but its id still resolves.
    time_ms: int = 0
    parsed: Schema | None = field(default=None, repr=False)  # Kept from its first use.

    @property
    def context(self) -> str:
        return subjects.context_of(self.subject)

    def referenced(self) -> list[tuple[str, int]]:
        """The subject and number of each version that this one refers to."""
        return [
            (subjects.qualify(each.subject, self.context), each.version) for each in self.content.references
        ]


def references_in(document: Document) -> tuple[Reference, ...]:
    references = []
    for each in list_in(document, "references"):
        given = as_object({} if each is None else each, "references")
        name, subject, version = (
            text_in(given, "name"),
            text_in(given, "subject"),
            integer_in(given, "version"),
        )
        if name is None or subject is None or version is None:
            raise Refusal(Code.INVALID_SCHEMA, "Invalid reference: give its name, subject and version.")
        references.append(Reference(name, subject, version))
    return tuple(references)


def metadata_in(document: Document, name: str = "metadata") -> Metadata | None:
    if document.get(name) is None:
        return None
    given = object_in(document, name)
    tags, properties = object_in(given, "tags"), object_in(given, "properties")
    return Metadata(
        tuple((path, _sorted_texts(tags, path)) for path in sorted(tags)),
        tuple((key, as_text(value, key)) for key, value in sorted(properties.items()) if value is not None),
        _sorted_texts(given, "sensitive"),
    )


def _sorted_texts(document: Document, name: str) -> tuple[str, ...]:
    return tuple(sorted({as_text(each, name) for each in list_in(document, name)}))
