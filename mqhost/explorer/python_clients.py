"""Telling a Python test's own Kafka clients from its app's, by where they are made and used.

A test often feeds its app with a plain producer. If that producer's reply were lost, the input would double,
and a sound app would be blamed. On the wire both are 'rdkafka'. So a client that a test's file makes gets an
id of its own, unless it has one. It counts as the test's until other code reads or writes with it, as when
the test hands it to the app. Clients that the app makes are not touched.
"""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import pytest

_TEST_FILE = re.compile(r"(test.*|.*_tests?|conftest|.*helpers?|.*support|fixtures?|harness)\.py")
_LIBRARIES = ("confluent_kafka", "kafka", "aiokafka", "contextlib", __name__)
_CLASSES = {
    "confluent_kafka": ("Producer", "Consumer", "SerializingProducer", "DeserializingConsumer"),
    "kafka": ("KafkaProducer", "KafkaConsumer"),
    "aiokafka": ("AIOKafkaProducer", "AIOKafkaConsumer"),
}
_USES = (
    *("produce", "send", "send_and_wait", "subscribe", "assign", "consume", "getone", "getmany"),
    *("poll", "__next__", "__aiter__"),
)
_MADE_BY_TESTS: dict[str, bool] = {}  # By client id: whether only a test's file has used it since.


def seems_the_tests(client_id: str) -> bool:
    return _MADE_BY_TESTS.get(client_id, False)


@contextmanager
def watching(test_file: str) -> Iterator[None]:
    """Put subclasses in place of the clients' classes, in their libraries and in the tests' modules."""

    def is_tests(file: object) -> bool:
        return isinstance(file, str) and (
            file == test_file or bool(_TEST_FILE.fullmatch(os.path.basename(file)))
        )

    with pytest.MonkeyPatch.context() as patch:
        watched: dict[int, type] = {}
        for library, names in _CLASSES.items():
            for name in names if library in sys.modules else ():
                if isinstance(original := getattr(sys.modules[library], name, None), type):
                    watched[id(original)] = _subclass(original, library == "confluent_kafka", is_tests)
                    patch.setattr(sys.modules[library], name, watched[id(original)])
        for module in list(sys.modules.values()):
            if is_tests(getattr(module, "__dict__", {}).get("__file__")):
                for name, value in list(vars(module).items()):
                    if id(value) in watched:
                        patch.setattr(module, name, watched[id(value)])
        yield


def _callers_file() -> str | None:
    """None if no code of the user's made the call, as in a library's own thread or task."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] in ("asyncio", "threading", "concurrent"):
            return None
        if module not in _LIBRARIES and module.partition(".")[0] not in _LIBRARIES:
            return frame.f_code.co_filename
        frame = frame.f_back
    return None


def _subclass(original: Any, takes_a_dict: bool, is_tests: Callable[[object], bool]) -> type:
    key = "client.id" if takes_a_dict else "client_id"

    def construct(self: Any, *arguments: Any, **settings: Any) -> None:
        if is_tests(_callers_file()):
            target = settings
            if takes_a_dict and arguments and isinstance(arguments[0], dict):
                arguments = (target := dict(arguments[0]), *arguments[1:])
            elif takes_a_dict and isinstance(settings.get("conf"), dict):
                settings["conf"] = target = dict(settings["conf"])
            self._mqhost_id = target.setdefault(key, settings.get(key) or f"test-{len(_MADE_BY_TESTS) + 1}")
            _MADE_BY_TESTS[self._mqhost_id] = True
        original.__init__(self, *arguments, **settings)

    def noting_use(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def use(self: Any, *arguments: Any, **options: Any) -> Any:
            if (
                (client_id := vars(self).get("_mqhost_id"))
                and (file := _callers_file())
                and not is_tests(file)
            ):
                _MADE_BY_TESTS[client_id] = False
            return method(self, *arguments, **options)

        return use

    methods = {name: noting_use(getattr(original, name)) for name in _USES if hasattr(original, name)}
    return type(original)(original.__name__, (original,), {"__init__": construct, **methods})  # type: ignore[no-any-return]
