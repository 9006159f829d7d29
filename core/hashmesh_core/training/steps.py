"""All that a trainer may ask of the world.

A trainer is one vertex's part, written as a generator: it yields a request and is sent the answer.
Every vertex yields the same kinds of request in the same order. gRPC and the in-process driver run
the same generators.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from hashmesh_core.arrays import Arrays


@dataclass(frozen=True)
class Swap:
    """Give `arrays` to each neighbour. The answer is the list of theirs."""

    step: str
    arrays: Arrays


@dataclass(frozen=True)
class Sum:
    """Add `arrays` over all vertices. The root's answer is the float64 total; the others get None.

    With `single`, the terms may travel as float32.
    """

    step: str
    arrays: Arrays
    single: bool = False


@dataclass(frozen=True)
class Union:
    """Every vertex's answer is the sorted list of all vertices' names."""

    step: str
    names: frozenset[str]


@dataclass(frozen=True)
class Broadcast:
    """Every vertex's answer is the root's `arrays`."""

    step: str
    arrays: Arrays | None


@dataclass(frozen=True)
class Iteration:
    """Wait until the coordinator triggers this iteration."""

    number: int


@dataclass(frozen=True)
class Report:
    """Progress, for whoever watches. A `note` is something that the user should know afterwards."""

    step: str
    objective: float | None = None
    residual: float | None = None
    rounds: int = 0
    note: str = ""


Exchange = Swap | Sum | Union | Broadcast
Request = Exchange | Iteration | Report
Result = TypeVar("Result")
Steps = Generator[Request, Any, Result]


def agree(
    step: str, arrays: Arrays, decide: Callable[[Arrays], Arrays] = dict, single: bool = False
) -> Steps[Arrays]:
    """Sum `arrays`, and tell everyone what the root makes of the total.

    One vertex decides, because two CPUs may disagree on a sign or on the side of a threshold.
    """
    total = yield Sum(step, arrays, single)
    decision: Arrays = yield Broadcast(step, None if total is None else decide(total))
    return decision
