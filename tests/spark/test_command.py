"""`hashmesh spark train`: on a standalone master with two workers, under spark-submit, and with no Java."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest

import hashmesh
from hashmesh_store.archive import read_model
from tests.support.data import blobs
from tests.support.documents import ROOT
from tests.support.processes import free_address, run, wait_until
from tests.support.training import train

VECTORS, CLASSES = blobs(2000)
BIN = Path(pyspark.__file__).parent / "bin"
LIGHT = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture
def data(tmp_path):
    pq.write_table(pa.table({"vector": list(VECTORS)}), tmp_path / "data.parquet")
    return tmp_path / "data.parquet"


@pytest.fixture
def environment(tmp_path):
    """Every port is on loopback. The variables of a session in this process are left out."""
    (tmp_path / "spark-defaults.conf").write_text("spark.executor.memory 512m\nspark.ui.enabled false\n")
    return {name: value for name, value in os.environ.items() if "SPARK" not in name} | {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_CONF_DIR": str(tmp_path),
        "SPARK_HOME": str(BIN.parent),
        "PYSPARK_PYTHON": sys.executable,
        "JAVA_TOOL_OPTIONS": f"{LIGHT} -Dspark.master.rest.enabled=false",
    }


@contextmanager
def daemon(kind, log, environment, *arguments):
    command = [BIN / "spark-class", f"org.apache.spark.deploy.{kind.lower()}.{kind}", "--host", "127.0.0.1"]
    with (
        open(log, "w") as file,
        subprocess.Popen(
            [*command, "--webui-port", "0", *arguments],
            stdout=file,
            stderr=file,
            env=environment,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield psutil.Process(process.pid)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_on_a_standalone_master_with_two_workers(data, environment, tmp_path):
    address, log = free_address(), tmp_path / "master.log"
    with open(tmp_path / "spark-defaults.conf", "a") as settings:  # under spark-submit, Spark's own serves
        print("spark.python.daemon.module tests.support.spark_daemon", file=settings)
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), str(ROOT)]))
    with ExitStack() as stack:
        stack.enter_context(daemon("Master", log, environment, "--port", address.split(":")[1]))
        wait_until(lambda: "ALIVE" in log.read_text(), "the master is up", 120)
        for name in "ab":
            arguments = (
                "--cores",
                "1",
                "--memory",
                "512m",
                "--work-dir",
                tmp_path / name,
                f"spark://{address}",
            )
            stack.enter_context(daemon("Worker", tmp_path / f"{name}.log", environment, *arguments))
        wait_until(lambda: log.read_text().count("Registering worker") >= 2, "both workers have joined", 120)
        done = run(
            *("spark", "train", data, "--master", f"spark://{address}", "--output", tmp_path / "model"),
            *("--method", "itq", "--bits", 16, "--set", "iterations=5", "--sites", 2, "--json"),
            env=environment,
        )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout).items() >= {"rows": 2000, "iterations": 5, "notes": []}.items()
    assert log.read_text().count("Launching executor") == 2
    (alone,) = train(VECTORS, CLASSES, [range(2000)], "line", "itq", bits=16, iterations=5)
    differing = np.unpackbits(read_model(tmp_path / "model").encode(VECTORS) ^ alone.encode(VECTORS))
    assert differing.mean() < 0.002


def test_under_spark_submit(data, environment, tmp_path):
    script = run("spark", "script").stdout.strip()
    command = [
        BIN / "spark-submit",
        "--master",
        "local[1]",
        script,
        "train",
        data,
        "--method",
        "lsh",
        "-o",
        "model",
    ]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "on local[1]" in done.stdout + done.stderr
    index = hashmesh.Index()
    index.add(VECTORS)
    index.import_model(tmp_path / "model")
    assert index.search(VECTORS[7], 1, "hamming").ids[0][0] == 7


def test_what_is_missing_is_named_before_spark_starts(data, environment, tmp_path):
    command = ("spark", "train", data, "--output")
    no_java = environment | {"JAVA_HOME": str(tmp_path)}
    assert "error: Spark needs Java" in run(*command, tmp_path / "model", env=no_java).stderr
    assert "error: cannot write" in run(*command, tmp_path / "absent" / "model", env=no_java).stderr

    hidden = "import sys; sys.modules['pyspark'] = None; import hashmesh.__main__"
    done = subprocess.run([sys.executable, "-c", hidden, *command, "model"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "pip install '.[spark]'" in done.stderr
