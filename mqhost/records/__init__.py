"""Record batches: their layout, compression and checks."""
