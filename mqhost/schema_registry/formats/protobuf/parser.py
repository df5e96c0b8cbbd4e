"""Reads .proto text.

Google's compiler, protoc, would not do here. It reads imports from disk, forgets how a type's name was
spelt (which the stored text keeps), and refuses files that Confluent takes, such as one with an option
that nothing declares.
"""

import re
from collections.abc import Iterator

from mqhost.schema_registry.formats.limits import MAX_PROTOBUF_NESTING, check_name, check_nesting
from mqhost.schema_registry.formats.protobuf.tokens import Tokens
from mqhost.schema_registry.formats.protobuf.tree import (
    MAP_KEYS,
    MAX_ENUM_NUMBER,
    MAX_FIELD_NUMBER,
    Constant,
    Enum,
    Extend,
    Field,
    File,
    Message,
    Method,
    Oneof,
    Option,
    Scope,
    Service,
    Span,
    Value,
)

_LABELS = ("optional", "required", "repeated")


def parse(text: str) -> File:
    return _Parser(text).file()


class _Parser(Tokens):
    _syntax = ""

    def file(self) -> File:
        if self.next == "edition":
            self.fail("editions are not supported, as in Confluent's registry: use proto2 or proto3")
        if self.accept("syntax"):
            self.expect("=")
            self._syntax = self.string().decode(errors="replace")
            if self._syntax not in ("proto2", "proto3"):
                self.fail("the syntax must be proto2 or proto3")
            self.expect(";")
        file = File(self._syntax)
        while self.next:
            if not file.package and self.accept("package"):
                file.package = self.dotted_name().removeprefix(".")
                self.expect(";")
            elif self.accept("import"):
                self.accept("weak")
                imports = file.public_imports if self.accept("public") else file.imports
                imports.append(self.string().decode(errors="replace"))
                self.expect(";")
            elif self.accept("service"):
                file.services.append(self._service())
            elif self.next == "option":
                file.options.append(self._option_statement())
            elif not self._definition(file) and not self.accept(";"):
                self.fail_expecting("message, enum, import, option, package, service or extend")
        return file

    def _body(self, options: list[Option] | None) -> Iterator[None]:
        """Yields at each statement between braces, except that it reads the options itself."""
        self.expect("{")
        while not self.accept("}"):
            if options is not None and self.next == "option":
                options.append(self._option_statement())
            elif not self.next:
                self.fail_expecting("'}'")
            elif not self.accept(";"):
                yield

    def _definition(self, scope: Scope) -> bool:
        if self.accept("message"):
            scope.messages.append(self._message())
        elif self.accept("enum"):
            scope.enums.append(self._enum())
        elif self.accept("extend"):
            scope.extends.append(Extend(self.dotted_name(), [self._field() for _ in self._body(None)]))
        else:
            return False
        return True

    def _message(self) -> Message:
        message = Message(self.name())
        for _ in self._body(message.options):
            if self.accept("oneof"):
                oneof = Oneof(self.name())
                oneof.fields = [self._field(in_oneof=True) for _ in self._body(oneof.options)]
                message.oneofs.append(oneof)
            elif self.accept("reserved"):
                message.reserved.append(self._reserved(1, MAX_FIELD_NUMBER))
            elif self.accept("extensions"):
                message.extensions.append([self._span(1, MAX_FIELD_NUMBER) for _ in self._commas()])
                self._bracketed_options()  # Only protoc's own checks use these.
                self.expect(";")
            elif not self._definition(message):
                message.fields.append(self._field())
        return message

    def _field(self, *, in_oneof: bool = False) -> Field:
        if self.next == "required" and self._syntax == "proto3":
            self.fail("proto3 has no required fields")
        label = self.take() if self.next in _LABELS else ""
        map_key, type_name = "", self.dotted_name()
        if type_name == "map" and self.accept("<"):
            if self.next not in MAP_KEYS:
                self.fail_expecting("an integer type, bool or string as the key of a map")
            map_key = self.take()
            self.expect(",")
            type_name = self.dotted_name()
            self.expect(">")
        if (label and (in_oneof or map_key)) or (in_oneof and map_key):
            self.fail("a map or a field of a oneof takes no label, and a oneof holds no map")
        if not (label or map_key or in_oneof or self._syntax == "proto3"):
            self.fail(
                'a field needs optional, required or repeated, unless the file starts with syntax = "proto3";'
            )
        name = self.name()
        self.expect("=")
        field = Field(
            label, type_name, name, self.integer(1, MAX_FIELD_NUMBER), self._bracketed_options(), map_key
        )
        if type_name == "group" and self.next == "{":
            self.fail("groups are not supported: use a nested message")
        self.expect(";")
        return field

    def _enum(self) -> Enum:
        enum = Enum(self.name())
        for _ in self._body(enum.options):
            if self.accept("reserved"):
                enum.reserved.append(self._reserved(-MAX_ENUM_NUMBER - 1, MAX_ENUM_NUMBER))
                continue
            name = self.name()
            self.expect("=")
            number = self.integer(-MAX_ENUM_NUMBER - 1, MAX_ENUM_NUMBER)
            enum.constants.append(Constant(name, number, self._bracketed_options()))
            self.expect(";")
        return enum

    def _service(self) -> Service:
        service = Service(self.name())
        for _ in self._body(service.options):
            self.expect("rpc")
            name = self.name()
            streams_requests, request = self._method_type()
            self.expect("returns")
            streams_responses, response = self._method_type()
            method = Method(name, request, response, streams_requests, streams_responses)
            if not self.accept(";"):
                for _ in self._body(method.options):
                    self.fail_expecting("an option")
            service.methods.append(method)
        return service

    def _method_type(self) -> tuple[bool, str]:
        self.expect("(")
        result = self.accept("stream"), self.dotted_name()
        self.expect(")")
        return result

    def _commas(self) -> Iterator[None]:
        yield
        while self.accept(","):
            yield

    def _reserved(self, lowest: int, highest: int) -> list[Span | bytes]:
        items = [self.string() if self.at_string else self._span(lowest, highest) for _ in self._commas()]
        self.expect(";")
        return items

    def _span(self, lowest: int, highest: int) -> Span:
        first = self.integer(lowest, highest)
        if not self.accept("to"):
            return Span(first, first)
        return Span(first, highest if self.accept("max") else self.integer(first, highest))

    def _option_statement(self) -> Option:
        self.expect("option")
        option = self._option()
        self.expect(";")
        return option

    def _bracketed_options(self) -> list[Option]:
        if not self.accept("["):
            return []
        options = [self._option() for _ in self._commas()]
        self.expect("]")
        return options

    def _option(self) -> Option:
        name = ""
        while not name or self.next.startswith(".") or name.endswith("."):
            if self.accept("("):
                name += f"({self.dotted_name()})"
                self.expect(")")
            elif re.fullmatch(r"\.?([A-Za-z_]\w*\.?)*+", self.next, re.ASCII) and self.next:
                name += self.take()
            else:
                self.fail_expecting("the name of an option")
            check_nesting(check_name(name).count("."), MAX_PROTOBUF_NESTING)
        if name.startswith(".") or ".." in name:
            self.fail(f"{name} is not the name of an option")
        self.expect("=")
        return Option(name, self._value())

    def _value(self) -> Value:
        if self.at_string:
            return self.string()
        if self.next in ("{", "<"):
            return self._message_value("}" if self.take() == "{" else ">")
        if self.accept("["):
            items = []
            while not self.accept("]"):
                items.append(self._value())
                self.accept(",")
            return items
        sign = self.take() if self.next in ("-", "+") else ""
        if not re.match(r"\.?\w", self.next, re.ASCII):
            self.fail_expecting("a value")
        return sign + self.take()

    def _message_value(self, closer: str) -> Value:
        given: dict[str, list[Value]] = {}
        while not self.accept(closer):
            if self.accept("["):
                key = f"[{self.dotted_name()}{f'/{self.dotted_name()}' if self.accept('/') else ''}]"
                self.expect("]")
            else:
                key = self.name()
            self.accept(":")
            given.setdefault(key, []).append(self._value())
            if not self.accept(","):
                self.accept(";")
        # Giving a key again is another way to write a list.
        return {
            key: values[0]
            if len(values) == 1
            else [item for value in values for item in (value if isinstance(value, list) else [value])]
            for key, values in given.items()
        }
