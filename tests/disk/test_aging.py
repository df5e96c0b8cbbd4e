from mqhost.disk.retention import find_expired
from mqhost.metadata.time_jumps import UNKNOWN_END, TimeJump
from tests.support.logs import NOW, append, new_log, reopen

JUMP_MS = 5000


def jump(log, leader_epoch, end_offset):
    ends = {log.topic_id.hex(): [(leader_epoch, end_offset)] * (log.partition + 1)}
    log.aging.set_jumps([TimeJump(JUMP_MS, NOW, ends)], log.topic_id, log.partition)
    return log


def test_an_offset_that_a_later_leader_writes_again_is_not_aged():
    log = new_log(retention_ms=1000, segment_ms=1000)
    for value in (b"kept", b"lost"):
        append(log, value)
    jump(log, leader_epoch=0, end_offset=2)
    log.truncate_to(1)
    append(log, b"new", leader_epoch=1)
    for each in (log, jump(reopen(log), 0, 2)):
        each.set_high_watermark(2)
        assert [segment.base_offset for segment in each.segments] == [0, 1]
        assert find_expired(each, NOW + JUMP_MS) == (1, "retention.ms is 1000", NOW + JUMP_MS + 1001)


def test_timestamps_decide_if_the_leader_could_not_say_where_the_log_ended():
    log = new_log(retention_ms=1000, segment_ms=1000)
    append(log, b"old", at=NOW - 1)
    jump(log, 0, UNKNOWN_END)
    append(log, b"new", at=NOW + 1)
    log.set_high_watermark(2)
    assert find_expired(log, NOW + JUMP_MS).segment_count == 1
