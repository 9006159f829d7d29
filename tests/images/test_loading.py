import json
import os
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

import hashmesh
from hashmesh.images import changes, folders, load_folder, loading, query_vector, spreads
from tests.support.pictures import album, picture, save
from tests.support.processes import run


def load(client, folder, **options):
    return load_folder(client, folder, "classic", **options)


def tally(loaded):
    return loaded.added, loaded.replaced, loaded.unchanged


def first_hit(client, path):
    found = client.search(query_vector(client, path), 1)
    return found.ids[0][0], found.scores[0][0]


def scale_of(client):
    return np.array(client.status().collections[client.collection].scale)


def test_paths_are_ids_and_folders_are_labels(client, tmp_path):
    album(tmp_path)
    save(picture(seed=7), tmp_path / "2020/Zürich/UPPER.JPG")
    save(picture(seed=8), tmp_path / os.fsdecode(b"caf\xe9.png"))
    for hidden in (".thumbnails/a.png", "discs/._0.png"):
        save(picture(), tmp_path / hidden)
    (tmp_path / "notes.txt").write_text("no photo")
    (tmp_path / "up").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.jpg")

    loaded = load(client, tmp_path)
    assert (loaded.added, client.count(), loaded.unreadable) == (14, 14, {})
    assert loaded.ignored == {".txt": 1, "link to a folder": 1, ".jpg": 1}
    ids = ["bars/1.png", "2020/Zürich/UPPER.JPG", "caf\\xe9.png"]
    assert [item.labels for item in client.get(ids)] == [["bars"], ["2020", "Zürich"], []]
    assert list(client.previews(ids)) == ids
    assert first_hit(client, tmp_path / "bars/1.png") == ("bars/1.png", 0)
    found = client.search(
        query_vector(client, save(picture("slopes", 99), tmp_path / "q.jpg").read_bytes()), 4
    )
    assert found.labels[0] == [("slopes",)] * 4


def test_a_second_run_reads_only_new_and_changed_files(client, tmp_path, monkeypatch):
    load(client, album(tmp_path))
    save(picture("bars", 50), tmp_path / "bars/new.png")
    save(picture("bars", 51), tmp_path / "bars/0.png")
    os.utime(tmp_path / "bars/1.png", (1, 1))
    client.update(["bars/1.png"], labels=["kept"])
    assert tally(load_folder(client, tmp_path)) == (1, 1, 11)
    assert first_hit(client, tmp_path / "bars/0.png") == ("bars/0.png", 0)
    assert client.get(["bars/1.png"])[0].labels == ["kept"]

    monkeypatch.setattr(changes.Photo, "digest", lambda photo: pytest.fail(f"read {photo.name}"))
    assert tally(load_folder(client, tmp_path)) == (0, 0, 13)


def test_items_whose_files_are_gone_stay_until_pruned(client, tmp_path, monkeypatch):
    load(client, album(tmp_path / "a"))
    load(client, save(picture(), tmp_path / "b/other.png").parent)
    (tmp_path / "a/bars/0.png").unlink()
    (tmp_path / "a/bars/1.png").write_bytes(b"damaged, but not gone")
    assert (load(client, tmp_path / "a").gone, client.count()) == (["bars/0.png"], 13)
    monkeypatch.setattr(changes.limits, "K", 5)  # as in a folder larger than one search
    assert (load(client, tmp_path / "a", prune=True).gone, client.count()) == (["bars/0.png"], 12)


def test_two_folders_with_one_path_keep_both_photos(client, tmp_path):
    paths = [save(picture(seed=seed), tmp_path / str(seed) / "DCIM/1.bmp") for seed in (0, 1)]
    for path in paths:
        os.utime(path, (1, 1))  # nor do size and time tell them apart
    load(client, paths[0].parent)
    [second] = load(client, paths[1].parent).renamed
    assert [first_hit(client, path) for path in paths] == [("1.bmp", 0), (second, 0)]

    save(picture(seed=2), paths[1])
    assert [tally(load(client, path.parent, prune=True)) for path in paths] == [(0, 0, 1), (0, 1, 0)]
    assert tally(load(client, shutil.copytree(paths[0].parent, tmp_path / "copy"))) == (0, 0, 1)
    assert [first_hit(client, path) for path in paths] == [("1.bmp", 0), (second, 0)]


def test_memory_cards_at_one_path_keep_their_photos(client, tmp_path):
    def mount(day, seed, **options):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2024:05:0{day} 10:00:00"}
        save(picture(seed=seed), tmp_path / "IMG_0001.JPG", exif=exif)
        return load(client, tmp_path, **options)

    assert [tally(mount(day, day)) for day in (1, 2, 3)] == [(1, 0, 0)] * 3
    assert [tally(mount(day, day)) for day in (1, 2, 3)] == [(0, 0, 1)] * 3
    assert (tally(mount(2, seed=9)), client.count()) == ((0, 1, 0), 3)  # an edit
    assert len(mount(2, seed=9, prune=True).gone) == 2
    assert (tally(mount(2, seed=9)), client.count()) == ((0, 0, 1), 1)


def test_cards_without_times_keep_their_photos_and_an_edit_replaces_its_own(client, tmp_path):
    def mount(card, **options):
        shutil.rmtree(slot := tmp_path / "slot", ignore_errors=True)
        return load(client, shutil.copytree(tmp_path / card, slot), **options)

    logo = save(picture("bars"), tmp_path / "logo.png")
    for card, seeds in (("a", range(4)), ("b", range(4, 7))):
        for number, seed in enumerate(seeds):
            save(picture(seed=seed), tmp_path / card / f"{number}.jpg")
        shutil.copy2(logo, tmp_path / card)
    assert [tally(mount(card)) for card in "abab"] == [(5, 0, 0), (3, 0, 1), (0, 0, 5), (0, 0, 4)]
    assert tally(load(client, tmp_path / "b")) == (0, 0, 4)  # a copy elsewhere

    edited_id, _ = first_hit(client, tmp_path / "b/0.jpg")
    edited = save(picture(seed=20), tmp_path / "b/0.jpg")
    save(picture(seed=21), tmp_path / "b/3.jpg")  # a name that only the other card had
    assert (tally(mount("b")), first_hit(client, edited)) == ((1, 1, 3), (edited_id, 0))
    assert [first_hit(client, tmp_path / f"a/{n}.jpg") for n in range(4)] == [
        (f"{n}.jpg", 0) for n in range(4)
    ]
    assert (len(mount("b", prune=True).gone), client.count()) == (4, 5)


def test_photos_that_were_stored_without_a_card_keep_their_ids(client, tmp_path):
    load(client, album(tmp_path, 1))
    for item in client.get(["bars/0.png", "discs/0.png", "slopes/0.png"]):
        client.update(
            [item.id], metadata=[{key: item.metadata[key] for key in item.metadata.keys() - {"card"}}]
        )
    assert tally(load(client, tmp_path)) == (0, 0, 3)
    save(picture(seed=5), tmp_path / "bars/0.png")
    assert (tally(load(client, tmp_path)), client.count()) == ((0, 1, 2), 3)


def test_an_id_that_ends_in_no_card_is_found_again(client, tmp_path):
    load(client, album(tmp_path, 1))
    other, *rest = client.get(["bars/0.png", "discs/0.png", "slopes/0.png"])
    for item in rest:
        del item.metadata["card"]
        client.update([item.id], metadata=[item.metadata])
    save(picture(seed=5), tmp_path / "bars/0.png")
    [photo] = [one for one in folders.list_photos(tmp_path).photos if one.name == other.id]
    client.upsert([other.vector], [f"{other.id}@{photo.digest()[:12]}"], metadata=[other.metadata])
    assert tally(load(client, tmp_path)) == (1, 0, 2)
    save(picture(seed=6), tmp_path / "bars/0.png")
    assert (tally(load(client, tmp_path)), client.count()) == ((0, 1, 2), 5)


def test_the_scale_comes_from_a_fair_sample_of_the_first_folder(client, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_SAMPLE", 40)
    monkeypatch.setattr(spreads, "FEWEST_PHOTOS", 40)
    load(client, album(tmp_path, 40))
    items = client.get([f"{path.parent.name}/{path.name}" for path in tmp_path.glob("*/*")])
    deviations = np.std([item.vector for item in items], axis=0) * scale_of(client)
    assert np.abs(deviations[:27] - 1).mean() < 0.15  # of the mean colours, in which the sub-folders differ
    assert (scale_of(client) <= 4.001 / spreads.reference_spreads()).all()


def test_a_few_photos_take_the_reference_scale(client, tmp_path):
    load(client, album(tmp_path, 1))
    assert np.array_equal(scale_of(client), 1 / spreads.reference_spreads())


def test_sites_that_load_on_their_own_end_with_one_schema(mesh, client, tmp_path, monkeypatch):
    monkeypatch.setattr(spreads, "FEWEST_PHOTOS", 2)
    album(tmp_path)
    for address, kind in zip(mesh.vertices.values(), ("discs", "bars", "slopes"), strict=True):
        with hashmesh.Client(address, client.collection) as site:
            load(site, tmp_path / kind)
    assert client.search(query_vector(client, tmp_path / "bars/2.png"), 1).vertices == [["v1"]]


def test_a_site_that_joins_late_takes_the_scale_of_the_others(mesh, client, tmp_path):
    client.upsert(np.ones((1, 238)), vertex="v0", extractor="classic/1", scale=np.full(238, 2))
    with hashmesh.Client(mesh.vertices["v1"], client.collection) as site:
        load_folder(site, album(tmp_path, 1), like=client.status().collections[client.collection])
    assert first_hit(client, tmp_path / "bars/0.png") == ("bars/0.png", 0)


def test_another_kind_of_collection_is_refused(mesh, client, tmp_path):
    load(client, album(tmp_path, 1))
    with pytest.raises(hashmesh.InvalidInputError, match="has classic features, not deep"):
        load_folder(client, tmp_path, "deep")
    for extractor, message in (
        (None, "not made from photos"),
        ("classic/2", "this version lacks"),
        ("deep/1 pixels=140 weights=0123456789abcdef model=../models", "this version lacks"),
    ):
        client.drop()
        client.upsert(np.ones((1, 238)), extractor=extractor)
        with pytest.raises(hashmesh.Error, match=message):
            load_folder(client, tmp_path)
        with pytest.raises(hashmesh.Error, match=message):
            query_vector(client, tmp_path / "bars/0.png")
        assert client.count() == 1


def test_the_command_lists_unreadable_files_and_loads_the_rest(mesh, client, tmp_path):
    where = ("--address", mesh.address, "-c", client.collection)
    (album(tmp_path, 1) / "bars/broken.jpg").write_bytes(b"nonsense")
    (tmp_path / "dangling.png").symlink_to("nowhere")
    done = run("load", tmp_path, "--features", "classic", *where)
    assert (done.returncode, client.count()) == (1, 3)
    assert "skipped bars/broken.jpg: not an image" in done.stderr
    assert "skipped dangling.png: No such file" in done.stderr
    example = save(picture("bars"), tmp_path / "example.HIF", format="HEIF")
    done = run("search", "--image", tmp_path / "bars/0.png", "--relevant", example, "--json", *where)
    assert json.loads(done.stdout)["results"][0]["hits"][0]["id"] == "bars/0.png"
