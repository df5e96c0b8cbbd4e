"""What mqhost.toml gave at one `up`. The cluster stores it, so that the next `up` sees what was taken out.

These classes are stored, so a field may be added only with a default, and none may be renamed.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TopicInFile:
    partitions: int | None = None
    replication_factor: int | None = None
    config: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FileContents:
    path: str  # Absolute. Bytes that are not UTF-8 are replaced, as JSON cannot hold them.
    options: dict[str, Any] = field(default_factory=dict)  # Top-level keys with one value, such as `port`.
    config: dict[str, str] = field(default_factory=dict)
    topics: dict[str, TopicInFile] = field(default_factory=dict)
    users: list[str] = field(default_factory=list)  # Names only: a password is never stored.
