"""The words, strings and signs of a .proto file."""

import re
from typing import NoReturn

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.json_text import shown
from mqhost.schema_registry.formats.limits import MAX_PROTOBUF_NESTING, check_name, check_nesting

_TOKEN = re.compile(
    r"""(?:\s++|//[^\n\r]*+|/\*.*?\*/)*+  # What is skipped before it.
    ( "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+'
    | (?:[0-9]++\.?[0-9]*+|\.[0-9]++)[eE][+-]?[0-9]++ | [\w.]++ | . | \Z )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_DOTTED_NAME = re.compile(r"\.?[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)
_INTEGER = re.compile(r"-?(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,22}|[1-9][0-9]{0,19})")


def integer(word: str) -> int | None:
    if not _INTEGER.fullmatch(word):
        return None
    return int(word, 16 if "x" in word.lower() else 8 if word.lstrip("-").startswith("0") else 10)


class Tokens:
    """`next` is the token that has not been taken yet. It is empty at the end of the text."""

    def __init__(self, text: str) -> None:
        self._text = text.removeprefix("\ufeff")  # Some editors on Windows start with a byte order mark.
        self._start = self._end = self._depth = 0
        self.next = ""
        self.take()

    def take(self) -> str:
        taken = self.next
        self._depth += (taken in ("{", "[", "<")) - (taken in ("}", "]", ">"))
        check_nesting(self._depth, MAX_PROTOBUF_NESTING)
        match = _TOKEN.match(self._text, self._end)
        assert match
        self.next, (self._start, self._end) = match[1], match.span(1)
        return taken

    def accept(self, token: str) -> bool:
        return self.next == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail_expecting(f"'{token}'")

    def name(self) -> str:
        if not _NAME.fullmatch(self.next):
            self.fail_expecting("a name")
        return check_name(self.take())

    def dotted_name(self) -> str:
        name = self.take() if _DOTTED_NAME.fullmatch(self.next.removesuffix(".")) else self.name()
        while name.endswith(".") or self.next.startswith("."):  # Long names are broken over lines.
            name = check_name(name + (self.take() or self.name()))
        if not _DOTTED_NAME.fullmatch(name):
            self.fail(f"{shown(name)} is not a name")
        return check_name(name)

    def integer(self, lowest: int, highest: int) -> int:
        number = integer(("-" if self.accept("-") else "") + self.next)
        if number is None or not lowest <= number <= highest:
            self.fail_expecting(f"a number from {lowest} to {highest}")
        self.take()
        return number

    @property
    def at_string(self) -> bool:
        return len(self.next) > 1 and self.next[0] in "\"'"

    def string(self) -> bytes:
        if not self.at_string:
            self.fail_expecting("a quoted string")
        pieces = []
        while self.at_string:  # Neighbouring strings are one, as in C.
            try:
                pieces.append(
                    re.sub(
                        rb"\\(?:[0-7]{1,3}|x[0-9a-fA-F]{1,2}|u.{4}|U.{8}|.)",
                        _unescaped,
                        self.next[1:-1].encode(),
                    )
                )
            except ValueError:
                self.fail("the string holds an invalid escape")
            self.take()
        return b"".join(pieces)

    def fail_expecting(self, expected: str) -> NoReturn:
        self.fail(f"expected {expected}, but found {shown(self.next) if self.next else 'the end'}")

    def fail(self, problem: str) -> NoReturn:
        line = self._text.count("\n", 0, self._start) + 1
        column = self._start - self._text.rfind("\n", 0, self._start)
        raise InvalidSchemaError(f"Invalid Protobuf at line {line}, column {column}: {problem}.")


def _unescaped(match: re.Match[bytes]) -> bytes:
    escape = match[0]
    if escape[1:2] in b"uU":
        return chr(int(escape[2:], 16)).encode()
    if escape[1:2] == b"x":
        return bytes([int(escape[2:], 16)])
    if escape[1:2] in b"01234567":
        return bytes([int(escape[1:], 8)])
    return escape[1:].translate(bytes.maketrans(b"abfnrtv", b"\a\b\f\n\r\t\v"))
