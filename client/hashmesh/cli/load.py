"""`hashmesh load`: a file of vectors, or a folder of photos."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import hashmesh
from hashmesh.cli import output
from hashmesh.cli.options import (
    Address,
    AsJson,
    Collection,
    Timeout,
    TlsFolder,
    match_collection,
    with_columns,
)
from hashmesh_core.errors import ConflictError, DeniedError, InvalidInputError, NotFoundError, shown
from hashmesh_topology.addresses import COORDINATOR_ADDRESS

if TYPE_CHECKING:
    from hashmesh import results
    from hashmesh.loading import Placement
    from hashmesh.readers import Columns, Reader, Rows
    from hashmesh.readers.survey import Survey

_IDS_AT_ONCE = 50_000


@with_columns
def load(
    path: Annotated[
        Path,
        Argument(
            help="CSV, TSV, Parquet, JSON Lines, NumPy, HDF5, .mat, .fvecs, .bvecs; or a folder of photos."
        ),
    ],
    vertex: Annotated[str | None, Option(help="Put every row here, instead of spreading them.")] = None,
    split: Annotated[str | None, Option(help="Simulate sites: even, by-label or dirichlet.")] = None,
    seed: Annotated[int, Option(min=0, help="Of the split.")] = 0,
    metric: Annotated[str | None, Option(help="l2, cosine or hamming; the first load fixes it.")] = None,
    standardise: Annotated[
        bool,
        Option(
            "--standardise",
            "--standardize",
            help="Give each column the same spread; the first load fixes it.",
        ),
    ] = False,
    scale_from: Annotated[
        str | None, Option(help="Take the scale that the collection has there.", metavar="HOST:PORT")
    ] = None,
    features: Annotated[
        str | None, Option(help="Of photos: classic or deep; the first load of a folder fixes it.")
    ] = None,
    model: Annotated[str | None, Option(help="Of deep features: a DINOv2 model's name or folder.")] = None,
    prune: Annotated[
        bool, Option("--prune", help="Delete the photos whose files have left the folder.")
    ] = False,
    address: Address = COORDINATOR_ADDRESS,
    collection: Collection = "default",
    tls: TlsFolder = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
    *,
    columns: "Columns",
) -> None:
    """Store the rows of a file, or the photos of a folder. Loading it again makes no duplicates."""
    from hashmesh import splits
    from hashmesh.readers import Columns

    if split and splits.check_split(split) and vertex:
        raise InvalidInputError("give --split or --vertex, not both")
    if standardise and scale_from:
        raise InvalidInputError("give --standardise or --scale-from, not both")
    source = None
    if scale_from:
        with hashmesh.Client(scale_from, collection, tls=tls, timeout=timeout) as other:
            source = _scaled_collection(other)
    with hashmesh.Client(address, collection, tls=tls, timeout=timeout) as client:
        if path.is_dir():
            if metric or split or standardise or columns != Columns():
                raise InvalidInputError(
                    f"{path} is a folder; --metric, --split, --standardise and columns are for files"
                )
            from hashmesh.cli.photos import load_folder

            load_folder(
                client, path, features, model, vertex=vertex, prune=prune, like=source, as_json=as_json
            )
            return
        if path.exists() and (features or model or prune):
            raise InvalidInputError(f"--features, --model and --prune are for folders, and {path} is a file")
        _load_file(client, path, columns, vertex, split, seed, metric, standardise, source, as_json)


def _load_file(
    client: "hashmesh.Client",
    path: Path,
    columns: "Columns",
    vertex: str | None,
    split: str | None,
    seed: int,
    given_metric: str | None,
    standardise: bool,
    source: "results.Collection | None",
    as_json: bool,
) -> None:
    from hashmesh.loading import Loader, check_movable
    from hashmesh.readers import open_table
    from hashmesh.readers.survey import survey
    from hashmesh.reloading import EarlierLoads
    from hashmesh_core.arrays import spans

    status = client.status()
    known, columns = match_collection(status, client.collection, columns, source, strict=vertex is None)
    shared = _shared_vertices(status) if split else []
    with open_table(path, columns) as reader:
        for note in reader.notes:
            output.remark(note)
        metric = reader.metric_for(given_metric or (known.metric if known else None))
        _check_fit(reader, metric, known, standardise, source)
        with output.progress_bar() as bar:
            checking = bar.add_task(f"checking {path.name}", total=None)
            may_be_held = bool(known and known.rows) and vertex is None

            def checked(rows: "Rows") -> None:
                bar.advance(checking, len(rows.vectors))
                if may_be_held and rows.ids:
                    check_movable(client, rows.ids, shared)

            found = survey(reader, metric, split is not None, checked)
            bar.remove_task(checking)
            schema: dict[str, Any] = {"columns": columns.order or reader.names}
            if source or (standardise and not known):
                schema["scale"] = source.scale if source else found.spread.scale()
            placement = _placement(shared, found, split, seed, may_be_held) if split else None
            history = []
            if known and known.rows:
                earlier = EarlierLoads(client, [*shared] if shared else [vertex])
                earlier.check_no_mark_was_stored(path, columns, found)
                if earlier.has(found):
                    earlier.check_nothing_is_dropped(reader, found)
                    history.append("this file was loaded before, so its rows are replaced")
                elif found.digest:
                    history.append(f"the file has no ids, so it adds to the collection's {known.rows:,} rows")
            if may_be_held and found.digest:
                for span in spans(found.n_rows, _IDS_AT_ONCE):
                    check_movable(client, found.ids(range(span.start, span.stop)), shared)
            scaled = bool(schema.get("scale") or (known and known.scale))
            for remark in (*found.notes, *_remarks(reader, found, metric, scaled), *history):
                output.remark(remark)
            task = bar.add_task(f"loading {path.name}", total=found.n_rows)
            loader = Loader(client, reader, found, metric, vertex, placement, schema)
            first, last = loader.run(lambda rows: bar.advance(task, rows))
    result: dict[str, Any] = {"collection": client.collection, "rows": found.n_rows - found.n_repeats}
    result |= {"dimension": reader.dimension, "first_id": first}
    lines = [
        f"loaded {result['rows']:,} {'unlabelled ' * (not found.n_labelled)}rows of {reader.dimension} values"
        f" into {client.collection} (ids {first} to {last})"
    ]
    if placement:
        counts = Counter(map(int, placement.places))
        result["vertices"] = shares = {name: counts[at] for at, name in enumerate(placement.vertices)}
        lines.append(", ".join(f"{count:,} at {name}" for name, count in shares.items()))
    output.report(as_json, result, *lines)


def _scaled_collection(client: "hashmesh.Client") -> "results.Collection":
    found = client.status().collections.get(client.collection)
    if found and found.problem:
        raise ConflictError(found.problem)
    if not found or not found.scale:
        raise NotFoundError(
            f"{client.address} has no scale for the collection {shown(client.collection)};"
            " one site loads with --standardise first"
        )
    return found


def _check_fit(
    reader: "Reader",
    metric: str | None,
    known: "results.Collection | None",
    standardise: bool,
    source: "results.Collection | None",
) -> None:
    """What a server would refuse, before a long file is read or a split moves any row."""
    from hashmesh_core.vectors import Schema

    for other in filter(None, (known, source)):
        if other.dimension != reader.dimension:
            raise InvalidInputError(
                f"vectors have {reader.dimension} dimensions, but the collection has {other.dimension}"
            )
    if (standardise or source) and metric not in (None, "l2"):
        raise InvalidInputError(f"columns can be scaled under the metric l2 only, not {metric}")
    if (standardise or source) and known and not known.scale:
        raise InvalidInputError(
            f"the first load left {shown(known.name)} without a scale; drop it, or use another collection"
        )
    if known:
        existing = Schema(known.dimension, known.metric, scale=known.scale)
        Schema.for_write(existing, reader.dimension, metric, scale=source.scale if source else ())


def _shared_vertices(status: "results.Status") -> list[str]:
    if down := [name for name, vertex in status.vertices.items() if not vertex.healthy]:
        raise hashmesh.UnavailableError(f"--split needs every vertex, and {', '.join(down)} did not answer")
    vertices = sorted(name for name, vertex in status.vertices.items() if vertex.shared)
    if not vertices:
        raise DeniedError("--split needs shared vertices, such as those of `hashmesh up`")
    return vertices


def _placement(vertices: list[str], found: "Survey", split: str, seed: int, moves: bool) -> "Placement":
    from hashmesh import splits
    from hashmesh.loading import Placement

    places = splits.assign(found.labels, found.n_rows, len(vertices), split, seed)
    return Placement(vertices, places, moves or found.n_repeats > 0)


def _remarks(reader: "Reader", found: "Survey", metric: str | None, scaled: bool) -> list[str]:
    remarks = []
    if found.n_repeats:
        remarks.append(f"{found.n_repeats:,} rows repeat an id; of each id, the last row is kept")
    if metric != "hamming" and not scaled and (dominant := found.spread.dominant()):
        remarks.append(
            f"{reader.column_name(dominant[0])} makes up {dominant[1]:.0%} of the squared distances; to give"
            " all columns the same weight, load into a new collection with --standardise"
            + " (metric l2)" * (metric == "cosine")
            + ", or keep it out with --metadata-columns" * bool(reader.names)
        )
    return remarks
