from mqhost.groups.disturbances import evict_if_settled
from tests.support.group_desk import GROUP, Consumer, Desk, settle


def evict(desk, member):
    return desk.run(lambda machine: evict_if_settled(machine.group(GROUP), [member.id], "chaos chose it"))


def test_chaos_spares_a_member_between_its_assignment_and_its_offset_fetch():
    desk = Desk()
    member = Consumer(desk, "a")
    member.join()
    settle(member)
    assert member.owned and evict(desk, member) == []
    desk.run(lambda machine: machine.group(GROUP).check_fetch(member.id, member.epoch))
    assert evict(desk, member) == ["a"]


def test_a_member_that_never_asks_for_offsets_is_spared_only_for_a_while():
    desk = Desk()
    member = Consumer(desk, "a")
    member.join()
    settle(member)
    desk.advance(5000)
    assert evict(desk, member) == ["a"]
