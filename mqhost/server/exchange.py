"""One request and its reply, as they pass through the steps in `dispatcher.py`."""

from collections.abc import Awaitable, Callable

from mqhost.clock import stopwatch_ns
from mqhost.protocol.codec import Buffer
from mqhost.protocol.framing import RequestHeader
from mqhost.protocol.schema import Message, Request
from mqhost.server.context import Context
from mqhost.server.registry import Api

Send = Callable[[list[Buffer]], None]


class Exchange:
    __slots__ = (
        "api",
        "context",
        "frame",
        "header",
        "is_faulted",
        "reply_bytes",
        "request",
        "response",
        "send",
        "started_ns",
    )

    # Set by the step that decodes.
    header: RequestHeader
    api: Api
    request: Request

    def __init__(self, context: Context, frame: memoryview, send: Send) -> None:
        self.context = context
        self.frame = frame
        self.send = send
        self.started_ns = stopwatch_ns()
        self.response: Message | None = None  # Stays None if the request takes no reply, as with acks=0.
        self.reply_bytes = 0
        self.is_faulted = False  # A fault hit it, so its outcome says nothing about the client.


Step = Callable[[Exchange], Awaitable[None]]
