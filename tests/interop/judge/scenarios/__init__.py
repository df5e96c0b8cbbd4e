"""Scenarios, by family of APIs. A scenario only asks: whatever Kafka answers is the expected value."""
