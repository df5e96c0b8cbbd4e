"""The keywords that hold one plain value. A reader may drop or loosen each, and may not add or tighten it."""

import re
from collections.abc import Iterator
from decimal import Context, Decimal

from mqhost.schema_registry.formats.json_schema.nodes import Node
from mqhost.schema_registry.formats.json_text import dump
from mqhost.schema_registry.formats.schema import Fault

_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_KEYWORDS = (*_UPPER_BOUNDS, *_LOWER_BOUNDS, "multipleOf", "pattern", "uniqueItems")


def tightened_bounds(reader: Node, writer: Node, path: str) -> Iterator[Fault]:
    for keyword, read in reader.keywords.items():
        written = writer.keywords.get(keyword)
        if keyword not in _KEYWORDS or read is False or read == written:
            continue
        if written is None or written is False:
            change = "ADDED"
        elif keyword in _UPPER_BOUNDS and read < written:
            change = "DECREASED"
        elif keyword in _LOWER_BOUNDS and read > written:
            change = "INCREASED"
        elif keyword == "multipleOf" and not _divides(read, written):
            change = "EXPANDED" if _divides(written, read) else "CHANGED"
        elif keyword == "pattern":
            change = "CHANGED"
        else:
            continue
        yield Fault(
            f"{re.sub('(?=[A-Z])', '_', keyword).upper()}_{change}",
            f"The keyword at path '{path}/{keyword}' is {dump(read)[:80]} in the <reader> schema, which "
            f"refuses values that the <writer> schema allows, where it is "
            f"{'absent' if written is None else dump(written)[:80]}",
        )


def _divides(divisor: int | Decimal, number: int | Decimal) -> bool:
    # With no traps, a divisor of 0 or a quotient of over 100 digits gives NaN.
    return Context(prec=100, traps=[]).remainder(number, divisor).is_zero()
