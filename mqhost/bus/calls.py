"""What a message on the bus is, and how it becomes JSON and comes back typed.

JSON forgets types: a tuple returns as a list, and bytes as text. `loader` rebuilds a value from its
annotation, so a new message needs only its fields. msgspec could do this too, but importing it would add
about 16 ms to every command.
"""

import dataclasses
import types
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from typing import Any, Generic, TypeVar, Union, dataclass_transform, get_args, get_origin, get_type_hints

import orjson

from mqhost import errors
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode

R = TypeVar("R")


@dataclass_transform(field_specifiers=(dataclasses.field,))
class Call(Generic[R]):
    """The base of every message. A subclass is a dataclass, and its reply is an `R`."""

    PASSES_ISOLATION = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Generating `__eq__`, `__repr__` and a docstring for every message would slow each start.
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclasses.dataclass(cls, eq=False, repr=False)


class ControlCall(Call[R]):
    """A message that supervises or observes. It reaches an isolated broker, or nothing could heal one."""

    PASSES_ISOLATION = True


class NoReplyError(errors.MqhostError):
    """The other process did not answer in time. It may or may not have carried the call out."""


def dump(value: object) -> bytes:
    return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS)


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, tuple):
        return list(value)
    raise TypeError(f"{type(value).__name__} cannot cross the bus")


def _unchanged(value: Any) -> Any:
    return value


@cache
def loader(kind: Any) -> Callable[[Any], Any]:
    """The function that turns parsed JSON back into a value of this type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (types.UnionType, Union):
        return _union_loader([argument for argument in arguments if argument is not types.NoneType])
    if origin in (list, Sequence) or (origin is tuple and arguments[-1] is ...):
        collection, element = tuple if origin is tuple else list, loader(arguments[0])
        return collection if element is _unchanged else lambda values: collection(map(element, values))
    if origin is tuple:
        elements = [loader(argument) for argument in arguments]
        return lambda values: tuple(load(value) for load, value in zip(elements, values, strict=True))
    if origin is dict:
        key, item = arguments[0], loader(arguments[1])
        return lambda values: {key(name): item(value) for name, value in values.items()}
    if isinstance(kind, type) and (dataclasses.is_dataclass(kind) or issubclass(kind, tuple)):
        return _record_loader(kind)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return kind
    return bytes.fromhex if kind is bytes else _unchanged


def _union_loader(members: list[Any]) -> Callable[[Any], Any]:
    """Several dataclasses are told apart by a field `kind`, which has a different default in each."""
    if all(loader(member) is _unchanged for member in members):
        return _unchanged
    if len(members) == 1:
        load = loader(members[0])
        return lambda value: None if value is None else load(value)
    by_kind = {member.__dataclass_fields__["kind"].default: loader(member) for member in members}
    return lambda value: None if value is None else by_kind[value["kind"]](value)


def _record_loader(kind: type) -> Callable[[Any], Any]:
    fields = {name: loader(hint) for name, hint in get_type_hints(kind).items()}
    if issubclass(kind, tuple):
        return lambda values: kind(*[load(v) for load, v in zip(fields.values(), values, strict=True)])
    return lambda values: kind(**{name: fields[name](value) for name, value in values.items()})


@cache
def _reply_loader(call: Any) -> Callable[[Any], Any]:
    return loader(get_args(call.__orig_bases__[0])[0])


def dump_failure(error: Exception) -> list[Any]:
    if isinstance(error, ApiError):
        return [error.code, error.message]
    return [type(error).__name__, str(error)]


def load_reply(call: Call[R], failure: list[Any] | None, value: Any) -> R:
    """Return the reply to a call, or raise what its handler raised."""
    if failure is None:
        reply: R = _reply_loader(type(call))(value)  # type: ignore[arg-type]
        return reply
    kind, message = failure
    if isinstance(kind, int):
        raise ApiError(ErrorCode(kind), message)
    raise getattr(errors, kind, errors.MqhostError)(message)
