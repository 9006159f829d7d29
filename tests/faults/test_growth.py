import numpy as np
import pytest
import yaml

import hashmesh
from tests.support.data import blobs
from tests.support.processes import kill, models_of, server, wait_until


def test_vertices_join_leave_and_are_replaced_and_a_stale_coordinator_omits_none(tmp_path):
    vectors, classes = blobs(300)
    with hashmesh.LocalCluster(2) as cluster, hashmesh.Client(cluster.address) as client:

        def rewire(addresses, path=cluster.topology_file):
            path.write_text(yaml.safe_dump({"vertices": addresses, "edges": "ring"}))

        for name, ids in zip(cluster.vertices, np.split(np.arange(200), 2), strict=True):
            client.upsert(vectors[ids], ids, classes[ids], vertex=name)
        model = client.train(anchors=50).model.id
        rewire(cluster.vertices, tmp_path / "stale.yaml")
        with (
            server("coordinator", "--topology", tmp_path / "stale.yaml") as second,
            server("vertex", "--name", "v2", "--data-dir", tmp_path / "v2", "--shared") as new,
        ):
            stale = hashmesh.Client(second.address)
            assert stale.search(vectors[0]).model == model
            rewire(cluster.vertices | {"v2": new.address})
            wait_until(
                lambda: models_of(client) == dict.fromkeys(["v0", "v1", "v2"], model), "v2 has the model"
            )
            client.upsert(vectors[200:], range(200, 300), vertex="v2")
            assert client.search(vectors[250], 1).vertices == [["v2"]]
            for call in (stale.count, lambda: stale.search(vectors[250], allow_partial=True)):
                with pytest.raises(hashmesh.ConflictError, match="is stale"):
                    call()

            (tmp_path / "stale.yaml").touch()  # a new date does not make an old list of names current
            with pytest.raises(hashmesh.ConflictError, match="is stale"):
                stale.count()

            cluster.topology_file.write_text("vertices: [")
            assert (client.count(), "last good topology" in client.status().problem) == (300, True)

            kill(cluster, "v1")
            for path in (cluster.topology_file, tmp_path / "stale.yaml"):
                rewire({"v0": cluster.vertices["v0"], "v2": new.address}, path)
            assert client.count() == stale.count() == 200
            model = client.train("lsh").model.id
            assert stale.search(vectors[0]).model == model

            with server("vertex", "--name", "v2", "--data-dir", tmp_path / "fresh", "--shared") as fresh:
                rewire({"v0": cluster.vertices["v0"], "v2": fresh.address})
                client.upsert(vectors[299:], ["last"], vertex="v2")
                found = client.search(vectors[299], 1)
                assert (found.ids, found.model, client.count()) == ([["last"]], model, 101)

            rewire({"v0": cluster.vertices["v0"], "v3": new.address})
            with pytest.raises(
                hashmesh.ConflictError, match="vertex v3: its address in the topology leads to vertex v2"
            ):
                client.count()


def test_a_newcomer_gives_up_models_of_its_own_and_a_drop_is_final(tmp_path):
    vectors, classes = blobs(300)
    with (
        hashmesh.LocalCluster(2) as cluster,
        hashmesh.Client(cluster.address) as client,
        server("vertex", "--name", "v2", "--data-dir", tmp_path / "v2", "--shared") as new,
    ):
        client.upsert(vectors[:100], range(100), classes[:100])
        model = client.train(anchors=50).model.id
        (tmp_path / "alone.yaml").write_text(f"vertices: {{v2: '{new.address}'}}")
        with server("coordinator", "--topology", tmp_path / "alone.yaml") as own:
            alone = hashmesh.Client(own.address)
            alone.upsert(vectors[100:], range(100, 300))
            assert [alone.train("lsh").model.id for _ in range(2)][-1].startswith("2-")
        two = cluster.topology_file.read_text()
        three = yaml.safe_dump({"vertices": cluster.vertices | {"v2": new.address}, "edges": "ring"})
        cluster.topology_file.write_text(three)
        found = client.search(vectors[250], 1)
        assert (found.ids, found.model, set(models_of(client).values())) == ([["250"]], model, {model})

        cluster.topology_file.write_text(two)
        client.drop()
        cluster.topology_file.write_text(three)
        found = client.search(vectors[250], 1)
        assert (found.ids, found.model) == ([["250"]], None)
