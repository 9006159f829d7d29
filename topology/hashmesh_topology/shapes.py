"""The named shapes of a mesh."""

import math
import random
from collections.abc import Sequence
from itertools import combinations, pairwise

from hashmesh_core.errors import InvalidInputError, shown

SHAPES = ("ring", "star", "line", "grid", "complete", "random")


def edges_of(shape: str, names: Sequence[str], seed: int = 0) -> list[tuple[str, str]]:
    """Edges that connect `names`. A star's centre is the first; `random` has about 3 edges a vertex."""
    match shape.lower():
        case "line":
            return list(pairwise(names))
        case "ring":
            return list(pairwise([*names, names[0]] if len(names) > 2 else names))
        case "star":
            return [(names[0], name) for name in names[1:]]
        case "complete":
            return list(combinations(names, 2))
        case "grid":
            width = math.ceil(math.sqrt(len(names)))
            across = [pair for place, pair in enumerate(pairwise(names), 1) if place % width]
            return across + list(zip(names, names[width:], strict=False))
        case "random":
            generator = random.Random(seed)
            edges = {(generator.randrange(place), place) for place in range(1, len(names))}
            while len(edges) < min(math.comb(len(names), 2), 3 * len(names) // 2):
                first, second = sorted(generator.sample(range(len(names)), 2))
                edges.add((first, second))
            return [(names[first], names[second]) for first, second in sorted(edges)]
    raise InvalidInputError(f"unknown shape {shown(shape)}; choose from {', '.join(SHAPES)}")
