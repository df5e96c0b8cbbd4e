"""The APIs that a broker serves. Dispatch and the ApiVersions reply both come from here."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

from mqhost.metadata.image import MetadataImage
from mqhost.protocol.schema import Message, Request
from mqhost.server import handlers
from mqhost.server.context import Context

Q = TypeVar("Q", bound=Request)
# None means that the request takes no reply.
Handler = Callable[[Context, Q], Awaitable[Message | None]]


class Resources(NamedTuple):
    """What a request names, for the filters of faults and traces."""

    topics: Sequence[str] = ()
    groups: Sequence[str] = ()


class Api(NamedTuple):
    request: type[Request]
    versions: range
    handler: Handler[Any]
    resources: Callable[[Any, MetadataImage], Resources]
    error_reply: Callable[[Any, int], Message]


class CloseConnection(Exception):
    """Raised by a handler to close the connection without a reply."""


def no_resources(request: Request, image: MetadataImage) -> Resources:
    return Resources()


def group_of(request: Any, image: MetadataImage) -> Resources:
    return Resources(groups=[request.group_id])


def top_level_error(request: Request, code: int) -> Message:
    return request.RESPONSE(**{"error_code": code})


_apis: dict[int, Api] = {}


def handles(
    request: type[Q],
    *,
    versions: tuple[int, int],
    resources: Callable[[Q, MetadataImage], Resources] = no_resources,
    error_reply: Callable[[Q, int], Message] = top_level_error,
) -> Callable[[Handler[Q]], Handler[Q]]:
    """Register a handler for these versions, both ends included.

    `error_reply` refuses a whole request with any code. It answers an `ApiError` that the handler
    lets out, and an injected fault. It fills in the fields of every version: the codec picks.
    """

    def register(handler: Handler[Q]) -> Handler[Q]:
        _apis[request.API_KEY] = Api(
            request, range(versions[0], versions[1] + 1), handler, resources, error_reply
        )
        return handler

    return register


@cache
def served_apis() -> dict[int, Api]:
    """Every API by its key."""
    for module in pkgutil.iter_modules(handlers.__path__):
        importlib.import_module(f"{handlers.__name__}.{module.name}")
    return dict(sorted(_apis.items()))
