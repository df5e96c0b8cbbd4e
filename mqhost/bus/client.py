"""A blocking call to the controller, for code that has no event loop of ours.

Each call has its own socket and context. So there is nothing to share between threads, to carry over a
fork or to leak, and a late reply finds no later call.
"""

from typing import TypeVar

import orjson
import zmq

from mqhost.bus.calls import Call, NoReplyError, dump, load_reply
from mqhost.bus.locator import is_locked
from mqhost.errors import NotRunningError
from mqhost.real_time import real_seconds

R = TypeVar("R")

_LIVENESS_CHECK_MS = 100


def call_controller(runtime_dir: str, call: Call[R], timeout_seconds: float) -> R:
    name = type(call).__name__
    deadline = real_seconds() + timeout_seconds
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger = 0
        socket.connect(f"ipc://{runtime_dir}/controller")
        socket.send(dump([name, 1, call]))
        while not socket.poll(_LIVENESS_CHECK_MS):
            if not is_locked(runtime_dir) and not socket.poll(0):
                raise NotRunningError("The cluster has stopped. Start it with `mqhost up`.")
            if real_seconds() > deadline:
                raise NoReplyError(
                    f"The controller did not answer {name} within {timeout_seconds:g} s. "
                    "`mqhost status` shows whether it or a broker is paused."
                )
        _, failure, value = orjson.loads(socket.recv())
    return load_reply(call, failure, value)
