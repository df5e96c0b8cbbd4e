"""How one setting is declared, parsed and checked.

A setting is declared once, as a class attribute named like the setting. That
one line gives the typed attribute, the validation and what DescribeConfigs says.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, ClassVar, Generic, Self, TypedDict, TypeVar, Unpack, overload

from mqhost.errors import ConfigError

T = TypeVar("T")

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1
MIB = 1024 * 1024
SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS


class ValueType(IntEnum):
    """The type of a setting, numbered as on the wire."""

    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7
    CLASS = 8
    PASSWORD = 9


LARGEST = {ValueType.SHORT: 2**15 - 1, ValueType.INT: INT_MAX, ValueType.LONG: LONG_MAX}


class Options(TypedDict, total=False):
    minimum: float
    maximum: float
    choices: tuple[str, ...]
    each: tuple[str, str]  # A regular expression for each item of a list, and its form in words.
    not_empty: bool
    ignore_case: bool  # The value is read in lower case.
    fast: int  # The default under fast timings.
    at_most_brokers: bool  # The default is capped at the number of brokers.
    dynamic: bool  # A broker setting that may change while the cluster runs.
    synonyms: tuple[str, ...]  # The broker settings that give its default, strongest first.
    no_effect: bool  # No app can observe it, but it is kept and described back.
    internal: bool  # Described only where it is set.


class Setting(Generic[T]):
    """A descriptor: `TopicConfig.retention_ms` is the declaration, and `config.retention_ms` the value."""

    def __init__(self, value_type: ValueType, default: T, **options: Unpack[Options]) -> None:
        self.name = ""
        self.attribute = ""
        self.value_type = value_type
        self.default = default
        self.options = options

    def __set_name__(self, owner: type | None, attribute: str) -> None:
        self.attribute = attribute
        self.name = attribute.replace("_", ".")

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> Self | T:
        # Instances keep every value in their __dict__, which Python reads first.
        return self if instance is None else self.default

    def default_for(self, *, brokers: int, timings: str) -> Any:
        if timings == "fast" and "fast" in self.options:
            return self.options["fast"]
        if self.options.get("at_most_brokers") and isinstance(self.default, int):
            return min(self.default, brokers)
        return self.default

    def parse(self, text: str) -> Any:
        """Read a value of the right type. Its range is left to `check`, so stored values always load."""
        text = text.strip()
        match self.value_type:
            case ValueType.STRING | ValueType.CLASS | ValueType.PASSWORD:
                return text.lower() if self.options.get("ignore_case") else text
            case ValueType.LIST:
                return tuple(dict.fromkeys(item.strip() for item in text.split(","))) if text else ()
            case ValueType.BOOLEAN:
                if text.lower() not in ("true", "false"):
                    raise self.refuse(text, "use true or false")
                return text.lower() == "true"
            case ValueType.DOUBLE:
                try:
                    return float(text.replace("_", "?"))  # Python allows 1_0; Java does not.
                except ValueError:
                    raise self.refuse(text, "use a number") from None
        digits = text[1:] if text[:1] in ("+", "-") else text
        if not digits.isdecimal():
            raise self.refuse(text, "use a whole number")
        largest = LARGEST[self.value_type]
        if len(digits) > 100 or not -largest - 1 <= int(text) <= largest:
            raise self.refuse(text, f"use a number no larger than {largest}")
        return int(text)

    def check(self, text: str) -> None:
        value = self.parse(text)
        options = self.options
        if "minimum" in options and not value >= options["minimum"]:
            raise self.refuse(text, f"use at least {options['minimum']}")
        if "maximum" in options and not value <= options["maximum"]:
            raise self.refuse(text, f"use at most {options['maximum']}")
        items = value if isinstance(value, tuple) else (value,)
        if "choices" in options and not all(item in options["choices"] for item in items):
            raise self.refuse(text, f"choose from {', '.join(filter(None, options['choices']))}")
        if "each" in options and not all(re.fullmatch(options["each"][0], item) for item in items):
            raise self.refuse(text, f"write {options['each'][1]}, with commas between")
        if options.get("not_empty") and not value:
            raise self.refuse(text, "name at least one" if isinstance(value, tuple) else "give some text")

    def refuse(self, text: str, advice: str) -> ConfigError:
        return ConfigError(f"Invalid value {quoted(text)} for {self.name}: {advice}.")


def boolean(default: bool, **options: Unpack[Options]) -> Setting[bool]:
    return Setting(ValueType.BOOLEAN, default, **options)


def short(default: int, **options: Unpack[Options]) -> Setting[int]:
    return Setting(ValueType.SHORT, default, **options)


def integer(default: int, **options: Unpack[Options]) -> Setting[int]:
    return Setting(ValueType.INT, default, **options)


def long(default: int, **options: Unpack[Options]) -> Setting[int]:
    return Setting(ValueType.LONG, default, **options)


def double(default: float, **options: Unpack[Options]) -> Setting[float]:
    return Setting(ValueType.DOUBLE, default, **options)


def string(default: str, **options: Unpack[Options]) -> Setting[str]:
    return Setting(ValueType.STRING, default, **options)


def strings(*default: str, **options: Unpack[Options]) -> Setting[tuple[str, ...]]:
    return Setting(ValueType.LIST, default, **options)


class Settings:
    """An immutable set of values. Keyword arguments replace defaults, unchecked."""

    DECLARED: ClassVar[Mapping[str, Setting[Any]]]

    def __init_subclass__(cls) -> None:
        cls.DECLARED = {value.name: value for value in vars(cls).values() if isinstance(value, Setting)}

    def __init__(self, **values: Any) -> None:
        for setting in self.DECLARED.values():
            vars(self)[setting.attribute] = values.pop(setting.attribute, setting.default)
        if values:
            raise TypeError(f"{type(self).__name__} has no setting {', '.join(values)}")

    def values(self) -> dict[str, Any]:
        return {setting.attribute: getattr(self, setting.attribute) for setting in self.DECLARED.values()}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and vars(self) == vars(other))

    def __repr__(self) -> str:
        changed = (
            f"{setting.attribute}={getattr(self, setting.attribute)!r}"
            for setting in self.DECLARED.values()
            if getattr(self, setting.attribute) != setting.default
            and setting.value_type is not ValueType.PASSWORD
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def setting_text(value: object) -> str:
    """Write a Python or TOML value as Kafka writes settings."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and 0 < value < 0.001:  # Java writes these as 1.0E-5.
        mantissa, _, exponent = f"{value:.14E}".partition("E")
        return f"{float(mantissa)}E{int(exponent)}"
    if isinstance(value, str | int | float):
        return str(value)
    if isinstance(value, list | tuple):
        return ",".join(setting_text(item) for item in value)
    if hasattr(value, "__fspath__"):
        return str(value.__fspath__())
    raise ConfigError(f"{value!r} cannot be the value of a setting: use text, a number, a boolean or a list.")


def quoted(text: str) -> str:
    """Someone's text, safe and short enough for a one-line message."""
    return repr(text if len(text) <= 80 else text[:77] + "...")
