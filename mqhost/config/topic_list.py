"""Several topics in one text, in the form that wurstmeister's image made usual: `a:3:1,b:1:1:compact`."""

from dataclasses import replace

from mqhost.config.cluster import TopicSpec

_POLICIES = ("compact", "delete")


def parse_topic_list(*texts: str) -> tuple[TopicSpec, ...]:
    """Read NAME[:PARTITIONS[:REPLICATION[:CLEANUP_POLICY]]], any number of times."""
    return tuple(_topic(entry) for text in texts for entry in _entries(text) or [text])


def _entries(text: str) -> list[str]:
    entries: list[str] = []
    for entry in filter(None, map(str.strip, text.split(","))):
        if entry in _POLICIES and entries and entries[-1].count(":") == 3:  # As in a:1:1:compact,delete.
            entries[-1] += f",{entry}"
        else:
            entries.append(entry)
    return entries


def _topic(entry: str) -> TopicSpec:
    fields = [field.strip() for field in entry.split(":", 3)]
    # The image pastes the policy into a command line, so people add `--config NAME=VALUE` after it.
    policy, *settings = "".join(fields[3:]).split("--config")
    config = {name: text for name, _, text in (setting.strip(" =").partition("=") for setting in settings)}
    if policy.strip():
        config["cleanup.policy"] = policy.strip()
    return replace(TopicSpec.parse(":".join(fields[:3])), config=config)
