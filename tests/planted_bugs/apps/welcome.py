"""A FastStream app that welcomes each new user at least once."""

from faststream import AckPolicy
from faststream.kafka import KafkaBroker


def make_broker(bootstrap_servers, form):
    # By default FastStream leaves aiokafka at acks=1.
    settings = {} if form == "buggy" else {"enable_idempotence": True}
    broker = KafkaBroker(bootstrap_servers.split(","), **settings)

    @broker.subscriber(
        "signups",
        group_id="welcome",
        auto_offset_reset="earliest",
        ack_policy=AckPolicy.NACK_ON_ERROR,
        heartbeat_interval_ms=200,
    )
    async def welcome(user: str):
        await broker.publish(f"Welcome, {user}", "mails")

    return broker
