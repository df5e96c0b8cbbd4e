"""What a produced batch must pass before a leader stores it, in Kafka's order and with Kafka's error codes.

A stored batch reaches every consumer as it is, so one malformed batch would stop all of them at its offset.
The leader therefore checks, in this order:

1. Framing: the bytes are exactly one batch.
2. The header: size, checksum, and counts that agree.
3. The records: each is well formed (`scan.py`), has a timestamp in range, and has a key if the topic is
   compacted. One bad record refuses the whole batch, and the reply names the bad ones (KIP-467).

Nearly every batch is then stored byte for byte. It is encoded anew only if the topic's `compression.type`
differs from the producer's, if it claims LogAppendTime, or if its offset deltas do not count up from 0.

Invariant: in a batch that passes, the offset deltas are 0, 1, 2 and so on, and the header's max timestamp is
the highest of its records. The log relies on both, and so needs to read only headers.
"""

from functools import partial

from mqhost.config.topic import TopicConfig
from mqhost.pacing import Pacer
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.records.batch import (
    CODEC_MASK,
    CONTROL_FLAG,
    HEADER_BYTES,
    LOG_APPEND_TIME_FLAG,
    LOG_OVERHEAD_BYTES,
    MAGIC,
    MAGIC_POSITION,
    NO_TIMESTAMP,
    TRANSACTIONAL_FLAG,
    BatchHeader,
    checksum,
    read_header,
    set_max_timestamp,
)
from mqhost.records.compression import Bytes, Codec, DecompressedTooLargeError, DecompressionError
from mqhost.records.paced_compression import with_inflated
from mqhost.records.record import MalformedRecordError, record_spans
from mqhost.records.rewrite import assemble, renumber
from mqhost.records.scan import Scan

MAX_RECORD_ERRORS = 10_000  # A reply names no more bad records than this: a full batch of librdkafka's.

_RECORD_WORK = 3  # To read one record by itself (see `pacing.py`).
_FIRST_ZSTD_PRODUCE_VERSION = 7
_SMALLEST_LEGACY_RECORD_BYTES = 14
_ZSTD = int(Codec.ZSTD)  # The last codec. A plain int is quicker to compare than an enum.
_CODECS = {"uncompressed": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


class FramingError(ApiError):
    """The bytes are not one batch that this version of Produce may carry, whatever the topic."""


class InvalidRecordsError(ApiError):
    def __init__(self, code: ErrorCode, message: str, record_errors: list[tuple[int, str]]) -> None:
        super().__init__(code, message)
        self.record_errors = record_errors  # Each bad record's index in the batch, and what is wrong with it.


async def validate_produced(
    records: memoryview | None, config: TopicConfig, wall_ms: int, produce_version: int, pacer: Pacer
) -> memoryview:
    """Return the batch to store: the same bytes, unless it had to be encoded anew."""
    header, batch = _only_batch(records)
    _check_header(header, batch, config, produce_version)
    try:
        if not header.attributes & CODEC_MASK:
            return await _check_records(header, batch, config, wall_ms, pacer, batch[HEADER_BYTES:])
        check = partial(_check_records, header, batch, config, wall_ms, pacer)
        return await with_inflated(header, batch, pacer, check)
    except DecompressedTooLargeError as error:
        raise ApiError(ErrorCode.MESSAGE_TOO_LARGE, f"The batch is too large: {error}.") from None
    except (DecompressionError, MalformedRecordError) as error:
        raise _invalid(f"The batch is malformed: {error}.") from None


async def _check_records(
    header: BatchHeader, batch: memoryview, config: TopicConfig, wall_ms: int, pacer: Pacer, data: Bytes
) -> memoryview:
    scan = Scan(data, header.record_count)
    while not scan.is_done:
        if pacer.is_due_after(scan.step()):
            await pacer.give_way()

    codec, claims_append_time = header.attributes & CODEC_MASK, header.attributes & LOG_APPEND_TIME_FLAG
    lowest_ms = header.base_timestamp + scan.lowest_delta
    highest_ms = header.base_timestamp + scan.highest_delta
    is_out_of_range = (
        wall_ms - lowest_ms > config.message_timestamp_before_max_ms
        or highest_ms - wall_ms > config.message_timestamp_after_max_ms
    ) and not lowest_ms == highest_ms == NO_TIMESTAMP
    if (
        claims_append_time
        or (is_out_of_range and config.message_timestamp_type == "CreateTime")
        or (scan.has_null_key and "compact" in config.cleanup_policy)
    ):
        await _refuse_bad_records(header, data, config, wall_ms, pacer)
    if lowest_ms < -(2**63) or highest_ms >= 2**63:
        raise _invalid("A record's timestamp does not fit in 64 bits.")
    if codec and len(data) > config.max_decompressed_message_bytes:
        await _check_record_sizes(header, data, config.max_decompressed_message_bytes, pacer)

    keeps_codec = _CODECS.get(config.compression_type, codec) == codec
    max_timestamp = highest_ms if highest_ms > NO_TIMESTAMP else NO_TIMESTAMP
    if keeps_codec and scan.is_numbered and not claims_append_time:
        if header.max_timestamp != max_timestamp:
            set_max_timestamp(batch, max_timestamp, log_append_time=False)
        return batch
    if keeps_codec and codec and not scan.is_numbered:
        raise _invalid("The offsets inside a compressed batch must count up from 0.")
    if claims_append_time or not scan.is_numbered:
        data = await renumber(header, data, pacer)
    if not claims_append_time:
        header = header._replace(max_timestamp=max_timestamp)
    return await _encode_anew(header, data, config, pacer)


async def _encode_anew(header: BatchHeader, data: Bytes, config: TopicConfig, pacer: Pacer) -> memoryview:
    codec = Codec(_CODECS.get(config.compression_type, header.codec))
    levels = {
        Codec.GZIP: config.compression_gzip_level,
        Codec.LZ4: config.compression_lz4_level,
        Codec.ZSTD: config.compression_zstd_level,
    }
    header = header._replace(attributes=header.attributes & TRANSACTIONAL_FLAG | codec)
    batch = await assemble(header, data, pacer, levels.get(codec))
    _check_size(len(batch), config)
    return memoryview(batch)


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_RECORD, message)


def _misframed(message: str) -> ApiError:
    return FramingError(ErrorCode.INVALID_RECORD, message)


def _batch_size(data: memoryview) -> int:
    """The size of the batch at the start, or 0 if it is cut short."""
    if len(data) < LOG_OVERHEAD_BYTES:
        return 0
    length = int.from_bytes(data[8:LOG_OVERHEAD_BYTES], "big", signed=True)
    is_future_format = len(data) > MAGIC_POSITION and data[MAGIC_POSITION] > MAGIC
    if length < _SMALLEST_LEGACY_RECORD_BYTES or is_future_format:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch has an impossible length or format version.")
    return LOG_OVERHEAD_BYTES + length if LOG_OVERHEAD_BYTES + length <= len(data) else 0


def _only_batch(records: memoryview | None) -> tuple[BatchHeader, memoryview]:
    if records is not None and len(records) >= HEADER_BYTES:
        header = read_header(records)
        if header.magic == MAGIC and header.length + LOG_OVERHEAD_BYTES == len(records):
            return header, records  # What every client sends. The rest picks Kafka's error for other bytes.
    if records is None or not (size_bytes := _batch_size(records)):
        raise _misframed("A produce request needs one whole batch for each partition.")
    if records[MAGIC_POSITION] != MAGIC:
        raise _misframed(f"Only batches of format version {MAGIC} are accepted.")
    if size_bytes < len(records):
        if _batch_size(records[size_bytes:]):
            raise _misframed("A produce request may carry only one batch for each partition.")
        records = records[:size_bytes]
    if size_bytes < HEADER_BYTES:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch is shorter than its header.")
    return read_header(records), records  # As in Kafka, the start of a second batch is dropped.


def _check_size(size_bytes: int, config: TopicConfig) -> None:
    if size_bytes > config.max_message_bytes:
        raise ApiError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"The batch has {size_bytes} bytes, and max.message.bytes is {config.max_message_bytes}.",
        )


def _check_header(header: BatchHeader, batch: memoryview, config: TopicConfig, produce_version: int) -> None:
    codec = header.attributes & CODEC_MASK
    if codec == _ZSTD and produce_version < _FIRST_ZSTD_PRODUCE_VERSION:
        raise FramingError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7 or later.")
    if header.base_offset != 0:
        raise _invalid(f"The batch's base offset is {header.base_offset}, and must be 0.")
    _check_size(len(batch), config)
    if checksum(batch) != header.crc:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its checksum.")
    if codec > _ZSTD:
        raise ApiError(ErrorCode.UNKNOWN_SERVER_ERROR, f"There is no compression codec {codec}.")
    if not 0 < header.record_count == header.last_offset_delta + 1:
        raise _invalid(
            f"The batch counts {header.record_count} records in {header.last_offset_delta + 1} offsets."
        )
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise _invalid(f"The batch has a producer id, but its sequence is {header.base_sequence}.")
    if header.attributes & CONTROL_FLAG:
        raise _invalid("Clients may not write control records.")


async def _check_record_sizes(header: BatchHeader, data: Bytes, max_bytes: int, pacer: Pacer) -> None:
    for span in record_spans(data, header.record_count):
        if span.length > max_bytes:
            raise _invalid(
                f"A record has {span.length} bytes, and max.decompressed.message.bytes is {max_bytes}."
            )
        await pacer.spend(_RECORD_WORK)


async def _refuse_bad_records(
    header: BatchHeader, data: Bytes, config: TopicConfig, wall_ms: int, pacer: Pacer
) -> None:
    """The scan tells only that some record may be bad. Read each record, to name the bad ones if any are."""
    earliest_ms = wall_ms - config.message_timestamp_before_max_ms
    latest_ms = wall_ms + config.message_timestamp_after_max_ms
    code, errors = ErrorCode.INVALID_RECORD, []
    for index, span in enumerate(record_spans(data, header.record_count)):
        await pacer.spend(_RECORD_WORK)
        timestamp, problem = header.timestamp_of(span.timestamp_delta), ""
        if span.key is None and "compact" in config.cleanup_policy:
            errors.append((index, "Compacted topic cannot accept message without key."))
        elif config.message_timestamp_type == "CreateTime" and timestamp != NO_TIMESTAMP:
            if not earliest_ms <= timestamp <= latest_ms:
                problem = f"Timestamp {timestamp} is out of range: use {earliest_ms} to {latest_ms}."
        elif header.has_log_append_time:
            problem = "Only a broker may set the timestamp type to LogAppendTime."
        if problem:
            code = ErrorCode.INVALID_TIMESTAMP
            errors.append((index, problem))
        if len(errors) == MAX_RECORD_ERRORS:
            break
    if errors:
        raise InvalidRecordsError(code, f"{len(errors)} of the records were refused. {errors[0][1]}", errors)
