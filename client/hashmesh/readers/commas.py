"""Whether the commas of a file are separators at all, or the decimal marks of its only column."""

import csv
import re

from hashmesh.readers import cells
from hashmesh.readers.table import Columns
from hashmesh_core.errors import InvalidInputError, shown

_LEADING_ZERO = re.compile(r",0\d")


def is_one_column(lines: list[str], columns: Columns) -> bool:
    """`1,5` is two numbers, unless an option, the collection, a lone name or the other rows speak for one."""
    if columns.dimension not in (None, 1) or any(
        (columns.id, columns.labels, columns.metadata, columns.ignore)
    ):
        return False
    texts = [line.strip() for line in lines]
    below = 1 if columns.header_row else 0
    start = next((at for at in range(below, len(texts)) if cells.kind(texts[at]) == "number"), len(texts))
    with_commas = [text for text in texts[start:] if "," in text]
    marks = cells.decimal_marks(text for text in with_commas if text.count(",") == 1)
    if not with_commas or sum(map(len, marks.values())) < len(with_commas):
        return False
    header = next((text for text in reversed(texts[:start]) if text), "")
    if len(next(csv.reader([header]))) > 1:
        return False
    is_named = bool(header) and header == texts[start - 1] and not header.startswith("#")
    has_bare_rows = any("," not in text and cells.kind(text) == "number" for text in texts[start:])
    if columns.decimal == ",":
        return not marks["."]
    if is_named and has_bare_rows:
        return not (columns.decimal and marks[","])
    if columns.decimal or marks["."] or (columns.vector and not is_named):
        return False
    # These options can leave one dimension of two columns, as below a header that lacks R's row names.
    if columns.dimension == 1 and not (columns.header_row or columns.vector):
        return True
    if not (is_named or has_bare_rows or any(map(_LEADING_ZERO.search, with_commas))):
        return False
    raise InvalidInputError(
        f"{shown(with_commas[0])} on line {texts.index(with_commas[0]) + (columns.header_row or 1)} may be"
        " one number with a decimal comma or two numbers; pass --decimal , for one or --decimal . for two"
    )
