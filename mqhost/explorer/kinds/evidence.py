"""Sentences about what the brokers saw, which the stories of several kinds share."""

from mqhost.explorer.trace import ACKNOWLEDGEMENT, COMMITS, DELIVERIES, Step, Trace
from mqhost.text import counted


def changed_output(trace: Trace, clean: Trace | None) -> list[str]:
    """The topics to which the app wrote more or fewer records than it does undisturbed."""
    lines = []
    for topic in clean.written if clean else ():
        # A transaction's records may have been aborted, and a random name is not the same in both runs.
        is_plain = not any(step.summary.transactional_id and step.entries(topic) for step in trace.steps)
        if clean and is_plain and topic in trace.topics and trace.appended(topic) != clean.appended(topic):
            lines.append(
                f"The app wrote {counted(trace.appended(topic), 'record')} to '{topic}', "
                f"and writes {clean.appended(topic)} when undisturbed."
            )
    return lines


def wrote_less(trace: Trace, clean: Trace | None) -> bool:
    """Whether any topic got fewer of the app's records than it does undisturbed."""
    return clean is not None and any(trace.appended(topic) < clean.appended(topic) for topic in clean.written)


def read_again(trace: Trace, since: Step) -> list[str]:
    """Where the app went back, after a step, to records that it had been given before."""
    ends: dict[tuple[str, int], int] = {}
    lines: dict[tuple[str, int], str] = {}
    for step in trace.apps_steps():
        for entry in step.summary.entries if step.is_reply(*DELIVERIES) else ():
            key = entry.topic, entry.partition
            if entry.spans and step.at_seconds <= since.at_seconds:
                ends[key] = max(ends.get(key, 0), entry.spans[-1][1])
            elif entry.spans and (start := entry.spans[0][0]) < ends.get(key, 0):
                place = f"{entry.topic}-{entry.partition}"
                lines.setdefault(key, f"It got the records of {place} again, from offset {start}.")
    return list(lines.values())[:3]


def refusals(steps: list[Step]) -> list[str]:
    """The first commit or acknowledgement that was refused."""
    for step in steps:
        if step.is_reply(ACKNOWLEDGEMENT, "ShareFetch") and step.summary.error:
            return [f"{step.client} had its acknowledgement refused with {step.summary.error}."]
        if step.is_reply(*COMMITS, "EndTxn") and step.summary.error:
            what = "transaction" if step.summary.api == "EndTxn" else "commit"
            return [f"{step.client} had its {what} refused with {step.summary.error}."]
    return []
