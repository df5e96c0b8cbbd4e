"""Subscriptions by regular expression.

As in Kafka they are RE2's, which cannot backtrack: a match takes at most the length of the name
times the size of the pattern. One decision does only so much of that, and the next goes on.
"""

import re
from collections.abc import Callable
from typing import Any

from mqhost.config.setting import MIB
from mqhost.groups.consumer.group import ConsumerGroup
from mqhost.groups.turn import Turn
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.group_records import ConsumerGroupRegularExpressionValue

MayDescribe = Callable[[str], bool]  # Whether the client at hand may know of a topic.

_MAX_PATTERN_MEMORY_BYTES = 2 * MIB  # Room for the longest list of names that a request can carry.
_STEPS_PER_DECISION = 2_000_000
_STEPS_PER_CALL = 500
_ESCAPES = re.compile(r"\\Q.*?(?:\\E|\Z)|\\.", re.DOTALL)


def compile_pattern(pattern: str) -> Any:
    import re2  # Most brokers never need it.

    options = re2.Options()
    options.max_mem, options.never_capture, options.log_errors = _MAX_PATTERN_MEMORY_BYTES, True, False
    try:
        if r"\C" in _ESCAPES.findall(pattern):  # "Any byte" is not in RE2 for Java, which Kafka uses.
            raise re2.error(rb"invalid escape sequence: \C")
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        message = f"The subscribed pattern is not an RE2 regular expression: {reason}"
        raise ApiError(ErrorCode.INVALID_REGULAR_EXPRESSION, message) from None


def match_new_topics(turn: Turn, group: ConsumerGroup) -> bool:
    """Try the group's patterns on the names that they have not met, and say whether none is left."""
    steps = 0
    for pattern in group.patterns:
        verdicts = group.verdicts.setdefault(pattern, {})
        compiled = compile_pattern(pattern)
        for name in turn.image.topics:
            if name not in verdicts:
                if steps >= _STEPS_PER_DECISION:
                    return False
                steps += _STEPS_PER_CALL + len(name) * compiled.programsize
                verdicts[name] = compiled.fullmatch(name) is not None
    return True


def store_matches(turn: Turn, group: ConsumerGroup, may_describe: MayDescribe) -> bool:
    """Say whether any pattern now stands for other topics. Every name must have been tried."""
    has_changed = False
    for pattern in group.patterns:
        verdicts = group.verdicts[pattern] = {n: group.verdicts[pattern][n] for n in turn.image.topics}
        topics = frozenset(name for name, matches in verdicts.items() if matches and may_describe(name))
        before = group.pattern_topics.get(pattern)
        if topics != before:
            has_changed |= bool(topics or before)
            value = ConsumerGroupRegularExpressionValue(
                topics=sorted(topics), version=turn.image.version, timestamp=turn.now.wall_ms
            )
            turn.write(group.pattern_key(pattern), value)
    return has_changed


def forget_if_unused(turn: Turn, group: ConsumerGroup, pattern: str | None) -> None:
    if pattern and pattern not in group.patterns:
        group.verdicts.pop(pattern, None)
        if pattern in group.pattern_topics:
            turn.write(group.pattern_key(pattern), None)
