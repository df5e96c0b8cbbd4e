"""AlterReplicaLogDirs (KIP-113). A broker has one log directory, so a replica can only be where it is."""

from mqhost.pacing import paced
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import alter_replica_log_dirs as api
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles

Errors = dict[str, dict[int, int]]  # By topic and partition.


def _reply(errors: Errors) -> api.AlterReplicaLogDirsResponse:
    return api.AlterReplicaLogDirsResponse(
        results=[
            api.AlterReplicaLogDirTopicResult(
                topic_name=name,
                partitions=[
                    api.AlterReplicaLogDirPartitionResult(partition_index=index, error_code=code)
                    for index, code in codes.items()
                ],
            )
            for name, codes in errors.items()
            if codes
        ]
    )


def _refused(request: api.AlterReplicaLogDirsRequest, code: int) -> api.AlterReplicaLogDirsResponse:
    errors: Errors = {}
    for directory in request.dirs:
        for topic in directory.topics:
            errors.setdefault(topic.name, {}).update(dict.fromkeys(topic.partitions, code))
    return _reply(errors)


@handles(api.AlterReplicaLogDirsRequest, versions=(1, 2), error_reply=_refused)
async def alter_replica_log_dirs(
    context: Context, request: api.AlterReplicaLogDirsRequest
) -> api.AlterReplicaLogDirsResponse:
    """The path must be exactly the one that DescribeLogDirs gives."""
    context.require_cluster(Operation.ALTER)
    logs = context.broker.logs
    errors: Errors = {}
    async for directory in paced(request.dirs):
        async for topic in paced(directory.topics):
            async for index in paced(topic.partitions):
                if directory.path != logs.directory:
                    code = ErrorCode.LOG_DIR_NOT_FOUND
                elif context.image.partition(topic.name, index) is None:
                    code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                elif (topic.name, index) not in logs.logs:
                    code = ErrorCode.REPLICA_NOT_AVAILABLE
                else:
                    code = ErrorCode.NONE
                errors.setdefault(topic.name, {})[index] = code
    return _reply(errors)
