"""Options that several commands take."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hashmesh_core.errors import ConflictError

if TYPE_CHECKING:
    from hashmesh import results
    from hashmesh.readers import Columns

Address = Annotated[
    str,
    Option(
        envvar="HASHMESH_ADDRESS", help="A coordinator, or a vertex for direct calls.", metavar="HOST:PORT"
    ),
]
Collection = Annotated[str, Option("--collection", "-c", help="The collection's name.")]
TlsFolder = Annotated[
    Path | None, Option("--tls", envvar="HASHMESH_TLS", help="A certificate folder from `hashmesh certs`.")
]
Timeout = Annotated[
    float | None, Option(help="Seconds that each call may take.", show_default="10, more if large")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Holder = Annotated[
    str | None, Option("--vertex", help="The vertex that holds the ids, where several use them.")
]
Shape = Annotated[str, Option(help="ring, star, line, grid, complete or random.")]


def _of_files(kind: Any, flags: str, text: str, metavar: str | None = None) -> Any:
    return Annotated[kind, Option(*flags.split(), help=text, metavar=metavar, show_default=False)]


_Several = list[str] | None
# By the fields of `hashmesh.readers.Columns`.
_COLUMN_OPTIONS = {
    "id": _of_files(str | None, "--id-column", "A name, a position from 1, or `last`.", "COLUMN"),
    "labels": _of_files(
        _Several, "--label-column --label-columns", "Of several, a 1 stands for the column's name.", "COLUMN"
    ),
    "vector": _of_files(
        _Several, "--vector-columns --vector-column", "Such as a,b,c or a:c or 2-17; or an array.", "COLUMNS"
    ),
    "metadata": _of_files(
        _Several, "--metadata-columns --metadata-column", "Numbers that are no features.", "COLUMNS"
    ),
    "ignore": _of_files(_Several, "--ignore-columns --ignore-column", "Columns to leave out.", "COLUMNS"),
    "label_separator": _of_files(str | None, "--label-separator", "Between the labels of one cell.", "TEXT"),
    "header_row": _of_files(int | None, "--header-row", "The line with the columns' names; 0 for none.", "N"),
    "decimal": _of_files(
        str | None, "--decimal", "The decimal mark, where the numbers leave it open.", ".|,"
    ),
    "encoding": _of_files(str | None, "--encoding", "Of a text file that is not UTF-8.", "NAME"),
    "transpose": _of_files(bool, "--transpose", "Each column of the array is an item."),
}


def with_columns(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options that describe a file, and passes them as its parameter `columns`."""
    own = [one for one in inspect.signature(command).parameters.values() if one.name != "columns"]
    added = [
        inspect.Parameter(
            f"columns_{field}",
            inspect.Parameter.KEYWORD_ONLY,
            default=False if field == "transpose" else None,
            annotation=annotation,
        )
        for field, annotation in _COLUMN_OPTIONS.items()
    ]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from hashmesh.readers import Columns

        given = {field: arguments.pop(f"columns_{field}") for field in _COLUMN_OPTIONS}
        command(
            **arguments, columns=Columns(**{key: value for key, value in given.items() if value is not None})
        )

    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
    return run


def match_collection(
    status: "results.Status",
    name: str,
    columns: "Columns",
    like: "results.Collection | None" = None,
    strict: bool = False,
) -> tuple["results.Collection | None", "Columns"]:
    """The collection, if its vertices agree on it, and `columns` that fit a file to it or else to `like`."""
    known = status.collections.get(name)
    if known and known.problem:
        if strict:
            raise ConflictError(known.problem)
        known = None
    for other in filter(None, (like, known)):
        columns = replace(columns, order=other.columns or columns.order, dimension=other.dimension)
    return known, columns
