"""The spread of each column, for collections whose columns are in different units."""

import numpy as np

from hashmesh_core.arrays import Array, spans

_DOMINANT_SHARE = 0.8
_VALUES_AT_ONCE = 1 << 20


def varying(variances: Array, mean: Array) -> Array:
    """Which columns are not constant. A smaller variance is only the rounding of the mean."""
    varies: Array = variances > (1e-9 * mean) ** 2
    return varies


class Spread:
    """Takes rows a chunk at a time. Chunks are centred first, so data far from the origin loses nothing."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._mean: Array = np.zeros(1)
        self._squares: Array = np.zeros(1)

    def add(self, rows: Array) -> "Spread":
        for span in spans(len(rows), _VALUES_AT_ONCE // max(1, rows.shape[1])):
            chunk = rows[span].astype(np.float64)
            mean, total = chunk.mean(axis=0), self.n_rows + len(chunk)
            chunk -= mean
            shift = mean - self._mean
            between = shift**2 * (self.n_rows * len(chunk) / total)
            self._squares = self._squares + np.einsum("ij,ij->j", chunk, chunk) + between
            self._mean, self.n_rows = self._mean + shift * (len(chunk) / total), total
        return self

    def _variances(self) -> Array:
        variances = self._squares / max(1, self.n_rows)
        return np.where(varying(variances, self._mean), variances, 0)

    def scale(self) -> tuple[float, ...]:
        """Multipliers that give each column a variance of 1. A constant column stays as it is.

        They are rounded to float32, so that the order of the rows hardly ever shows in them.
        """
        variances = self._variances()
        multipliers = np.clip(1 / np.sqrt(np.where(variances, variances, 1)), 1e-37, 1e37)
        return tuple(multipliers.astype(np.float32).tolist())

    def dominant(self) -> tuple[int, float] | None:
        """A column that makes up most of all squared distances, and its share of them."""
        variances = self._variances()
        column = int(np.argmax(variances))
        if np.count_nonzero(variances) < 2:
            return None
        share = float(variances[column] / variances.sum())
        return (column, share) if share > _DOMINANT_SHARE else None
