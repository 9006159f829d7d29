"""Which model a collection serves."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Serving:
    """The highest `epoch` wins. Training and rolling back each take a new one.

    A model's id is "counter-job": the epoch in which it was trained, and the job that did it.
    """

    epoch: int = 0
    model: str = ""
    previous: str = ""
