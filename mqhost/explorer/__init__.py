"""The explorer: one happy-path test, run again for each moment at which Kafka could misbehave.

In reading order:

    points       how such a moment is named: "the write that holds record 3 of 'orders'"
    trace        what the brokers saw in one run, counted by data
    director     one run: it answers the brokers' gate, and sets off the disturbance at its point
    kinds/       the disturbances, a class each
    plan         which points to try, and in what order
    exploration  all the runs of one test: recording, trying, confirming and merging
    report       the story of each failure

`command` and `pytest_runs` run the test itself, and `pytest_limits` ends one that hangs. `connections` and
`python_clients` tell the app's clients from the test's own.
"""
