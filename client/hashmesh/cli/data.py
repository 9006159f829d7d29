"""Commands on items: load, search, delete and drop."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import hashmesh
from hashmesh.cli import output
from hashmesh.cli.options import Address, AsJson, Collection, Holder, Timeout, TlsFolder
from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_topology.addresses import COORDINATOR_ADDRESS

if TYPE_CHECKING:
    from hashmesh.results import SearchResult


def load(
    file: Annotated[Path, Argument(help=".npy, or .npz with `vectors` and perhaps `labels` and `ids`.")],
    vertex: Annotated[str | None, Option(help="Put every row here, instead of spreading them.")] = None,
    metric: Annotated[str | None, Option(help="l2, cosine or hamming; the first load fixes it.")] = None,
    address: Address = COORDINATOR_ADDRESS,
    collection: Collection = "default",
    tls: TlsFolder = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Store the rows of a file. Loading it again makes no duplicates."""
    from hashmesh.readers import read_table

    table = read_table(file)
    if not len(table.vectors):
        raise InvalidInputError(f"{file} has no rows")
    if table.ignored:
        output.remark(f"ignored the arrays {', '.join(table.ignored)}; only vectors, labels and ids are read")
    with (
        hashmesh.Client(address, collection, tls=tls, timeout=timeout) as client,
        output.progress_bar() as bar,
    ):
        task = bar.add_task(f"loading {file.name}", total=len(table.vectors))
        ids = client.upsert(
            *(table.vectors, table.ids, table.labels),
            vertex=vertex,
            metric=metric,
            on_progress=lambda rows: bar.advance(task, rows),
        )
    stored, dimension = len(set(ids)), table.vectors.shape[1]
    if stored < len(ids):
        output.remark(f"{len(ids) - stored:,} rows repeat an id; of each id, the last row was kept")
    output.report(
        as_json,
        {"collection": collection, "rows": stored, "dimension": dimension, "first_id": ids[0]},
        f"loaded {stored:,} {'unlabelled ' * (table.labels is None)}rows of {dimension} values"
        f" into {collection} (ids {ids[0]} to {ids[-1]})",
    )


def search(
    ids: Annotated[
        list[str] | None, Option("--id", help="A stored item as the query; may be repeated.")
    ] = None,
    vector: Annotated[str | None, Option(help="Numbers separated by commas.")] = None,
    file: Annotated[Path | None, Option(help="A file of queries, as for `load`.")] = None,
    k: Annotated[int, Option("-k", help="Hits a query.")] = 10,
    mode: Annotated[str | None, Option(help="semantic, nearest, hamming or exact.")] = None,
    where: Annotated[str | None, Option(help='A filter, such as \'{"year": {"gte": 2020}}\'.')] = None,
    radius: Annotated[float | None, Option(help="Only hits with a score of at most this.")] = None,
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
) -> None:
    """Find the items most like a stored item, a vector, or each row of a file."""
    from hashmesh.readers import read_table
    from hashmesh_store.items import parse_json

    if [ids, vector, file].count(None) != 2:
        raise InvalidInputError("give one of --id, --vector and --file")
    wanted: Any = None if where is None else parse_json(where, "the filter")
    with hashmesh.Client(address, collection, tls=tls, timeout=timeout) as client:
        found = client.search(
            *(
                read_table(file).vectors if file else None if vector is None else _numbers(vector),
                k,
                mode,
                wanted,
            ),
            ids=ids,
            vertex=vertex,
            radius=radius,
            allow_partial=allow_partial,
            include_metadata=metadata,
        )
    if found.missing:
        output.remark(f"these hits lack the rows of {', '.join(found.missing)}, which did not answer")
    _print_hits(found, as_json)


def _numbers(text: str) -> list[list[float]]:
    try:
        return [[float(part) for part in text.strip("[] \n").split("," if "," in text else None)]]
    except ValueError:
        raise InvalidInputError(f"--vector takes numbers separated by commas, not {shown(text)}") from None


def _print_hits(found: "SearchResult", as_json: bool) -> None:
    columns: dict[str, Any] = {
        "id": found.ids,
        "vertex": found.vertices,
        "score": found.scores,
        "labels": found.labels,
    }
    columns |= {"metadata": found.metadata} if found.metadata is not None else {}
    results = [
        [dict(zip(columns, values, strict=True)) for values in zip(*of_query, strict=True)]
        for of_query in zip(*columns.values(), strict=True)
    ]
    rows = (
        [query, rank, *{**hit, "score": f"{hit['score']:.6g}", "labels": ", ".join(hit["labels"])}.values()]
        for query, hits in enumerate(results)
        for rank, hit in enumerate(hits, 1)
    )
    reply = {"results": [{"hits": hits} for hits in results], "missing": found.missing, "mode": found.mode}
    output.report(
        as_json,
        reply | {"model": found.model},
        *([] if as_json else output.table(["query", "rank", *columns], rows)),
    )


def delete(
    ids: Annotated[list[str], Argument(help="Ids of the items.")],
    vertex: Holder = None,
    address: Address = COORDINATOR_ADDRESS,
    collection: Collection = "default",
    tls: TlsFolder = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Delete items by id."""
    with hashmesh.Client(address, collection, tls=tls, timeout=timeout) as client:
        count = client.delete(ids, vertex=vertex)
    output.report(as_json, {"deleted": count}, f"deleted {count:,} of {len(set(ids)):,} item(s)")


def drop(
    collection: Annotated[str, Option("--collection", "-c", help="The collection's name.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    address: Address = COORDINATOR_ADDRESS,
    tls: TlsFolder = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Delete a collection with all its items and models."""
    if not yes:
        typer.confirm(f"Delete every item of {shown(collection)}?", abort=True, err=True)
    with hashmesh.Client(address, collection, tls=tls, timeout=timeout) as client:
        client.drop()
    output.report(as_json, {"dropped": collection}, f"dropped {collection}")
