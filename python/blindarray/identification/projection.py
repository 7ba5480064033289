"""The kernels of the solver, in the symbols of its derivation (solver.py)."""

import math

import numpy as np

from ..dsp.compiled import inlined, kernel

_BARRED = 1e-6  # the prior variance of a coefficient that must stay 0
_COMPLEX, _REAL = "c16[:, :, ::1]", "f8[:, :, ::1]"
_VECTORS = "c16[:, :, :, ::1]"

# What `project` gives for each slice and column: the vectors u, D̃ and Ñ, and the numbers 1 / ‖M a‖, lᴴ D l and lᴴ N l.
SEEN = INVERSE_NORM = 0
DATA, NUISANCE = 1, 2


@inlined
def _overlap(a, k, p, b, q):  # type: ignore[no-untyped-def]
    """u_pᴴ u_q in slice k, for two sets of vectors."""
    total = 0j
    for i in range(a.shape[3]):
        total += a[k, p, SEEN, i].conjugate() * b[k, q, SEEN, i]
    return total


@kernel(f"Tuple(({_VECTORS}, {_REAL}))({_COMPLEX}, {_VECTORS}, i8, c16[:, ::1])")
def project(maps: np.ndarray, matrices: np.ndarray, degree: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`vectors` (slices, columns, 3, components) and `numbers` (slices, columns, 3), for `matrices` D and N."""
    components, size = len(columns), matrices.shape[2]
    vectors = np.empty((len(maps), columns.shape[1], 3, components), np.complex128)
    numbers = np.empty((len(maps), columns.shape[1], 3))
    lifted, applied = np.empty(size, np.complex128), np.empty(size, np.complex128)
    for k in range(len(maps)):
        for p in range(columns.shape[1]):
            energy = 1e-300
            for i in range(components):
                total = 0j
                for j in range(components):
                    total += maps[k, i, j] * columns[j, p]
                lifted[i] = total
                energy += total.real**2 + total.imag**2
            numbers[k, p, INVERSE_NORM] = scale = 1 / math.sqrt(energy)
            for i in range(components):
                vectors[k, p, SEEN, i] = lifted[i] = lifted[i] * scale
            if degree == 2:
                n = 0
                for i in range(components):
                    for j in range(i, components):
                        lifted[n] = vectors[k, p, SEEN, i] * vectors[k, p, SEEN, j] * (1.0 if i == j else math.sqrt(2))
                        n += 1
            for which in range(DATA, NUISANCE + 1):
                quadratic = 0.0
                for i in range(size):
                    total = 0j
                    for j in range(size):
                        total += matrices[k, which - DATA, i, j] * lifted[j]
                    applied[i] = total
                    quadratic += (lifted[i].conjugate() * total).real
                numbers[k, p, which] = quadratic
                for i in range(components):
                    vectors[k, p, which, i] = applied[i] if degree == 1 else 0j
                if degree == 2:  # as a symmetric matrix, times u*
                    n = 0
                    for i in range(components):
                        for j in range(i, components):
                            entry = applied[n] * (0.5 if i == j else math.sqrt(0.5))
                            vectors[k, p, which, i] += entry * vectors[k, p, SEEN, j].conjugate()
                            vectors[k, p, which, j] += entry * vectors[k, p, SEEN, i].conjugate()
                            n += 1
    return vectors, numbers


@kernel(f"Tuple(({_REAL}, f8[:, ::1], f8[::1], f8))({_VECTORS}, {_REAL}, {_REAL}, b1[::1], i8, f8[:, ::1])")
def solve_coefficients(
    vectors: np.ndarray,
    numbers: np.ndarray,
    products: np.ndarray,
    exclusive: np.ndarray,
    degree: int,
    prior: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Solve G c = t in each slice. `products` (slices, 2, 2) are those of D and N.

    Returns the inverse Cholesky factors R, with G⁻¹ = Rᵀ R; the coefficients; each slice's cost; and their sum.
    """
    count, sources, cost = len(vectors), vectors.shape[1], 0.0
    roots = np.zeros((count, sources + 1, sources + 1))
    coefficients, costs = np.zeros((count, sources + 1)), np.empty(count)
    row, target = np.empty(sources + 1), np.empty(sources + 1)
    for k in range(len(vectors)):
        best = 0.0
        for p in range(sources):
            target[p] = numbers[k, p, DATA]
            best = max(best, target[p])
        target[sources], costs[k] = products[k, 0, 1], products[k, 0, 0]
        for p in range(sources + 1):
            if p < sources and exclusive[k] and target[p] < best:
                prior[k, p] = _BARRED
            for q in range(p):
                if p == sources:
                    row[q] = numbers[k, q, NUISANCE]
                else:
                    overlap = _overlap(vectors, k, p, vectors, q)
                    shared = overlap.real**2 + overlap.imag**2
                    row[q] = shared if degree == 1 else shared * shared
            own = products[k, 1, 1] if p == sources else 1.0
            roots[k, p, p] = 1.0
            for q in range(p):
                factor = 0.0
                for r in range(q + 1):
                    factor += roots[k, q, r] * row[r]
                own -= factor * factor
                for r in range(q + 1):
                    roots[k, p, r] -= factor * roots[k, q, r]
            scale, explained = 1 / math.sqrt(max(own, 0.0) + 1 / prior[k, p]), 0.0
            for q in range(p + 1):
                roots[k, p, q] *= scale
                explained += roots[k, p, q] * target[q]
            for q in range(p + 1):
                coefficients[k, q] += explained * roots[k, p, q]
            costs[k] -= explained * explained
        cost += costs[k]
    return roots, coefficients, costs, cost


@kernel(f"void({_VECTORS}, {_REAL}, f8[:, ::1], {_VECTORS}, {_REAL}, b1[::1], f8[::1], f8[::1], i8, f8[::1])")
def add_gains(
    vectors: np.ndarray,
    roots: np.ndarray,
    coefficients: np.ndarray,
    new_vectors: np.ndarray,
    new_numbers: np.ndarray,
    exclusive: np.ndarray,
    explained: np.ndarray,
    prior: np.ndarray,
    degree: int,
    gains: np.ndarray,
) -> None:
    """(lᴴ E l)² / (1 + 1 / prior - gᵀ G⁻¹ g) for each new column, whose row of G would be g."""
    sources = vectors.shape[1]
    row = np.empty(sources + 1)
    for k in range(len(vectors)):
        for new in range(len(gains)):
            target = new_numbers[k, new, DATA]
            if exclusive[k]:  # it would take the slice over
                gains[new] += max(target * target - explained[k], 0.0)
                continue
            own, row[sources] = 1 + 1 / prior[k], new_numbers[k, new, NUISANCE]
            for p in range(sources + 1):
                if p < sources:
                    overlap = _overlap(vectors, k, p, new_vectors, new)
                    shared = overlap.real**2 + overlap.imag**2
                    row[p] = shared if degree == 1 else shared * shared
                factor = 0.0
                for q in range(p + 1):
                    factor += roots[k, p, q] * row[q]
                own -= factor * factor
                target -= coefficients[k, p] * row[p]
            gains[new] += target * target / max(own, 1e-12)


@kernel(f"f8[:, ::1]({_COMPLEX}, {_COMPLEX}, {_VECTORS}, {_REAL}, f8[:, ::1], {_REAL}, i8, f8[:, ::1], f8[::1])")
def add_normal_equations(
    maps: np.ndarray,
    metrics: np.ndarray,
    vectors: np.ndarray,
    numbers: np.ndarray,
    coefficients: np.ndarray,
    roots: np.ndarray,
    degree: int,
    hessian: np.ndarray,
    descent: np.ndarray,
) -> np.ndarray:
    """Add the `descent`, and the terms of the `hessian` that hold c still. Returns the rows of R Bᵀ of all slices."""
    count, sources, _, components = vectors.shape
    n = sources * components
    coupling, absorbed = np.empty((sources + 1, 2 * n)), np.zeros((count * (sources + 1), 2 * n))
    pulled = np.empty((sources, 3, components), np.complex128)  # Mᴴ times each vector; w_p is that of u_p
    turned = np.empty((sources, sources, components), np.complex128)  # ‖M a_p‖ T_pᴴ u_q = w_q - g_pq w_p
    across = np.empty((components, components), np.complex128)  # ‖M a_p‖² T_pᴴ T_p = Mᴴ M - w_p w_pᴴ
    overlaps = np.empty((sources, sources), np.complex128)
    direct, mirrored = np.zeros((n, n), np.complex128), np.zeros((n, n), np.complex128)
    for k in range(count):
        for p in range(sources):
            for which in range(3):
                for i in range(components):
                    total = 0j
                    for j in range(components):
                        total += maps[k, j, i].conjugate() * vectors[k, p, which, j]
                    pulled[p, which, i] = total
        for p in range(sources):
            move = 2 * degree * coefficients[k, p] * numbers[k, p, INVERSE_NORM]
            for q in range(sources):
                overlaps[p, q] = g = _overlap(vectors, k, p, vectors, q)
                weight = move * g.conjugate() * (1.0 if degree == 1 else g.real**2 + g.imag**2)
                for i in range(components):
                    turned[p, q, i] = pulled[q, SEEN, i] - g * pulled[p, SEEN, i]
                    entry = weight * turned[p, q, i]
                    coupling[q, p * components + i], coupling[q, n + p * components + i] = entry.real, entry.imag
            for i in range(components):
                row = p * components + i
                entry = move * (pulled[p, NUISANCE, i] - numbers[k, p, NUISANCE] * pulled[p, SEEN, i])
                coupling[sources, row], coupling[sources, n + row] = entry.real, entry.imag
                entry = move * (pulled[p, DATA, i] - numbers[k, p, DATA] * pulled[p, SEEN, i])
                descent[row] += entry.real
                descent[n + row] += entry.imag
                for j in range(components):
                    across[i, j] = metrics[k, i, j] - pulled[p, SEEN, i] * pulled[p, SEEN, j].conjugate()
            for q in range(p + 1):
                g, moves = overlaps[p, q], move * coefficients[k, q] * numbers[k, q, INVERSE_NORM]
                shared = g.real**2 + g.imag**2
                of_turns = moves * g.conjugate() * (1.0 if degree == 1 else shared)
                of_cross = moves * (degree - 1) * (g * g).conjugate()
                of_mirror = moves * (1.0 if degree == 1 else 2 * shared)
                for j in range(components):
                    right = of_cross * turned[q, p, j].conjugate() - of_turns * pulled[q, SEEN, j].conjugate()
                    mirror, column = of_mirror * turned[q, p, j], np.uint64(q * components + j)
                    for i in range(components):
                        at = np.uint64(p * components + i)
                        direct[column, at] += of_turns * across[i, j] + turned[p, q, i] * right
                        mirrored[column, at] += turned[p, q, i] * mirror
        for p in range(sources + 1):
            coefficient, rows = coefficients[k, p], absorbed[k * (sources + 1) :]
            for i in range(np.uint64(2 * n)):
                descent[i] -= coefficient * coupling[p, i]
            for q in range(p, sources + 1):
                root = roots[k, q, p]
                for i in range(np.uint64(2 * n)):
                    rows[q, i] += root * coupling[p, i]
    for i in range(n):
        for j in range(n):  # each was summed once, and is stored transposed
            a = direct[j, i] if j <= i else direct[i, j].conjugate()
            b = mirrored[j, i] if j <= i else mirrored[i, j]
            hessian[i, j] += a.real + b.real
            hessian[i, n + j] += b.imag - a.imag
            hessian[n + i, j] += a.imag + b.imag
            hessian[n + i, n + j] += a.real - b.real
    return absorbed
