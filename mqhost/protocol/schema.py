"""How a message layout is declared. The classes in `messages/` are written in these terms.

They behave like keyword-only dataclasses in which every field has Kafka's default, but compile
their constructor on first use: hundreds of real dataclasses would double the time to start.
"""

from typing import Any, ClassVar, NamedTuple, dataclass_transform

NO_UUID = bytes(16)


def parse_versions(text: str) -> range:
    """Read Kafka's notation for versions: "3", "3-7", "3+" or "none"."""
    if text == "none":
        return range(0)
    if text.endswith("+"):
        return range(int(text[:-1]), 2**15)
    oldest, _, newest = text.partition("-")
    return range(int(oldest), int(newest or oldest) + 1)


class Field(NamedTuple):
    kind: "str | type[Struct]"  # A wire type such as "int32", or a nested layout.
    versions: str  # Those that have the field. In any other version it is not sent, and reads as its default.
    nullable: str  # The versions in which it may be null.
    tag: int | None  # Only for a tagged field (see `codec.py`).
    default: object  # `...` stands for a new empty list or nested struct.
    is_array: bool

    def default_source(self, kind_name: str) -> str:
        """An expression for a fresh default value, given the name that `kind` goes by."""
        if self.default is not ...:
            return repr(self.default)
        return "[]" if self.is_array else f"{kind_name}()"


def field(
    kind: "str | type[Struct]",
    versions: str = "0+",
    *,
    nullable: str = "none",
    tag: int | None = None,
    default: object = ...,
    array: bool = False,
) -> Any:
    return Field(kind, versions, nullable, tag, default, array)


@dataclass_transform(kw_only_default=True)
class Struct:
    FIELDS: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls) -> None:
        cls.FIELDS = {name: value for name, value in vars(cls).items() if isinstance(value, Field)}
        for name in cls.FIELDS:
            delattr(cls, name)

    def __init__(self, **values: Any) -> None:
        """Runs once for each class: it puts the compiled constructor in its own place."""
        constructor = _compile_constructor(type(self))
        type(self).__init__ = constructor  # type: ignore[method-assign]
        constructor(self, **values)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def _compile_constructor(layout: type[Struct]) -> Any:
    scope: dict[str, Any] = {}
    parameters, lines = [], []
    for name, declared in layout.FIELDS.items():
        if declared.default is ...:
            scope[f"new_{name}"] = declared.kind
            parameters.append(f"{name}=...")
            lines.append(
                f"self.{name} = {declared.default_source(f'new_{name}')} if {name} is ... else {name}"
            )
        else:
            parameters.append(f"{name}={declared.default!r}")
            lines.append(f"self.{name} = {name}")
    exec(f"def __init__(self, *, {', '.join(parameters)}):\n " + "\n ".join(lines), scope)
    return scope["__init__"]


class Message(Struct):
    """A layout that is encoded on its own: a request, a response or a coordinator's record."""

    API_KEY: ClassVar[int]  # For a coordinator's record, the type number that begins its key.
    VERSIONS: ClassVar[range]
    FLEXIBLE_VERSIONS: ClassVar[range]


class Request(Message):
    API_NAME: ClassVar[str]
    RESPONSE: ClassVar[type[Message]]
