"""The config of a subject or a context: its compatibility level, and how schemas are registered in it."""

from typing import NamedTuple, Self

from mqhost.schema_registry.documents import Document, boolean_in, text_in
from mqhost.schema_registry.errors import Code, Refusal
from mqhost.schema_registry.formats import LEVELS
from mqhost.schema_registry.versions import Metadata, metadata_in

_POLICIES = ("STRICT", "LENIENT")


class Config(NamedTuple):
    """None means not set."""

    level: str | None = None
    alias: str | None = None  # Another subject, which requests for this one reach instead.
    normalize: bool | None = None
    validate_fields: bool | None = None
    validate_rules: bool | None = None
    policy: str | None = None  # LENIENT waives JSON Schema's rules on open and closed objects.
    group: str | None = None  # A metadata property. Versions are compared only if they agree on it.
    default_metadata: Metadata | None = None
    override_metadata: Metadata | None = None

    @classmethod
    def from_document(cls, document: Document, level_field: str = "compatibilityLevel") -> Self:
        level, policy = text_in(document, level_field), text_in(document, "compatibilityPolicy")
        for what, given, known in (("level", level, LEVELS), ("policy", policy, _POLICIES)):
            if given is not None and given.upper() not in known:
                advice = f"Valid values are {', '.join(known)}."
                raise Refusal(Code.INVALID_LEVEL, f"Invalid compatibility {what}. {advice}")
        return cls(
            level and level.upper(),
            text_in(document, "alias"),
            boolean_in(document, "normalize"),
            boolean_in(document, "validateFields"),
            boolean_in(document, "validateRules"),
            policy and policy.upper(),
            text_in(document, "compatibilityGroup"),
            metadata_in(document, "defaultMetadata"),
            metadata_in(document, "overrideMetadata"),
        )

    def to_document(self, level_field: str = "compatibilityLevel") -> Document:
        fields = {
            "alias": self.alias,
            "normalize": self.normalize,
            "validateFields": self.validate_fields,
            "validateRules": self.validate_rules,
            level_field: self.level,
            "compatibilityPolicy": self.policy,
            "compatibilityGroup": self.group,
            "defaultMetadata": self.default_metadata and self.default_metadata.to_document(),
            "overrideMetadata": self.override_metadata and self.override_metadata.to_document(),
        }
        return {name: value for name, value in fields.items() if value is not None}

    def under(self, above: Self) -> Self:
        return self._replace(**{name: value for name, value in above._asdict().items() if value is not None})

    def with_level(self, default: str) -> Self:
        """As in Confluent's registry, a config without a level gets the default, not its context's level."""
        return self._replace(level=self.level or default)
