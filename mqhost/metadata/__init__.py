"""The cluster's metadata: a tree of JSON nodes, and the typed image that each process keeps of it."""
