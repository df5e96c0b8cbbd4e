"""The control bus: typed messages between processes, as JSON over ZeroMQ."""
