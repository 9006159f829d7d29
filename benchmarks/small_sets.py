"""Small and untidy labelled sets on ten vertex processes with default settings, beside exact search."""

import argparse
from pathlib import Path

import numpy as np
from sklearn import datasets

import hashmesh
from benchmarks import trial


def sets(data):
    """Each set's name, vectors, the labels that are stored, and the true ones."""
    generator = np.random.default_rng(0)
    digits, classes = datasets.load_digits(return_X_y=True)
    true = trial.label_sets(classes)
    yield "digits", digits, true, true
    wrong = np.where(
        generator.random(len(classes)) < 0.1,
        (classes + generator.integers(1, 10, len(classes))) % 10,
        classes,
    )
    yield "digits, 10% wrong labels", digits, trial.label_sets(wrong), true
    yield (
        "digits, half unlabelled",
        digits,
        [labels if generator.random() < 0.5 else () for labels in true],
        true,
    )
    spoilt = digits.copy()
    spoilt[[500, 900, 1300], [10, 20, 30]] = 1e4, 1e5, -9999
    yield "digits, three outlier cells", spoilt, true, true
    for name, load in (("wine", datasets.load_wine), ("breast cancer", datasets.load_breast_cancer)):
        vectors, classes = load(return_X_y=True)
        yield name, vectors, *[trial.label_sets(classes)] * 2
    letters = np.loadtxt(data / "tables/letter-recognition.data", str, delimiter=",", max_rows=5000)
    yield "letters, first 5,000", letters[:, 1:].astype(float), *[trial.label_sets(letters[:, 0])] * 2
    with np.load(data / "mirflickr.npz") as flickr:
        yield "MIRFLICKR, several labels a row", flickr["vectors"], *[trial.label_sets(flickr["labels"])] * 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder with mirflickr.npz and tables/letter-recognition.data"
    )
    print(
        "| Data | Rows | `semantic` | `hamming` | `exact` | Finds itself | Training, s |\n" + "|---" * 7 + "|"
    )
    with hashmesh.LocalCluster(trial.VERTICES) as cluster:
        for name, vectors, stored, true in sets(parser.parse_args().data):
            queries, rows = np.split(np.random.default_rng(1).permutation(len(true)), [len(true) // 5])
            trial.load(cluster, name, vectors, stored, rows)
            with hashmesh.Client(cluster.address, name) as client:
                result = client.train()
                scores = [
                    trial.mean_ap(client, vectors, true, queries, mode)
                    for mode in ("semantic", "hamming", "exact")
                ]
                cells = [f"{score:.3f}" for score in (*scores, trial.finds_itself(client, vectors, rows))]
            print(
                f"| {name} | {len(rows):,} | {' | '.join(cells)} | {result.seconds:.0f} |",
                *result.notes,
                flush=True,
            )


if __name__ == "__main__":
    main()
