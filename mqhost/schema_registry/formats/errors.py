"""What can go wrong with a schema, or with a value that is written or read with one."""

from mqhost.errors import MqhostError


class SchemaError(MqhostError):
    """The base of the errors below."""


class InvalidSchemaError(SchemaError):
    """The text is not a schema of its type, or uses a name that neither it nor a reference defines."""


class MissingExtraError(InvalidSchemaError):
    """The format's libraries are not installed."""


class SchemaTooLargeError(SchemaError):
    """The schema is past a limit of size or nesting."""


class ComparisonTooLongError(SchemaTooLargeError):
    """Comparing the schemas would take more steps than the limit, so there is no verdict."""


class InvalidValueError(SchemaError):
    """A value does not fit its schema, or bytes are not what the schema writes."""
