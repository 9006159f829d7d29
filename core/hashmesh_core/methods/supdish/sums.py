"""All that training needs of a site's labelled rows: G, and the products of φ with the codes."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy

from hashmesh_core.arrays import Array, spans
from hashmesh_core.methods.supdish.features import KernelMap
from hashmesh_core.training.moments import mirrored
from hashmesh_core.training.site import Site

_KEPT_VALUES = 1 << 24  # no more than the Gram matrix of the default anchors
_PANEL = 1024
_CHECKED = 128


class FeatureSums:
    """`sets` numbers the label set of each of `rows`. The first pass over the rows also forms `gram`.

    Rows of one set share a code, so with F, the (sets, features) sums, H is FᵀB. If H is wanted `often`
    and F is small enough to keep, no later use reads a row.

    `ridge` is what each row will add to the diagonal of G, and so how much rounding G can bear.
    """

    def __init__(
        self, site: Site, rows: Array, sets: Array, kernel_map: KernelMap, ridge: float, often: bool
    ) -> None:
        self._site, self._rows, self._sets, self._kernel_map = site, rows, sets, kernel_map
        self._ridge, self._first_pass = ridge, True
        self.counts = np.bincount(sets)
        self.gram = np.zeros((kernel_map.size, kernel_map.size))
        self._kept = None
        if often and len(self.counts) * kernel_map.size <= _KEPT_VALUES:
            self._kept = self._by_set(kernel_map.size, lambda features: features)

    def _features(self) -> Iterator[tuple[Array, Array]]:
        """Blocks of φ, each after the sets of its rows."""
        kernel_map = self._kernel_map
        for span, features in self._site.mapped(self._rows, kernel_map, kernel_map.size, kernel_map.dtype):
            if features.dtype == np.float32 and not rounding(features) <= 0.5 * self._ridge * len(features):
                features = features.astype(np.float64)
            if self._first_pass:
                _add_lower_gram(self.gram, features)
            yield self._sets[span], features
        if self._first_pass:
            mirrored(self.gram)
            self._first_pass = False

    def _by_set(self, width: int, values_of: Callable[[Array], Array]) -> Array:
        sums = np.zeros((len(self.counts), width))
        for sets, features in self._features():
            present, places = np.unique(sets, return_inverse=True)
            members = scipy.sparse.csr_array(
                (np.ones(len(sets), features.dtype), (places, np.arange(len(sets))))
            )
            sums[present] += members @ values_of(features)
        return sums

    def target(self, codes: Array) -> Array:
        """H, for one row of `codes` a set."""
        target = np.zeros((self._kernel_map.size, codes.shape[1]))
        if self._kept is not None:
            return np.matmul(self._kept.T, codes, out=target)
        for sets, features in self._features():
            target += (codes[sets].astype(features.dtype).T @ features).T
        return target

    def mean_margins(self, projection: Array) -> Array:
        """φC, averaged over the rows of each set."""
        if self._kept is None:
            sums = self._by_set(projection.shape[1], lambda features: features @ projection)
        else:
            sums = self._kept @ projection
        return sums / self.counts[:, None]


def rounding(features: Array) -> float:
    """How far rounding would move an eigenvalue of the float32 product φᵀφ, judged by a corner of it.

    The errors of its entries are as good as independent, so their norm is twice that of one row.
    """
    corner = features[:, :_CHECKED]
    wide = corner.astype(np.float64)
    return float(2 * np.sqrt(features.shape[1] * np.mean((corner.T @ corner - wide.T @ wide) ** 2)))


def _add_lower_gram(gram: Array, features: Array) -> None:
    """Panel by panel, since one product would allocate and mirror a whole matrix for every chunk."""
    for span in spans(len(gram), _PANEL):
        panel = features[:, span]
        gram[span, span] += panel.T @ panel
        gram[span, : span.start] += panel.T @ features[:, : span.start]
