"""Runs the trainers of one or more sites in step, with no sockets."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hashmesh_core.training.steps import (
    Broadcast,
    Iteration,
    Report,
    Request,
    Result,
    Steps,
    Sum,
    Swap,
    Union,
)


def run_together(
    trainers: Sequence[Steps[Result]],
    neighbours: Sequence[Sequence[int]] = ((),),
    on_report: Callable[[int, Report], None] = lambda site, report: None,
    on_iteration: Callable[[int], None] = lambda number: None,
) -> list[Result]:
    """Each trainer's result. The first site is the root."""
    answers: list[Any] = [None] * len(trainers)
    while True:
        requests, results = [], []
        for site, (trainer, answer) in enumerate(zip(trainers, answers, strict=True)):
            try:
                request = trainer.send(answer)
                while isinstance(request, Report):
                    on_report(site, request)
                    request = next(trainer)
                requests.append(request)
            except StopIteration as stop:
                results.append(stop.value)
        if results:
            return results
        if isinstance(requests[0], Iteration):
            on_iteration(requests[0].number)
        answers = _answer(requests, neighbours)


def _answer(requests: Sequence[Any], neighbours: Sequence[Sequence[int]]) -> list[Any]:
    first: Request = requests[0]
    match first:
        case Swap():
            return [[requests[other].arrays for other in others] for others in neighbours]
        case Sum():
            total = {
                name: np.asarray(sum(np.asarray(request.arrays[name], np.float64) for request in requests))
                for name in first.arrays
            }
            return [total] + [None] * (len(requests) - 1)
        case Union():
            return [sorted(frozenset().union(*(request.names for request in requests)))] * len(requests)
        case Broadcast():
            return [first.arrays] * len(requests)
    return [None] * len(requests)
