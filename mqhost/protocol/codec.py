"""Messages to bytes and back, by functions that this module writes and compiles.

A message on the wire is only its values, one after another, with no names or types. Which fields are there
depends on the version that client and broker agreed on. `messages/` declares that (see `schema.py`):

    class HeartbeatResponse(Message):
        FLEXIBLE_VERSIONS = parse_versions("4+")
        throttle_time_ms: int = field("int32", "1+", default=0)
        error_code: int = field("int16", default=0)

Walking such a declaration for each message would be slow in Python. So the first use of a layout at a version
walks it once, writes the text of a function with no test of the version left in it, and compiles that text.
For version 1 of the above, `print(decoder_source(HeartbeatResponse, 1))` shows:

    def run(data, position):
        end, elements_left = len(data), 500000
        v0, v1, = v2(data, position)
        position += 6
        v3 = new(v4)
        v3.throttle_time_ms = v0
        v3.error_code = v1
        if position > end: raise MalformedMessageError('a tagged field runs past the end')
        return v3

Here `v2` is `struct.Struct(">ih").unpack_from`, and `v4` is the class. When you read `_DecoderSource` and
`_EncoderSource`, remember that their methods handle no bytes: each adds the lines that will.

How the values are laid out:

    number, uuid      fixed width, big-endian
    string, bytes     a length, then the bytes. Length -1 is null
    array             a count, then the elements. Count -1 is null
    struct            its fields in order

In a *flexible* version (KIP-482), a length or count is an unsigned varint of one more than its value. Each
struct ends with *tagged fields*: a count, then a tag, a size and a value for each. A reader skips unknown
tags, and a writer leaves out fields at their default, so a field can be added with no new version.

Record bytes are not copied: a decoded `records` field is a view of the input, and a large one is encoded as a
chunk of its own. The `_in_steps` functions are the same code with a `yield` in each loop, so that a broker
can serve others in the middle of a very large message.
"""

import struct
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count, groupby
from typing import Any, TypeVar

from mqhost.protocol import wire
from mqhost.protocol.schema import Field, Message, Request, Struct, parse_versions
from mqhost.protocol.wire import MalformedMessageError

M = TypeVar("M", bound=Message)
Buffer = bytes | bytearray | memoryview

# An element can be one byte on the wire and hundreds in memory, so their number is bounded too.
MAX_ARRAY_ELEMENTS = 500_000
# A request has a lower limit, because a broker may loop over one without giving other clients a turn. It can
# still name every partition that a cluster can hold, each in a topic of its own and with three replicas.
MAX_REQUEST_ENTRIES = 50_000
TEXT_BYTES_PER_ENTRY = 256  # A long string counts as one more entry for each of these.
# Work that is done in steps pauses after reading this many elements, or writing this many bytes.
STEP_ELEMENTS = 1024
STEP_BYTES = 32 * 1024
_OWN_CHUNK_BYTES = 16 * 1024  # Smaller records are cheaper to copy than to send as a chunk of their own.
_FIXED = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "int64": "q",
    "uuid": "16s",
    "float64": "d",
}


def decode(layout: type[M], version: int, data: Buffer, position: int = 0) -> M:
    """Read a message. Like Kafka, ignore any bytes after it."""
    try:
        message: M = _compiled(_DecoderSource, layout, version, False)(memoryview(data), position)
    except (IndexError, struct.error):
        raise MalformedMessageError(f"{layout.__name__} v{version} is cut short") from None
    return message


def decode_in_steps(
    layout: type[M], version: int, data: Buffer, position: int = 0
) -> Generator[None, None, M]:
    """Like `decode`, but pause after every `STEP_ELEMENTS`. The generator returns the message."""
    try:
        message: M = yield from _compiled(_DecoderSource, layout, version, True)(memoryview(data), position)
    except (IndexError, struct.error):
        raise MalformedMessageError(f"{layout.__name__} v{version} is cut short") from None
    return message


def encode_chunks(
    message: Message, version: int, head: bytearray, max_bytes: int = sys.maxsize
) -> list[Buffer]:
    """Write a message after `head`, which becomes the first of the chunks returned.

    Give up, and return no chunks, if an array takes a chunk past `max_bytes`.
    """
    write = _compiled(_EncoderSource, type(message), version, False)
    chunks: list[Buffer] = write(message, head, [], max_bytes)
    return chunks


def encode_in_steps(message: Message, version: int, head: bytearray, chunks: list[Buffer]) -> Iterator[int]:
    """Like `encode_chunks`, adding to `chunks`. Yield the last chunk's size each time it has grown a step."""
    write = _compiled(_EncoderSource, type(message), version, True)
    steps: Iterator[int] = write(message, head, chunks, STEP_BYTES)
    return steps


def encode(message: Message, version: int) -> bytes:
    return b"".join(encode_chunks(message, version, bytearray()))


def decoder_source(layout: type[Message], version: int) -> str:
    """The text of the function that `decode` runs, for a person to read."""
    return _DecoderSource(layout, version, in_steps=False).text()


@cache
def _compile(
    writer: "type[_Source]", layout: type[Message], version: int, in_steps: bool
) -> Callable[..., Any]:
    return writer(layout, version, in_steps).compile()


# mypy wrongly takes a class for unhashable if its instances are.
_compiled: Callable[..., Callable[..., Any]] = _compile


class _Source:
    """The text of one function, and the objects that it refers to."""

    def __init__(self, layout: type[Message], version: int, in_steps: bool) -> None:
        self.layout, self.version, self.in_steps = layout, version, in_steps
        self.flexible = version in layout.FLEXIBLE_VERSIONS
        self._lines: list[str] = []
        self._depth = 0
        self._numbers = count()
        self._scope: dict[str, Any] = {**vars(wire), "new": object.__new__}

    def function(self) -> None:
        """Add all the lines of a function named `run`."""
        raise NotImplementedError

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(opening)
        self._depth += 1
        yield
        self._depth -= 1

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def constant(self, value: object) -> str:
        """A name by which the function can refer to an object."""
        name = self.variable()
        self._scope[name] = value
        return name

    def default(self, field: Field) -> str:
        return field.default_source(self.constant(field.kind))

    def refuse_if(self, condition: str, reason: str) -> None:
        self.line(f"if {condition}: raise MalformedMessageError({reason!r})")

    def is_nullable(self, field: Field) -> bool:
        return self.version in parse_versions(field.nullable)

    def fields(self, layout: type[Struct]) -> dict[str, Field]:
        return {name: f for name, f in layout.FIELDS.items() if self.version in parse_versions(f.versions)}

    def runs(self, layout: type[Struct]) -> Iterator[tuple[str, dict[str, Field]]]:
        """Untagged fields in order. Fixed-width neighbours come together, with one struct format."""
        untagged = [item for item in self.fields(layout).items() if item[1].tag is None]
        for fixed, items in groupby(untagged, lambda item: item[1].kind in _FIXED and not item[1].is_array):
            run = dict(items)
            yield "".join(_FIXED[str(f.kind)] for f in run.values()) if fixed else "", run

    def tagged(self, layout: type[Struct]) -> list[tuple[str, Field]]:
        items = [item for item in self.fields(layout).items() if item[1].tag is not None]
        return sorted(items, key=lambda item: item[1].tag or 0)

    def text(self) -> str:
        self.function()
        if self.in_steps:
            self.line("    return; yield")  # Makes a generator even of a layout that has no array.
        return "\n".join(self._lines)

    def compile(self) -> Callable[..., Any]:
        exec(compile(self.text(), f"<{self.layout.__name__} v{self.version}>", "exec"), self._scope)
        function: Callable[..., Any] = self._scope["run"]
        return function


def _element_of(field: Field) -> Field:
    return field._replace(is_array=False, nullable="none")


class _DecoderSource(_Source):
    """The lines read `data` at `position` and move `position` on. `target` names the variable to fill."""

    def function(self) -> None:
        self.max_elements = MAX_REQUEST_ENTRIES if issubclass(self.layout, Request) else MAX_ARRAY_ELEMENTS
        with self.block("def run(data, position):"):
            self.line(f"end, elements_left = len(data), {self.max_elements}")
            if self.in_steps:
                self.line(f"step_left = {STEP_ELEMENTS}")
            message = self.struct(self.layout)
            self.refuse_if("position > end", "a tagged field runs past the end")
            self.line(f"return {message}")

    def struct(self, layout: type[Struct]) -> str:
        """Add the lines that read a struct, and return the name of the variable that then holds it."""
        values = {name: self.variable() for name in self.fields(layout)}
        for codes, run in self.runs(layout):
            if codes:
                self.fixed(codes, ", ".join(values[name] for name in run))
            else:
                for name, field in run.items():
                    self.value(field, values[name])
        if self.flexible:
            self.tagged_fields(layout, values)
        # Setting the fields here takes half as long as passing them to the constructor.
        built = self.variable()
        self.line(f"{built} = new({self.constant(layout)})")
        for name, field in layout.FIELDS.items():
            self.line(f"{built}.{name} = {values.get(name) or self.default(field)}")
        return built

    def tagged_fields(self, layout: type[Struct], values: dict[str, str]) -> None:
        for name, field in self.tagged(layout):
            self.line(f"{values[name]} = {self.default(field)}")
        self.line("if not data[position]: position += 1")
        with self.block("else:"):
            spans, after = self.variable(), self.variable()
            self.line(f"{spans}, {after} = read_tagged_fields(data, position)")
            self.spend(f"len({spans})")
            for name, field in self.tagged(layout):
                with self.block(f"if {field.tag} in {spans}:"):
                    self.line(f"position = {spans}[{field.tag}][0]")
                    self.value(field, values[name])
                    self.refuse_if(f"position > {spans}[{field.tag}][1]", "a tagged field outruns its size")
            self.line(f"position = {after}")

    def spend(self, elements: str) -> None:
        """Count elements against the limit for one message, before any of them is built."""
        self.line(f"elements_left -= {elements}")
        self.refuse_if("elements_left < 0", f"more than {self.max_elements} array elements, or as much text")

    def fixed(self, codes: str, targets: str) -> None:
        packer = struct.Struct(">" + codes)
        self.line(f"{targets}, = {self.constant(packer.unpack_from)}(data, position)")
        self.line(f"position += {packer.size}")

    def value(self, field: Field, target: str) -> None:
        if field.is_array or field.kind in ("string", "bytes", "records"):
            self.length("h" if field.kind == "string" and not field.is_array else "i")
            with self.block("if size < 0:"):
                null = "raise MalformedMessageError('a required field is null')"
                self.line(f"{target} = None" if self.is_nullable(field) else null)
            with self.block("else:"):
                self.refuse_if("position + size > end", "a field runs past the end")
                (self.array if field.is_array else self.run_of_bytes)(field, target)
        elif isinstance(field.kind, str):
            self.fixed(_FIXED[field.kind], target)
        elif self.is_nullable(field):
            # A marker byte says whether the struct is there: -1 for no, or 0 in a tagged field.
            self.fixed("b", "marker")
            self.line(f"if marker < {int(field.tag is not None)}: {target} = None")
            with self.block("else:"):
                self.line(f"{target} = {self.struct(field.kind)}")
        else:
            self.line(f"{target} = {self.struct(field.kind)}")

    def length(self, code: str) -> None:
        """Read a length or count into `size`. `code` is its struct format if the version is not flexible."""
        if not self.flexible:
            return self.fixed(code, "size")
        self.line("size = data[position]")
        self.line("if size < 0x80: position += 1")
        self.line("else: size, position = read_unsigned_varint(data, position)")
        self.line("size -= 1")

    def array(self, field: Field, target: str) -> None:
        self.spend("size")
        element = self.variable()
        self.line(f"{target} = []")
        with self.block("for _ in range(size):"):
            self.value(_element_of(field), element)
            self.line(f"{target}.append({element})")
            if self.in_steps:
                self.line("step_left -= 1")
                self.line(f"if not step_left: yield; step_left = {STEP_ELEMENTS}")

    def run_of_bytes(self, field: Field, target: str) -> None:
        view = "data[position:position + size]"
        if field.kind == "string":
            with self.block(f"if size >= {TEXT_BYTES_PER_ENTRY}:"):
                self.refuse_if("size > MAX_STRING_BYTES", "a string is too long")
                self.spend(f"size // {TEXT_BYTES_PER_ENTRY}")
            self.line(f"{target} = str({view}, 'utf-8', 'replace')")
        else:
            self.line(f"{target} = {view}" + (".tobytes()" if field.kind == "bytes" else ""))
        self.line("position += size")


class _EncoderSource(_Source):
    """In these methods, `value` is an expression for what to write, and `out` names the bytearray to add to.

    That is "out" itself, but for a tagged field, whose size must be known first and so is written aside.
    """

    def function(self) -> None:
        with self.block("def run(message, out, chunks, step_end):"):
            self.struct(self.layout, "message", "out")
            self.line("chunks.append(out)")
            self.line("return chunks")

    def struct(self, layout: type[Struct], value: str, out: str) -> None:
        for codes, run in self.runs(layout):
            if codes:
                self.fixed(codes, ", ".join(f"{value}.{name}" for name in run), out)
            else:
                for name, field in run.items():
                    self.value(field, f"{value}.{name}", out)
        if self.flexible:
            self.tagged_fields(layout, value, out)

    def tagged_fields(self, layout: type[Struct], value: str, out: str) -> None:
        if not self.tagged(layout):
            return self.line(f"{out}.append(0)")
        written = self.variable()
        self.line(f"{written} = []")
        for name, field in self.tagged(layout):
            with self.block(f"if {value}.{name} != {self.default(field)}:"):
                scratch = self.variable()
                self.line(f"{scratch} = bytearray()")
                self.value(field, f"{value}.{name}", scratch)
                self.line(f"{written}.append(({field.tag}, {scratch}))")
        self.line(f"write_tagged_fields({out}, {written}) if {written} else {out}.append(0)")

    def fixed(self, codes: str, values: str, out: str) -> None:
        self.line(f"{out} += {self.constant(struct.Struct('>' + codes).pack)}({values})")

    def value(self, field: Field, value: str, out: str) -> None:
        if field.is_array or field.kind in ("string", "bytes", "records"):
            code = "h" if field.kind == "string" and not field.is_array else "i"
            with self.block(f"if {value} is None:"):
                # In a version where the field may not be null, None is written as empty.
                self.length(code, "-1" if self.is_nullable(field) else "0", out)
            with self.block("else:"):
                if field.is_array:
                    self.array(field, value, out)
                else:
                    self.run_of_bytes(field, code, value, out)
        elif isinstance(field.kind, str):
            self.fixed(_FIXED[field.kind], value, out)
        elif self.is_nullable(field):
            self.line(f"if {value} is None: {out}.append({0xFF if field.tag is None else 0})")
            with self.block("else:"):
                self.line(f"{out}.append(1)")
                self.struct(field.kind, value, out)
        else:
            self.struct(field.kind, value, out)

    def length(self, code: str, size: str, out: str) -> None:
        if not self.flexible:
            return self.fixed(code, size, out)
        if size in ("-1", "0"):
            return self.line(f"{out}.append({int(size) + 1})")
        self.line(f"size = {size} + 1")
        self.line(f"{out}.append(size) if size < 0x80 else write_unsigned_varint({out}, size)")

    def array(self, field: Field, value: str, out: str) -> None:
        self.length("i", f"len({value})", out)
        element = self.variable()
        with self.block(f"for {element} in {value}:"):
            self.value(_element_of(field), element, out)
            if out == "out" and field.kind not in _FIXED:
                pause = f"yield len(out); step_end = len(out) + {STEP_BYTES}"
                self.line(f"if len(out) > step_end: {pause if self.in_steps else 'return []'}")

    def run_of_bytes(self, field: Field, code: str, value: str, out: str) -> None:
        self.line(f"run = {value}" + (".encode()" if field.kind == "string" else ""))
        if field.kind == "string":
            self.refuse_if("len(run) > MAX_STRING_BYTES", "a string is too long")
        self.length(code, "len(run)", out)
        if field.kind == "records":
            self.line(f"if len(run) >= {_OWN_CHUNK_BYTES}: chunks += ({out}, run); {out} = bytearray()")
            self.line(f"else: {out} += run")
        else:
            self.line(f"{out} += run")
