"""A schema that a client submits: is it a version that the subject has, and if not, may it follow them?

Registering, looking up and testing compatibility all ask these questions. Nothing here writes.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

from mqhost.schema_registry import formats, subjects
from mqhost.schema_registry.documents import Document, integer_in, text_in
from mqhost.schema_registry.errors import Code, Refusal, quoted
from mqhost.schema_registry.formats import Schema, SchemaError
from mqhost.schema_registry.parsing import Parser
from mqhost.schema_registry.store.state import State
from mqhost.schema_registry.versions import (
    Content,
    Metadata,
    Reference,
    Version,
    metadata_in,
    references_in,
)


class Submission(NamedTuple):
    schema_type: str
    text: str | None  # None: the latest version's schema again, with other metadata.
    references: tuple[Reference, ...] = ()
    metadata: Metadata | None = None
    id: int | None = None
    version: int | None = None
    normalize: bool = False

    @classmethod
    def from_document(cls, document: Document, *, normalize: bool) -> Self:
        """Like Confluent's community edition, this drops `ruleSet`."""
        text, schema_id, version = (
            text_in(document, "schema"),
            integer_in(document, "id"),
            integer_in(document, "version"),
        )
        return cls(
            text_in(document, "schemaType") or "AVRO",
            text if text and not text.isspace() else None,
            references_in(document),
            metadata_in(document),
            schema_id if schema_id is not None and schema_id >= 0 else None,
            version if version is not None and version > 0 else None,
            normalize,
        )


class Candidate:
    """A submission beside its subject as that was at one moment.

    Make it on the event loop, and call its methods in a thread. `basis` is all that their answers depend on.
    """

    def __init__(self, state: State, subject: str, submission: Submission) -> None:
        self.config = state.config_in_force(subject)
        self.mode = state.mode_in_force(subject)
        self._default_level = state.default_level
        self.versions = state.versions(subject, deleted=True)
        self.live = state.versions(subject)
        self._normalize = submission.normalize or bool(self.config.normalize)
        if submission.text is not None:
            given = Content(submission.schema_type, submission.text, submission.references)
        elif self.live:
            given = self.live[-1].content
        else:
            raise Refusal(Code.INVALID_SCHEMA, "Empty schema")
        # A reference to `latest` is pinned to the version that is latest now.
        targets = {each: _target(state, subject, each) for each in given.references}
        pinned = [(each._replace(version=targets[each].number), targets[each]) for each in given.references]
        if self._normalize:
            pinned = sorted(dict(pinned).items())
        self._given = given._replace(
            references=tuple(each for each, _ in pinned), metadata=submission.metadata
        )
        self._targets = [target for _, target in pinned]
        self._parser = Parser(state, self._targets + self.versions)
        self._schema: Schema | None = None
        self.basis = (state, self.config, self.mode, self.versions, self.live, self._targets)

    @property
    def schema(self) -> Schema:
        # Not a `cached_property`: in Python 3.11 all instances share its lock, so parses would take turns.
        if self._schema is None:
            schema = self._parser.parse(self._given, self._targets)
            self._schema = schema.normalized() if self._normalize else schema
        return self._schema

    @property
    def content(self) -> Content:
        """As submitted, in the text that would be stored."""
        return self._given._replace(text=self.schema.text)

    @property
    def content_to_store(self) -> Content:
        """With the metadata that it inherits from the latest version, and that the config adds."""
        own = self._given.metadata or (self.live[-1].content.metadata if self.live else None)
        default, override = self.config.default_metadata, self.config.override_metadata
        if default is None and override is None:
            return self.content._replace(metadata=own)
        return self.content._replace(metadata=(default or Metadata()).under(own).under(override))

    def registered_as(self, content: Content) -> list[Version]:
        """The live versions, newest first, of which registering this content would be a repeat."""

        def is_repeat(version: Version) -> bool:
            stored = self._parser.stored(version)
            if version.content.references and not content.references:  # They may be written inline.
                return stored.meaning == self.schema.meaning
            # Another server may have stored the schema in its own spelling.
            return stored.text == content.text and version.content.references == content.references

        return _matches(self.live, content, is_repeat)

    def look_up(self, *, deleted: bool) -> Version | None:
        """A client may have printed the schema anew, so this matches by meaning if no text is equal."""

        def means_the_same(version: Version) -> bool:
            stored = self._parser.stored(version)
            return (stored.normalized() if self._normalize else stored).meaning == self.schema.meaning

        found = _matches(self.versions if deleted else self.live, self.content, means_the_same)
        return found[0] if found else None

    def incompatibilities(self, earlier: list[Version]) -> list[str]:
        """Confluent's `messages`. Empty if the schema may follow these versions."""
        schema, level, group = (
            self.schema,
            self.config.level or self._default_level,
            self.config.group,
        )
        if level == "NONE":
            return []
        if group and (own := _property(self.content_to_store, group)) is not None:
            earlier = [version for version in earlier if _property(version.content, group) == own]
        compared = earlier if level.endswith("_TRANSITIVE") else earlier[-1:]
        numbered = [(version.number, self._parser.stored(version)) for version in compared]
        return formats.incompatibilities(level, schema, numbered, lenient=self.config.policy == "LENIENT")


def _target(state: State, subject: str, reference: Reference) -> Version:
    target = state.find(subjects.qualify(reference.subject, subjects.context_of(subject)), reference.version)
    if target is None:
        raise Refusal(
            Code.INVALID_SCHEMA,
            f"Invalid schema: the reference {quoted(reference.name)} names version {reference.version} "
            f"of subject {quoted(reference.subject)}, which does not exist.",
        )
    return target


def _matches(versions: list[Version], content: Content, is_alike: Callable[[Version], bool]) -> list[Version]:
    """Newest first: those that hold this very content or, failing that, those that are alike."""
    if found := [version for version in reversed(versions) if version.content == content]:
        return found
    for version in reversed(versions):
        if (version.content.schema_type, version.content.metadata) == (content.schema_type, content.metadata):
            with suppress(SchemaError, Refusal):  # A stored schema that we cannot parse is like no other.
                if is_alike(version):
                    found.append(version)
    return found


def _property(content: Content, name: str) -> str | None:
    return dict(content.metadata.properties).get(name) if content.metadata else None
