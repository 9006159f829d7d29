"""`load` and `search` against real servers. The commands run in this process, which saves their start."""

import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import hashmesh
from hashmesh.cli.main import app
from hashmesh.readers import arrays

PEOPLE = "id,height,income,label\na,1.5,30000,x\nb,1.9,30100,y\nc,1.51,31000,x\nd,1.8,90000,y\n"


@pytest.fixture
def command(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text(PEOPLE)

    def invoke(*arguments, address=client.address):
        options = ["--address", address, "-c", client.collection, "--json"]
        return CliRunner().invoke(app, [*map(str, arguments), *options], catch_exceptions=False)

    return invoke


def hits(result):
    return [[hit["id"] for hit in found["hits"]] for found in json.loads(result.stdout)["results"]]


def test_a_bad_last_row_stores_nothing(command, client, tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" + "1,2\n" * 17_000 + "0,0\n")
    with pytest.raises(hashmesh.InvalidInputError, match=r"row 17001 .* is all zeros"):
        command("load", "a.csv", "--metric", "cosine")
    assert client.collection not in client.status().collections


def test_a_second_file_without_ids_adds_and_the_same_file_does_not(command, client):
    np.save("a.npy", np.ones((3, 2)))
    np.save("b.npy", np.zeros((3, 2)))
    _, second, again = (command("load", name).stderr for name in ("a.npy", "b.npy", "a.npy"))
    assert ("adds to the collection's 3 rows" in second, "loaded before" in again) == (True, True)
    assert client.count() == 6


def test_no_file_and_no_option_takes_over_stored_rows(command, client, tmp_path, monkeypatch):
    monkeypatch.setattr(hashmesh.Client, "search", lambda *_, **__: pytest.fail("rows left as queries"))
    (tmp_path / "f.csv").write_text("x,y\n1.5,2\n3.5,4\n")
    (tmp_path / "g.csv").write_text("x,y,label,note\n1.5,2,cat,n1\n3.5,4,dog,n2\n")
    np.savez("z.npz", vectors=np.eye(2), kind=["a", "b"], year=[1, 2])
    loads = ["f.csv", "g.csv", "z.npz --label-column kind --metadata-columns year", "z.npz"]
    ids = [json.loads(command("load", *one.split()).stdout)["first_id"] for one in loads * 2]
    assert (ids[:4], client.count()) == (ids[4:], 8)
    stored = [(item.labels, item.metadata or {}) for item in client.get(ids)]
    assert stored == [([], {}), (["cat"], {"note": "n1"}), (["a"], {"year": 1}), ([], {})]


def test_a_load_that_would_drop_labels_or_metadata_is_refused(command, client, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_ROWS", 2)
    np.savez("a.npz", vectors=np.eye(3), y=["", "", "cat"])
    np.save("b.npy", np.eye(3))
    last = json.loads(command("load", "a.npz").stdout)["first_id"][:-1] + "2"
    assert "loaded before" in command("load", "a.npz").stderr
    with pytest.raises(hashmesh.ConflictError, match=f"'cat' of {last}"):
        command("load", "b.npy")
    client.update([last], metadata=[{"year": 1}])
    with pytest.raises(hashmesh.ConflictError, match=f"'year' of {last}"):
        command("load", "a.npz", "--split", "even")
    assert [(item.labels, item.metadata) for item in client.get([last])] == [(["cat"], {"year": 1})]


def test_another_file_with_the_same_vectors_overwrites_nothing(command, client, tmp_path):
    text = "x,label,site\n1,cat,north\n2,dog,north\n3,cat,north\n4,cat,north\n"
    changes = [("x", "x"), ("dog", "cow"), ("dog,north", "dog,south"), ("2", "9"), ("4,cat,north", "")]
    for change in changes:
        (tmp_path / "a.csv").write_text(text.replace(*change))
        command("load", "a.csv")
    assert client.count() == 19


def test_rows_whose_first_name_has_a_byte_order_mark_are_not_added_again(command, client, tmp_path):
    def load(text):
        (tmp_path / "a.csv").write_text(text, "utf-8-sig")
        return command("load", "a.csv", "--encoding", "utf-8")

    for digest in (
        "a95f33ddd037a9d8",
        "f29af78615727a94",
    ):  # of the first two files, when the mark was part of a name
        client.upsert([[1]], [f"{digest}-0"], columns=["\ufeffx"])
    for text in ('"name",x\na,1\nb,2\n', "id,x\na,3\nb,4\n"):
        with pytest.raises(hashmesh.ConflictError, match=r"stored already .* byte-order mark"):
            load(text)
    assert ["loaded before" in load("name,x\nc,5\n").stderr for _ in range(2)] == [False, True]
    assert client.count() == 3


def test_two_whole_numbers_a_row_go_on_loading_into_their_collection(command, client, tmp_path):
    (tmp_path / "a.csv").write_text("Points\n1,5\n2,25\n")
    command("load", "a.csv", "--decimal", ".")
    command("load", "a.csv")
    assert (client.count(), len(hits(command("search", "--file", "a.csv")))) == (2, 2)


def test_a_split_moves_rows_that_are_stored_and_keeps_the_last_of_an_id(command, client, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_ROWS", 25)
    rows = np.arange(60)
    np.savez("a.npz", vectors=rows[:, None], ids=rows % 50, labels=rows % 3)
    for options in ([], ["--split", "even"], ["--split", "by-label"]):
        assert json.loads(command("load", "a.npz", *options).stdout)["rows"] == client.count() == 50
    with pytest.raises(hashmesh.InvalidInputError, match="the collection has l2"):
        command("load", "a.npz", "--split", "even", "--metric", "hamming")
    items = client.get(range(50))
    assert len(items) == 50
    assert sorted(item.vector[0] for item in items) == list(range(10, 60))
    assert len({(item.vertex, *item.labels) for item in items}) == len({item.vertex for item in items}) == 3


def test_an_id_at_two_sites_stops_a_load_before_its_first_chunk(command, client, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_ROWS", 2)
    for vertex in ("v0", "v1"):
        client.upsert([[1]], [5], vertex=vertex)
    np.savez("a.npz", vectors=np.ones((6, 1)), ids=range(6))
    with pytest.raises(hashmesh.ConflictError, match="several vertices"):
        command("load", "a.npz")
    assert client.count() == 2


def test_a_dominant_column_is_pointed_out_and_standardising_mends_it(command, client, tmp_path):
    assert "column 'income' makes up 100%" in command("load", "people.csv").stderr
    assert hits(command("search", "--id", "a", "-k", 2)) == [["a", "b"]]
    with pytest.raises(hashmesh.InvalidInputError, match="without a scale"):
        command("load", "people.csv", "--standardise")
    client.drop()
    assert "makes up" not in command("load", "people.csv", "--standardize").stderr
    assert hits(command("search", "--id", "a", "-k", 2)) == [["a", "c"]]


def test_a_second_site_takes_the_scale_and_the_order_of_columns(command, client, mesh, tmp_path):
    (tmp_path / "south.csv").write_text("Income,Height,id\n50000,1.7,e\n")
    command("load", "people.csv", "--standardise", address=mesh.vertices["v0"])
    command("load", "south.csv", "--scale-from", mesh.address, address=mesh.vertices["v1"])
    found = client.status().collections[client.collection]
    assert (found.problem, found.columns) == ("", ("height", "income"))
    assert found.scale[0] == pytest.approx(1 / np.std([1.5, 1.9, 1.51, 1.8]))
    assert client.get("e")[0].vector.tolist() == pytest.approx([1.7, 50000])
    assert hits(command("search", "--file", "south.csv", "-k", 1)) == [["e"]]


def test_examples_are_ids_or_vectors(command, client):
    client.upsert([[0, 1], [0, -1.1], [0, -1.2], [5, 0]], ["up", "down", "1,2", "far"], vertex="v1")
    search = ["search", "--vector", "0,0", "-k", 1, "--recall", 0.9]
    assert hits(command(*search)) == [["up"]]
    for example in ("down", "vertex:v1:down", "id:1,2", "[0, -1.1]", "vector:0,-1.1"):
        assert hits(command(*search, "--relevant", example, "--irrelevant", "up")) in ([["down"]], [["1,2"]])


def test_a_search_by_vector_imports_no_library_for_files(client):
    client.upsert([[1, 2]])
    arguments = ["search", "--vector", "1,2", "--address", client.address, "-c", client.collection]
    command = [sys.executable, "-X", "importtime", "-m", "hashmesh", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "grpc" in imports
    assert not any(name in imports for name in ("pyarrow", "h5py", "scipy", "numba"))


@pytest.mark.parametrize("step", ["upsert", "delete"])
@pytest.mark.parametrize("with_ids", [True, False])
def test_an_interrupted_split_loses_nothing_and_can_be_repeated(command, client, monkeypatch, step, with_ids):
    def stop(*arguments, **options):
        raise hashmesh.UnavailableError("stopped")

    rows = np.arange(30)
    np.savez("a.npz", vectors=rows[:, None], **{"ids": rows} if with_ids else {})
    command("load", "a.npz")
    if with_ids:
        np.savez("a.npz", vectors=rows[:, None] + 100, ids=rows)
    with monkeypatch.context() as patch:
        patch.setattr(hashmesh.Client, step, stop)
        with pytest.raises(hashmesh.UnavailableError):
            command("load", "a.npz", "--split", "even")
    assert len(set(client.search([0], 100).ids[0])) == 30
    command("load", "a.npz", "--split", "even")
    assert [client.count(vertex=vertex) for vertex in ("v0", "v1", "v2")] == [10] * 3


def test_a_split_leaves_two_sites_items_with_one_id_alone(command, client):
    for value, vertex in enumerate(("v0", "v1")):
        client.upsert([[value]], [5], vertex=vertex)
    np.savez("a.npz", vectors=np.ones((6, 1)), ids=range(6))
    with pytest.raises(hashmesh.ConflictError, match="several vertices"):
        command("load", "a.npz", "--split", "even")
    assert client.count() == 2
