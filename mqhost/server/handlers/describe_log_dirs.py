"""DescribeLogDirs: how much room this broker's logs take."""

import shutil

from mqhost.protocol.messages import describe_log_dirs as api
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.registry import handles


@handles(api.DescribeLogDirsRequest, versions=(1, 5))
async def describe_log_dirs(
    context: Context, request: api.DescribeLogDirsRequest
) -> api.DescribeLogDirsResponse:
    """A broker has one log directory. v4 adds the size of its volume."""
    context.require_cluster(Operation.DESCRIBE)
    logs, asked = context.broker.logs, request.topics
    keys = logs.logs.keys() if asked is None else {(t.topic, index) for t in asked for index in t.partitions}
    topics: dict[str, api.DescribeLogDirsTopic] = {}
    for name, index in sorted(keys & logs.logs.keys()):
        size = api.DescribeLogDirsPartition(
            partition_index=index, partition_size=logs.logs[name, index].size_bytes
        )
        topics.setdefault(name, api.DescribeLogDirsTopic(name=name)).partitions.append(size)
    volume = shutil.disk_usage(logs.directory)
    result = api.DescribeLogDirsResult(
        log_dir=logs.directory,
        topics=list(topics.values()),
        total_bytes=volume.total,
        usable_bytes=volume.free,
    )
    return api.DescribeLogDirsResponse(results=[result])
