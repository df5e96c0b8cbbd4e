def test_records_go_and_the_topic_goes_on_from_its_end(cluster, mqhost, topic):
    cluster.create_topic(topic, 1, config={"cleanup.policy": "compact"})
    cluster.produce(topic, "old", key="a")
    mqhost("clear-records")
    cluster.produce(topic, "new", key="b")
    assert [(record.offset, record.value) for record in cluster.records(topic)] == [(1, b"new")]
