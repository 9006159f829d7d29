"""Which model a collection serves."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Serving:
    """Within a lineage the highest `epoch` wins. Training and rolling back each take a new one.

    A model's id is "counter-job": the epoch in which it was trained, and the job that did it.
    The `lineage` is the collection's first job. It tells the mesh's models from those that a vertex
    brings from another mesh, or from before a drop.
    """

    epoch: int = 0
    model: str = ""
    previous: str = ""
    lineage: str = ""
