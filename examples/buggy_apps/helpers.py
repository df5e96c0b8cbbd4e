"""What the tests share: running an app beside the test, waiting for it, and reading its results."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress

from confluent_kafka import Producer


@contextmanager
def in_thread(run):
    """Call `run(stopping)` in a thread. At the end, set that event and raise whatever the app raised."""
    stopping = threading.Event()
    with ThreadPoolExecutor() as pool:
        app = pool.submit(run, stopping)
        try:
            yield
        finally:
            stopping.set()
            app.result()


@asynccontextmanager
async def in_task(coroutine):
    app = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        app.cancel()
        with suppress(asyncio.CancelledError):
            await app


def until(condition, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The app did not get there in {timeout_seconds} s.")
        time.sleep(0.02)


def values(cluster, topic):
    return [record.value.decode() for record in cluster.records(topic)]


def has_committed(cluster, group):
    return any(each.committed_offset for each in cluster.wait_for_group(group).offsets)


def write_and_abort(cluster, topic, value):
    producer = Producer(cluster.client_config() | {"client.id": "till", "transactional.id": "till"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, value)
    producer.flush()
    producer.abort_transaction()
