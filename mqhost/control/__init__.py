"""`mqhost control`: all that `Cluster` can do, over JSON-RPC 2.0, for tests in other languages."""
