"""Solving (Σ G_i + ridge) X = Σ H_i when vertex i knows only its own G_i and H_i."""

import numpy as np
from scipy import linalg

from hashmesh_core.arrays import Array, Arrays, spans
from hashmesh_core.training.moments import from_triangle, triangle
from hashmesh_core.training.steps import Broadcast, Steps, Sum, Swap, agree

_BLOCK = 256
_ROUNDS_A_CHECK = 5  # a check crosses the whole tree, and a round only one edge


class Factor:
    """A positive definite matrix, overwritten by its Cholesky factor.

    Block by block, because one LAPACK call would hold the GIL against searches (SciPy) or make two
    more copies of the matrix (NumPy).
    """

    def __init__(self, matrix: Array) -> None:
        for span in spans(len(matrix), _BLOCK):
            done, below = slice(span.start), slice(span.stop, None)
            matrix[span.start :, span] -= matrix[span.start :, done] @ matrix[span, done].T
            corner = matrix[span, span] = np.linalg.cholesky(matrix[span, span])
            matrix[below, span] = linalg.solve_triangular(corner, matrix[below, span].T, lower=True).T
        self._upper = matrix.T

    def solve(self, target: Array) -> Array:
        solution: Array = linalg.cho_solve((self._upper, False), target, check_finite=False)
        return solution


def with_ridge(gram: Array, ridge: float) -> Array:
    """Adds the ridge in place."""
    gram[np.diag_indices_from(gram)] += ridge
    return gram


class Pooled:
    """Sums G and H over the tree, so that the root can solve the whole system."""

    def __init__(self, step: str, factor: Factor | None) -> None:
        self._step, self._factor = step, factor

    @classmethod
    def gather(cls, step: str, gram: Array, ridge: float) -> Steps["Pooled"]:
        total = yield Sum(step, {"gram": triangle(gram)})
        return cls(step, total and Factor(with_ridge(from_triangle(total["gram"]), ridge)))

    def solve(self, target: Array) -> Steps[Array]:
        total = yield Sum(self._step, {"target": target})
        found: Arrays = yield Broadcast(
            self._step, {"solution": self._factor.solve(total["target"])} if self._factor else None
        )
        return found["solution"]


class Admm:
    """One vertex's side of consensus ADMM with the penalty matrix K:

        X_i ← (G_i + deg_i K)⁻¹ (H_i - Λ_i + ½ K Σ_j (X_i + X_j))     j over the neighbours
        Λ_i ← Λ_i + ½ K Σ_j (X_i - X_j)                               with the new X

    The paper's (16) and (18) leave out the degree and the vertex's own last value, and diverge.
    X_j only ever appears as K X_j, and all vertices know K, so that is the form in which it travels.
    """

    def __init__(self, step: str, penalty: Array, degree: int, n_columns: int) -> None:
        self._step, self._penalty, self._degree = step, penalty, degree
        # X, Λ, KX, and K times the sum of the neighbours' X. All are kept between calls of `solve`.
        self._state = np.zeros((4, len(penalty), n_columns))
        self.rounds = 0
        self.residual = np.inf

    def factorise(self, gram: Array, ridge: float) -> None:
        """Take a new G_i, and this vertex's share of the ridge."""
        system = self._degree * self._penalty
        system += gram
        self._factor = Factor(with_ridge(system, ridge))

    def change_basis(self, change: Array) -> None:
        self._state = self._state @ change

    def solve(self, target: Array, tolerance: float, max_rounds: int) -> Steps[Array]:
        """This vertex's X once the residual is within `tolerance`, or the rounds have run out.

        The residual is the larger of the RMS difference between neighbours and the RMS last change,
        over the RMS of X, all in the norm tr(XᵀKX).
        """
        value, dual, own, theirs = self._state
        degree = self._degree
        for self.rounds in range(1, max_rounds + 1):
            last, last_own = value, own
            value = self._factor.solve(target - dual + 0.5 * (degree * own + theirs))
            own = self._penalty @ value
            received: list[Arrays] = yield Swap(self._step, {"value": own})
            theirs = np.sum([message["value"] for message in received], axis=0)
            apart = degree * own - theirs
            dual = dual + 0.5 * apart
            if self.rounds % _ROUNDS_A_CHECK == 0 or self.rounds == max_rounds:
                norms = [np.vdot(value, own), np.vdot(value - last, own - last_own), np.vdot(value, apart)]
                found = yield from agree(self._step, {"norms": np.array([*norms, 1, degree / 2])}, _residual)
                self.residual = float(found["residual"])
                if self.residual <= tolerance:
                    break
        self._state = np.stack([value, dual, own, theirs])
        result: Array = value
        return result


def _residual(total: Arrays) -> Arrays:
    size, change, apart, n_vertices, n_edges = total["norms"]
    worst = max(change, apart * n_vertices / n_edges, 0)
    return {"residual": np.array(np.sqrt(worst / size) if size > 0 else 0.0)}
