import numpy as np

import hashmesh
from tests.deploy.shell import HASHMESH, refusal, run


def test_the_demo_seeds_a_running_mesh_and_overwrites_no_other_rows():
    with hashmesh.LocalCluster(2) as cluster, hashmesh.Client(cluster.address) as client:
        demo = (*HASHMESH, "demo", "--address", cluster.address)
        run(*demo)
        run(*demo)
        found = client.search(ids=["7"], k=5)
        assert (client.count(), found.mode, found.labels) == (1797, "semantic", [[("7",)] * 5])

        client.upsert(np.ones((1, 64)), ids=["7"])
        assert "holds other items" in refusal(*demo)
        assert client.get(["7"])[0].vector.tolist() == [1] * 64
