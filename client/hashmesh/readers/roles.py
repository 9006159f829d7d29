"""Which column of a table is what, from the user's words, the columns' names and their first cells."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hashmesh.readers import cells
from hashmesh.readers.sheet import Sheet
from hashmesh.readers.table import Columns, listing
from hashmesh_core.errors import InvalidInputError, shown

_ID_NAMES = ("id", "ids", "_id")
LABEL_NAMES = ("label", "labels", "class", "classes")
_VECTOR_NAMES = ("vector", "vectors", "embedding", "embeddings", "emb", "vec", "features")
KNOWN_NAMES = frozenset([*_ID_NAMES, *LABEL_NAMES, *_VECTOR_NAMES])
_ROW_NUMBERS = re.compile(r"unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.1|rownames|row\.names")
_COUNTERS = ("index", "level_0", "row", "no", "no.", "nr", "#")
# Keys and dates, which a spreadsheet or a database may write as numbers.
_NO_FEATURE = re.compile(
    r"(?i:.*[ _.](id|at)|metadata\..*|(.*[ _.])?(date|datetime|timestamp|datum)|when)|.*[a-z](I[dD]|Date)"
)
_ROWS_THAT_SHOW_A_COUNTER = 10
_MOST_CLASSES = 100
Sample = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Roles:
    id: str | None
    labels: list[str]
    vector: list[str]
    ignored: list[str]
    kinds: dict[str, cells.Kind]
    notes: list[str]


def select(names: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """The columns that the user means. A name wins over a position, list or range spelled alike."""
    places = {name.casefold(): at for at, name in enumerate(names)} | {
        name: at for at, name in enumerate(names)
    }
    places = {"first": 0, "last": len(names) - 1} | {str(at + 1): at for at in range(len(names))} | places

    def place(text: str) -> int | None:
        return places.get(text := cells.clean(text), places.get(text.casefold()))

    chosen: list[str] = []
    for text in map(str, [wanted] if isinstance(wanted, str) else wanted):
        for part in [text] if place(text) is not None else text.split(","):
            ends = [part] if place(part) is not None else part.split(":" if ":" in part else "-", 1)
            first, last = place(ends[0]), place(ends[-1])
            if first is None or last is None or first > last:
                raise InvalidInputError(
                    f"it has no column {shown(part)}; its {len(names)} are {listing(names)}"
                )
            chosen += names[first : last + 1]
    return list(dict.fromkeys(chosen))


def choose(sample: Sample, sheet: Sheet, columns: Columns) -> Roles:
    names, notes, order = list(sample), list[str](), [cells.name_of(name) for name in columns.order]
    given = [columns.id or (), columns.labels, columns.vector, columns.metadata, columns.ignore]
    ids, labels, vector, metadata, ignored = (select(names, wanted) for wanted in given)
    taken = Counter([*ids, *labels, *metadata, *ignored])
    if twice := [name for name, count in taken.items() if count > 1]:
        raise InvalidInputError(f"{listing(twice)} cannot have two roles")
    if len(ids) > 1:
        raise InvalidInputError(f"only one column can hold the ids, not {listing(ids)}")
    vector = [name for name in vector if name not in taken]  # so a range may span other columns
    kinds = {name: _kind(name, values, sheet.typed, name in vector) for name, values in sample.items()}
    taken.update(vector)
    free = [name for name in names if name not in taken]

    def called(known: Sequence[str]) -> list[str]:
        return [name for one in known for name in free if name.casefold() == one]

    ids, labels = ids or called(_ID_NAMES)[:1], labels or called(LABEL_NAMES)[:1]
    counters = [name for name in free if _counts_rows(name, sample[name], sheet, name == names[0])]
    counters = [name for name in counters if name not in (*ids, *labels, *order)]
    if counters:
        notes.append(f"{listing(counters)} numbers the rows, so it is no feature")
    binary = [name for name in free if name not in ids and any(isinstance(v, bytes) for v in sample[name])]
    ignored += [name for name in binary if name not in labels]
    reserved = {*called(_ID_NAMES + LABEL_NAMES), *counters, *ignored}
    free = [name for name in free if name not in reserved]
    if order and sheet.has_header:
        vector = _in_order(order, vector, free, kinds, notes)
    vector = vector or _features(sample, free, kinds)
    if not labels and not sheet.has_header:
        labels = _labels_without_header(
            sample, [name for name in free if kinds[name] == "text"], vector, notes
        )
    empty = [name for name in free if kinds[name] == "missing" and name not in vector]
    if empty and not sheet.typed and kinds[vector[0]] != "list":
        notes.append(f"{listing(empty)} has no values in the first rows, so it is no feature")
    dropped = [name for name in counters if name in sheet.unnamed or _ROW_NUMBERS.fullmatch(name.casefold())]
    if ignored:
        notes.append(f"left out {listing(ignored)}")
    return Roles(ids[0] if ids else None, labels, vector, ignored + dropped, kinds, notes)


def _kind(name: str, values: Sequence[Any], typed: bool, in_vector: bool) -> cells.Kind:
    """By majority, so that a bad cell among numbers is found as one."""
    found = Counter(cells.kind(value, typed) for value in values)
    present = len(values) - found["missing"]
    if in_vector or name.casefold() in _VECTOR_NAMES:
        bare = sum(cells.is_bare_list(value) and cells.kind(value) == "text" for value in values)
        found["list"] += bare
    if not present:
        return "missing"
    return "list" if 2 * found["list"] >= present else "number" if 2 * found["number"] >= present else "text"


def _whole_numbers(values: Sequence[Any]) -> list[int]:
    """Empty unless all of them are."""
    texts = [cells.without_zero_fraction(str(value).strip()) for value in values]
    return list(map(int, texts)) if all(text.isdecimal() and len(text) < 20 for text in texts) else []


def _counts_rows(name: str, values: Sequence[Any], sheet: Sheet, first: bool) -> bool:
    beside_names = name in sheet.unnamed and sheet.has_header
    by_name = _ROW_NUMBERS.fullmatch(name.casefold()) or (first and beside_names)
    if not (by_name or first or beside_names or name.casefold() in _COUNTERS):
        return False
    numbers = _whole_numbers(values)
    if not numbers or by_name:
        return bool(numbers)
    if beside_names or name.casefold() in _COUNTERS:
        return numbers == sorted(set(numbers))
    enough = len(numbers) >= _ROWS_THAT_SHOW_A_COUNTER or (
        name == "X" and numbers[0] == 1 and len(numbers) > 2
    )
    return enough and numbers[0] < 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _features(sample: Sample, free: list[str], kinds: Mapping[str, cells.Kind]) -> list[str]:
    lists = [name for name in free if kinds[name] == "list"]
    lists = [name for name in lists if name.casefold() in _VECTOR_NAMES] or [
        name for name in lists if 2 * list_length(sample[name])[1] > len(sample[name])
    ]
    if len(lists) > 1:
        raise InvalidInputError(f"{listing(lists)} each hold vectors; choose with --vector-columns")
    numbers = [name for name in free if kinds[name] == "number" and not _NO_FEATURE.fullmatch(name)]
    if not lists and not numbers:
        raise InvalidInputError(
            f"none of its columns ({listing(list(sample))}) holds numbers or lists of numbers to take for"
            " a vector; --vector-columns names them"
        )
    return lists or numbers


def list_length(values: Sequence[Any]) -> tuple[int, int]:
    """The commonest length of a column's lists, and how many have it."""
    lists = [value for value in values if cells.kind(value) == "list" or cells.is_bare_list(value)]
    return Counter(len(cells.listed(value)) for value in lists).most_common(1)[0]


def _in_order(
    order: Sequence[str], given: list[str], free: list[str], kinds: Mapping[str, cells.Kind], notes: list[str]
) -> list[str]:
    """The columns that `order` names. Columns given by the user stand for them, if they are others."""
    among = given or free
    by_name = {name.casefold(): name for name in among} | {name: name for name in among}
    found = [by_name.get(name, by_name.get(name.casefold())) for name in order]
    matched = [name for name in dict.fromkeys(found) if name]
    if len(matched) == len(order) and len(given) in (0, len(order)):
        if matched != [name for name in among if name in set(matched)]:
            notes.append("put the vector's columns in the order of the first file, by their names")
        return matched
    if given or any(kinds[name] == "list" for name in free):
        return given
    absent = [name for name, match in zip(order, found, strict=True) if not match]
    raise InvalidInputError(
        f"the vectors that it must match have the column(s) {listing(absent)}, which it lacks;"
        " if it has them under other names, list all in that order with --vector-columns"
    )


def _labels_without_header(
    sample: Sample, texts: list[str], vector: list[str], notes: list[str]
) -> list[str]:
    """A lone column of text with repeats holds labels. A column of numbers might, but cannot show it."""
    if len(texts) == 1 and len(set(sample[texts[0]])) < len(sample[texts[0]]):
        return texts
    for position, name in (("last", list(sample)[-1]), ("1", next(iter(sample)))):
        classes = set(_whole_numbers(sample[name]))
        if name in vector and 1 < len(classes) <= min(_MOST_CLASSES, len(sample[name]) // 2):
            notes.append(f"{name} is taken for a feature; if it holds labels, pass --label-column {position}")
    if texts:
        notes.append("for ids or labels, give a column's position to --id-column or --label-column")
    return []
