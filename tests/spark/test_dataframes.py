"""`hashmesh.spark` on Spark's local mode. One session serves all of these."""

import os
import signal
import sys

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyspark import TaskContext
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession, functions

import hashmesh
from hashmesh.spark import HashEstimator, HashModel, training, write
from hashmesh_services import authority
from tests.support.data import blobs, precision
from tests.support.documents import ROOT, blocks
from tests.support.processes import is_running, wait_until
from tests.support.training import train

VECTORS, CLASSES = blobs(600)
QUICK = {
    "itq": {"iterations": 3},
    "rlsh": {"iterations": 6, "batch_queries": 30},
    "supdish": {"anchors": 60, "scaling": "raw", "ridge": 1e-6},
}


@pytest.fixture(scope="module")
def spark():
    """Two cores, and two attempts for each task."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        settings = {
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.log.level": "OFF",
            "spark.python.daemon.module": "tests.support.spark_daemon",
            "spark.sql.codegen.wholeStage": False,  # compiling takes longer than these few rows do
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.execution.arrow.maxRecordsPerBatch": 128,
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        }
        with SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def frame(spark):
    table = pa.table({"id": range(len(VECTORS)), "vector": list(VECTORS), "label": CLASSES})
    return spark.createDataFrame(table).coalesce(2).cache()


def site_processes():
    found = []
    for process in psutil.Process().children(recursive=True):
        try:
            found += [process.pid] if "hashmesh.spark.site_process" in " ".join(process.cmdline()) else []
        except psutil.NoSuchProcess:
            continue
    return found


def failing_once(frame):
    """The first attempt at each partition dies after its last row."""

    def pass_on(batches):
        yield from batches
        if TaskContext.get().attemptNumber() == 0:
            raise OSError("the disk went away")

    return frame.mapInArrow(pass_on, frame.schema)


@pytest.mark.parametrize("method", QUICK)
def test_a_fit_gives_the_model_that_one_process_would(frame, method):
    fitted = HashEstimator(method=method, bits=12, seed=3, settings=QUICK[method], numSites=2).fit(frame)
    (alone,) = train(VECTORS, CLASSES, [range(600)], "line", method, bits=12, seed=3, **QUICK[method])
    codes = [row.code for row in fitted.transform(frame).orderBy("id").collect()]
    theirs = np.unpackbits(alone.encode(VECTORS)[:, :2])
    assert np.mean(np.unpackbits(np.frombuffer(b"".join(codes), np.uint8)) == theirs) > 0.998
    assert fitted.summary.rows == 600
    wait_until(lambda: not site_processes(), "the sites have ended")


def test_partitions_nulls_retried_tasks_and_a_killed_site_change_nothing(spark, frame):
    settings = {"bits": 8, "iterations": 4}
    expected, _ = training.train(frame, method="itq", settings=settings, n_sites=3)

    def kill_a_site(iteration, report):
        if iteration == 2:
            pid = site_processes()[0]
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not is_running(pid), "it is dead")

    nulls = spark.createDataFrame([(-1, None, 1), (-2, None, None)], frame.schema.simpleString())
    by_class = failing_once(frame.union(nulls).repartition(7, "label"))  # four classes, so some are empty
    model, summary = training.train(
        by_class, method="itq", settings=settings, n_sites=3, on_report=kill_a_site
    )
    np.testing.assert_array_equal(model.hasher.directions, expected.hasher.directions)
    assert summary.notes == [
        "left out 2 row(s) whose vector is null",
        "training processes on the executors were lost and rebuilt 1 time(s)",
    ]


def test_a_pipeline_of_ml_vectors_saves_and_loads(spark, tmp_path):
    table = spark.createDataFrame(pa.table({"a": VECTORS[:5, 0], "b": VECTORS[:5, 1]})).coalesce(1)
    stages = [
        VectorAssembler(inputCols=["a", "b"], outputCol="features"),
        # More sites than rows, so that one is empty.
        HashEstimator(inputCol="features", outputCol="bits", method="lsh", bits=24, scale=[1, 5], numSites=6),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    fitted = Pipeline.load(str(tmp_path / "pipeline")).fit(table)
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    model = fitted.stages[1].model
    assert (model.schema.scale, loaded.stages[1].uid) == ((1, 5), fitted.stages[1].uid)
    expected = [code.tobytes() for code in model.encode(VECTORS[:5, :2])]
    assert [row.bits for row in loaded.transform(table).collect()] == expected

    features = stages[0].transform(table)
    gaps = features.withColumn(
        "features", functions.when(features.a != float(VECTORS[1, 0]), features.features)
    )
    assert [row.bits for row in loaded.stages[1].transform(gaps).collect()] == [
        expected[0],
        None,
        *expected[2:],
    ]


def test_a_model_of_an_index_encodes_on_spark(spark, tmp_path):
    index = hashmesh.Index()
    index.add(VECTORS)
    index.train("lsh", bits=16)
    index.export_model(tmp_path / "model")
    model = HashModel.import_model(tmp_path / "model")
    # The second code is all zeros, which a string type would cut short.
    rows = np.array([VECTORS[0], np.linalg.lstsq(model.model.hasher.directions.T, -np.ones(16))[0] * 1e6])
    table = spark.createDataFrame([(None,), *((row,) for row in rows.tolist())], "vector array<double>")
    assert [row.code for row in model.transform(table).collect()] == [
        None,
        *(code.tobytes() for code in model.model.encode(rows)),
    ]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[1.0, 2.0], [1.0]], {}, "vectors of 1 and of 2 dimensions"),
        ([[1.0, 2.0], [1.0, None]], {}, "null, NaN or infinity at place 1"),
        ([None], {}, "no rows to train on"),
        ([[1.0]], {"inputCol": "features"}, "no column 'features'; the columns are vector, name"),
        ([[1.0]], {"inputCol": "name"}, "must hold arrays of numbers or ML vectors, not string"),
        ([[1.0]], {"labelCol": "vector ", "method": "supdish"}, "no column 'vector '"),
        ([[1.0]], {"method": "supdish", "settings": {"consensus": "admm"}}, "always 'exact'"),
        ([[1.0]], {"method": "rlsh", "bits": 5000}, "bits=5000"),
    ],
)
def test_a_bad_fit_names_its_cause(spark, rows, options, message):
    table = spark.createDataFrame(
        pa.table({"vector": pa.array(rows, pa.list_(pa.float64())), "name": ["a"] * len(rows)})
    )
    with pytest.raises(hashmesh.Error, match=message):
        HashEstimator(**options).fit(table)


def test_a_write_without_ids_is_the_same_under_retries_and_keeps_equal_rows(spark, client):
    rows = [([1, 2], ["a", "b"], 2020), ([1, 2], ["a", "b"], 2020), ([3, 250], None, None), (None, ["c"], 1)]
    table = spark.createDataFrame(rows, "vector array<int>, label array<string>, year int")
    for again in (table, failing_once(table.repartition(3))):
        written = write(again, client.address, client.collection, metadata_columns=["year"])
        assert (written.rows, written.skipped, client.count()) == (3, 1, 3)
    items = client.get(client.search([1, 2], 3).ids[0])
    assert [(item.vector.tolist(), item.labels, item.metadata) for item in items] == [
        *[([1, 2], ["a", "b"], {"year": 2020})] * 2,
        ([3, 250], [], {}),
    ]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ((1, [0.0, 1.0], 0.5), r"2 row\(s\) have the id '1'"),
        ((None, [0.0, 1.0], 0.5), r"1 row\(s\) have no id"),
        ((2, [0.0, 1.0], float("inf")), "metadata 'size' must be"),
    ],
)
def test_a_bad_write_stores_nothing(spark, client, last, message):
    table = spark.createDataFrame([(1, [1.0, 1.0], 0.5), last], "id long, vector array<double>, size double")
    with pytest.raises(hashmesh.InvalidInputError, match=message):
        write(table, client.address, client.collection, metadata_columns=["size"])
    assert client.collection not in client.status().collections


def test_a_retried_write_over_tls(frame, tmp_path):
    authority.create_authority(tmp_path)
    for name, role in (
        ("coordinator", "coordinator"),
        ("v0", "vertex"),
        ("admin", "admin"),
        ("reader", "reader"),
    ):
        authority.issue(tmp_path, name, role, 1)
    with (
        hashmesh.LocalCluster(1, tls=tmp_path) as cluster,
        hashmesh.Client(cluster.address, tls=tmp_path / "admin") as client,
    ):
        with pytest.raises(hashmesh.DeniedError):
            write(frame, cluster.address, tls=tmp_path / "reader")
        assert (
            write(failing_once(frame), cluster.address, tls=tmp_path / "admin").rows == client.count() == 600
        )
        np.testing.assert_array_equal(client.get(77)[0].vector, VECTORS[77])


def test_the_examples_of_the_docs(spark, frame, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks("docs/spark.md", "python"))
    code = code.replace('"127.0.0.1:50050", "default"', f"{client.address!r}, {client.collection!r}")
    exec(code.replace('"fitted"', repr(str(tmp_path / "fitted"))), {"frame": frame})
    assert precision(client.search(VECTORS[:50], mode="semantic").ids, CLASSES, CLASSES[:50]) > 0.95
