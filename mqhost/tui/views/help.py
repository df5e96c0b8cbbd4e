"""What `?` shows: the keys, and what the words and symbols of the current view mean."""

from mqhost.tui.lines import ACCENT, Line, beside, fit, rule, text, wrap
from mqhost.tui.views.replicas import IN_SYNC, LAGGING, LEADER, OFFLINE

_Entries = list[tuple[str, str]]

_EVERYWHERE: _Entries = [
    ("1-6 Tab", "Choose a view. 6 needs a Schema Registry"),
    ("↑↓ j k", "Move. Also PgUp, PgDn, Home or g, End or G"),
    ("/", "Keep only what has all these words. Esc clears it"),
    ("a", "Show or hide internal topics and mqhost's own clients"),
    ("q", "Leave"),
]
_KEYS: dict[str, _Entries] = {
    "Cluster": [
        ("←→ h l", "Choose a broker"),
        ("K", "Kill it, as kill -9 would"),
        ("X", "Stop it cleanly, handing its partitions over first"),
        ("S", "Start it"),
        ("P", "Pause it, or resume it"),
        ("I", "Cut it off from the other brokers and the controller, or heal it"),
        ("Enter", "Open the partition's topic"),
    ],
    "Topic": [("←→ h l", "Choose a topic"), ("Enter", "Show its records")],
    "Groups": [("←→ h l", "Choose a pane to move in")],
    "Records": [
        ("←→ h l", "Choose a topic"),
        ("Enter", "Open the record, to scroll through it"),
        ("/", "Search keys, values and headers, from the start or from your last seek"),
        ("s", "Seek to start, an offset, -N from the end, or a time such as @-5m"),
        ("p", "Show one partition, then the next, then all again"),
        ("f", "Follow the latest records"),
    ],
    "Events": [("←→ h l", "Choose events, findings or requests")],
    "Schemas": [("←→ h l", "Choose an earlier or later version"), ("Enter", "Open it, to scroll through it")],
}
_REPLICATION: _Entries = [
    (f"{LEADER.symbol} leader", "Takes the partition's writes and reads. The others copy from it"),
    (f"{IN_SYNC.symbol} in sync", "Has every committed record, so it can take over"),
    (f"{LAGGING.symbol} lagging", "Running, but out of the ISR until it catches up"),
    (f"{OFFLINE.symbol} offline", "Its broker is down, or the controller has given up on it"),
    ("ISR", "The in-sync replicas. An acks=all write waits for each of them"),
    ("Watermark", "The high watermark. The whole ISR has all before it, and consumers read no further"),
    ("End", "The offset that the next record will get"),
]
_WORDS: dict[str, _Entries] = {
    "Cluster": [*_REPLICATION, ("Memory", "Resident, with the pages that brokers share counted in each")],
    "Topic": [
        *_REPLICATION,
        ("Stable", "Where read_committed consumers stop: the start of the oldest open transaction"),
        ("Epoch", "Goes up with each new leader, so that an old one can be told apart"),
        ("Ring fill", "How much of the shared memory from the leader's broker to this one is yet to be read"),
    ],
    "Groups": [
        ("Committed", "Where the group will carry on after a restart"),
        ("Lag", "Records between that and the high watermark. It rises between any two commits"),
        ("↑ ↓", "The lag has only grown, or only shrunk, for some seconds"),
        ("Rebalance", "Sharing partitions out again, as members come and go"),
        ("Transaction", "While one is open, read_committed consumers stop at its first record"),
    ],
    "Records": [
        ("#", "The partition. Order holds only within one"),
        ("null", "No key, or no value. A record with no value deletes its key from a compacted topic"),
        ("\\x1b", "A byte or a control character, spelt out"),
        ("Not shown", "Records of open and aborted transactions"),
    ],
    "Events": [
        ("Finding", "A likely mistake in how clients use the cluster. `mqhost doctor` prints these"),
        ("Mean ms", "The time to answer. Fetch and JoinGroup are meant to wait"),
        ("Errors", "Replies with an error, which a client may retry. `mqhost trace --errors` shows each"),
    ],
    "Schemas": [
        ("Subject", "A history of schemas. Serializers use TOPIC-value and TOPIC-key"),
        ("Id", "The number by which a record names its schema"),
        (
            "BACKWARD",
            "A new version must read what the latest wrote. FORWARD is the reverse, and FULL is both",
        ),
    ],
}
_STALE = ("~", "Stale: the last known value, from a process that no longer answers")


def help_lines(view: str, width: int) -> list[Line]:
    each_width = (width - 2) // 2 if width >= 120 else width
    keys = _section("Keys", _KEYS[view] + _EVERYWHERE, each_width)
    words = _section(f"Reading the {view} view", [*_WORDS[view], _STALE], each_width)
    return beside(keys, words, each_width) if width >= 120 else keys + words


def _section(title: str, entries: _Entries, width: int) -> list[Line]:
    lines = [rule(title, width)]
    for term, meaning in entries:
        lines += wrap(text(meaning), width, first=fit(text(f" {term}", f"bold {ACCENT}"), 13))
    return lines
