"""The production brokers and controller over a simulated clock, disk and network."""
