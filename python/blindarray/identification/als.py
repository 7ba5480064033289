"""The CP decomposition of Hermitian slices by alternating least squares (ALS).

    T_k ≈ A diag(c_k) Aᴴ,   or entry by entry   t_kij ≈ Σ_p a_ip b_jp c_kp  with  B = A*

This is eq. 10 to 12 of Gu, Zhang, Wang and Zhu (2013), "Generalized generating function with tucker decomposition and
alternating least squares for underdetermined blind identification". As usual in ALS, B is left free, which makes each
step a linear problem. On Hermitian slices it ends as A*, up to the scale of its columns.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.matrices import hermitian_matrices, inner_product, real_vectors
from ..dsp.moments import hermitian
from .slices import symmetric_basis

MAX_SWEEPS = 1000  # as in the paper
_STARTS = 3
_TRIAL_SWEEPS = 25  # for each start, before the best one goes on alone
_NEGLIGIBLE = 1e-12  # of an energy


@dataclass(frozen=True)
class Factors:
    """t_kij ≈ Σ_p a_ip b_jp c_kp."""

    a: np.ndarray  # (components, rank)
    b: np.ndarray  # (components, rank)
    c: np.ndarray  # (slices, rank)
    cost: float  # the sum of the squared errors


def decompose(tensor: np.ndarray, rank: int, tolerance: float, rng: np.random.Generator) -> np.ndarray:
    """The unit columns A, (components, rank), of Hermitian `tensor`, (slices, components, components).

    ALS can stall or end in a local minimum, so the algebraic start competes with random ones.
    """
    starts = rng.standard_normal((_STARTS, tensor.shape[1], 2 * rank)).view(complex)
    if rank <= min(len(tensor), tensor[0].size):
        starts[0] = algebraic_start(tensor, rank)
    trials = (alternate(tensor, start, start.conj(), tolerance, _TRIAL_SWEEPS) for start in starts)
    best = min(trials, key=lambda factors: factors.cost)
    best = alternate(tensor, best.a, best.b, tolerance, MAX_SWEEPS)
    terms = best.a.T[:, :, None] * best.b.T[:, None, :]
    return _nearest_columns(terms @ hermitian(terms) + hermitian(terms) @ terms)


def algebraic_start(tensor: np.ndarray, rank: int) -> np.ndarray:
    """Columns (components, rank) that are exact for a tensor without noise, if P(P - 1) ≤ Q²(Q - 1)² / 2.

    After De Lathauwer (2006), "A link between the canonical decomposition in multilinear algebra and simultaneous
    matrix diagonalization". The slices' P principal components E_r span the terms, a_p a_pᴴ = Σ_r f_rp E_r. A matrix X
    has rank one if its 2 × 2 minors Φ(X, X) vanish, so the symmetric W with Σ_rs w_rs Φ(E_r, E_s) = 0 are F Λ Fᵀ with Λ
    diagonal, and two of them give F as eigenvectors. The equations for W need only traces:

        ⟨Φ(X, Y), Φ(Z, V)⟩ ∝ tr XZ tr YV + tr XV tr YZ - 2 Re tr XZYV
    """
    basis = principal_slices(tensor, rank)[1]
    products = (basis[:, None] @ basis).reshape(rank * rank, -1).view(float)
    traces = (products @ products.T).reshape((rank,) * 4)  # Re tr E_r E_s E_u E_t at [r, s, t, u]
    s, r, weight = symmetric_basis(rank)
    gram = np.eye(len(r)) - weight[:, None] * weight * traces[r[:, None], r, s, s[:, None]]
    solutions = np.empty((rank, rank, rank))
    solutions[:, r, s] = solutions[:, s, r] = np.linalg.eigh(gram)[1][:, :rank].T / weight
    # The solution nearest to the identity is definite, which makes the eigenvectors real.
    values, vectors = np.linalg.eigh(np.einsum("nrr,nst->st", solutions, solutions))
    roots = np.sqrt(np.abs(values) + _NEGLIGIBLE)
    rotation = np.linalg.eigh((vectors / roots).T @ solutions[0] @ (vectors / roots))[1]
    terms = ((vectors * roots @ rotation).T @ basis.reshape(rank, -1)).reshape(basis.shape)
    return _nearest_columns(terms @ terms)


def principal_slices(tensor: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` singular values of the unfolding along the slices, and their orthonormal Hermitian slices."""
    _, values, rows = np.linalg.svd(real_vectors(tensor), full_matrices=False)
    return values[:count], hermitian_matrices(rows[:count])


def _nearest_columns(squares: np.ndarray) -> np.ndarray:
    """The leading eigenvector of each of `squares`, (rank, components, components), as columns."""
    return np.linalg.eigh(squares)[1][:, :, -1].T


def alternate(tensor: np.ndarray, a: np.ndarray, b: np.ndarray, tolerance: float, max_sweeps: int) -> Factors:
    """Sweep from `a` and `b` until the cost falls by less than `tolerance` of itself.

    A sweep solves for A with B and C held, then for B, then for C. Before C, a line search carries A and B on along
    their last change (Bro, 1998, "Multi-way analysis in the food industry"). If that would raise the cost, the sweep
    is a plain one, so the cost never rises.
    """
    size, rank = a.shape
    pair = np.ascontiguousarray(np.concatenate([a, b]), complex)
    c, lower = np.empty((len(tensor), rank), complex), np.empty((rank, rank), complex)
    parts = np.array([tensor.real, tensor.imag], float)
    orders = ((2, 0, 3, 1), (3, 0, 2, 1), (1, 0, 2, 3))
    unfoldings = (parts.transpose(o).copy().reshape(parts.shape[o[0]], 2, -1) for o in orders)
    cost = _sweeps(*unfoldings, pair, pair.copy(), c, lower, inner_product(tensor, tensor).real, tolerance, max_sweeps)
    return Factors(pair[:size], pair[size:], c, cost)


@kernel("f8(f8[:, :, ::1], c16[:, ::1], c16[:, ::1], c16[:, ::1], c16[:, ::1])")
def _solve_factor(tensor: np.ndarray, u: np.ndarray, v: np.ndarray, x: np.ndarray, lower: np.ndarray) -> float:
    """Set `x` to minimise Σ |t_ijk - Σ_p x_ip u_jp v_kp|², and return the energy that it explains.

    Row i solves the normal equations (UᴴU ∘ VᴴV) x_i = Σ_jk t_ijk u_j* ∘ v_k*, by the Cholesky factor `lower`.
    `tensor` is unfolded, with the axes (i, real or imaginary part, j and k).
    """
    rank = x.shape[1]
    for p in range(rank):
        for q in range(p + 1):
            of_u = of_v = 0j
            for j in range(len(u)):
                of_u += u[j, p].conjugate() * u[j, q]
            for k in range(len(v)):
                of_v += v[k, p].conjugate() * v[k, q]
            entry = rest = of_u * of_v
            for r in range(q):
                rest -= lower[p, r] * lower[q, r].conjugate()
            if q < p:
                lower[p, q] = rest * lower[q, q].real
            else:  # the diagonal holds reciprocals, and 0 for a term that adds nothing to the earlier ones
                lower[p, p] = 1 / math.sqrt(rest.real) if rest.real > _NEGLIGIBLE * entry.real + 1e-200 else 0.0
    explained, size = 0.0, len(u) * len(v)
    terms = np.empty((rank, 2, size))  # u ⊗ v
    for p in range(rank):
        for j in range(len(u)):
            for k in range(len(v)):
                product, at = u[j, p] * v[k, p], np.uint64(j * len(v) + k)
                terms[p, 0, at], terms[p, 1, at] = product.real, product.imag
    for i in range(len(x)):
        for p in range(rank):
            real = imag = 0.0
            for n in range(np.uint64(size)):
                real += tensor[i, 0, n] * terms[p, 0, n] + tensor[i, 1, n] * terms[p, 1, n]
                imag += tensor[i, 1, n] * terms[p, 0, n] - tensor[i, 0, n] * terms[p, 1, n]
            rest = complex(real, imag)
            for r in range(p):
                rest -= lower[p, r] * x[i, r]
            x[i, p] = rest = rest * lower[p, p].real
            explained += rest.real * rest.real + rest.imag * rest.imag
        for p in range(rank - 1, -1, -1):
            rest = x[i, p]
            for r in range(p + 1, rank):
                rest -= lower[r, p].conjugate() * x[i, r]
            x[i, p] = rest * lower[p, p].real
    return explained


@kernel(f"f8({'f8[:, :, ::1], ' * 3}{'c16[:, ::1], ' * 4}f8, f8, i8)")
def _sweeps(
    by_a: np.ndarray,
    by_b: np.ndarray,
    by_c: np.ndarray,
    pair: np.ndarray,
    plain: np.ndarray,
    c: np.ndarray,
    lower: np.ndarray,
    energy: float,
    tolerance: float,
    max_sweeps: int,
) -> float:
    """`alternate` in place. `pair` is A above B, and `plain` is the same before the line search."""
    a, b = pair[: len(by_a)], pair[len(by_a) :]
    cost, run = energy - _solve_factor(by_c, a, b, c, lower), 0
    for _ in range(max_sweeps):
        _solve_factor(by_a, b, c, a, lower)
        _solve_factor(by_b, a, c, b, lower)
        before, step = cost, run / (run + 2)  # longer with each sweep of an unbroken run
        for i in range(len(pair)):
            for p in range(pair.shape[1]):
                pair[i, p], plain[i, p] = pair[i, p] + step * (pair[i, p] - plain[i, p]), pair[i, p]
        cost = energy - _solve_factor(by_c, a, b, c, lower)
        if cost > before:
            for i in range(len(pair)):
                for p in range(pair.shape[1]):
                    pair[i, p] = plain[i, p]
            cost = energy - _solve_factor(by_c, a, b, c, lower)
        elif before - cost > tolerance * cost:
            run += 1
            continue
        if run == 0:  # only a plain sweep can show that the fit has settled
            break
        run = 0
    return cost
