"""Single cells of a table, as people and programs write them."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_store.items import Scalar, as_name

Kind = Literal["number", "list", "text", "missing"]
MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "?", "-"])
_SPREADSHEET_ERRORS = frozenset(["#div/0!", "#value!", "#ref!", "#num!", "#name?", "inf", "-inf"])
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_EXACT_INTEGERS = 2**53


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}'’ \u00a0\u202f]\d{{3}})+|\d+"
    bare = "|[.]" if mark == "." else ""  # "2." is a number, while "2," is the start of a list
    digits = rf"(?:(?:{whole})(?:[{mark}]\d+{bare})?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(rf"([-−+(]?)[$€£]?\s?({digits})\s?(%?)[$€£]?([-)]?)")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_LIST = re.compile(r"[\[{(]+\s*(?:np\.\w+\()?[-+]?(?:\.?\d|nan|inf).*[\]})]", re.DOTALL | re.IGNORECASE)
_BARE_LIST = re.compile(r"[-+.\deE]+(?:(?:,\s*|\s+)[-+.\deE]+)+")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(|\)")
_CODE = re.compile(r"[-+]?0\d+|\+\d+")  # a postcode or a telephone number
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
_LISTED_LABEL = re.compile(r"""'([^']*)'|"([^"]*)"|([^,]+)""")


def _plain(cell: str) -> str:
    return cell.translate(_FULL_WIDTH).strip()


def kind(cell: Any, typed: bool = False) -> Kind:
    """In a `typed` format, a number in quotes counts neither for nor against a numeric column."""
    if isinstance(cell, str):
        text = _plain(cell)
        if text.lower() in MISSING or text.lower() in _SPREADSHEET_ERRORS:
            return "missing"
        if text.isdecimal() or _NUMBERS["."].fullmatch(text) or _NUMBERS[","].fullmatch(text):
            return "missing" if typed else "number"
        return "list" if _LIST.fullmatch(text) else "text"
    if isinstance(cell, list | np.ndarray):
        return "list" if any(kind(value) == "number" for value in cell[:8]) else "text"
    if isinstance(cell, int | float | Decimal | np.number) and not isinstance(cell, bool):
        return "number"
    return "missing" if cell is None else "text"


def is_bare_list(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_BARE_LIST.fullmatch(cell.strip()))


def decimal_marks(cells: Iterable[Any]) -> dict[str, list[str]]:
    """The cells that only one mark can read, under it; under "" those that the two read differently."""
    found: dict[str, list[str]] = {".": [], ",": [], "": []}
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell.strip())]
            if marks:
                found[marks[0] if len(marks) == 1 else ""].append(cell)
    return found


def number(cell: Any, mark: str | None) -> float:
    """Without a known decimal `mark`, a point is one and a comma is refused."""
    try:
        if not isinstance(cell, str):
            return float(cell)
        if mark != "," or "." not in cell:
            return float(cell.replace(",", ".") if mark == "," else cell)
    except (TypeError, ValueError, OverflowError):
        pass
    text = _plain(cell) if isinstance(cell, str) else ""
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    match = _NUMBERS[mark or "."].fullmatch(text)
    if match and (mark or "," not in text) and (match[1] == "(") == (match[4] == ")"):
        sign, digits, percent, closing = match.groups()
        value = float(re.sub(rf"[^-+\deE{mark or '.'}]", "", digits).replace(",", "."))
        return (-value if closing or sign in ("-", "−") else value) / (100 if percent else 1)
    if cell is None or (isinstance(cell, str) and not text):
        raise InvalidInputError("the cell is empty")
    if kind(cell) == "number" and "," in text + (mark or ""):
        raise InvalidInputError(f"{shown(cell)} has another decimal mark than the first rows (see --decimal)")
    raise InvalidInputError(f"{shown(cell)} is not a number")


def listed(cell: Any) -> Any:
    """The values of a vector, which may still be text."""
    if isinstance(cell, list | np.ndarray):
        return cell
    if cell is None or cell == "":
        raise InvalidInputError("the cell is empty")
    if not isinstance(cell, str):
        raise InvalidInputError(f"{shown(cell)} is not a list of numbers")
    text = (_NUMPY_SCALAR.sub("", cell) if "np." in cell else cell).strip("[]{}() \t\r\n,")
    return text.split("," if "," in text else None)


def item_id(cell: Any) -> str:
    if isinstance(cell, str):
        if not (cell := cell.strip()):
            raise InvalidInputError("the id is empty")
        if "E+" in cell and _ROUNDED.fullmatch(cell):
            raise InvalidInputError(
                f"a spreadsheet has rounded the id {shown(cell)}; format the column as text"
            )
    elif isinstance(cell, float | Decimal) and math.isfinite(cell) and cell == int(cell):
        if isinstance(cell, float) and abs(cell) >= _EXACT_INTEGERS:
            raise InvalidInputError(f"the id {cell} was rounded to a float; save ids as integers or text")
        cell = int(cell)
    return as_name(cell, "an id")


def without_zero_fraction(text: str) -> str:
    """pandas writes 3.0 for 3 once a column has a gap."""
    match = _WHOLE.fullmatch(text)
    return match[1] if match else text


def clean(text: str) -> str:
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def name_of(stored: str) -> str:
    """A column's name as a collection has it, perhaps with a byte-order mark that hid its quotes."""
    return clean(stored[1:].strip('"')) if stored.startswith("\ufeff") else stored


def labels(cell: Any, separator: str | None) -> list[Any]:
    """One label, a list, or a list as text: `["a", "b"]`, `['a' 'b']` or `[1, 2]`."""
    if not isinstance(cell, str):
        values = list(cell) if isinstance(cell, list | tuple | np.ndarray) else [cell]
        return [clean(value) if isinstance(value, str) else value for value in values]
    parts = [text := clean(cell)]
    if text[:1] + text[-1:] == "[]":
        inner = text[1:-1].strip()
        if is_bare_list(inner):
            parts = listed(inner)
        else:
            parts = [
                "".join(found)
                for found in _LISTED_LABEL.findall(re.sub(r"(['\"]),?\s+(?=['\"])", r"\1", inner))
            ]
    elif separator:
        parts = text.split(separator)
    return [without_zero_fraction(part.strip()) for part in parts]


def metadata_value(cell: Any, numeric: bool, mark: str | None) -> Scalar:
    """None for an empty cell. In a `numeric` column, text becomes a number if that loses nothing."""
    if isinstance(cell, str):
        text = clean(cell)
        if not numeric or _CODE.fullmatch(text):
            return text or None
        if text.lower() in MISSING:
            return None
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        if text.removeprefix("-").isdecimal():
            return int(text) if len(text) < 20 else text
        try:
            cell = number(text, mark)
        except InvalidInputError:
            return text
    if isinstance(cell, float | Decimal):
        value = float(cell)
        if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return int(value) if value.is_integer() and abs(value) < _EXACT_INTEGERS else value
    if cell is None or isinstance(cell, int):
        return cell
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
