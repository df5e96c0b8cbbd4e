"""The list of scenarios, and how one is run on one cluster."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tests.interop.judge import scenarios
from tests.interop.judge.session import BARRIER_TOPIC, Session, succeeded
from tools.wire import GROUP, TRANSACTION

AGES = {"oldest": 0, "newest": -1}


class Case(NamedTuple):
    script: Callable[[Session], None]
    age: str
    secured: bool

    @property
    def name(self):
        return f"{self.script.__module__.rpartition('.')[2]}.{self.script.__name__}:{self.age}"


_cases = []


def scenario(script=None, *, once=False, secured=False):
    """Run a script with every API at its oldest version, then its newest; or `once`, at the newest."""

    def register(script):
        _cases.extend(Case(script, age, secured) for age in (["newest"] if once else AGES))
        return script

    return register(script) if script else register


@cache
def all_cases():
    for module in pkgutil.iter_modules(scenarios.__path__):
        importlib.import_module(f"{scenarios.__name__}.{module.name}")
    return _cases


def warm_up(stage, versions):
    """Have Kafka make what it makes on first use: its internal topics, and each broker's producer ids."""
    session = Session(stage, versions, -1)
    barrier = {"name": BARRIER_TOPIC, "num_partitions": 1, "replication_factor": 1}
    session.receive(session.send("CreateTopics", topics=[barrier]))
    for key in "abcdef":  # One for each partition.
        to = session.coordinator(key, GROUP)
        session.arrange("OffsetFetch", succeeded, to=to, groups=[{"group_id": key}])
        to = session.coordinator(key, TRANSACTION)
        session.arrange("InitProducerId", succeeded, to=to, transactional_id=None)
    session.close()


def run(case, stage, versions):
    """The transcript of a case. A script that breaks on Kafka is wrong; on mqhost that is a difference."""
    session = Session(stage, versions, AGES[case.age])
    try:
        case.script(session)
    except Exception as error:
        if stage.is_kafka:
            raise
        session.note("the script broke", repr(error))
    finally:
        session.close()
    return session.transcript
