"""The three steps of an iteration, W, B and C, as one vertex takes them."""

from __future__ import annotations

import numpy as np
import scipy

from hashmesh_core.arrays import Array, Arrays
from hashmesh_core.methods.supdish.codes import descend
from hashmesh_core.methods.supdish.consensus import Admm, Pooled
from hashmesh_core.methods.supdish.factor import Factor, with_ridge
from hashmesh_core.methods.supdish.features import KernelMap
from hashmesh_core.methods.supdish.settings import SupdishSettings
from hashmesh_core.methods.supdish.sums import FeatureSums
from hashmesh_core.training.moments import from_triangle, triangle
from hashmesh_core.training.site import Site
from hashmesh_core.training.steps import Report, Steps, agree

_W_TOLERANCE = 0.01
_W_ROUNDS = 200
# K over the Gram matrix of an average vertex; for C, the one that it would have if the data were Gaussian.
_W_PENALTY, _C_PENALTY = 0.5, 0.4
_SINGLE_RIDGE, _SINGLE_TOLERANCE = 2e-7, 0.003
_DIRECTIONS_A_LABEL = 2


class Alternation:
    """`labels` is Y and `codes` is B, each with a row for each label set of `sums`. `n_rows` counts
    the rows over all sites, and `ridge` is in units of rows × tr(M).

    B often spans far fewer directions than it has bits: with one label a row, as many as there are
    labels. C is solved and sent in a basis of that span, which changes nothing but the cost. With
    several labels a row, a C that B does not depend on gets only the leading directions, since the
    rest hold how labels interact, which φ hardly predicts.
    """

    def __init__(
        self,
        site: Site,
        settings: SupdishSettings,
        sums: FeatureSums,
        n_rows: int,
        labels: scipy.sparse.csr_array,
        codes: Array,
        kernel_map: KernelMap,
        ridge: float,
    ) -> None:
        self._site, self._settings, self._sums = site, settings, sums
        self._labels, self._codes = labels, codes
        self._own_rows, self._local = int(sums.counts.sum()), settings.consensus == "local"
        self._kernel_map, self._n_rows, self._a_row = kernel_map, n_rows, ridge * kernel_map.total_variance()
        # Rounding K to float32 moves its eigenvalues by about 1e-7 tr(K) / √anchors.
        bearable = ridge * np.sqrt(kernel_map.size) >= _SINGLE_RIDGE
        self._single = bool(kernel_map.single and bearable and settings.tolerance >= _SINGLE_TOLERANCE)

        self.basis = np.zeros((0, settings.bits))
        self.projection = np.zeros((kernel_map.size, 0))
        self._classifier = np.zeros((settings.bits, labels.shape[1]))
        self._squared_margins = self._agreement = 0.0  # |φC|² and tr(BᵀφC)
        self._by_admm = settings.consensus == "admm" and site.n_vertices > 1
        w_by_admm = self._by_admm and not settings.fits_once
        self._w_admm = Admm("W", site.degree, self._classifier.shape) if w_by_admm else None
        self._c_solver: Admm | Pooled | Factor | None = None

    def _first_c_solver(self) -> Steps[Admm | Pooled | Factor]:
        gram, a_row, site = self._sums.gram, self._a_row, self._site
        if self._local:
            return Factor(with_ridge(gram.copy(), a_row * max(1, self._own_rows)))
        if not self._by_admm:
            return (yield from self._pooled())
        # The paper's K = ρI stalls when sites hold different classes. This one costs no traffic.
        penalty = with_ridge(self._kernel_map.covariance(), a_row)
        penalty *= _C_PENALTY * self._n_rows / site.n_vertices
        admm = Admm("C", site.degree, self.projection.shape, self._single)
        admm.factorise(gram, a_row * self._own_rows, penalty)
        return admm

    def _pooled(self) -> Steps[Pooled]:
        return Pooled.gather("C", self._sums.gram, self._a_row * self._n_rows)

    def share_codes(self, changed: int = 0) -> Steps[int]:
        """Agree on the span of B. Returns the sum of `changed`.

        That takes the total of BᵀB, so with BᵀY in the same message the root can solve for W too.
        """
        weighted = self._codes * np.sqrt(self._sums.counts)[:, None]
        self._code_gram = np.rint(weighted.T @ weighted)
        self._code_labels = (self._labels.T @ (self._codes * self._sums.counts[:, None].astype(float))).T
        sums = {"gram": triangle(self._code_gram), "changed": np.array(changed)}
        if not self._w_admm and not self._local:
            sums["labels"] = self._code_labels

        def decide(total: Arrays) -> Arrays:
            gram = from_triangle(total["gram"])
            found = {**_span(gram), "changed": total["changed"]}
            if "labels" in total:
                found["classifier"] = self._classify(gram, total["labels"])
            return found

        self._span = yield from agree("B", sums, decide)
        return round(float(self._span["changed"]))

    def _classify(self, code_gram: Array, code_labels: Array) -> Array:
        return Factor(with_ridge(code_gram.copy(), self._settings.classifier_ridge)).solve(code_labels)

    def _report(self, step: str, solver: object = None) -> Report:
        """With this site's part of the objective."""
        weights, counts, settings = self._classifier, self._sums.counts, self._settings
        ridge = settings.classifier_ridge / (1 if self._local else self._site.n_vertices)
        fitted = self._code_gram @ weights + ridge * weights - 2 * self._code_labels
        label_loss = counts @ np.diff(self._labels.indptr) + np.vdot(weights, fitted)
        misfit = self._own_rows * settings.bits - 2 * self._agreement + self._squared_margins
        objective = float(label_loss + settings.fit_weight * misfit)
        if isinstance(solver, Admm):
            return Report(step, objective, solver.residual, solver.rounds)
        return Report(step, objective, None if step == "B" else 0.0)

    def w_step(self) -> Steps[None]:
        if self._w_admm:
            self._classifier = yield from self._classifier_by(self._w_admm)
        elif self._local:
            self._classifier = self._classify(self._code_gram, self._code_labels)
        else:
            self._classifier = self._span["classifier"]
        yield self._report("W", self._w_admm)

    def _classifier_by(self, admm: Admm) -> Steps[Array]:
        ridge, share, basis = self._settings.classifier_ridge, 1 / self._site.n_vertices, self._span["basis"]
        penalty = _W_PENALTY * share * with_ridge(basis.T * self._span["squares"] @ basis, ridge)
        admm.factorise(self._code_gram, ridge * share, penalty)
        if (yield from admm.solve(self._code_labels, _W_TOLERANCE, _W_ROUNDS)):
            # One W for all, or two sites would give the same labels different codes.
            return (yield from agree("W", {"mean": share * admm.value}))["mean"]
        pooled = yield from Pooled.gather("W", self._code_gram, ridge)
        return (yield from pooled.solve(self._code_labels))

    def b_step(self) -> Steps[int]:
        """Returns how many bits changed, over all rows of all sites."""
        weights, old = self._classifier, self._codes
        margins = self._sums.mean_margins(self.projection) @ self.basis if len(self.basis) else 0.0
        pull = self._labels @ weights.T
        pull += self._settings.fit_weight * margins
        self._codes = descend(old, weights @ weights.T, pull)
        self._agreement = (
            float(self._sums.counts @ np.vecdot(self._codes, margins)) if len(self.basis) else 0.0
        )
        changed = yield from self.share_codes(self._sums.counts @ (self._codes != old).sum(axis=1))
        yield self._report("B")
        return changed

    def c_step(self) -> Steps[None]:
        basis, settings = self._span["basis"], self._settings
        if settings.fits_once:
            basis = basis[-_DIRECTIONS_A_LABEL * self._labels.shape[1] :]
        target = self._sums.target(self._codes @ basis.T)
        if self._c_solver is None:
            self._c_solver = yield from self._first_c_solver()
            yield Report("gram")
        solver = self._c_solver
        if isinstance(solver, Admm):
            solver.change_basis(self.basis @ basis.T)
            if not (yield from solver.solve(target, settings.tolerance, settings.rounds)):
                note = (
                    f"ADMM had not converged after {settings.rounds} rounds (residual {solver.residual:.3f}),"
                    " so training finished with consensus=exact"
                )
                yield Report("C", residual=solver.residual, rounds=solver.rounds, note=note)
                solver = self._c_solver = yield from self._pooled()
        if isinstance(solver, Pooled):
            self.projection = yield from solver.solve(target)
        else:
            self.projection = solver.value if isinstance(solver, Admm) else solver.solve(target)
        self.basis = basis
        self._agreement = float(np.vdot(self.projection, target))
        self._squared_margins = float(np.vdot(self.projection, self._sums.gram @ self.projection))
        yield self._report("C", solver)

    def mean_margin(self) -> Steps[float]:
        """Of φC towards B, over all sites' rows and bits: 1 if C fits perfectly."""
        total = yield from agree("model", {"agreement": np.array(self._agreement)})
        return float(total["agreement"]) / (self._n_rows * self._settings.bits)

    def final_projection(self) -> Steps[Array]:
        """The mean of the sites' C. Under `local`, only a site with no labels of its own takes it."""
        if isinstance(self._c_solver, Pooled):
            return self.projection
        weight = float(not self._local or self._own_rows > 0)

        def mean(total: Arrays) -> Arrays:
            return {
                "mean": (total["sum"] / total["weight"]).astype(np.float32 if self._single else np.float64)
            }

        sums = {"sum": weight * self.projection, "weight": np.array(weight)}
        agreed = yield from agree("model", sums, mean, self._single)
        return self.projection if self._local and weight else agreed["mean"].astype(np.float64)


def _span(gram: Array) -> Arrays:
    squares, axes = np.linalg.eigh(gram)
    spanned = squares > 1e-11 * squares[-1]
    return {"basis": np.ascontiguousarray(axes[:, spanned].T), "squares": squares[spanned]}
