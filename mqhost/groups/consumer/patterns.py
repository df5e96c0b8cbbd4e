"""Subscriptions by regular expression.

As in Kafka they are RE2's, which cannot backtrack: a match takes at most the length of the name
times the size of the pattern. Even so, many topics take long, so matching is spread over decisions.
"""

import re
from typing import Any

from mqhost.config.setting import MIB
from mqhost.groups.consumer.membership import ConsumerMembership
from mqhost.groups.group import Client
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.group_records import ConsumerGroupRegularExpressionValue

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


def match_new_topics(group: ConsumerMembership) -> bool:
    """Try the group's patterns on topic names that are new to them. Return False if there is more to do."""
    steps = 0
    for pattern in group.patterns:
        tried = group.matches_by_name.setdefault(pattern, {})
        compiled = compile_pattern(pattern)
        for name in group.store.image.topics:
            if name not in tried:
                if steps >= _STEPS_PER_DECISION:
                    return False
                steps += _STEPS_PER_CALL + len(name) * compiled.programsize
                tried[name] = compiled.fullmatch(name) is not None
    return True


def store_matches(group: ConsumerMembership, client: Client) -> bool:
    """Say whether any pattern now stands for other topics. Every name must have been tried."""
    has_changed = False
    for pattern in group.patterns:
        tried = group.matches_by_name[pattern]
        tried = group.matches_by_name[pattern] = {name: tried[name] for name in group.store.image.topics}
        topics = frozenset(name for name, matches in tried.items() if matches and client.may_describe(name))
        before = group.pattern_topics.get(pattern)
        if topics != before:
            has_changed |= bool(topics or before)
            value = ConsumerGroupRegularExpressionValue(
                topics=sorted(topics), version=group.store.image.version, timestamp=group.store.now.kafka_ms
            )
            group.store.write(group.pattern_key(pattern), value)
    return has_changed


def forget_if_unused(group: ConsumerMembership, pattern: str | None) -> None:
    if pattern and pattern not in group.patterns:
        group.matches_by_name.pop(pattern, None)
        if pattern in group.pattern_topics:
            group.store.write(group.pattern_key(pattern), None)
