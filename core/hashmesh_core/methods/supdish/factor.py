"""Solving with a large positive definite matrix."""

import numpy as np
import scipy

from hashmesh_core.arrays import Array, spans

_BLOCK = 128


class Factor:
    """The Cholesky factor L of a matrix, which it overwrites. Only the lower triangle is read.

    Block by block, because one LAPACK call would hold the GIL against searches (SciPy) or make two
    more copies of the matrix (NumPy). L is found in float64. It may be kept and applied in float32,
    since its condition number is only the square root of the matrix's.
    """

    def __init__(self, matrix: Array, dtype: type[np.floating] = np.float64) -> None:
        self._dtype = dtype
        self._blocks: list[tuple[slice, Array, Array]] = []  # of rows: the corner's inverse, and its left
        for span in spans(len(matrix), _BLOCK):
            done, below = slice(span.start), slice(span.stop, None)
            left = matrix[span, done]
            columns = matrix[span.start :, span] - matrix[span.start :, done] @ left.T
            corner, rest = np.split(columns, [len(left)])
            corner = np.linalg.cholesky(corner)
            matrix[below, span] = scipy.linalg.solve_triangular(
                corner, rest.T, lower=True, check_finite=False
            ).T
            inverse = scipy.linalg.solve_triangular(corner, np.eye(len(corner)), lower=True)
            self._blocks.append((span, inverse.astype(dtype), left.astype(dtype, copy=False)))

    def solve(self, target: Array) -> Array:
        solution = np.array(target, self._dtype, order="C")
        for span, inverse, left in self._blocks:
            solution[span] = inverse @ (solution[span] - left @ solution[: span.start])
        for span, inverse, left in reversed(self._blocks):
            solution[span] = inverse.T @ solution[span]
            solution[: span.start] -= left.T @ solution[span]
        return solution


def with_ridge(gram: Array, ridge: float) -> Array:
    """Adds the ridge in place."""
    gram[np.diag_indices_from(gram)] += ridge
    return gram
