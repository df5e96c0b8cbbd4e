"""The Kafka protocol server: connections, the dispatcher, and a handler for each API."""
