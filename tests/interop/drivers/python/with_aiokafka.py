import asyncio
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from command_line import command, group, input_records, settings, show, stopping, target, topic

connection = {"bootstrap_servers": settings["bootstrap.servers"]}


async def produce():
    async with AIOKafkaProducer(enable_idempotence=True, compression_type="lz4", **connection) as producer:
        records, futures = input_records(), []
        while record := await asyncio.to_thread(next, records, None):
            futures.append(await producer.send(topic, key=record[0], value=record[1]))
        await asyncio.gather(*futures)


async def batches():
    commits = {"enable_auto_commit": not target, "auto_commit_interval_ms": 200}
    async with AIOKafkaConsumer(
        topic, group_id=group, auto_offset_reset="earliest", **commits, **connection
    ) as consumer:
        while not stopping.is_set():
            for partition, records in (await consumer.getmany(timeout_ms=100)).items():
                yield partition, records


async def consume():
    async for _, records in batches():
        for record in records:
            show(record.key, record.value)


async def copy():
    async with AIOKafkaProducer(transactional_id=group, **connection) as producer:
        async for partition, records in batches():
            for end_transaction in (producer.abort_transaction, producer.commit_transaction):
                await producer.begin_transaction()
                await asyncio.gather(*[await producer.send(target, each.value, each.key) for each in records])
                await producer.send_offsets_to_transaction({partition: records[-1].offset + 1}, group)
                await end_transaction()


@asynccontextmanager
async def admin_client():
    admin = AIOKafkaAdminClient(**connection)
    await admin.start()
    yield admin
    await admin.close()


async def create():
    async with admin_client() as admin:
        await admin.create_topics([NewTopic(topic, 2, 1, topic_configs={"retention.ms": "1000000"})])
        await admin.create_partitions({topic: NewPartitions(4)})
        await admin.alter_configs(
            [ConfigResource(ConfigResourceType.TOPIC, topic, {"retention.ms": "2000000"})]
        )


async def describe():
    async with admin_client() as admin:
        [description] = await admin.describe_topics([topic])
        print("partitions", len(description["partitions"]))
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, {"retention.ms": None})
        [response] = await admin.describe_configs([resource])
        [(*_, [(_, retention_ms, *_)])] = response.resources
        print("retention.ms", retention_ms)
        for name, *_ in await admin.list_consumer_groups():
            print("group", name)


async def delete():
    async with admin_client() as admin:
        await admin.delete_topics([topic])


asyncio.run(globals()[command]())
