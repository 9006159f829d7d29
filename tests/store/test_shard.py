import stat
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hashmesh_core.errors import BusyError, ConflictError
from hashmesh_core.vectors import Schema
from hashmesh_store import compaction, ids, models
from hashmesh_store.filters import Filter
from hashmesh_store.folder import DataFolder
from hashmesh_store.items import Items, as_labels
from hashmesh_store.serving import Serving
from tests.support.shards import contents, some_model, versioned

IDS = st.lists(st.sampled_from(["a", "b", "c", "7", "007", "é\x00'"]), min_size=1, max_size=4)


@pytest.fixture
def folder(tmp_path):
    with closing(DataFolder(tmp_path / "v0", "v0")) as folder:
        yield folder


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.sampled_from(["upsert", "upsert", "delete", "compact", "train", "reopen"]), IDS))
)
def test_a_shard_behaves_like_a_dict(operations):
    with tempfile.TemporaryDirectory() as path:
        folder, expected = DataFolder(Path(path), "v0"), {}
        for number, (operation, some) in enumerate(operations, 1):
            shard = folder.shard_for("c", Schema(3))
            if operation == "upsert":
                shard.upsert(versioned(dict.fromkeys(some, number)))
                expected |= dict.fromkeys(some, number)
            elif operation == "delete":
                assert shard.delete(some) == sum(expected.pop(item, None) is not None for item in some)
            elif operation == "compact":
                compaction.compact_if_due(shard)
            elif operation == "train":
                models.stage(shard, str(number), some_model(number), 0)
                models.activate(shard, Serving(number, str(number), shard.view.state.serving.model))
            else:
                folder.close()
                folder = DataFolder(Path(path), "v0")
            shard = folder.shards["c"]
            assert contents(shard) == expected
            view, rows = shard.select(Filter.parse({"v": {"gte": number - 2}}))
            assert set(view.table.ids.take(rows.rows)) == {
                item for item, at in expected.items() if at >= number - 2
            }
        folder.close()


def test_bytes_stay_bytes_until_a_value_would_not_fit(folder):
    shard = folder.shard_for("c", Schema(2))
    shard.upsert(Items(["a"], np.array([[1, 255]], np.uint8)))
    shard.upsert(Items(["b"], np.array([[2.0, 3.0]])))
    assert shard.view.segment.path.stat().st_size == 4
    shard.upsert(Items(["c"], np.array([[0.5, 256]])))
    assert shard.view.vectors.tolist() == [[1, 255], [2, 3], [0.5, 256]]


def test_an_update_changes_only_the_part_given(folder):
    shard = folder.shard_for("c", Schema(3))
    shard.upsert(versioned({"a": 1}))
    assert shard.update(Items(["a", "nobody"], labels=as_labels(["x", "y"]))) == 1
    view, _, rows = shard.find(["a"])
    assert (view.labels.take(rows).tolist(), shard.metadata(view, rows)) == ([("x",)], ['{"v": 1}'])
    assert view.vectors[rows].tolist() == [[1, 1, 1]]


def test_writes_during_compaction_and_a_pinned_view_both_survive_it(folder, monkeypatch):
    shard = folder.shard_for("c", Schema(3))
    shard.upsert(versioned({"a": 1, "b": 2, "c": 3, "d": 4}))
    models.stage(shard, "m", some_model(0), 0)
    shard.delete(["a", "b"])
    pinned, switch = shard.view, compaction._switch

    def write_then_switch(*arguments):
        shard.upsert(versioned({"c": 5, "e": 6}))
        shard.delete(["d"])
        switch(*arguments)

    monkeypatch.setattr(compaction, "_switch", write_then_switch)
    assert compaction.compact_if_due(shard)
    assert contents(shard) == {"c": 5, "e": 6}
    assert not pinned.segment.path.exists()
    assert pinned.vectors[:, 0].tolist() == [1, 2, 3, 4]


def test_a_folder_has_one_owner_and_one_name(tmp_path):
    with closing(DataFolder(tmp_path, "v0")), pytest.raises(BusyError, match="in use by another process"):
        DataFolder(tmp_path, "v0")
    with pytest.raises(ConflictError, match="belongs to vertex v0, not to v1"):
        DataFolder(tmp_path, "v1")


def test_files_are_private_and_a_collection_name_is_no_path(folder, tmp_path):
    folder.shard_for("../../outside", Schema(3)).upsert(versioned({"a": 1}))
    paths = list(tmp_path.rglob("*"))
    assert not [path for path in paths if "outside" in path.name or stat.S_IMODE(path.stat().st_mode) & 0o077]
    folder.drop("../../outside")
    assert not list((folder.path / "collections").iterdir())


def test_many_pages_of_items_survive_scattered_changes_and_colliding_hashes(tmp_path, monkeypatch):
    monkeypatch.setattr(ids, "_SECRET", np.zeros(2, np.uint64))
    generator, expected = np.random.default_rng(0), {}
    for version in range(6):
        with closing(DataFolder(tmp_path, "v0")) as folder:
            shard = folder.shard_for("c", Schema(3))
            assert contents(shard) == expected
            written = {f"é{key}": 1000 * version + key for key in generator.integers(0, 900, 500).tolist()}
            shard.upsert(versioned(written))
            expected |= written
            gone = [f"é{key}" for key in [*generator.integers(0, 900, 50), *range(200, 500 * (version % 2))]]
            assert shard.delete(gone) == sum(expected.pop(key, None) is not None for key in gone)
            assert contents(shard) == expected


def test_a_repeated_filter_keeps_its_rows_until_the_shard_changes(folder):
    shard, where = folder.shard_for("c", Schema(3)), {"v": {"gte": 2}}
    shard.upsert(versioned({"a": 1, "b": 2, "c": 3}))
    assert shard.select(Filter.parse(where))[1] is shard.select(Filter.parse(where))[1]
    shard.delete(["b"])
    assert shard.select(Filter.parse(where))[1].rows.tolist() == [2]
    shard.update(Items(["a"], metadata=['{"v":5}']))
    assert shard.select(Filter.parse(where))[1].rows.tolist() == [2, 3]
