"""Changing metadata from a handler: decide on the broker's image, and let the controller compare and set."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mqhost.bus.messages.controller import WriteNodes
from mqhost.metadata.image import MetadataImage
from mqhost.observe.events import Event
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.server.context import Context

R = TypeVar("R")

# An attempt fails only if another client changed the same node. The pause lets that change reach us.
MAX_ATTEMPTS = 200
PAUSE_MS = 10
# Every broker takes up a change in one turn of its event loop, so its size is bounded.
MAX_CHANGED_NODES = 10_000


class NodeUpdate:
    """One attempt. The controller stores its writes only if no node that it read has changed since."""

    def __init__(self, image: MetadataImage) -> None:
        self._image = image
        self.call = WriteNodes({})

    def read(self, path: str) -> dict[str, Any]:
        """A copy of the node, empty if there is none."""
        # A large request takes several turns of the event loop, so keep to what was read first.
        node = self.call.expected.setdefault(path, self._image.nodes.get(path))
        return dict(node or {})

    def write(self, path: str, node: dict[str, Any], event: Event) -> None:
        """An empty node is deleted."""
        if node != self.read(path):
            self.call.changes[path] = node or None
            self.call.events.append(event)


async def update_nodes(context: Context, decide: Callable[[NodeUpdate], Awaitable[R]]) -> R:
    """Run `decide` until its writes are stored and every reachable broker has them, and return its result."""
    for _ in range(MAX_ATTEMPTS):
        update = NodeUpdate(context.image)
        result = await decide(update)
        if len(update.call.changes) > MAX_CHANGED_NODES:
            message = f"One request may change at most {MAX_CHANGED_NODES} things: send several."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        # Asked even with nothing to write: an isolated broker's image may only seem to need no change.
        if not update.call.expected or await context.ask_controller(update.call):
            return result
        await context.broker.environment.clock.liveness.sleep(PAUSE_MS)
    raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "Other clients kept changing the same thing.")
