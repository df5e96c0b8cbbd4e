"""Kafka's wire formats: message layouts, their codec, record batches and error codes."""
