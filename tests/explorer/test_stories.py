"""What a disturbance makes of the steps that follow it. No process is started."""

import pytest

from mqhost.bus.messages.gate import Entry, Summary
from mqhost.explorer.kinds import KINDS
from mqhost.explorer.points import parse_points
from mqhost.explorer.stage import Stage
from mqhost.explorer.trace import Step, Trace


def step(seconds, api, partition=0, port=1, **facts):
    entries = [Entry("jobs", partition, offset=1, count=1, spans=[(0, 1)])]
    return Step(
        Summary(api, 1, "worker", port, "", False, group="workers", entries=entries, **facts), seconds
    )


def struck(kind, first, *later):
    (point,) = parse_points(f"{kind}@workers:1")
    disturbance = KINDS[kind](point)
    disturbance.stage, disturbance.struck = Stage(None), first
    disturbance.stage.ended_seconds = 60
    for each in first, *later:
        disturbance.stage.trace.add(each)
    return disturbance


@pytest.mark.parametrize(
    ("api", "port", "is_answered"),
    [("ShareAcknowledge", 1, True), ("ShareFetch", 1, True), ("ShareAcknowledge", 2, False)],
)
def test_a_killed_app_waits_only_for_the_reply_to_its_acknowledgement(api, port, is_answered):
    reply = step(1, api, port=port, is_reply=True)
    assert struck("kill-after-commit", step(0, "ShareAcknowledge"), reply).is_answered() == is_answered


def test_a_lost_acknowledgement_costs_the_time_until_its_own_partition_is_delivered():
    other, own = step(0.1, "ShareFetch", partition=1, is_reply=True), step(3, "ShareFetch", is_reply=True)
    assert struck("lost-acknowledgement", step(0, "ShareAcknowledge"), other, own).cost_seconds() == 3


@pytest.mark.parametrize("goes_on", [False, True])
def test_an_app_that_a_refused_commit_ends_is_told_so_though_its_library_joined_again(goes_on):
    story = struck(
        "lost-commit",
        step(0, "OffsetCommit"),
        step(1, "OffsetCommit", is_reply=True, error="UNKNOWN_MEMBER_ID"),
        step(2, "SyncGroup", is_reply=True, is_assignment=True),
        *[step(3, "OffsetCommit", is_reply=True)] * goes_on,
        step(4, "LeaveGroup", is_reply=True, is_leaving=True),
    ).story(None)
    assert story.seen[1] == (
        "It joined the group again." if goes_on else "It left the group, and committed nothing more."
    )
    assert ("catch the error" in story.advice) != goes_on


def test_records_that_its_library_fetched_again_do_not_hide_that_the_app_ended():
    clean = Trace()
    for is_reply in False, True:
        clean.add(step(0, "Produce", is_reply=is_reply))
    disturbance = struck(
        "lost-commit",
        step(1, "OffsetCommit"),
        step(2, "OffsetCommit", is_reply=True, error="UNKNOWN_MEMBER_ID"),
        step(3, "SyncGroup", is_reply=True, is_assignment=True),
        step(4, "Fetch", is_reply=True),
        step(5, "LeaveGroup", is_reply=True, is_leaving=True),
    )
    disturbance.stage.trace.steps.insert(0, step(0, "Fetch", is_reply=True))
    assert "safe to repeat" in disturbance.story(None).advice
    assert "catch the error" in disturbance.story(clean).advice
