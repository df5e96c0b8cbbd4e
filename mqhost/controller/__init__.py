"""Kafka's controller: which brokers are alive, which topics exist, and who leads each partition."""
