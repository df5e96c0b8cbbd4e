"""The refusals of Confluent's REST API. Clients act on these numbers, so they are Confluent's."""

from enum import IntEnum

from mqhost.schema_registry.formats import SchemaError, SchemaTooLargeError

_QUOTED_CHARACTERS = 200


class Code(IntEnum):
    """The first three digits of each are its HTTP status."""

    BAD_REQUEST = 400
    UNAUTHORIZED = 401
    FORBIDDEN = 403
    NOT_FOUND = 404
    METHOD_NOT_ALLOWED = 405
    NOT_ACCEPTABLE = 406
    INCOMPATIBLE = 409  # Confluent has sent 40901 since 8.2, but clients such as franz-go know only this.
    UNSUPPORTED_MEDIA_TYPE = 415
    UNPROCESSABLE = 422
    INTERNAL_ERROR = 500

    SUBJECT_NOT_FOUND = 40401
    VERSION_NOT_FOUND = 40402
    SCHEMA_NOT_FOUND = 40403
    SUBJECT_SOFT_DELETED = 40404
    SUBJECT_NOT_SOFT_DELETED = 40405
    VERSION_SOFT_DELETED = 40406
    VERSION_NOT_SOFT_DELETED = 40407
    SUBJECT_HAS_NO_CONFIG = 40408
    SUBJECT_HAS_NO_MODE = 40409

    INVALID_SCHEMA = 42201
    INVALID_VERSION = 42202
    INVALID_LEVEL = 42203
    INVALID_MODE = 42204
    NOT_PERMITTED = 42205
    STILL_REFERENCED = 42206
    INVALID_SUBJECT = 42208
    TOO_LARGE = 42209

    STORE_FAILED = 50001
    STORE_TIMED_OUT = 50002

    @property
    def status(self) -> int:
        return int(str(self.value)[:3])


class Refusal(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


def refusal_for(error: SchemaError) -> Refusal:
    is_too_large = isinstance(error, SchemaTooLargeError)
    return Refusal(Code.TOO_LARGE if is_too_large else Code.INVALID_SCHEMA, str(error))


def quoted(text: str) -> str:
    return f"'{text[:_QUOTED_CHARACTERS]}'"


def no_subject(subject: str) -> Refusal:
    return Refusal(Code.SUBJECT_NOT_FOUND, f"Subject {quoted(subject)} not found.")


def no_version(number: int) -> Refusal:
    return Refusal(Code.VERSION_NOT_FOUND, f"Version {number} not found.")


def no_schema(name: object = None) -> Refusal:
    return Refusal(Code.SCHEMA_NOT_FOUND, "Schema not found" if name is None else f"Schema {name} not found")
