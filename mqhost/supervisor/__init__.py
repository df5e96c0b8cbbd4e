"""mqhost's own machinery above Kafka: it starts processes, breaks them on request, and watches them."""
