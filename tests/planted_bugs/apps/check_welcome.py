"""The happy-path test of the FastStream app, for `pytest --mqhost-explore`."""

import asyncio

import pytest
import welcome


@pytest.mark.mqhost(topics=["signups", "mails"])
@pytest.mark.parametrize("form", ["buggy", "fixed"])
def test_each_user_is_welcomed(kafka_cluster, form):
    for user in ["u1", "u2", "u3"]:
        kafka_cluster.produce("signups", user)

    async def scenario():
        async with welcome.make_broker(kafka_cluster.bootstrap_servers, form) as broker:
            await broker.start()
            await kafka_cluster.aio.wait_until_consumed("welcome")

    asyncio.run(scenario())
    mails = {mail.value for mail in kafka_cluster.records("mails")}
    assert mails == {b"Welcome, u1", b"Welcome, u2", b"Welcome, u3"}
