"""Telling a Python test's own Kafka clients from its app's, by where they are made and used.

A test often feeds its app with a plain producer. If that producer's reply were lost, the input would double,
and a sound app would be blamed. On the wire both are 'rdkafka'. So a client that test code makes gets an id
of its own, unless it has one. It counts as the test's until other code reads or writes with it, as when the
test hands it to the app. The settings of clients that the app makes are not touched.
"""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import pytest

from mqhost.client.records import NewRecord, Record
from mqhost.cluster import kept_producer
from mqhost.cluster.handle import Cluster
from mqhost.cluster.session import Session

# A wide net does no harm: a call that the app makes through such a file still has the app's file behind it.
_TEST_FILE = re.compile(
    r"((.*_|conf)?test.*|(.*_)?(helper|support|fixture|harness|util|common|tool|kit)s?)\.py"
)
_LIBRARIES = ("confluent_kafka", "kafka", "aiokafka", "contextlib", "mqhost")
_RUNNERS = (
    *("_pytest", "unittest", "pytest_asyncio", "anyio", "hypothesis", "freezegun", "time_machine"),
    *("asyncio", "threading", "concurrent"),
)
# By library: each class, with the setting that would give each of its records a batch of its own.
_CLASSES: dict[str, dict[str, dict[str, int]]] = {
    "confluent_kafka": {
        "Producer": {"batch.num.messages": 1},
        "SerializingProducer": {"batch.num.messages": 1},
        "Consumer": {},
        "DeserializingConsumer": {},
        "ShareConsumer": {},
        "DeserializingShareConsumer": {},
    },
    "kafka": {"KafkaProducer": {"batch_size": 1}, "KafkaConsumer": {}},
    "aiokafka": {"AIOKafkaProducer": {"max_batch_size": 1}, "AIOKafkaConsumer": {}},
}
_USES = (
    *("produce", "send", "send_and_wait"),
    *("subscribe", "assign", "poll", "consume", "getone", "getmany", "__next__", "__aiter__"),
)
_MADE_BY_TESTS: dict[str, bool] = {}  # By client id: whether only test code has used it since.


def seems_the_tests(client_id: str) -> bool:
    return _MADE_BY_TESTS.get(client_id, False)


@contextmanager
def watching(*, unbatched: bool) -> Iterator[None]:
    """Put subclasses in place of the clients' classes, in their libraries and wherever those were imported.

    With `unbatched`, the test's producers send records singly, so that something can come between two.
    """
    with pytest.MonkeyPatch.context() as patch:
        if unbatched:
            patch.setattr(kept_producer, "write", _write_in_parts)
        watched: dict[int, type] = {}
        for library in _CLASSES.keys() & sys.modules.keys():
            for name, settings in _CLASSES[library].items():
                if isinstance(original := getattr(sys.modules[library], name, None), type):
                    key = "client.id" if library == "confluent_kafka" else "client_id"
                    watched[id(original)] = _subclass(original, key, settings if unbatched else {})
                    patch.setattr(sys.modules[library], name, watched[id(original)])
        for name, module in list(sys.modules.items()):
            package, contents = name.partition(".")[0], getattr(module, "__dict__", {})
            if package not in _LIBRARIES and package not in sys.stdlib_module_names:
                for variable, value in list(contents.items()):
                    if id(value) in watched:
                        patch.setitem(contents, variable, watched[id(value)])
        yield


def _write_in_parts(
    session: Session, topic: str, records: Sequence[NewRecord], write: Any = kept_producer.write
) -> list[Record]:
    """For `produce_many`, which waits for each batch: only the middle record and the last begin a new one."""
    middle = (len(records) - 1) // 2
    parts = records[:middle], records[middle:-1], records[-1:]
    return [record for part in parts for record in write(session, topic, part)]


def _callers() -> Iterator[FrameType]:
    """The calls that led here, back to the test's runner or to the start of a thread or task."""
    frame: FrameType | None = sys._getframe()
    while frame and (package := frame.f_globals.get("__name__", "").partition(".")[0]) not in _RUNNERS:
        if package not in _LIBRARIES:
            yield frame
        frame = frame.f_back


def _is_test_code(frame: FrameType) -> bool:
    """An app is given an address. Only a test knows of pytest, or has the cluster itself."""
    return (
        bool(_TEST_FILE.fullmatch(os.path.basename(frame.f_code.co_filename)))
        or not frame.f_globals.keys().isdisjoint(("pytest", "@pytest_ar", "mqhost"))
        or any(type(value) is Cluster for value in frame.f_locals.values())
    )


def _subclass(original: Any, id_key: str, extra_settings: dict[str, int]) -> type:
    def construct(self: Any, *arguments: Any, **keywords: Any) -> None:
        if (callers := list(_callers())) and all(map(_is_test_code, callers)):
            settings = keywords
            if arguments and isinstance(arguments[0], dict):
                arguments = (settings := dict(arguments[0]), *arguments[1:])
            elif isinstance(keywords.get("conf"), dict):
                keywords["conf"] = settings = dict(keywords["conf"])
            given = keywords.get(id_key) or settings.get(id_key)
            self._mqhost_id = settings[id_key] = given or f"test-client-{len(_MADE_BY_TESTS) + 1}"
            _MADE_BY_TESTS[self._mqhost_id] = True
            settings.update(extra_settings)
        original.__init__(self, *arguments, **keywords)
        parts = [each for each in (*arguments, keywords.get("conf"), keywords) if isinstance(each, dict)]
        self._mqhost_needs_closing = any(each.get("group.protocol") == "consumer" for each in parts)

    def close_if_dropped(self: Any) -> None:
        """An app that a disturbance ends may drop its consumer unclosed. With the new group protocol,
        confluent-kafka's destructor can then freeze the interpreter, and no time limit could end the run.
        """
        if vars(self).get("_mqhost_needs_closing"):
            with suppress(Exception):  # It was closed.
                original.close(self)

    def noting_use(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def use(self: Any, *arguments: Any, **keywords: Any) -> Any:
            client_id = vars(self).get("_mqhost_id", "")
            if seems_the_tests(client_id) and not all(map(_is_test_code, _callers())):
                _MADE_BY_TESTS[client_id] = False
            return method(self, *arguments, **keywords)

        return use

    methods = {name: noting_use(getattr(original, name)) for name in _USES if hasattr(original, name)}
    if id_key == "client.id" and hasattr(original, "subscribe"):
        methods["__del__"] = close_if_dropped
    subclass: type = type(original)(original.__name__, (original,), {"__init__": construct, **methods})
    return subclass
