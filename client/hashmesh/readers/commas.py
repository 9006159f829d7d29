"""Whether the commas of a file are separators at all, or the decimal marks of its only column."""

import csv

from hashmesh.readers import cells
from hashmesh.readers.table import Columns
from hashmesh_core.errors import InvalidInputError, shown

_ROWS_THAT_SHOW_ROW_NAMES = 3


def is_one_column(lines: list[str], columns: Columns) -> bool:
    """`1,5` is one number below a header of one name, two below two, and otherwise either."""
    texts = [line.strip() for line in lines]
    below = 1 if columns.header_row else 0
    start = next((at for at in range(below, len(texts)) if cells.kind(texts[at]) == "number"), len(texts))
    with_commas = [text for text in texts[start:] if "," in text]
    marks = cells.decimal_marks(with_commas)
    if not with_commas or sum(map(len, marks.values())) < len(with_commas):
        return False
    header = next((text for text in reversed(texts[:start]) if text), "")
    if len(next(csv.reader([header]))) > 1 or any(
        (columns.id, columns.labels, columns.metadata, columns.ignore)
    ):
        return False
    is_named = bool(header) and header == texts[start - 1] and not header.startswith("#")
    if columns.decimal:
        return not marks["."] if columns.decimal == "," else is_named and not marks[","]
    firsts = [text.partition(",")[0] for text in with_commas]
    counts = len(firsts) >= _ROWS_THAT_SHOW_ROW_NAMES and firsts == [str(n + 1) for n in range(len(firsts))]
    if is_named and not counts:  # R's write.table gives row names no header
        return True
    if marks["."] or columns.dimension == 2 or columns.vector:
        return False
    if columns.dimension == 1 and not counts:
        return True
    raise InvalidInputError(
        f"{shown(with_commas[0])} on line {texts.index(with_commas[0]) + (columns.header_row or 1)} may be"
        " one number with a decimal comma or two numbers; pass --decimal , for one or --decimal . for two"
    )
