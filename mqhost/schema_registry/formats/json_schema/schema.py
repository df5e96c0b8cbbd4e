"""A JSON Schema, with the documents that its `$ref`s may lead to."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any, Self
from urllib.parse import urldefrag, urljoin

from referencing import Registry, Resource

from mqhost.schema_registry.formats import json_text
from mqhost.schema_registry.formats.errors import InvalidSchemaError, InvalidValueError
from mqhost.schema_registry.formats.json_schema import nodes
from mqhost.schema_registry.formats.json_schema.comparison import Comparison
from mqhost.schema_registry.formats.limits import Budget, check_size, within_stack
from mqhost.schema_registry.formats.schema import Fault, Reference, Schema

_VALIDATORS = {
    "draft-04": "Draft4Validator",
    "draft-06": "Draft6Validator",
    "draft-07": "Draft7Validator",
    "draft2019-09": "Draft201909Validator",
    "draft2020-12": "Draft202012Validator",
}


class JsonSchema(Schema):
    schema_type = "JSON"
    _resource: Resource[Any]

    def __init__(self, text: str, references: Sequence[Reference] = ()) -> None:
        super().__init__(references)
        self._document = json_text.load(text, Decimal)
        if not isinstance(self._document, dict | bool):
            raise InvalidSchemaError("A JSON Schema must be an object or a boolean.")
        self._resource = nodes.draft_of(self._document).create_resource(self._document)
        with within_stack():
            self.text = json_text.dump(self._document)
            check_size(self.text)
            try:
                self._registry = self._documents()
                resolver = self._registry.resolver(urldefrag(self._resource.id() or "").url)
            except nodes.LOOK_UP_ERRORS:
                raise InvalidSchemaError(
                    "The schema's id, or the name of a reference, is not a URI."
                ) from None
            self._root = nodes.load(self._document, resolver)

    def _documents(self) -> Registry[Any]:
        """All that a `$ref` can reach. It is given no way to retrieve more, so nothing is fetched."""
        base = urldefrag(self._resource.id() or "").url
        resources = {base: self._resource}
        seen: set[Reference] = set()
        waiting = [(base, reference) for reference in self.references]
        for base, reference in waiting:
            assert isinstance(reference.schema, JsonSchema)
            resource = reference.schema._resource
            address = urldefrag(urljoin(base, reference.name)).url
            resources.setdefault(address, resource)
            resources.setdefault(reference.name, resource)
            if reference not in seen:
                seen.add(reference)
                bases = {address, urljoin(address, resource.id() or "")}
                waiting += [(each, inner) for each in sorted(bases) for inner in reference.schema.references]
        registry: Registry[Any] = Registry().with_resources(resources.items())
        # Crawling finds the inner ids and anchors. If a malformed keyword stops it, loading will name that.
        with suppress(*nodes.LOOK_UP_ERRORS):
            registry = registry.crawl()
        return registry

    def normalized(self) -> Self:
        with within_stack():
            return type(self)(json_text.dump(json_text.with_sorted_keys(self._document)), self.references)

    @cached_property
    def meaning(self) -> str:
        return self.text + self._digest_of_references()

    def faults_reading(self, writer: Self, budget: Budget, *, lenient: bool) -> list[Fault]:
        return Comparison(budget, lenient=lenient).faults(self._root, writer._root)

    def encode(self, value: object, *, message: str | None = None) -> bytes:
        import jsonschema  # Here, as it is slow to import and the registry itself checks no values.

        with within_stack(InvalidValueError, "The value"):
            try:
                data = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
            except (TypeError, ValueError) as error:
                raise InvalidValueError(f"The value is not JSON: {error}.") from None
            validator_class = getattr(jsonschema, _VALIDATORS[nodes.draft_of(self._document).name])
            validator = validator_class(self._document, registry=self._registry)
            try:
                # With decimals on both sides, 0.3 is a multiple of 0.1.
                errors = validator.iter_errors(json.loads(data, parse_float=_exact))
                worst = jsonschema.exceptions.best_match(errors)
            except (re.error, ArithmeticError, *nodes.LOOK_UP_ERRORS) as error:
                raise InvalidValueError(f"Values cannot be checked against this schema: {error}.") from None
        if worst:
            field = worst.json_path.removeprefix("$").removeprefix(".")
            reason = re.sub(r"Decimal\('([^']*)'\)", r"\1", worst.message)[:300]
            raise InvalidValueError(f"{f'The field {field!r}' if field else 'The value'} is wrong: {reason}.")
        return data

    def decode(self, payload: bytes, *, as_json: bool = False) -> object:
        with within_stack(InvalidValueError, "The value"):
            try:
                return json.loads(payload)
            except ValueError as error:
                raise InvalidValueError(f"The data is not JSON: {error}.") from None


def _exact(number: str) -> int | Decimal:
    """1.0 counts as an integer in JSON Schema."""
    exact = Decimal(number)
    return int(exact) if exact == int(exact) else exact
