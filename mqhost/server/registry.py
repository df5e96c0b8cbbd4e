"""The APIs that a broker serves. Dispatch and the ApiVersions reply both come from here."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from mqhost.protocol.schema import Message, Request
from mqhost.server import handlers
from mqhost.server.context import Context

Q = TypeVar("Q", bound=Request)
# None means that the request takes no reply.
Handler = Callable[[Context, Q], Awaitable[Message | None]]


class Api(NamedTuple):
    request: type[Request]
    versions: range
    handler: Handler[Any]
    error_reply: Callable[[Any, int], Message]


class CloseConnection(Exception):
    """Raised by a handler to close the connection without a reply."""


def top_level_error(request: Request, code: int) -> Message:
    return request.RESPONSE(**{"error_code": code})


_apis: dict[int, Api] = {}


def handles(
    request: type[Q],
    *,
    versions: tuple[int, int],
    error_reply: Callable[[Q, int], Message] = top_level_error,
) -> Callable[[Handler[Q]], Handler[Q]]:
    """Register a handler for these versions, both ends included.

    `error_reply` refuses a whole request with any code. It answers an `ApiError` that the handler
    lets out, and an injected fault. It may fill in the fields of every version, since the codec writes only
    those of the version that was asked for.
    """

    def register(handler: Handler[Q]) -> Handler[Q]:
        _apis[request.API_KEY] = Api(request, range(versions[0], versions[1] + 1), handler, error_reply)
        return handler

    return register


@cache
def served_apis() -> dict[int, Api]:
    """Every API by its key."""
    for module in pkgutil.iter_modules(handlers.__path__):
        importlib.import_module(f"{handlers.__name__}.{module.name}")
    return dict(sorted(_apis.items()))
