"""What a client's batch must pass before it is stored, in Kafka's order and with its error codes."""

from collections.abc import Iterator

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
    MalformedRecordError,
    checksum,
    encode_varint,
    read_header,
    read_varint,
    set_max_timestamp,
)
from mqhost.records.compression import (
    Bytes,
    Codec,
    DecompressedTooLargeError,
    DecompressionError,
)
from mqhost.records.paced_compression import Inflated, assemble
from mqhost.records.scan import Scan

MAX_RECORD_ERRORS = 10_000  # A reply names no more bad records than this: a full batch of librdkafka's.

_RECORD_WORK = 3  # Of the slow paths, which read each record by itself.
_RECORDS_PER_STEP = 1024
_FIRST_ZSTD_PRODUCE_VERSION = 7
_SMALLEST_LEGACY_RECORD_BYTES = 14
_LAST_CODEC = int(Codec.ZSTD)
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
    batch = _only_batch(records)
    header = read_header(batch)
    _check_header(header, batch, config, produce_version)
    try:
        async with Inflated(header, batch, pacer) as data:
            return await _validate_records(header, batch, data, config, wall_ms, pacer)
    except DecompressedTooLargeError as error:
        raise ApiError(ErrorCode.MESSAGE_TOO_LARGE, f"The batch is too large: {error}.") from None
    except (DecompressionError, MalformedRecordError) as error:
        raise _invalid(f"The batch is malformed: {error}.") from None


async def _validate_records(
    header: BatchHeader, batch: memoryview, data: Bytes, config: TopicConfig, wall_ms: int, pacer: Pacer
) -> memoryview:
    codec, scan = header.codec, Scan(data, header.record_count)
    while not scan.is_done:
        if pacer.is_due_after(scan.step()):
            await pacer.give_way()
    lowest_delta, highest_delta = scan.lowest_delta, scan.highest_delta
    has_null_key, is_numbered = scan.has_null_key, scan.is_numbered
    lowest_ms, highest_ms = header.base_timestamp + lowest_delta, header.base_timestamp + highest_delta
    if (
        (has_null_key and "compact" in config.cleanup_policy)
        or header.attributes & LOG_APPEND_TIME_FLAG
        or (
            config.message_timestamp_type == "CreateTime"
            and (
                wall_ms - lowest_ms > config.message_timestamp_before_max_ms
                or highest_ms - wall_ms > config.message_timestamp_after_max_ms
            )
            and not lowest_ms == highest_ms == NO_TIMESTAMP
        )
    ):
        await _check_each_record(header, data, config, wall_ms, pacer)
    if lowest_ms < -(2**63) or highest_ms >= 2**63:
        raise _invalid("A record's timestamp does not fit in 64 bits.")
    if codec and len(data) > config.max_decompressed_message_bytes:
        await _check_record_sizes(header, data, config.max_decompressed_message_bytes, pacer)

    target_codec = _CODECS.get(config.compression_type, codec)
    if not is_numbered and codec and target_codec == codec:
        raise _invalid("The offsets inside a compressed batch must count up from 0.")
    highest_ms = max(highest_ms, NO_TIMESTAMP)
    if target_codec == codec and is_numbered and not header.attributes & LOG_APPEND_TIME_FLAG:
        if header.max_timestamp != highest_ms:
            set_max_timestamp(batch, highest_ms, log_append_time=False)
        return batch

    if header.has_log_append_time:
        highest_ms = header.max_timestamp
    if not is_numbered or header.has_log_append_time:
        data = await _renumber(header, data, pacer)
    attributes = header.attributes & TRANSACTIONAL_FLAG | target_codec
    levels = {
        1: config.compression_gzip_level,
        3: config.compression_lz4_level,
        4: config.compression_zstd_level,
    }
    rebuilt = await assemble(
        header._replace(attributes=attributes, max_timestamp=highest_ms),
        data,
        pacer,
        levels.get(target_codec),
    )
    _check_size(len(rebuilt), config)
    return memoryview(rebuilt)


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_RECORD, message)


def _misframed(message: str) -> ApiError:
    return FramingError(ErrorCode.INVALID_RECORD, message)


def _batch_size(data: memoryview) -> int:
    """The size of the batch at the start, or 0 if it is cut short."""
    if len(data) < LOG_OVERHEAD_BYTES:
        return 0
    length = int.from_bytes(data[8:LOG_OVERHEAD_BYTES], "big", signed=True)
    if length < _SMALLEST_LEGACY_RECORD_BYTES or (
        len(data) > MAGIC_POSITION and data[MAGIC_POSITION] > MAGIC
    ):
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch has an impossible length or format version.")
    return LOG_OVERHEAD_BYTES + length if LOG_OVERHEAD_BYTES + length <= len(data) else 0


def _only_batch(records: memoryview | None) -> memoryview:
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
    return records


def _check_size(size_bytes: int, config: TopicConfig) -> None:
    if size_bytes > config.max_message_bytes:
        raise ApiError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"The batch has {size_bytes} bytes, and max.message.bytes is {config.max_message_bytes}.",
        )


def _check_header(header: BatchHeader, batch: memoryview, config: TopicConfig, produce_version: int) -> None:
    codec = header.attributes & CODEC_MASK
    if codec == _LAST_CODEC and produce_version < _FIRST_ZSTD_PRODUCE_VERSION:
        raise FramingError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7 or later.")
    if header.base_offset != 0:
        raise _invalid(f"The batch's base offset is {header.base_offset}, and must be 0.")
    _check_size(len(batch), config)
    if checksum(batch) != header.crc:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its checksum.")
    if codec > _LAST_CODEC:
        raise ApiError(ErrorCode.UNKNOWN_SERVER_ERROR, f"There is no compression codec {codec}.")
    if not 0 < header.record_count == header.last_offset_delta + 1:
        raise _invalid(
            f"The batch counts {header.record_count} records in {header.last_offset_delta + 1} offsets."
        )
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise _invalid(f"The batch has a producer id, but its sequence is {header.base_sequence}.")
    if header.attributes & CONTROL_FLAG:
        raise _invalid("Clients may not write control records.")


def _fronts(header: BatchHeader, data: Bytes) -> Iterator[tuple[int, int, int, int]]:
    """For each record of a scanned batch: its length, its timestamp, where its key begins, and its end."""
    append_time_ms = header.max_timestamp if header.has_log_append_time else None
    end = 0
    while end < len(data):
        length, position = read_varint(data, end)
        end = position + length
        timestamp_delta, position = read_varint(data, position + 1, 64)
        timestamp = header.base_timestamp + timestamp_delta if append_time_ms is None else append_time_ms
        yield length, timestamp, read_varint(data, position)[1], end


async def _renumber(header: BatchHeader, data: Bytes, pacer: Pacer) -> bytearray:
    """The same records with offsets from 0, and with the timestamps that a reader would give them."""
    renumbered = bytearray()
    for index, (length, timestamp, key_position, end) in enumerate(_fronts(header, data)):
        front = b"\x00" + encode_varint(timestamp - header.base_timestamp) + encode_varint(index)
        renumbered += encode_varint(len(front) + end - key_position) + front
        renumbered += data[key_position:end]
        await pacer.spend(2 * _RECORD_WORK + (length >> 10))
    return renumbered


async def _check_record_sizes(header: BatchHeader, data: Bytes, max_bytes: int, pacer: Pacer) -> None:
    for index, (length, _, _, _) in enumerate(_fronts(header, data), 1):
        if length > max_bytes:
            raise _invalid(f"A record has {length} bytes, and max.decompressed.message.bytes is {max_bytes}.")
        if index % _RECORDS_PER_STEP == 0:
            await pacer.spend(_RECORDS_PER_STEP * _RECORD_WORK)


async def _check_each_record(
    header: BatchHeader, data: Bytes, config: TopicConfig, wall_ms: int, pacer: Pacer
) -> None:
    """The slow way, for a batch that probably has bad records: name each of them."""
    earliest_ms = wall_ms - config.message_timestamp_before_max_ms
    latest_ms = wall_ms + config.message_timestamp_after_max_ms
    code, errors = ErrorCode.INVALID_RECORD, []
    for index, (_, timestamp, key_position, _) in enumerate(_fronts(header, data)):
        await pacer.spend(_RECORD_WORK)
        problem = ""
        if "compact" in config.cleanup_policy and read_varint(data, key_position)[0] < 0:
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
