"""Apache Kafka is the judge: each scenario runs on it and on mqhost, and the two must say the same."""

from contextlib import ExitStack

import pytest

from mqhost.server.registry import served_apis
from tests.interop.judge.cases import all_cases, run, warm_up
from tests.interop.judge.stages import kafka_stage, mqhost_stage
from tests.interop.judge.transcript import differences
from tools.allowed_differences import ALLOWED, excuse

pytestmark = [pytest.mark.timeout(900)]

SERVED = {api.request.API_NAME: api.versions for api in served_apis().values()}
CASES = sorted(all_cases(), key=lambda case: case.secured)


class Court:
    """Runs each case once, whichever test asks first. One pair of clusters runs at a time."""

    def __init__(self):
        self.versions_asked = set()
        self.kafka_steps = {}
        self._differences = {}
        self._running = ExitStack()
        self._stages = []

    def differences(self, case):
        if case not in self._differences:
            kafka, mqhost = [run(case, stage, SERVED) for stage in self._stages_for(case)]
            assert kafka.steps, "the scenario asked nothing"
            self.versions_asked |= kafka.versions_asked & mqhost.versions_asked
            self.kafka_steps[case] = kafka.steps
            self._differences[case] = list(differences(kafka.steps, mqhost.steps))
        return self._differences[case]

    def close(self):
        self._stages = []
        self._running.close()

    def _stages_for(self, case):
        if not self._stages or self._stages[0].is_secured != case.secured:
            self.close()
            stages = [
                self._running.enter_context(start(case.secured)) for start in (kafka_stage, mqhost_stage)
            ]
            for stage in stages:
                warm_up(stage, SERVED)
            self._stages = stages
        return self._stages


@pytest.fixture(scope="module")
def court():
    court = Court()
    yield court
    court.close()


def unexcused(case, found):
    return [difference for difference in found if not excuse(case.name, difference)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_mqhost_answers_as_kafka_does(court, case):
    if wrong := unexcused(case, court.differences(case)):
        pytest.fail("\n".join(map(str, wrong[:40])), pytrace=False)


@pytest.mark.parametrize(
    ("setting", "value", "scenario", "field"),
    [
        ("transaction.max.timeout.ms", 900_001, "timeouts_out_of_bounds", "error_code"),
        (
            "transaction.partition.verification.enable",
            "false",
            "a_write_that_arrives_after_the_end",
            "offset",
        ),
        ("log.message.timestamp.type", "LogAppendTime", "an_abort", "timestamp"),
        ("compression.type", "gzip", "an_abort", "attributes"),
        ("log.roll.hours", 167, "all_of_a_topics_settings", "value"),
    ],
)
def test_a_broker_that_is_a_little_wrong_is_caught(court, setting, value, scenario, field):
    [case] = [case for case in CASES if case.name.endswith(f".{scenario}:oldest")]
    court.differences(case)
    with mqhost_stage(case.secured, {setting: value}) as stage:
        found = differences(court.kafka_steps[case], run(case, stage, SERVED).steps)
    assert field in {difference.path.rpartition("/")[2] for difference in unexcused(case, found)}


def test_every_served_api_is_compared_at_its_oldest_and_newest_version(court):
    for case in CASES:
        court.differences(case)
    ends = {(api, versions[end]) for api, versions in SERVED.items() for end in (0, -1)}
    assert ends - court.versions_asked == set()
    assert len({case.script for case in CASES}) >= 150


def test_every_allowed_difference_still_occurs(court):
    used = {excuse(case.name, difference) for case in CASES for difference in court.differences(case)}
    assert [allowed.what for allowed in ALLOWED if allowed not in used] == []
