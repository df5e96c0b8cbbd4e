"""JSON text, written byte for byte as Confluent's Java writes it, because a schema's GUID hashes its text."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn

from mqhost.schema_registry.formats.errors import InvalidSchemaError
from mqhost.schema_registry.formats.limits import MAX_NESTING, check_nesting

_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def load(text: str, fraction: Callable[[str], object]) -> Any:
    """`fraction` reads numbers with a point or an exponent: Avro keeps doubles, JSON Schema decimals."""
    try:
        # Some editors on Windows start a file with a byte order mark.
        value = json.loads(text.removeprefix("\ufeff"), parse_float=fraction, parse_constant=_refuse_constant)
    except RecursionError:
        check_nesting(MAX_NESTING + 1)
    except (ValueError, ArithmeticError) as error:
        raise InvalidSchemaError(f"The schema is not valid JSON: {error}.") from None
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        check_nesting(depth)
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number in JSON")


def dump(value: object) -> str:
    pieces: list[str] = []
    _write(value, pieces)
    text = "".join(pieces)
    if _SURROGATE.search(text):
        raise InvalidSchemaError("The schema holds half of a surrogate pair, which is not Unicode.")
    # Java writes \u001F where Python writes \u001f.
    return _ESCAPE.sub(lambda escape: escape[0][:2] + escape[0][2:].upper(), text) if "\\u" in text else text


def _write(value: object, pieces: list[str]) -> None:
    if isinstance(value, str):
        pieces.append(json.encoder.encode_basestring(value))
    elif isinstance(value, dict):
        pieces.append("{")
        for index, (key, item) in enumerate(value.items()):
            pieces.append(f"{',' if index else ''}{json.encoder.encode_basestring(key)}:")
            _write(item, pieces)
        pieces.append("}")
    elif isinstance(value, list):
        pieces.append("[")
        for index, item in enumerate(value):
            pieces.append("," if index else "")
            _write(item, pieces)
        pieces.append("]")
    elif isinstance(value, float):
        pieces.append(java_double(value) if math.isfinite(value) else f'"{java_double(value)}"')
    else:
        pieces.append(str(value) if isinstance(value, Decimal) else json.dumps(value))


def java_double(number: float) -> str:
    """As `Double.toString` writes it: 0.001 and 100.0, but 1.0E-4 and 1.0E7."""
    if not math.isfinite(number):
        return json.dumps(number)
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    exact = Decimal(repr(abs(number)))
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    return f"{'-' if number < 0 else ''}{digits[0]}.{digits[1:] or '0'}E{exact.adjusted()}"


def with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        # Java compares strings by their UTF-16 code units.
        keys = sorted(value, key=lambda key: key.encode("utf-16-be", "surrogatepass"))
        return {key: with_sorted_keys(value[key]) for key in keys}
    return [with_sorted_keys(item) for item in value] if isinstance(value, list) else value


def shown(value: object) -> str:
    """A value as a message quotes it, cut short if it is long."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError):
        text = f"a {type(value).__name__}"
    return text if len(text) <= 80 else f"{text[:77]}..."
