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

# A wide net does no harm: a call that the app makes through such a file still has the app's file behind it.
_TEST_FILE = re.compile(r"(.*test.*|.*(helper|support|fixture|harness|util|common|tool|kit)s?)\.py")
_LIBRARIES = ("confluent_kafka", "kafka", "aiokafka", "contextlib", "mqhost")
_RUNNERS = (
    *("_pytest", "unittest", "pytest_asyncio", "anyio", "hypothesis", "freezegun", "time_machine"),
    *("asyncio", "threading", "concurrent"),
)
_CLASSES = {
    "confluent_kafka": ("Producer", "Consumer", "SerializingProducer", "DeserializingConsumer"),
    "kafka": ("KafkaProducer", "KafkaConsumer"),
    "aiokafka": ("AIOKafkaProducer", "AIOKafkaConsumer"),
}
_USES = (
    *("produce", "send", "send_and_wait", "subscribe", "assign", "consume", "getone", "getmany"),
    *("poll", "__next__", "__aiter__"),
)
# The setting that gives each record a batch of its own.
_UNBATCHED = {
    "Producer": {"batch.num.messages": 1},
    "SerializingProducer": {"batch.num.messages": 1},
    "KafkaProducer": {"batch_size": 1},
    "AIOKafkaProducer": {"max_batch_size": 1},
}
_MADE_BY_TESTS: dict[str, bool] = {}  # By client id: whether only a test's file has used it since.


def seems_the_tests(client_id: str) -> bool:
    return _MADE_BY_TESTS.get(client_id, False)


@contextmanager
def watching(test_file: str, is_unbatched: Callable[[], bool]) -> Iterator[None]:
    """Put subclasses in place of the clients' classes, in their libraries and in the tests' modules.

    While `is_unbatched`, the test's producers send records singly, so that something can come between two.
    """

    def is_tests(file: object) -> bool:
        return isinstance(file, str) and (
            file == test_file or bool(_TEST_FILE.fullmatch(os.path.basename(file)))
        )

    with pytest.MonkeyPatch.context() as patch:
        watched: dict[int, type] = {}
        for library, names in _CLASSES.items():
            for name in names if library in sys.modules else ():
                if isinstance(original := getattr(sys.modules[library], name, None), type):
                    watched[id(original)] = _subclass(
                        original, library == "confluent_kafka", is_tests, is_unbatched
                    )
                    patch.setattr(sys.modules[library], name, watched[id(original)])
        for module in list(sys.modules.values()):
            if is_tests(getattr(module, "__dict__", {}).get("__file__")):
                for name, value in list(vars(module).items()):
                    if id(value) in watched:
                        patch.setattr(module, name, watched[id(value)])
        yield


def _callers_files() -> list[str]:
    """Of the calls that led here, back to the test's runner or to the start of a thread or task."""
    files: list[str] = []
    frame: FrameType | None = sys._getframe()
    while frame and (package := frame.f_globals.get("__name__", "").partition(".")[0]) not in _RUNNERS:
        if package not in _LIBRARIES:
            files.append(frame.f_code.co_filename)
        frame = frame.f_back
    return files


def _subclass(
    original: Any, takes_a_dict: bool, is_tests: Callable[[object], bool], is_unbatched: Callable[[], bool]
) -> type:
    key = "client.id" if takes_a_dict else "client_id"

    def construct(self: Any, *arguments: Any, **settings: Any) -> None:
        if (files := _callers_files()) and all(map(is_tests, files)):
            target = settings
            if takes_a_dict and arguments and isinstance(arguments[0], dict):
                arguments = (target := dict(arguments[0]), *arguments[1:])
            elif takes_a_dict and isinstance(settings.get("conf"), dict):
                settings["conf"] = target = dict(settings["conf"])
            self._mqhost_id = target.setdefault(key, settings.get(key) or f"test-{len(_MADE_BY_TESTS) + 1}")
            _MADE_BY_TESTS[self._mqhost_id] = True
            target.update(_UNBATCHED.get(original.__name__, {}) if is_unbatched() else {})
        original.__init__(self, *arguments, **settings)

    def noting_use(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def use(self: Any, *arguments: Any, **options: Any) -> Any:
            client_id = vars(self).get("_mqhost_id", "")
            if seems_the_tests(client_id) and not all(map(is_tests, _callers_files())):
                _MADE_BY_TESTS[client_id] = False
            return method(self, *arguments, **options)

        return use

    methods = {name: noting_use(getattr(original, name)) for name in _USES if hasattr(original, name)}
    return type(original)(original.__name__, (original,), {"__init__": construct, **methods})  # type: ignore[no-any-return]
