"""Results go to stdout, and progress and remarks to stderr. Users' text is printed as text."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress


def plain(value: object) -> str:
    """With control characters escaped, so that an id cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def remark(text: object) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def report(as_json: bool, result: Any, *lines: str) -> None:
    print(json.dumps(result, default=asdict) if as_json else "\n".join(map(plain, lines)), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def progress_bar() -> "Progress":
    """Shown only on a terminal."""
    from rich import console, progress

    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn())
    return progress.Progress(
        *columns,
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
