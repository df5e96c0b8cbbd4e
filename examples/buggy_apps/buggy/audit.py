"""An audit trail. Once `record` has returned, the action must be on file for good."""

from aiokafka import AIOKafkaProducer


async def record(bootstrap_servers, actions):
    async with AIOKafkaProducer(
        bootstrap_servers=bootstrap_servers,
        client_id="audit",
    ) as producer:
        for action in actions:
            await producer.send_and_wait("audit", action.encode())
