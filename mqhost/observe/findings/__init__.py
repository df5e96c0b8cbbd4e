"""Likely mistakes in how clients use a cluster, each with its evidence and its fix.

A rule is a function that is named after its finding. Each module here holds the rules on one subject,
and the evidence that those rules need from brokers. To add a finding:

1. Write the rule in its subject's module, and list it in that module's `RULES`.
2. If the snapshot does not tell enough, add a field to that module's evidence class, and fill it in
   `server/monitoring/evidence.py`. It reaches the rule with no further wiring.

A false alarm costs trust, so every rule is written to stay silent on what healthy clients do:
committing every five seconds, scaling out, looking up end offsets, batching into one partition.
"""
