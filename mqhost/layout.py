"""The names in a cluster's data directory. Every package takes them from here.

    format.json                 the version of this layout
    metadata.db                 the controller's tree, in SQLite
    lock, running.json          which cluster uses the directory, and how commands reach it
    output/broker-1.log         what each process printed
    schema-ids                  every id that the Schema Registry has issued
    security/                   keys and certificates (see `security/directory.py`)
    broker-1/                   a broker's log directory
        .lock, .clean-shutdown, .metadata-version
        orders-0/               its replica of partition 0 of `orders`
            partition.metadata, offsets.checkpoint, epochs.checkpoint
            00000000000000000000.log, .index, ...     a segment, named by its first offset

Released data must open in every later release, so none of these names may change.
"""

FORMAT_VERSION = 1
FORMAT_FILE = "format.json"
STORE_FILE = "metadata.db"
LOCK_FILE = "lock"
LOCATION_FILE = "running.json"
NEW_LOCATION_FILE = f"{LOCATION_FILE}.new"
OUTPUT_DIR = "output"
SECURITY_DIR = "security"
GITIGNORE_FILE, GITIGNORE_TEXT = ".gitignore", "*\n"
BROKER_PREFIX = "broker-"
SCHEMA_IDS_FILE = "schema-ids"
REGISTRY_NAME = "schema-registry"

# In the runtime directory, which only the owner can enter. Plain HTTP with no login, for mqhost's commands.
REGISTRY_SOCKET = "registry.http"
APP_SOCKET_PREFIX = "app-"  # There too, with a number after it, for each app of `run_app`.
TEST_TURN_FILE = "test-turn"  # There too. Under `mqhost run`, a kit locks it for the length of a test.

# In a broker's log directory:
BROKER_LOCK_FILE = ".lock"
CLEAN_SHUTDOWN_FILE = ".clean-shutdown"
METADATA_VERSION_FILE = ".metadata-version"

# In a partition's directory:
TOPIC_ID_FILE = "partition.metadata"
CHECKPOINT_FILE = "offsets.checkpoint"
EPOCHS_FILE = "epochs.checkpoint"

# After the name of a segment's file:
CLEANED_SUFFIX = ".cleaned"  # Compaction is writing it.
SWAP_SUFFIX = ".swap"  # Compaction has finished it, and it is replacing the originals.
DELETED_SUFFIX = ".deleted"  # It has left the log, and waits to be removed.
CUT_SUFFIX = ".log.cut"  # Recovery cut it off the end of the log.

_OFFSET_DIGITS = 20
_STORE_FILES = [STORE_FILE + suffix for suffix in ("", "-wal", "-shm", "-journal")]


def broker_name(broker_id: int) -> str:
    return f"{BROKER_PREFIX}{broker_id}"


def log_directory(storage_dir: str, broker_id: int) -> str:
    return f"{storage_dir}/{broker_name(broker_id)}"


def output_path(storage_dir: str, process_name: str) -> str:
    return f"{storage_dir}/{OUTPUT_DIR}/{process_name}.log"


def is_cluster_data(name: str) -> bool:
    """Whether a cluster made this entry of its data directory. The lock and the format file do not count."""
    if name.startswith(BROKER_PREFIX):
        return _is_number(name.removeprefix(BROKER_PREFIX))
    return name in (
        LOCATION_FILE,
        NEW_LOCATION_FILE,
        OUTPUT_DIR,
        SECURITY_DIR,
        SCHEMA_IDS_FILE,
        *_STORE_FILES,
    )


def partition_directory(log_directory: str, topic: str, partition: int) -> str:
    return f"{log_directory}/{topic}-{partition}"


def parse_partition_name(name: str) -> tuple[str, int] | None:
    """The topic and partition of a directory such as `orders-0`."""
    topic, _, number = name.rpartition("-")
    return (topic, int(number)) if topic and _is_number(number) else None


def offset_path(directory: str, offset: int, suffix: str) -> str:
    return f"{directory}/{offset:0{_OFFSET_DIGITS}d}{suffix}"


def offsets_named(names: list[str], suffix: str) -> list[int]:
    """The offsets in the names that have exactly this suffix."""
    stems = (name[:_OFFSET_DIGITS] for name in names if name[_OFFSET_DIGITS:] == suffix)
    return [int(stem) for stem in stems if _is_number(stem)]


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit()
