"""WriteTxnMarkers: append the markers that end a transaction."""

from collections.abc import Mapping

from mqhost.bus.messages.broker import WriteMarkers
from mqhost.metadata.nodes import TopicPartition
from mqhost.pacing import paced
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages import write_txn_markers as api
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.handlers.add_partitions_to_txn import Outcomes
from mqhost.server.registry import handles
from mqhost.transactions.transaction import by_topic


def _marked(marker: api.WritableTxnMarker) -> list[TopicPartition]:
    return list(dict.fromkeys((t.name, index) for t in marker.topics for index in t.partition_indexes))


def _marker_results(outcomes: Mapping[int, Outcomes]) -> api.WriteTxnMarkersResponse:
    def topic_result(name: str, indexes: list[int], codes: Outcomes) -> api.WritableTxnMarkerTopicResult:
        results = [
            api.WritableTxnMarkerPartitionResult(partition_index=i, error_code=codes[name, i])
            for i in indexes
        ]
        return api.WritableTxnMarkerTopicResult(name=name, partitions=results)

    return api.WriteTxnMarkersResponse(
        markers=[
            api.WritableTxnMarkerResult(
                producer_id=producer_id,
                topics=[topic_result(*topic, codes) for topic in by_topic(codes).items()],
            )
            for producer_id, codes in outcomes.items()
        ]
    )


def _refuse(request: api.WriteTxnMarkersRequest, code: int) -> api.WriteTxnMarkersResponse:
    return _marker_results({m.producer_id: dict.fromkeys(_marked(m), code) for m in request.markers})


@handles(api.WriteTxnMarkersRequest, versions=(1, 2), error_reply=_refuse)
async def write_txn_markers(
    context: Context, request: api.WriteTxnMarkersRequest
) -> api.WriteTxnMarkersResponse:
    """How an operator aborts a hanging transaction. Coordinators send their markers over the bus."""
    if not context.allows_on_cluster(Operation.ALTER, quietly=True):
        context.require_cluster(Operation.CLUSTER_ACTION)
    outcomes: dict[int, dict[TopicPartition, int]] = {}
    async for marker in paced(request.markers):
        partitions = _marked(marker)
        held = [partition for partition in partitions if partition in context.broker.replicas.replicas]
        call = WriteMarkers(
            marker.producer_id,
            marker.producer_epoch,
            marker.transaction_result,
            marker.coordinator_epoch,
            marker.transaction_version,
            held,
        )
        codes = outcomes.setdefault(marker.producer_id, {})
        codes.update(dict.fromkeys(partitions, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION))
        codes.update(zip(held, await context.broker.transactions.marker_writer.write(call), strict=True))
    return _marker_results(outcomes)
