"""`hashmesh search`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import hashmesh
from hashmesh.cli import output
from hashmesh.cli.options import (
    Address,
    AsJson,
    Collection,
    Holder,
    Timeout,
    TlsFolder,
    match_collection,
    with_columns,
)
from hashmesh.suffixes import PHOTO_SUFFIXES
from hashmesh_core.errors import InvalidInputError, UnavailableError, shown
from hashmesh_topology.addresses import COORDINATOR_ADDRESS

if TYPE_CHECKING:
    from hashmesh.readers import Columns
    from hashmesh.results import SearchResult
    from hashmesh_core.arrays import Array

_EXAMPLE = "An id, vertex:NAME:ID, a vector or an image file; may be repeated."
_VECTOR = re.compile(r"\[[-+.\deE,\s]+\]|[-+.\deE]+(,\s*[-+.\deE]+)+")


@with_columns
def search(
    ids: Annotated[
        list[str] | None, Option("--id", help="A stored item as the query; may be repeated.")
    ] = None,
    vector: Annotated[str | None, Option(help="Numbers separated by commas.")] = None,
    image: Annotated[Path | None, Option(help="A photo, for a collection loaded from a folder.")] = None,
    file: Annotated[Path | None, Option(help="A file of queries, as for `load`.")] = None,
    k: Annotated[int, Option("-k", help="Hits a query.")] = 10,
    mode: Annotated[str | None, Option(help="semantic, nearest, hamming or exact.")] = None,
    where: Annotated[str | None, Option(help='A filter, such as \'{"year": {"gte": 2020}}\'.')] = None,
    radius: Annotated[float | None, Option(help="Only hits with a score of at most this.")] = None,
    recall: Annotated[
        float | None, Option(help="The share of true neighbours that `nearest` aims at.", show_default="0.95")
    ] = None,
    relevant: Annotated[list[str] | None, Option(help=f"More like this. {_EXAMPLE}", metavar="X")] = None,
    irrelevant: Annotated[
        list[str] | None, Option(help="Less like this; as --relevant.", metavar="X")
    ] = None,
    model: Annotated[
        str | None, Option(help="For images: the folder of the collection's deep model.")
    ] = None,
    metadata: Annotated[bool, Option("--metadata", help="Show each hit's metadata.")] = False,
    allow_partial: Annotated[
        bool, Option("--allow-partial", help="Answer without vertices that are down.")
    ] = False,
    vertex: Holder = None,
    address: Address = COORDINATOR_ADDRESS,
    collection: Collection = "default",
    tls: TlsFolder = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
    *,
    columns: "Columns",
) -> None:
    """Find the items most like a stored item, a vector, a photo, or each row of a file."""
    from hashmesh_store.items import parse_json

    if [ids, vector, image, file].count(None) != 3:
        raise InvalidInputError("give one of --id, --vector, --image and --file")
    wanted: Any = None if where is None else parse_json(where, "the filter")
    options: dict[str, Any] = {"ids": ids, "vertex": vertex, "radius": radius}
    options |= {"allow_partial": allow_partial, "include_metadata": metadata}
    options |= {} if recall is None else {"recall": recall}
    with hashmesh.Client(address, collection, tls=tls, timeout=timeout) as client:
        for name, texts in (("relevant", relevant), ("irrelevant", irrelevant)):
            options[name] = texts and [_example(client, text, model) for text in texts]
        queries: Any = _rows(client, file, columns) if file else [None]
        if image or vector is not None:
            queries = [_photo(client, image, model) if image else _numbers(vector or "")]
        parts = [client.search(part, k, mode, wanted, **options) for part in queries]
    if len({part.model for part in parts}) > 1:
        raise UnavailableError("the model changed during the search; run it again")
    _print_hits(parts, as_json)


def _rows(client: "hashmesh.Client", file: Path, columns: "Columns") -> Iterator["Array"]:
    from hashmesh.readers import open_table

    known, columns = match_collection(client.status(), client.collection, columns)
    with open_table(file, columns, queries=True) as reader:
        for note in reader.notes:
            output.remark(note)
        yield from (
            rows.vectors for rows in reader.chunks(reader.metric_for(known.metric) if known else None)
        )


def _photo(client: "hashmesh.Client", file: Path, model: str | None) -> "Array":
    from hashmesh.images import query_vector

    return query_vector(client, file, model)


def _numbers(text: str) -> list[float]:
    try:
        numbers = [float(part) for part in text.strip("[] \n").split("," if "," in text else None)]
    except ValueError:
        numbers = []
    if not numbers:
        raise InvalidInputError(f"a vector is numbers separated by commas, not {shown(text)}")
    return numbers


def _example(client: "hashmesh.Client", text: str, model: str | None) -> Any:
    """An id may look like anything, so a prefix settles what is meant."""
    from hashmesh.results import Stored

    kind, colon, value = text.partition(":")
    if not colon or kind not in ("id", "vertex", "vector", "image"):
        is_photo = os.path.isfile(text) and text.lower().endswith(PHOTO_SUFFIXES)
        kind, value = "image" if is_photo else "vector" if _VECTOR.fullmatch(text) else "id", text
    if kind == "vertex":
        vertex, colon, value = value.partition(":")
        if not colon:
            raise InvalidInputError(f"an item at a vertex is vertex:NAME:ID, not {shown(text)}")
        return Stored(value, vertex)
    if kind == "image":
        return _photo(client, Path(value), model)
    return _numbers(value) if kind == "vector" else value


def _print_hits(parts: list["SearchResult"], as_json: bool) -> None:
    fields = {"id": "ids", "vertex": "vertices", "score": "scores", "labels": "labels"}
    fields |= {"metadata": "metadata"} if parts[0].metadata is not None else {}
    results = [
        [dict(zip(fields, values, strict=True)) for values in zip(*of_query, strict=True)]
        for part in parts
        for of_query in zip(*(getattr(part, field) for field in fields.values()), strict=True)
    ]
    rows = (
        [query, rank, *{**hit, "score": f"{hit['score']:.6g}", "labels": ", ".join(hit["labels"])}.values()]
        for query, hits in enumerate(results)
        for rank, hit in enumerate(hits, 1)
    )
    missing = list(dict.fromkeys(name for part in parts for name in part.missing))
    if missing:
        output.remark(f"these hits lack the rows of {', '.join(missing)}, which did not answer")
    reply = {"results": [{"hits": hits} for hits in results], "missing": missing, "mode": parts[0].mode}
    output.report(
        as_json,
        reply | {"model": parts[0].model},
        *([] if as_json else output.table(["query", "rank", *fields], rows)),
    )
