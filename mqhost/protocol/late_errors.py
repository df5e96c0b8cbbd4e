"""The errors with which a request can end although it was carried out.

Most errors mean that nothing happened: a write that gets NOT_ENOUGH_REPLICAS is not in the log. A few come
from the wait that follows the work. The leader appends a batch at offset 40 and waits for its followers. If
the wait times out, or the broker stops leading, the producer gets an error, and offset 40 may well survive.
A coordinator is the leader of a partition too, and reports the same mishaps under names of its own.

REQUEST_TIMED_OUT is also listed for acks=1, commits, acknowledgements and transactions. There it is not the
broker that gives up, but the client, which then reports this error to the app.
"""

_ADMIN = (
    "AlterClientQuotas",
    "AlterConfigs",
    "AlterPartitionReassignments",
    "AlterUserScramCredentials",
    "CreateAcls",
    "CreateDelegationToken",
    "CreatePartitions",
    "CreateTopics",
    "DeleteAcls",
    "DeleteTopics",
    "ElectLeaders",
    "ExpireDelegationToken",
    "IncrementalAlterConfigs",
    "RenewDelegationToken",
    "UpdateFeatures",
)
_COMMITS = (
    "AddOffsetsToTxn",
    "AddPartitionsToTxn",
    "EndTxn",
    "InitProducerId",
    "OffsetCommit",
    "TxnOffsetCommit",
)
_GROUP_CHANGES = (
    "AlterShareGroupOffsets",
    "ConsumerGroupHeartbeat",
    "DeleteGroups",
    "DeleteShareGroupOffsets",
    "JoinGroup",
    "LeaveGroup",
    "OffsetDelete",
    "ShareGroupHeartbeat",
    "StreamsGroupHeartbeat",
    "SyncGroup",
)
LOG_CHANGES = ("DeleteRecords", "Produce")
# The leader waits for the share coordinator to store them, and may lose its answer or be fenced meanwhile.
ACKNOWLEDGEMENTS = ("ShareAcknowledge", "ShareFetch")

# Each error, with the APIs that can end in it after their work.
LATE_ERRORS: dict[str, tuple[str, ...]] = {
    "REQUEST_TIMED_OUT": LOG_CHANGES + ACKNOWLEDGEMENTS + _COMMITS + _ADMIN,
    "NOT_ENOUGH_REPLICAS_AFTER_APPEND": ("Produce",),
    "NOT_LEADER_OR_FOLLOWER": LOG_CHANGES + ACKNOWLEDGEMENTS,
    "KAFKA_STORAGE_ERROR": LOG_CHANGES,
    "COORDINATOR_NOT_AVAILABLE": ACKNOWLEDGEMENTS + _COMMITS + _GROUP_CHANGES,
    "NOT_COORDINATOR": _COMMITS + _GROUP_CHANGES,
    "NOT_CONTROLLER": _ADMIN,
    "UNKNOWN_SERVER_ERROR": LOG_CHANGES + ACKNOWLEDGEMENTS + _COMMITS + _GROUP_CHANGES + _ADMIN,
}
# A Produce gets these while it waits for the followers, which it does only with acks=all.
ONLY_WITH_ACKS_ALL = ("NOT_ENOUGH_REPLICAS_AFTER_APPEND", "NOT_LEADER_OR_FOLLOWER")
