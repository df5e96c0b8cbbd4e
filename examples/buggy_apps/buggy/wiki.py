"""A wiki that publishes each revision of a page. Readers show the last one in the topic."""

from contextlib import closing

from kafka import KafkaProducer


def publish(bootstrap_servers, title, revisions):
    producer = KafkaProducer(
        bootstrap_servers=bootstrap_servers,
        client_id="wiki",
        acks="all",
        enable_idempotence=False,  # A revision that is stored twice does no harm.
    )
    with closing(producer):
        writes = [producer.send("pages", text.encode(), key=title.encode()) for text in revisions]
        for write in writes:
            write.get()
