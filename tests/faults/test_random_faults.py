from tests.faults import run


def test_a_short_fault_run_breaks_no_promise():
    tally = run.run(n_faults=8, seed=1)
    assert {name: tally[name] for name in run.VIOLATIONS if tally[name]} == {}
    assert all(tally[name] for name in ("upserts", "deletes", "searches"))


def test_the_model_notices_a_write_and_a_delete_that_it_did_not_make(mesh):
    tally = run.Tally()
    worker = run.Worker(mesh.address, 0, 0, tally)
    worker.client.collection = "meddled"
    worker.upsert(["0-1", "0-2"])
    worker.delete(["0-2"])
    worker.client.delete("0-1")
    worker.client.upsert([run.vector_of(1)], ["0-2"], [1], [{"version": 1}])
    worker.get(["0-1", "0-2"])
    assert (tally["lost"], tally["came back"]) == (1, 1)
