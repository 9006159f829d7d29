import numpy as np

from tests.deploy.shell import HASHMESH, refusal, run


def test_the_demo_seeds_a_running_mesh_and_overwrites_no_other_rows(client):
    demo = (*HASHMESH, "demo", "--address", client.address, "--collection", client.collection)
    run(*demo)
    run(*demo)
    found = client.search(ids=["7"], k=5)
    assert (client.count(), found.mode, found.labels) == (1797, "semantic", [[("7",)] * 5])

    client.upsert(np.ones((1, 64)), ids=["7"])
    assert "holds other items" in refusal(*demo)
    assert client.get(["7"])[0].vector.tolist() == [1] * 64
