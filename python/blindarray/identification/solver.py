"""The coupled CP decomposition of the slices (slices.py), by variable projection.

For slice k with the residual E = D - Σ_p c_p l_p l_pᴴ - c_0 N, the cost is ‖E‖² + Σ c_p² / prior_p. It is linear in c:

    G c = t,    G_pq = |l_pᴴ l_q|² + δ_pq / prior_p,    t_p = l_pᴴ D l_p,

so c is eliminated (Golub and Pereyra 1973, "The differentiation of pseudo-inverses and nonlinear least squares problems
whose variables separate"). A change δ_p of column p turns l_p by L_p δ_p. With V_p = c_p L_p it changes the model by
Σ_p (V_p δ_p l_pᴴ + its Hermitian transpose), and ‖E‖² by

    -4 Re Σ_p δ_pᴴ V_pᴴ E l_p  +  2 Re Σ_pq [δ_pᴴ V_pᴴ V_q δ_q (l_qᴴ l_p)  +  δ_pᴴ V_pᴴ l_q (δ_qᴴ V_qᴴ l_p)].

The first sum is the gradient. The second is the Gauss-Newton Hessian, whose `direct` part is Hermitian in δ and whose
`mirrored` part is symmetric, so the equations are written for real and imaginary parts. The coefficients would follow
the columns through the coupling B_pq = 2 V_pᴴ l_q (l_qᴴ l_p), which takes B G⁻¹ Bᵀ off that Hessian (Kaufman 1975, "A
variable projection method for solving separable nonlinear least squares problems").

None of this needs L_p itself. With the slice's map M, let u_p = M a_p / ‖M a_p‖, which turns by
T_p = (I - u_p u_pᴴ) M / ‖M a_p‖, and g = u_pᴴ u_q. For l_p = u_p (degree d = 1) or u_p ⊗ u_p (d = 2),

    l_pᴴ l_q = gᵈ,    L_pᴴ l_q = d gᵈ⁻¹ T_pᴴ u_q,    L_pᴴ L_q = d gᵈ⁻¹ T_pᴴ T_q + d (d - 1) T_pᴴ u_q u_pᴴ T_q,

and L_pᴴ D l_p = d T_pᴴ D̃_p, where D̃_p is D l_p, or for d = 2 its symmetric matrix times u_p*. Likewise Ñ_p. So the
gradient is 2 c_p d T_pᴴ D̃_p - Σ_q B_pq c_q, and a slice's Hessian costs a few products an entry (projection.py).
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from ..dsp.moments import hermitian
from .descent import levenberg_marquardt
from .projection import SEEN, add_gains, add_normal_equations, project, solve_coefficients
from .slices import Families, Slices, unit_columns


class Effort(Enum):
    """When a refinement stops: the share of the cost that a step must remove, and the most steps."""

    ROUGH = (3e-2, 6)  # enough to rank a fit among its neighbours
    FULL = (3e-3, 30)


class FamilyFit:
    """The best coefficients of one family for given `columns`, (components, sources)."""

    def __init__(self, slices: Slices, columns: np.ndarray) -> None:
        self.slices, self.prior = slices, slices.prior_for(columns.shape[1])
        self._vectors, self._numbers = _projected(slices, columns)
        self._roots, self.coefficients, self.costs, cost = solve_coefficients(
            self._vectors, self._numbers, slices.products, slices.exclusive, slices.degree, self.prior
        )
        self.cost: float = cost

    @cached_property
    def variances(self) -> np.ndarray:
        """Of the coefficients, (slices, sources + 1)."""
        return np.einsum("kqp,kqp->kp", self._roots, self._roots)

    @cached_property
    def scores(self) -> np.ndarray:
        """The sources' coefficients in standard deviations, (slices, sources)."""
        return (self.coefficients / np.sqrt(self.variances))[:, :-1]

    @cached_property
    def freedom(self) -> np.ndarray:
        """The degrees of freedom left in each slice's residual."""
        return self.slices.data.shape[1] ** 2 - (1 - self.variances / self.prior).sum(axis=1)

    def residuals(self, which: np.ndarray) -> np.ndarray:
        """E of the slices with these indices, (slices, size, size)."""
        lifted, c = self.slices.lifted(self._vectors[which, :, SEEN].swapaxes(1, 2)), self.coefficients[which, None]
        model = lifted * c[..., :-1] @ hermitian(lifted) + c[..., -1:] * self.slices.nuisance[which]
        return self.slices.data[which] - model

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        """How far the cost would fall if each of `candidates` (components, candidates) were added."""
        slices, gains = self.slices, np.zeros(candidates.shape[1])
        old, new = (self._vectors, self._roots, self.coefficients), _projected(slices, candidates)
        add_gains(*old, *new, slices.exclusive, slices.energy - self.costs, slices.free_prior, slices.degree, gains)
        return gains

    def add_normal_equations(self, hessian: np.ndarray, descent: np.ndarray) -> None:
        """Add this family's share of `Fit.normal_equations`."""
        slices, point = self.slices, (self._vectors, self._numbers, self.coefficients, self._roots)
        absorbed = add_normal_equations(slices.maps, slices.metrics, *point, slices.degree, hessian, descent)
        hessian -= absorbed.T @ absorbed


@dataclass(frozen=True)
class Fit:
    """Unit `columns` (components, sources), and how they fit each family."""

    columns: np.ndarray
    second_order: FamilyFit
    fourth_order: FamilyFit

    @property
    def parts(self) -> tuple[FamilyFit, FamilyFit]:
        return self.second_order, self.fourth_order

    @property
    def families(self) -> Families:
        return Families(self.second_order.slices, self.fourth_order.slices)

    @property
    def num_sources(self) -> int:
        return self.columns.shape[1]

    @property
    def cost(self) -> float:
        return self.second_order.cost + self.fourth_order.cost

    @cached_property
    def freedom(self) -> float:
        """The degrees of freedom left in the residual."""
        return max(sum(part.freedom.sum() for part in self.parts) - 2 * (self.columns.size - self.num_sources), 1)

    @property
    def residual(self) -> float:
        """The norm of what the columns leave unexplained, relative to that of the evidence."""
        return float(np.sqrt(max(self.cost, 0) / (sum(part.slices.energy.sum() for part in self.parts) + 1e-300)))

    @cached_property
    def wald_statistics(self) -> np.ndarray:
        """How far the cost would rise without each column, the others held still."""
        return (np.concatenate([part.scores for part in self.parts]) ** 2).sum(axis=0)

    @cached_property
    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Half the Gauss-Newton Hessian and of the descent direction, over [real, imag] of (sources, components)."""
        hessian, descent = np.zeros((2 * self.columns.size,) * 2), np.zeros(2 * self.columns.size)
        for part in self.parts:
            part.add_normal_equations(hessian, descent)
        return hessian, descent


def evaluate(families: Families, columns: np.ndarray) -> Fit:
    """The fit of `columns` as they are."""
    columns = unit_columns(columns)
    return Fit(columns, FamilyFit(families.second_order, columns), FamilyFit(families.fourth_order, columns))


def solve(families: Families, start: np.ndarray, effort: Effort = Effort.FULL) -> Fit:
    """The fit that the columns `start` lead to."""
    return refine(evaluate(families, start), effort)


def refine(fit: Fit, effort: Effort = Effort.FULL) -> Fit:
    """Move the columns downhill."""
    (components, sources), families, (tolerance, max_steps) = fit.columns.shape, fit.families, effort.value
    if not sources or components == 1:
        return fit
    owners = np.arange(2 * fit.columns.size) // components % sources

    def moved(fit: Fit, step: np.ndarray) -> Fit:
        parts = step.reshape(2, sources, components)
        return evaluate(families, fit.columns + (parts[0] + 1j * parts[1]).T)

    def scales(hessian: np.ndarray) -> np.ndarray:
        """One for all of a column's entries, so that the step does not depend on the basis."""
        return np.bincount(owners, hessian.diagonal())[owners] / (2 * components)

    return levenberg_marquardt(fit, moved, scales, lambda fit: tolerance * fit.cost, max_steps)


def _projected(slices: Slices, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return project(slices.maps, slices.matrices, slices.degree, np.ascontiguousarray(columns, complex))
