"""Requests in orders that nobody chose. A seed gives both clusters the same walk."""

import random
from functools import partial

from tests.interop.judge.cases import scenario
from tests.interop.judge.members import Consumer
from tests.interop.judge.steps import (
    LATEST,
    READ_COMMITTED,
    Producer,
    commit,
    delete_group,
    delete_offsets,
    describe_producers,
    fetch,
    fetch_offsets,
    list_offsets,
    offsets,
)

SEEDS = range(3)
STEPS = 40


def walk(seed, moves):
    chance = random.Random(seed)
    for _ in range(STEPS):
        chance.choice(moves(chance))()


def two_producers_with_one_id(s, seed):
    topic, group = s.topic(replicas=[[1], [1]]), s.name("group")
    producers = [Producer(s).init(), Producer(s).init()]

    def moves(chance):
        producer = max(producers, key=lambda each: each.epoch)
        if chance.random() < 0.25:
            producer = chance.choice(producers)
        write = partial(producer.write, topic, partition=chance.randrange(2))
        return [
            *[write] * 3,
            partial(producer.commit_offsets, group, offsets(topic, chance.randrange(100))),
            partial(producer.end, True),
            partial(producer.end, False),
            partial(producer.end, chance.random() < 0.5, producer_epoch=max(0, producer.epoch - 1)),
            producer.init,
            partial(producer.init, producer_id=producer.id, producer_epoch=producer.epoch),
            partial(producer.describe, blur=("partitions",)),  # The group's goes by its random name.
            partial(describe_producers, s, topic),
            partial(list_offsets, s, topic, LATEST, isolation_level=READ_COMMITTED),
            partial(fetch_offsets, s, group, topic, require_stable=True, version=7),
        ]

    walk(seed, moves)
    fetch(s, topic, isolation_level=READ_COMMITTED)


def members_that_come_and_go(s, seed):
    """Each has topics of its own, so no assignor has a choice to make."""
    members = [Consumer(s, "a"), Consumer(s, "b", instance="one"), Consumer(s, "c", instance="one")]
    topics = {name: [s.topic(f"{name}-{number}") for number in range(2)] for name in (None, "one")}
    group = members[0].group

    def moves(chance):
        member = chance.choice(members)
        own = topics[member.instance]
        topic, some = chance.choice(own), chance.sample(own, chance.randrange(1, 3))
        position, earlier = offsets(topic, chance.randrange(100)), max(1, member.epoch - 1)
        return [
            *[partial(member.join, *some), member.acknowledge] * 2,
            member.heartbeat,
            partial(member.heartbeat, subscribed_topic_names=[each.name for each in some]),
            partial(member.acknowledge, member_epoch=earlier),
            partial(member.heartbeat, member_epoch=chance.choice([-1, -2])),
            partial(member.commit, position, version=9),
            partial(member.commit, position, version=9, generation_id_or_member_epoch=earlier),
            partial(commit, s, group, position),
            partial(fetch_offsets, s, group, None, version=9),
            partial(delete_offsets, s, group, topic),
            partial(delete_group, s, group),
            member.describe,
        ]

    walk(seed, moves)


for script in (two_producers_with_one_id, members_that_come_and_go):
    for seed in SEEDS:
        seeded = partial(script, seed=seed)
        seeded.__module__, seeded.__name__ = __name__, f"{script.__name__}_{seed}"
        scenario(seeded, secured=True)  # One broker is enough, and quicker.
