"""The programs that a service's command would run, found by reading it. Nothing is ever run.

    sh -c 'for t in orders payments; do kafka-topics --create --topic $t; done'

reads as two programs, each a list of words. It follows `sh -c`, scripts that are mounted into the container,
assignments, and `for` loops over plain words. Conditions are taken to hold. What only running could tell,
such as `$(hostname)` or a function's `$1`, keeps a `$` in its word, so that callers can see it is unknown.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from mqhost.config.kafka_files.compose import Command, Service
from mqhost.config.kafka_files.variables import interpolate
from mqhost.errors import ConfigError

MAX_DEPTH = 8  # Of scripts and loops within each other.
MAX_CHARACTERS = 2_000_000  # Of one service's scripts, with loops written out.

_SEPARATORS = ";&|()\n"
_KEYWORDS = ("do", "then", "else", "elif", "if", "while", "until", "!", "{", "exec", "export", "local")
_SHELLS = ("sh", "bash", "ash", "dash", "zsh", "su")
_RUNS_TEXT = re.compile(r"-[a-z]*c[a-z]*")  # -c, -ec, -cx
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_ARRAY = re.compile(r"(?<!\w)(\w+)=\(([^()]*)\)")
_WHOLE_ARRAY = re.compile(r"\$\{(\w+)\[[@*]\]\}")
_SUBSTITUTION = re.compile(r"\$\([^()]*\)|`[^`]*`")
_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)


class Script:
    def __init__(self, service: Service) -> None:
        self.programs: list[list[str]] = []
        self.variables = dict(service.environment)  # As the command leaves them.
        self._service = service
        self._characters = 0
        entrypoint, command = _words(service.entrypoint), _words(service.command)
        if entrypoint and _RUNS_TEXT.fullmatch(entrypoint[-1]) and len(command) > 1:
            command = [service.command] if isinstance(service.command, str) else command
        with service.report.collecting():
            if entrypoint or command:
                self._read_program([*entrypoint, *command], depth=0)

    def arguments_of(self, tool: str) -> Iterator[list[str]]:
        """The words after each use of one of Kafka's tools, wherever it is installed."""
        for words in self.programs:
            for index, word in enumerate(words):
                if posixpath.basename(word).removesuffix(".sh") == tool and words[0] != "echo":
                    yield words[index + 1 :]
                    break

    def _read_program(self, words: list[str], depth: int) -> None:
        self._spend(sum(map(len, words)) + 10, depth)
        shell = next((i for i, word in enumerate(words) if posixpath.basename(word) in _SHELLS), len(words))
        for index in range(shell + 1, len(words) - 1):
            if _RUNS_TEXT.fullmatch(words[index]):
                self._read_text(next((word for word in words[index + 1 :] if word[:1] != "-"), ""), depth + 1)
                return
        self.programs.append(words)
        is_interpreted = shell == 0 or words[0] in (".", "source")
        path = words[-1] if is_interpreted else words[0]
        if path.endswith(".sh") and (script := self._service.read_mounted(path)):
            self._read_text(script.decode(errors="replace").replace("\r\n", "\n"), depth + 1)

    def _read_text(self, text: str, depth: int) -> None:
        self._spend(len(text), depth)
        text = _COMMENT_LINE.sub("", text).replace("\\\n", " ")
        text = _SUBSTITUTION.sub("${UNKNOWN}", _SUBSTITUTION.sub("${UNKNOWN}", text))
        # An array is kept as one variable, since a `for` loop splits its words at spaces anyway.
        text = _ARRAY.sub(lambda array: f"{array[1]}={shlex.quote(' '.join(_words(array[2])))}", text)
        self._read_statements(list(_statements(_WHOLE_ARRAY.sub(r"${\1}", text))), depth)

    def _read_statements(self, statements: list[list[str]], depth: int) -> None:
        remaining = iter(statements)
        for written in remaining:
            self._spend(10, depth)
            words = [self._expand(word) for word in written]
            while words and (words[0] in _KEYWORDS or _ASSIGNMENT.fullmatch(words[0])):
                if assignment := _ASSIGNMENT.fullmatch(words.pop(0)):
                    self.variables[assignment[1]] = assignment[2]
            if words[:1] == ["for"] and words[2:3] == ["in"]:
                body = list(_loop_body(remaining))
                for item in " ".join(words[3:]).split():
                    self.variables[words[1]] = item
                    self._read_statements(body, depth + 1)
            elif words:
                # A variable may hold a program with its options, or several options.
                spread = (
                    word.split() if i == 0 or word[:2] == "--" else [word] for i, word in enumerate(words)
                )
                self._read_program([word for part in spread for word in part] or [""], depth)

    def _expand(self, word: str) -> str:
        with suppress(ConfigError):  # The shell knows forms that Compose does not. They stay unknown.
            word = interpolate(word, self.variables, lambda name: f"${{{name}}}")
        self._spend(len(word), depth=0)
        return word

    def _spend(self, characters: int, depth: int) -> None:
        self._characters += characters
        if self._characters > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise ConfigError("Its command is too long, or nests too deep, to be read: simplify it.")


def option_values(arguments: list[str], option: str) -> list[str]:
    """The value of each `--option VALUE` and `--option=VALUE`."""
    values = []
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word == option:
            values.append(following)
        elif word.startswith(option + "="):
            values.append(word.removeprefix(option + "="))
    return values


def _words(command: Command) -> list[str]:
    """Compose splits a command that is one text as a shell would, but hands it to no shell."""
    if not isinstance(command, str):
        return command or []
    try:
        return [word.strip() for word in shlex.split(command.replace("\\\n", " "))]
    except ValueError:  # A quote is left open.
        return ["sh", "-c", command]


def _statements(text: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    in_comment = False
    with suppress(ValueError):  # A quote is left open. A shell too runs the lines before it.
        for token in lexer:
            if token and not token.strip(_SEPARATORS):
                yield words
                words, in_comment = [], in_comment and "\n" not in token
            elif token.startswith("#") or in_comment:
                in_comment = True
            elif token.strip():  # YAML's folding turns a backslash at a line's end into an escaped space.
                words.append(token.strip())
    yield words


def _loop_body(statements: Iterator[list[str]]) -> Iterator[list[str]]:
    open_loops = 0
    for words in statements:
        open_loops += (words[:1] == ["do"]) - (words[:1] == ["done"])
        if words[:1] == ["done"] and open_loops <= 0:
            return
        yield words
