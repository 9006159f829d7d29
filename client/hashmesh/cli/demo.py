"""The demo: sites that each know only some digits learn to tell all ten apart."""

from typing import Annotated

from typer import Option

import hashmesh
from hashmesh.cli import models, output
from hashmesh.cli.options import AsJson, Collection, TlsFolder
from hashmesh_core.errors import ConflictError, InvalidInputError, shown

_QUERIES = 300
_K = 50


def demo(
    vertices: Annotated[int | None, Option(min=2, max=10, help="How many sites.", show_default="5")] = None,
    # Not from HASHMESH_ADDRESS, so that a plain `hashmesh demo` never writes to a real mesh.
    address: Annotated[
        str | None, Option(help="Only load and train, in this running mesh.", metavar="HOST:PORT")
    ] = None,
    collection: Collection = "default",
    tls: TlsFolder = None,
    as_json: AsJson = False,
) -> None:
    """Start a mesh, load handwritten digits, train, and compare the search with two others."""
    if address is None:
        _compare(vertices or 5, collection, as_json)
    elif vertices is None:
        with hashmesh.Client(address, collection, tls=tls) as client:
            _seed(client, as_json)
    else:
        raise InvalidInputError("give --vertices to start a mesh, or --address to use a running one")


def _seed(client: "hashmesh.Client", as_json: bool) -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    vectors, digits = load_digits(return_X_y=True)
    ids = np.arange(len(digits))
    if any(known.name == client.collection for known in client.collections()):
        ours = [
            item for item in client.get(ids) if np.array_equal(np.asarray(item.vector), vectors[int(item.id)])
        ]
        if len(ours) != client.count():
            raise ConflictError(
                f"collection {shown(client.collection)} holds other items than the demo's;"
                " name a new one with --collection"
            )
    client.upsert(vectors, ids=ids, labels=digits)
    output.remark(f"loaded {len(ids):,} handwritten digits into {client.collection} (ids 0 to {ids[-1]})")
    result = models.watched_training(client, False)
    output.report(as_json, result, *models.summary(result))


def _compare(vertices: int, collection: str, as_json: bool) -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    from hashmesh_core.metrics import mean_average_precision

    vectors, digits = load_digits(return_X_y=True)
    queries, stored = np.split(np.random.default_rng(0).permutation(len(digits)), [_QUERIES])
    output.remark(f"starting {vertices} vertex processes on a ring, and a coordinator")
    with hashmesh.LocalCluster(vertices) as cluster, hashmesh.Client(cluster.address, collection) as client:

        def quality(mode: str) -> float:
            found = client.search(vectors[queries], _K, mode)
            return mean_average_precision([[str(digit)] for digit in digits[queries]], found.labels)

        for (name, address), own in zip(
            cluster.vertices.items(), np.array_split(range(10), vertices), strict=True
        ):
            rows = stored[np.isin(digits[stored], own)]
            with hashmesh.Client(address, collection) as site:
                site.upsert(vectors[rows], ids=rows, labels=digits[rows])
            output.remark(
                f"{name} (pid {cluster.pids[name]}) holds {len(rows)} images of {', '.join(map(str, own))}"
            )

        output.remark("training each site alone")
        client.train(consensus="local")
        alone = quality("semantic")
        output.remark("training together: neighbours exchange matrices, never rows")
        output.remark(models.summary(models.watched_training(client, False))[0])
        scores = {
            "the mesh": quality("semantic"),
            "exact Euclidean search": quality("exact"),
            "sites alone": alone,
        }

    lines = output.table(["search", f"mAP@{_K}"], [[name, f"{score:.3f}"] for name, score in scores.items()])
    output.report(as_json, scores, "", f"{_QUERIES} queries that no site has seen:", *lines)
