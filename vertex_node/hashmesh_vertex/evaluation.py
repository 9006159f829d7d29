"""A vertex's part in measuring a new model on held-out rows."""

from dataclasses import replace

from hashmesh_core.hits import SearchOptions
from hashmesh_core.quality import Hit, held_out_quality
from hashmesh_proto.v1 import vertex_pb2
from hashmesh_services.wire.state import quality_to_proto
from hashmesh_vertex.job import Job


def evaluate(job: Job, shared: bool) -> vertex_pb2.Evaluation:
    """A private vertex must neither send its held-out rows nor say which they are, so it searches alone."""
    rows, view = job.selection.held_out, job.shard.view
    ids = job.view.table.ids.take(rows)
    if shared:
        return vertex_pb2.Evaluation(held_out=ids)
    supervised = view.models[job.plan.model].model.recipe.supervised
    if supervised and len(set(job.selection.labels.sets) - {()}) < 2:
        return vertex_pb2.Evaluation()  # with one class here, any search would be perfect

    def search(mode: str, k: int) -> list[list[Hit]]:
        hits = view.search(view.alive, job.view.vectors[rows], SearchOptions(k, mode), job.plan.model)
        return [
            list(zip(view.table.ids.take(found), view.labels.take(found).tolist(), strict=True))
            for found in hits.rows
        ]

    quality = held_out_quality(
        supervised, list(zip(ids, job.view.labels.take(rows).tolist(), strict=True)), search
    )
    return vertex_pb2.Evaluation(
        quality=quality_to_proto(replace(quality, scope="site")) if quality else None
    )
