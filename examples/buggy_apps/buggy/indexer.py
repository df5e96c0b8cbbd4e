"""A job that copies new articles into a search index, and ends when it has caught up."""

from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

ARTICLES = TopicPartition("articles", 0)


def catch_up(bootstrap_servers, save):
    """`save(title, text)` replaces the index's entry, so it is safe to repeat."""
    consumer = KafkaConsumer(
        ARTICLES.topic,
        bootstrap_servers=bootstrap_servers,
        client_id="indexer",
        group_id="indexer",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
        heartbeat_interval_ms=100,
        fetch_max_wait_ms=50,
    )
    with closing(consumer):
        end = consumer.end_offsets([ARTICLES])[ARTICLES]
        while (consumer.committed(ARTICLES) or 0) < end:
            for article in consumer.poll(timeout_ms=1000).get(ARTICLES, []):
                save(article.key.decode(), article.value.decode())
            consumer.commit()
