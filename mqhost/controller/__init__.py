"""The controller: it owns the metadata, decides every change to it, and supervises the brokers."""
