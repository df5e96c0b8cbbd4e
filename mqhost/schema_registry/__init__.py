"""A Schema Registry that stands in for Confluent's."""
