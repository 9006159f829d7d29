"""Answers a trainer's requests with messages along the graph's edges and its spanning tree."""

import json
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from hashmesh_core.arrays import Arrays
from hashmesh_core.training.steps import Broadcast, Exchange, Sum, Swap, Union
from hashmesh_topology.place import Place
from hashmesh_vertex import masks as masking
from hashmesh_vertex.masks import Masks


class Wire(Protocol):
    def send(self, receivers: Sequence[str], step: str, round_number: int, arrays: Arrays) -> None: ...

    def receive(self, sender: str, step: str, round_number: int) -> Arrays: ...


class Exchanger:
    """Every vertex makes the same requests in the same order, so a count of them names a message."""

    def __init__(self, place: Place, wire: Wire, masks: Masks | None) -> None:
        self._place, self._wire, self._masks = place, wire, masks
        self._round = 0

    def answer(self, request: Exchange) -> object:
        step = request.step
        match request:
            case Swap(arrays=arrays):
                self._round += 1
                self._wire.send(self._place.neighbours, step, self._round, arrays)
                return [self._wire.receive(other, step, self._round) for other in self._place.neighbours]
            case Sum(arrays=arrays) if self._masks:
                return self._masked_sum(step, _as(np.float64, arrays), self._masks)
            case Sum(arrays=arrays, single=single):
                total = self._up(step, _as(np.float32 if single else np.float64, arrays), _added)
                return total and _as(np.float64, total)
            case Union(names=names):
                return _names(self._down(step, self._up(step, _packed(names), _united)))
            case Broadcast(arrays=of_root):
                return self._down(step, of_root)

    def _up(self, step: str, own: Arrays, combine: Callable[[Arrays, Arrays], Arrays]) -> Arrays | None:
        self._round += 1
        for child in self._place.children:
            own = combine(own, self._wire.receive(child, step, self._round))
        if self._place.parent is None:
            return own
        self._wire.send([self._place.parent], step, self._round, own)
        return None

    def _down(self, step: str, arrays: Arrays | None) -> Arrays:
        self._round += 1
        if self._place.parent is not None:
            arrays = self._wire.receive(self._place.parent, step, self._round)
        assert arrays is not None
        self._wire.send(self._place.children, step, self._round, arrays)
        return arrays

    def _masked_sum(self, step: str, own: Arrays, masks: Masks) -> Arrays | None:
        """Two sums under masks: one finds a common scale, and one adds the values in that scale."""
        votes = self._up(step, masks.applied(masking.scale_votes(own), self._round), _added)
        scales = self._down(step, votes and masking.scales_from_votes(votes))
        total = self._up(step, masks.applied(masking.to_fixed_point(own, scales), self._round), _added)
        return total and masking.from_fixed_point(total, scales)


def _as(dtype: type[np.floating], arrays: Arrays) -> Arrays:
    return {name: np.asarray(array, dtype) for name, array in arrays.items()}


def _added(first: Arrays, second: Arrays) -> Arrays:
    return {name: np.asarray(array + second[name]) for name, array in first.items()}


def _packed(names: frozenset[str]) -> Arrays:
    return {"names": np.frombuffer(json.dumps(sorted(names)).encode(), np.uint8)}


def _names(arrays: Arrays) -> list[str]:
    return list(json.loads(arrays["names"].tobytes()))


def _united(first: Arrays, second: Arrays) -> Arrays:
    return _packed(frozenset(_names(first) + _names(second)))
