import random

from mqhost.client.export_journal import Copy, entry, replay, runs_of
from mqhost.client.records import Record

COPY = Copy("source-id", "target-id", "orders", 0)


def test_the_journal_maps_offsets_through_any_gaps_and_interruptions():
    for seed in range(200):
        generator = random.Random(seed)
        source = sorted(generator.sample(range(60), generator.randrange(1, 50)))
        entries, written = [], 0
        while written < len(source):
            planned = source[written : written + generator.randrange(1, 9)]
            entries.append(entry(COPY, written, runs_of(planned)))
            written += generator.randrange(len(planned) + 1)  # A run may die after any part of its plan.
        offsets = replay(Record("j", 0, 0, 0, None, each.value, []) for each in entries).offsets[COPY]

        assert [offsets.to_source(n) for n in range(len(source))] == source
        assert [offsets.to_target(n) for n in range(62)] == [sum(s < n for s in source) for n in range(62)]
        cut = generator.randrange(1, len(source) + 1)
        offsets.plan(cut)
        assert (offsets.target_end, offsets.source_end) == (cut, source[cut - 1] + 1)
