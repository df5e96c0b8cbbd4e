"""Subjects' names, and the contexts that they lie in.

A subject is a named history of schemas, usually one for a topic's values, such as `orders-value`. A context
is a registry within the registry, with ids and settings of its own. `:.staging:orders-value` is a subject in
the context `.staging`, and `:.staging:` is that context itself. A plain name is in the default context, `.`,
and the empty name is that context itself.
"""

import re

from mqhost.schema_registry.errors import Code, Refusal, quoted

DEFAULT_CONTEXT = "."
EVERY_CONTEXT = ":*:"  # Begins a prefix that matches in all of them.
GLOBAL_SCOPE = ":.__GLOBAL:"  # Its config and mode apply to every context that has none.

_RESERVED_NAMES = ("", "__GLOBAL", "__EMPTY")
_DEFAULT_PREFIXES = re.compile(r"^(?::\.:)++")
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f]")


def split(subject: str) -> tuple[str, str]:
    """The context, and the name within it."""
    if not subject.startswith(":."):
        return DEFAULT_CONTEXT, subject
    context, _, name = subject[1:].partition(":")
    return context, name


def join(context: str, name: str) -> str:
    return name if context == DEFAULT_CONTEXT else f":{context}:{name}"


def context_of(subject: str) -> str:
    return split(subject)[0]


def qualify(subject: str, context: str = DEFAULT_CONTEXT) -> str:
    """A subject's one stored spelling. If it names no context, it is in `context`."""
    if not subject.startswith(":."):
        return join(context, subject)
    return join(*split(_DEFAULT_PREFIXES.sub("", subject)))


def has_prefix(subject: str, prefix: str) -> bool:
    context, name = split(subject)
    if prefix.startswith(EVERY_CONTEXT):
        return name.startswith(prefix.removeprefix(EVERY_CONTEXT))
    wanted_context, start = split(prefix)
    return context == wanted_context and name.startswith(start)


def check_name(subject: str, *, may_be_context: bool = False) -> None:
    name = split(subject)[1]
    if _CONTROL_CHARACTER.search(subject) or (name in _RESERVED_NAMES and (name or not may_be_context)):
        raise Refusal(Code.INVALID_SUBJECT, f"The specified subject {quoted(subject)} is not valid.")
