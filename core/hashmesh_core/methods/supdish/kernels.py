"""The loops that take NumPy too many passes."""

import math

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import estimating, inlined, kernel, reads, writes

_LOG2_E = np.float32(1 / math.log(2))
_LOWEST_POWER = np.float32(-80)  # products of less would be subnormal, and so very slow
_SERIES = tuple(np.float32(math.log(2) ** power / math.factorial(power)) for power in range(7, -1, -1))


@estimating
def _exp_less(values: Array, less: Array) -> None:
    for at in range(len(values)):
        power = values[at] * _LOG2_E
        power = power if power > _LOWEST_POWER else _LOWEST_POWER
        power = power if power < 0 else np.float32(0)
        whole, series = np.rint(power), np.float32(0)
        for term in _SERIES:
            series = series * (power - whole) + term
        values[at] = series * np.int32((np.int32(whole) + 127) << 23).view(np.float32) - less[at]


@kernel((writes("float32", 2), reads("float32", 1)))
def exp_less(values: Array, less: Array) -> None:
    """exp(values) - less in place, for values of at most 0, with few enough cases for vector registers."""
    for row in range(len(values)):
        _exp_less(values[row], less)


@inlined
def _sweep(code: Array, pull: Array, others: Array) -> bool:
    flipped = False
    for bit in range(len(code)):
        if (pull[bit] >= 0) != (code[bit] > 0):
            code[bit], flipped = -code[bit], True
            step = np.float32(2 * code[bit])
            for other in range(len(code)):
                pull[other] -= step * others[bit, other]
    return flipped


@kernel((writes("int8", 2), writes("float32", 2), reads("float32", 2), numba.int64))
def sweep(codes: Array, pulls: Array, others: Array, sweeps: int) -> None:
    """Give each bit in turn the sign of its pull, which is R - B·`others` and is kept so."""
    for row in range(len(codes)):
        for _ in range(sweeps):
            if not _sweep(codes[row], pulls[row], others):
                break
