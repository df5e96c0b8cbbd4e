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


class SessionHooks(NamedTuple):
    """What faults need to know of an API whose requests belong to a session."""

    in_full: Callable[[Context, Any], Request]  # The request, with what the session adds to it.
    skip: Callable[[Context, Any], None]  # Keep the session in step with a client whose request is refused.


class Api(NamedTuple):
    request: type[Request]
    versions: range
    handler: Handler[Any]
    error_reply: Callable[[Any, int], Message]
    session: SessionHooks | None = None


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
    session: SessionHooks | None = None,
) -> Callable[[Handler[Q]], Handler[Q]]:
    """Register a handler for these versions, both ends included.

    `error_reply` refuses a whole request with any code. It answers an `ApiError` that the handler
    lets out, and an injected fault. It may fill in the fields of every version, since the codec writes only
    those of the version that was asked for.
    """

    def register(handler: Handler[Q]) -> Handler[Q]:
        served = range(versions[0], versions[1] + 1)
        _apis[request.API_KEY] = Api(request, served, handler, error_reply, session)
        return handler

    return register


@cache
def served_versions() -> dict[int, range]:
    """The versions of every API, by its key. This loads the handlers, but for those that wait to be used."""
    versions = {key: range(oldest, newest + 1) for key, (_, oldest, newest) in handlers.ON_FIRST_USE.items()}
    waiting = {module for module, _, _ in handlers.ON_FIRST_USE.values()}
    for module in pkgutil.iter_modules(handlers.__path__):
        if module.name not in waiting:
            importlib.import_module(f"{handlers.__name__}.{module.name}")
    return dict(sorted(({key: api.versions for key, api in _apis.items()} | versions).items()))


def find_api(key: int) -> Api | None:
    if key not in _apis and key in served_versions() and key in handlers.ON_FIRST_USE:
        importlib.import_module(f"{handlers.__name__}.{handlers.ON_FIRST_USE[key][0]}")
    return _apis.get(key)


def served_apis() -> dict[int, Api]:
    """Every API by its key. This loads every handler, so it is for tests and tools."""
    return {key: api for key in served_versions() if (api := find_api(key))}
