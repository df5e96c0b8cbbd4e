"""The freezer, against a collector that only notes what it is told."""

from types import SimpleNamespace

from mqhost import garbage


def test_a_large_heap_is_frozen_and_is_thawed_each_time_that_it_doubles(monkeypatch):
    told, freezer = [], garbage.SurvivorFreezer()
    collector = SimpleNamespace(freeze=lambda: told.append("freeze"), unfreeze=lambda: told.append("thaw"))
    monkeypatch.setattr(garbage, "gc", collector)

    def collect(blocks, generation=2):
        monkeypatch.setattr(garbage, "sys", SimpleNamespace(getallocatedblocks=lambda: blocks))
        told.clear()
        for phase in ("start", "stop"):
            freezer(phase, {"generation": generation})
        return told

    assert collect(200_000) == []
    assert collect(1_000_000, generation=1) == []
    assert collect(1_000_000) == ["freeze"]
    assert collect(5_000_000) == ["thaw"]
    assert collect(5_000_000) == ["freeze"], "all of it was in use"
    assert collect(9_000_000) == ["freeze"]
    assert collect(11_000_000) == ["thaw"]
