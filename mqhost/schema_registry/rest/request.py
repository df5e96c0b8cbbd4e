"""One request as a handler sees it: the parts of its path, its flags and its body."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import orjson

from mqhost.observe.events import Event
from mqhost.schema_registry import subjects
from mqhost.schema_registry.documents import Document, as_integer
from mqhost.schema_registry.errors import Code, Refusal, quoted
from mqhost.schema_registry.store.state import State
from mqhost.schema_registry.store.store import Store
from mqhost.schema_registry.submissions import Submission
from mqhost.schema_registry.versions import LATEST

T = TypeVar("T")


@dataclass(frozen=True)
class Registry:
    """What handlers work with."""

    store: Store
    cluster_id: str
    report: Callable[[Event], None]


@dataclass(slots=True)
class Request:
    registry: Registry
    context: str  # From a path that begins with /contexts/NAME.
    parts: dict[str, str]  # What stood in the route's {braces}.
    query: dict[str, list[str]]
    body: bytes

    @property
    def store(self) -> Store:
        return self.registry.store

    @property
    def state(self) -> State:
        return self.registry.store.state

    @property
    def scope(self) -> str:
        """The subject that the path names, or else the context."""
        return subjects.qualify(self.parts.get("subject", ""), self.context)

    @property
    def subject(self) -> str:
        """The subject that the path names, or the one for which that is an alias."""
        named = self.scope
        config = self.state.configs.get(named)
        return (
            subjects.qualify(config.alias, subjects.context_of(named)) if config and config.alias else named
        )

    @property
    def version(self) -> int:
        text = self.parts["version"].strip()
        number = LATEST if text.lower() == "latest" else as_integer(text)
        if number is None or (number < 1 and number != LATEST):
            raise Refusal(
                Code.INVALID_VERSION,
                f"The specified version {quoted(text)} is not a valid version id. "
                'Allowed values are between [1, 2^31-1] and the string "latest"',
            )
        return number

    @property
    def schema_id(self) -> int:
        return _number(self.parts["id"])

    def text(self, name: str, default: str = "") -> str:
        return self.query.get(name, [default])[0]

    def flag(self, name: str) -> bool:
        return self.text(name).lower() == "true"

    def subject_flag(self, name: str, default: str = "") -> str:
        """A subject or a prefix from the query, in the path's context."""
        given = self.text(name, default)
        if self.context != subjects.DEFAULT_CONTEXT:
            given = given.removeprefix(subjects.EVERY_CONTEXT)
        return subjects.qualify(given, self.context)

    def page(self, items: Sequence[T], default_limit: int | None = None) -> Sequence[T]:
        offset, limit = (max(0, _number(self.text(name) or "0")) for name in ("offset", "limit"))
        return items[offset:][: limit or default_limit]

    def document(self) -> Document:
        body = self.body.removeprefix(codecs.BOM_UTF8)  # As in a file from Notepad that curl sends.
        try:
            document = orjson.loads(body) if body.strip() else None
        except orjson.JSONDecodeError as error:
            raise Refusal(Code.BAD_REQUEST, f"The body is not JSON: {error}") from None
        if document is None:
            raise Refusal(Code.UNPROCESSABLE, "The request needs a body.")
        if not isinstance(document, dict):
            raise Refusal(Code.BAD_REQUEST, "The body must be a JSON object.")
        return document

    def submission(self) -> Submission:
        return Submission.from_document(self.document(), normalize=self.flag("normalize"))


def _number(text: str) -> int:
    """Confluent's web framework answers 404 to a number that it cannot read, in the path or the query."""
    number = as_integer(text)
    if number is None:
        raise Refusal(Code.NOT_FOUND, f"HTTP 404 Not Found: {quoted(text)} is not a number.")
    return number
