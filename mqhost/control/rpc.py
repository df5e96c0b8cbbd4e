"""JSON-RPC 2.0 with one message on each line.

Each call has a thread. Calls start in the order of their arrival, and each lets the one before it finish, so
that lines piped in from a file act as a script. But a wait holds up nobody, and no call does for more than a
second: the call that a stuck one needs, such as `broker.start`, may be the next in line.
"""

import json
import queue
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NoReturn, Protocol

from mqhost.errors import ConfigError, MqhostError, NotRunningError, WaitTimeoutError
from mqhost.real_time import real_seconds

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
MAX_LINE_BYTES = 256 * 1024 * 1024
MAX_CALLS_AT_ONCE = 1000
_HEAD_START_SECONDS = 1.0
_CODES = {ConfigError: INVALID_PARAMS, NotRunningError: -32001, WaitTimeoutError: -32002, MqhostError: -32000}

Reply = dict[str, Any]


class UnknownMethodError(MqhostError):
    pass


class Methods(Protocol):
    def call(self, name: str, parameters: dict[str, Any]) -> object: ...

    def is_wait(self, name: str) -> bool: ...


class Server:
    def __init__(self, methods: Methods, requests: BinaryIO, replies: BinaryIO) -> None:
        self._methods = methods
        self._requests = requests
        self._replies = replies
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._changed = threading.Condition()
        self._running = 0
        self._ahead: dict[object, float] = {}  # When each running call that is no wait started, oldest first.
        self.input_ended = threading.Event()
        self.all_answered = threading.Event()
        self.last_progress_seconds = real_seconds()

    def start(self) -> None:
        for work in (self._read, self._dispatch):
            threading.Thread(target=work, daemon=True).start()

    def _read(self) -> None:
        """Apart from dispatching, so that the end of the input is seen while calls still queue."""
        with suppress(OSError):
            for line in self._bounded_lines():
                self._lines.put(line)
        self._lines.put(None)
        self.last_progress_seconds = real_seconds()
        self.input_ended.set()

    def _bounded_lines(self) -> Iterator[bytes]:
        while line := self._requests.readline(MAX_LINE_BYTES):
            if len(line) < MAX_LINE_BYTES or line.endswith(b"\n"):
                yield line
                continue
            self._send(_error(None, INVALID_REQUEST, f"A line may have up to {MAX_LINE_BYTES:,} bytes."))
            while line and not line.endswith(b"\n"):
                line = self._requests.readline(1 << 20)

    def _dispatch(self) -> None:
        while (line := self._lines.get()) is not None:
            if line.strip():
                self._take(line)
        with self._changed:
            self._changed.wait_for(lambda: self._running == 0)
        self.all_answered.set()

    def _take(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode("utf-8-sig"), parse_constant=_not_json)
        except (ValueError, RecursionError) as error:
            return self._send(_error(None, PARSE_ERROR, f"This line is not JSON in UTF-8: {error}."))
        if not isinstance(message, list) or not message:
            return self._begin(message, self._send)
        replies: list[Reply | None] = []

        def collect(reply: Reply | None) -> None:
            with self._changed:
                replies.append(reply)
                is_last = len(replies) == len(message)
            if is_last:
                self._send([each for each in replies if each])

        for request in message:
            self._begin(request, collect)

    def _begin(self, request: Any, deliver: Callable[[Reply | None], None]) -> None:
        if problem := _problem_with(request):
            has_id = isinstance(request, dict) and _is_id(request.get("id"))
            return deliver(_error(request.get("id") if has_id else None, INVALID_REQUEST, problem))
        ticket = object()

        def run() -> None:
            try:
                reply = self._answer(request)
                deliver(reply if "id" in request else None)
            finally:
                with self._changed:
                    self._running -= 1
                    self._ahead.pop(ticket, None)
                    self.last_progress_seconds = real_seconds()
                    self._changed.notify_all()

        with self._changed:
            self._changed.wait_for(lambda: self._running < MAX_CALLS_AT_ONCE)
            if self._ahead:
                left_seconds = next(iter(self._ahead.values())) + _HEAD_START_SECONDS - real_seconds()
                self._changed.wait_for(lambda: not self._ahead, max(0, left_seconds))
            self._running += 1
            if not self._methods.is_wait(request["method"]):
                self._ahead[ticket] = real_seconds()
        threading.Thread(target=run, daemon=True).start()

    def _answer(self, request: dict[str, Any]) -> Reply:
        request_id, parameters = request.get("id"), request.get("params") or {}
        try:
            if isinstance(parameters, list):
                raise ConfigError('Give parameters by name, as in "params": {"topic": "orders"}.')
            result = self._methods.call(request["method"], parameters)
            return {"jsonrpc": "2.0", "id": request_id, "result": result}
        except UnknownMethodError as error:
            return _error(request_id, METHOD_NOT_FOUND, str(error))
        except MqhostError as error:
            kind = next(each for each in _CODES if isinstance(error, each))
            return _error(request_id, _CODES[kind], str(error), kind.__name__)
        except Exception as error:
            traceback.print_exc()
            return _error(request_id, INTERNAL_ERROR, f"mqhost failed with {type(error).__name__}: {error}")

    def _send(self, message: Reply | list[Reply] | None) -> None:
        if message:
            # ASCII only, so no reader takes U+2028 or the like for the end of a line.
            line = json.dumps(message, separators=(",", ":")).encode() + b"\n"
            with self._writing, suppress(OSError):  # Nobody reads any more, and the process is about to end.
                self._replies.write(line)
                self._replies.flush()


def _error(request_id: object, code: int, message: str, kind: str = "MqhostError") -> Reply:
    error = {"code": code, "message": message, "data": {"kind": kind}}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def _problem_with(request: Any) -> str | None:
    if not isinstance(request, dict) or not isinstance(request.get("method"), str):
        return 'Write a request as {"jsonrpc": "2.0", "id": 1, "method": "status"}.'
    if request.get("jsonrpc") != "2.0":
        return 'A request needs "jsonrpc": "2.0".'
    if not _is_id(request.get("id")):
        return 'An "id" is text, a number or null.'
    # The specification has no null here, but many libraries write a missing value so.
    if not isinstance(request.get("params"), dict | list | None):
        return '"params" is an object, with the parameters by name.'
    return None


def _is_id(value: object) -> bool:
    return type(value) in (str, int, type(None)) or (type(value) is float and abs(value) != float("inf"))


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"JSON has no {word}")
