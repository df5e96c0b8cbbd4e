"""Dates, times, decimals and UUIDs, which Avro stores as numbers, bytes or strings.

A value may be given as its Python object, as text (ISO 8601, "12.50"), or as what Avro stores.
"""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import MAX_PREC, Context, Decimal
from uuid import UUID

from mqhost.schema_registry.formats.avro.types import Type

_EPOCH = datetime(1970, 1, 1)
_EXACT = Context(prec=MAX_PREC)
_MAX_DIGITS = 1000  # Converting a number takes time quadratic in its digits. A larger decimal stays bytes.
# What each logical type is stored as, and for times, the unit. Nanoseconds stay numbers: Python has none.
_TIME_TYPES = {
    "date": ("int", timedelta(days=1)),
    "time-millis": ("int", timedelta(milliseconds=1)),
    "time-micros": ("long", timedelta(microseconds=1)),
    "timestamp-millis": ("long", timedelta(milliseconds=1)),
    "timestamp-micros": ("long", timedelta(microseconds=1)),
    "local-timestamp-millis": ("long", timedelta(milliseconds=1)),
    "local-timestamp-micros": ("long", timedelta(microseconds=1)),
}


def logical_type(of: Type) -> str | None:
    """None also for one that is unknown or invalid, which Avro's specification says to ignore."""
    name = of.custom.get("logicalType")
    if not isinstance(name, str):
        return None
    if name == "decimal":
        precision, scale = of.custom.get("precision"), of.custom.get("scale", 0)
        is_valid = type(precision) is type(scale) is int and 0 <= scale <= precision <= _MAX_DIGITS
        return name if is_valid and precision and of.kind in ("bytes", "fixed") else None
    if name == "uuid":
        return name if of.kind == "string" or (of.kind == "fixed" and of.size == 16) else None
    return name if name in _TIME_TYPES and _TIME_TYPES[name][0] == of.kind else None


def to_stored(value: object, of: Type, name: str) -> object:
    """Raises ValueError or ArithmeticError for a value that the logical type cannot hold."""
    if name == "decimal":
        is_number = isinstance(value, Decimal | int | float | str) and not isinstance(value, bool)
        return _stored_decimal(value, of) if is_number else value
    if name == "uuid":
        if not isinstance(value, str | UUID):
            return value
        return str(value) if of.kind == "string" else UUID(str(value)).bytes
    unit = _TIME_TYPES[name][1]
    if name == "date":
        value = date.fromisoformat(value) if isinstance(value, str) else value
        return value.toordinal() - _EPOCH.toordinal() if isinstance(value, date) else value
    if name.startswith("time-"):
        value = time.fromisoformat(value) if isinstance(value, str) else value
        return (datetime.combine(_EPOCH, value, None) - _EPOCH) // unit if isinstance(value, time) else value
    value = datetime.fromisoformat(value) if isinstance(value, str) else value
    if not isinstance(value, datetime):
        return value
    if name.startswith("local-"):
        return (value.replace(tzinfo=None) - _EPOCH) // unit
    # A time with no zone is local time, as it is everywhere in Python.
    return (value.astimezone(UTC).replace(tzinfo=None) - _EPOCH) // unit


def _stored_decimal(value: object, of: Type) -> bytes:
    precision, scale = of.custom["precision"], of.custom.get("scale", 0)
    try:
        unscaled = Decimal(str(value)).scaleb(scale, _EXACT)
    except ArithmeticError:
        raise ValueError("it is not a number") from None
    if not unscaled.is_finite() or unscaled.copy_abs() >= 10**precision or unscaled != int(unscaled):
        raise ValueError(f"it must fit {precision} digits, {scale} of them after the point")
    number = int(unscaled)
    size = of.size if of.kind == "fixed" else max(number, ~number).bit_length() // 8 + 1
    return number.to_bytes(size, "big", signed=True)


def from_stored(stored: object, of: Type, name: str) -> object:
    """A value outside Python's range, such as the year 10,000, stays as it was stored."""
    with suppress(ValueError, OverflowError):
        if name == "uuid":
            return UUID(bytes=stored) if isinstance(stored, bytes) else UUID(str(stored))
        if isinstance(stored, bytes) and len(stored) <= _MAX_DIGITS:
            unscaled = Decimal(int.from_bytes(stored, "big", signed=True))
            return unscaled.scaleb(-of.custom.get("scale", 0), _EXACT)
        if isinstance(stored, int):
            moment = _EPOCH + stored * _TIME_TYPES[name][1]
            if name == "date":
                return moment.date()
            if name.startswith("time-"):
                return moment.time() if moment.date() == _EPOCH.date() else stored
            return moment if name.startswith("local-") else moment.replace(tzinfo=UTC)
    return stored
