"""Naming points, and choosing them from recorded runs. No process is started."""

import random
import shlex
from pathlib import Path

import pytest

from mqhost.bus.messages.gate import Entry, Summary
from mqhost.errors import ConfigError
from mqhost.explorer.kinds import KINDS, parse_kinds
from mqhost.explorer.plan import make_plan
from mqhost.explorer.points import Point, Subject, format_points, parse_points
from mqhost.explorer.trace import Step, Trace
from mqhost.records.batch import build_batch, checksum, iter_batches, iter_records
from mqhost.server.gate.step import records_before


class Script:
    """A run, as the gate would have seen it."""

    def __init__(self):
        self.trace = Trace()

    def add(self, api, owner, **facts):
        summary = Summary(api, 1, owner, 0, "", False, **facts)
        self.trace.add(Step(summary, len(self.trace.steps), owner))
        return self

    def write(self, topic, *batches, owner="app", **facts):
        for index, count in enumerate(batches):
            entry = Entry(topic, index % 3, count=count, in_sync_replicas=3)
            self.add("Produce", owner, entries=[entry], **facts)
        return self

    def read(self, topic, count, owner="app", **facts):
        return self.add("Fetch", owner, is_reply=True, entries=[Entry(topic, 0, spans=[(0, count)])], **facts)


def points(first, second=None, kinds=(), by_flow=False):
    plan = make_plan([first.trace], [(second or first).trace], kinds, by_flow=by_flow)
    return [format_points(each.points) for each in plan.candidates]


def test_any_name_makes_a_point_that_needs_no_quoting_and_reads_back():
    chance = random.Random(1)
    for _ in range(300):
        name = "".join(chance.choices("a.-_ :=@+/,%~'\"$é\n1", k=chance.randint(1, 8)))
        subject = Subject(name, chance.randint(0, 2))
        point = Point(chance.choice(list(KINDS)), subject, chance.randint(0, 99), chance.randint(1, 3), True)
        text = format_points((point, point._replace(counts_any_client=False)))
        assert shlex.quote(text) == text
        assert parse_points(text) == (point, point._replace(counts_any_client=False))


@pytest.mark.parametrize(
    "text", ["", "lost-reply", "lost-reply@:1", "lost-reply@a:x", "lost-reply@a:1/0", None]
)
def test_what_is_not_a_point_is_refused(text):
    with pytest.raises(ConfigError, match="is not a point"):
        parse_points(text)


def test_a_misspelt_kind_is_refused_with_the_nearest():
    with pytest.raises(ConfigError, match="lost-reply"):
        parse_kinds(["evict,lost-replay"])


def test_points_depend_on_neither_batches_nor_volume():
    expected = ["lost-reply@orders:1", "lost-reply@orders:5", "lost-reply@orders:9"]
    batched, single = Script().write("orders", 9), Script().write("orders", *[1] * 9)
    assert points(batched, single, ["lost-reply"]) == points(single, batched, ["lost-reply"]) == expected
    assert len(points(Script().write("orders", *[30] * 30))) == len(points(batched))


def test_only_what_both_runs_did_is_a_point():
    first, second = Script().write("orders", 5).write("audit", 1), Script().write("orders", 1)
    second.write("audit", 1, owner="test")
    assert points(first, second, ["lost-reply"]) == ["lost-reply@orders:1"]


def test_a_random_name_is_called_by_its_start_and_order():
    first = Script().write("in-17a", 1).write("out-3f", 1).write("out-9c", 1)
    second = Script().write("in-17b", 1).write("out-3e", 1).write("out-aa", 1)
    found = points(first, second, ["lost-reply"])
    assert found == ["lost-reply@in-=1:1", "lost-reply@out-=1:1", "lost-reply@out-=2:1"]
    assert parse_points(found[2])[0].subject.among(["out-x", "in-y", "out-z"]) == "out-z"


def test_every_kind_has_its_first_point_before_any_has_its_second():
    kinds = [point.partition("@")[0] for point in points(Script().write("orders", 9, acks=1))]
    assert kinds == ["lost-reply", "refused-batch", "leader-dies"] * 3


def test_the_ends_of_a_flow_are_taken_for_the_tests_own():
    run = Script().write("input", 2).read("input", 2).write("output", 2).read("output", 2)
    found = points(run, kinds=["lost-reply", "small-fetches"], by_flow=True)
    assert found == ["lost-reply@output:1", "small-fetches@input:1", "lost-reply@output:2"]


def test_a_reader_of_the_output_is_the_tests_even_if_the_app_is_still_writing():
    run = Script().write("input", 2, owner="test").read("input", 2).write("output", 1).read("output", 2)
    assert points(run.write("output", 1), kinds=["small-fetches"], by_flow=True) == ["small-fetches@input:1"]


def test_if_all_clients_seem_the_tests_they_are_explored_all_the_same():
    assert points(Script().write("orders", 1, owner="test?"), kinds=["lost-reply"]) == [
        "lost-reply@orders:1,any"
    ]
    assert points(Script().write("orders", 1, owner="test")) == []


@pytest.mark.parametrize(
    ("written", "read", "kind"),
    [
        ({}, {}, "offset-gap"),
        ({}, {"reads_committed": True}, "aborted-record"),
        ({"transactional_id": "till"}, {}, "aborted-record"),
    ],
)
def test_an_aborted_record_is_shown_only_to_a_reader_that_should_skip_it(written, read, kind):
    run = Script().write("sales", 1, owner="test", **written).read("sales", 1, **read)
    assert points(run) == [f"{kind}@sales:1", "trailing-gap@sales:1"]


@pytest.mark.parametrize("codec", range(5))
def test_a_fetch_can_end_inside_a_batch(codec):
    batch = build_batch([(None, b"%d" % number) for number in range(5)], 1000, codec=codec)
    assert records_before(bytes(batch), 0) == b""
    assert records_before(bytes(batch), 5) == batch
    ((header, shorter),) = iter_batches(records_before(bytes(batch), 2))
    assert (header.last_offset, header.crc) == (1, checksum(shorter))
    assert [record.value for record in iter_records(shorter)] == [b"0", b"1"]


def test_the_manual_lists_every_kind():
    manual = (Path(__file__).parents[2] / "docs/explorer.md").read_text()
    assert [name for name in KINDS if f"| `{name}` |" not in manual] == []
