"""A refusal that travels to a Kafka client as an error code."""

from mqhost.protocol.error_codes import ErrorCode


class ApiError(Exception):
    def __init__(self, code: ErrorCode, message: str | None = None) -> None:
        super().__init__(message or code.name)
        self.code = code
        self.message = message
