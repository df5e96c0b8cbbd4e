"""Admin, records and export on any Kafka cluster, over confluent-kafka.

Everything here takes a mapping of librdkafka settings and raises only MqhostError. `records`,
`record_files` and `positions` are plain data, and import no client.
"""
