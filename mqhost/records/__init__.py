"""Record batches, the unit in which Kafka sends, stores and copies records.

Read `batch` and `record` for the layout, then `validation` for what a leader does with a produced batch.
"""
