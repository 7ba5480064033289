"""GGF-ALS and GGF-TALS: the mixing matrix from the Hessians of the generalized generating function (GGF).

Equation numbers are those of Gu, Zhang, Wang and Zhu (2013), "Generalized generating function with tucker
decomposition and alternating least squares for underdetermined blind identification". Its weight exp(uᴴy) depends on u*
alone, so the mixed Hessian of its eq. 8 is zero. With the real weight exp(Re uᴴy), the core equation holds exactly.
"""

from dataclasses import dataclass

import numpy as np

from ..dsp.compiled import inlined, kernel, read_only
from ..dsp.fft import aligned
from ..dsp.matrices import hermitian_matrices, inner_product, real_vectors
from ..dsp.moments import hermitian
from .als import decompose, principal_slices

_POINT_NORM = 3.0
_MAX_EXPONENT = 24.0  # a burst would otherwise take all the weight, or overflow
_STRETCHES = 8  # of the frame, which the jackknife leaves out in turn
_CHUNK = 1024  # samples that are summed in single precision, and stay in the cache
_COVARIANCE_WEIGHT = 1 / 3  # more helps at a high SNR, and harms near 0 dB
_CHANCE_MISFIT = 3.0  # times its expected value, which sampling noise seldom passes
_TINY = 1e-30


@dataclass(frozen=True)
class GgfFit:
    """The columns that the Hessian tensor gives."""

    columns: np.ndarray  # (components, sources), of unit norm
    residual: float  # the norm of what they leave of the tensor, relative to the tensor's
    covariances: np.ndarray  # E[δa δaᴴ] of each column, at right angles to it: (sources, components, components)


def ggf_columns(
    y: np.ndarray,
    num_sources: int,
    *,
    num_points: int,
    core_rank: int | None,
    tolerance: float,
    rng: np.random.Generator,
) -> GgfFit:
    """GGF-TALS (section 4.2) on whitened `y`, (components, samples); or GGF-ALS (4.1) if `core_rank` is None.

    The paper's slices all hold the covariance H(0), which noise biases. Here it is one more slice, no larger than the
    others' sampling noise: it settles what they leave open, and its bias fades as the frame grows.

    Any finite `y` has a result. A column that the tensor does not determine has a large covariance.
    """
    tensor, deviations = hessian_tensor(y, processing_points(num_points, len(y), rng))
    scale = 1 / (_energy(tensor) ** 0.5 or 1)
    tensor *= scale
    deviations *= scale
    slices = tensor if core_rank is None else tucker_core(tensor, core_rank)
    covariance = _COVARIANCE_WEIGHT * _energy(deviations) ** 0.5 * np.eye(len(y))
    columns = decompose(np.concatenate([slices, covariance[None]]), num_sources, tolerance, rng)
    return assess(columns, tensor, deviations)


def processing_points(count: int, components: int, rng: np.random.Generator) -> np.ndarray:
    """Random directions of one norm: (points, components)."""
    points = rng.standard_normal((count, 2 * components)).view(complex)
    return points * _POINT_NORM / np.linalg.norm(points, axis=1, keepdims=True)


def hessian_tensor(y: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Hessians of `y` (components, samples) at `points` (points, components), and their sampling errors.

    The Hessian of φ(u) = log E[w], with w = exp(Re uᴴy), is the covariance of y under that weight (section 3.2, eq. 7):

        H(u) = 4 ∂²φ / ∂u* ∂uᵀ = E[w y yᴴ] / E[w] - E[w y] E[w y]ᴴ / E[w]² = A D(u) Aᴴ + the noise's covariance

    A slice is the mean of H over u, ju, -u and -ju, less H(0). The mean cancels the odd orders, which are only noise,
    and H(0) takes away all that is Gaussian. The points shrink together if a sample's exponent would be too large.

    Returns the tensor, (points, components, components), and its jackknife deviations as `real_vectors`, (stretches,
    points, components²). Their squares sum to its variance, also where neighbouring samples are correlated (Künsch,
    1989, "The jackknife and the bootstrap for general stationary observations").
    """
    y = np.ascontiguousarray(y, np.complex64)
    size, samples = y.shape
    peak = _largest_norm(y) or 1.0
    # The kernel sees y / peak, so single precision holds every product.
    points = np.concatenate([points, np.zeros((1, size))])
    points *= min(peak, _MAX_EXPONENT / (np.linalg.norm(points, axis=1).max() + _TINY))

    stretches, terms = min(_STRETCHES, samples), 1 + -(-(2 * size + size**2) // 3) * 3
    sums = np.zeros((stretches, 4, terms, len(points)))
    scratch = aligned((terms, _CHUNK), np.float32), aligned((4, _CHUNK), np.float32)
    _weighted_sums(y, 1 / peak, points.astype(np.complex64), *scratch, sums)
    hessians = _weighted_covariances(sums, size)
    slices = (hessians[..., :-1] - hessians[..., -1:]).swapaxes(1, 2)
    deviations = np.multiply(slices[1:] - slices[0], peak**2 * np.sqrt(1 - 1 / stretches), order="C")
    return hermitian_matrices(np.multiply(slices[0], peak**2, order="C")), deviations


def tucker_core(tensor: np.ndarray, rank: int) -> np.ndarray:
    """The core of the Tucker-1 decomposition along the points, T₍₃₎ = Gᴴ M₍₃₎ (eq. 17 to 20).

    G holds the first `rank` left singular vectors of M₍₃₎. They are real, so the slices stay Hermitian.
    """
    values, slices = principal_slices(tensor, rank)
    return values[:, None, None] * slices


def assess(columns: np.ndarray, tensor: np.ndarray, deviations: np.ndarray) -> GgfFit:
    """How well unit `columns` fit `tensor`, and their errors, given its jackknife `deviations`.

    A change δT moves the least-squares columns by (JᵀJ)⁻¹ Jᵀ δT. J is the Jacobian of Σ_p d_kp a_p a_pᴴ in the columns,
    less what the coefficients d can absorb. Three things add to the spread that the deviations give in this way:

    - Where J is no larger than the noise, as with too many sources, a column is free to turn by a radian.
    - A misfit beyond chance shows a missing source. The slices are of fourth order, so one with a share ε of the power
      leaves a relative misfit of about ε². It may turn a column by ε.
    - The formula is of first order in the noise of d_p over d_p, which is near 1 for a Gaussian source. The next order
      is added.
    """
    size, sources = columns.shape
    terms = columns.T[:, :, None] * columns.T[:, None, :].conj()
    across = np.eye(size) - terms
    turns = np.concatenate([across, 1j * across], axis=2)  # δa for each parameter: (sources, components, parameters)
    moves = turns.swapaxes(1, 2)[..., None] * columns.T[:, None, None, :].conj()
    terms, moves, data = real_vectors(terms), real_vectors(moves + hermitian(moves)), real_vectors(tensor)

    dual = np.linalg.solve(terms @ terms.T + 1e-12 * np.eye(sources), terms).T
    coefficients, coefficient_noise = data @ dual, deviations @ dual
    misfit, noise = _energy(data - coefficients @ terms), _energy(deviations)

    moves -= moves @ dual @ terms
    flat = moves.reshape(2 * size * sources, -1)
    normal = flat @ flat.T * (coefficients.T @ coefficients).repeat(2 * size, 0).repeat(2 * size, 1)
    pulls = (moves @ (coefficients.T @ deviations).transpose(1, 2, 0)).reshape(len(flat), -1)
    floor = noise / size**4 + 1e-12 * (1 + normal.trace())
    inverse = np.linalg.inv(normal + floor * np.eye(len(flat)))
    spread = inverse @ (pulls @ pulls.T + floor**2 * np.eye(len(flat))) @ inverse
    covariances = turns @ np.einsum("pipj->pij", spread.reshape(sources, 2 * size, sources, -1)) @ hermitian(turns)

    expected = _energy(deviations - coefficient_noise @ terms) - inner_product(pulls, inverse @ pulls)
    missing = np.sqrt(max(misfit - _CHANCE_MISFIT * expected, 0) / (_energy(data) + _TINY))
    faintness = ((coefficient_noise**2).sum(axis=(0, 1)) + _TINY) / ((coefficients**2).sum(axis=0) + _TINY)
    covariances += (missing + np.minimum(faintness, 1)[:, None, None] ** 2) * across / max(size - 1, 1)
    return GgfFit(columns, float(np.sqrt(misfit / (_energy(data) + _TINY))), covariances)


def _energy(values: np.ndarray) -> float:
    return float(inner_product(values, values).real)


@kernel(f"f8({read_only('c8', 2)})")
def _largest_norm(y: np.ndarray) -> float:
    """Of the samples of `y`, whose squares single precision may not hold."""
    squares, largest = np.zeros(y.shape[1]), 0.0
    for i in range(len(y)):
        for n in range(len(squares)):
            squares[n] += np.float64(y[i, n].real) ** 2 + np.float64(y[i, n].imag) ** 2
    for square in squares:
        if square > largest:
            largest = square
    return np.sqrt(largest)


@inlined
def _exp(x: np.float32) -> np.float32:
    """exp(x) to 1e-5 for |x| ≤ 24, as a series for exp(x / 32) squared five times. Unlike `math.exp`, it vectorises."""
    f = np.float32
    x = x * f(1 / 32)
    tail = f(1 / 24) + x * (f(1 / 120) + x * (f(1 / 720) + x * (f(1 / 5040) + x * f(1 / 40320))))
    value = f(1) + x * (f(1) + x * (f(1 / 2) + x * (f(1 / 6) + x * tail)))
    for _ in range(5):
        value *= value
    return value


@kernel(f"void({read_only('c8', 2)}, f8, c8[:, ::1], f4[:, ::1], f4[:, ::1], f8[:, :, :, ::1])")
def _weighted_sums(
    y: np.ndarray, gain: float, points: np.ndarray, terms: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add Σ w t over each stretch of `gain` y to `sums`, (stretches, four phases of u, terms, points).

    The terms t are 1, Re y, Im y and then the matrix Re y yᴴ + Im y yᴴ, padded to one over a multiple of three.
    """
    size, samples = y.shape
    terms.fill(0)
    of_chunk = np.empty((len(points), 4 * len(terms)), np.float32)
    for stretch in range(len(sums)):
        stop = samples * (stretch + 1) // len(sums)
        for start in range(samples * stretch // len(sums), stop, _CHUNK):
            length = min(_CHUNK, stop - start)
            padded = np.uint64((length + 63) // 64 * 64)  # whole vectors; unsigned, or Numba 0.56 uses none
            for n in range(padded):
                terms[0, n] = n < length
            for i in range(size):
                values, reals, imags = y[i, start : start + length], terms[1 + i], terms[1 + size + i]
                for n in range(np.uint64(length)):
                    reals[n], imags[n] = gain * values[n].real, gain * values[n].imag
                for n in range(length, int(padded)):
                    reals[n] = imags[n] = 0
            for i in range(size):
                for j in range(size):
                    a, b, c, d = terms[1 + i], terms[1 + size + i], terms[1 + j], terms[1 + size + j]
                    product = terms[1 + size * (2 + i) + j]
                    for n in range(padded):
                        product[n] = a[n] * (c[n] - d[n]) + b[n] * (c[n] + d[n])

            w0, w1, w2, w3 = weights[0], weights[1], weights[2], weights[3]
            for k in range(len(points)):
                for i in range(size):
                    real, imag, kept = points[k, i].real, points[k, i].imag, np.float32(i > 0)
                    for n in range(padded):
                        re, im = terms[1 + i, n], terms[1 + size + i, n]
                        w0[n] = (w0[n] if kept else kept) + real * re + imag * im
                        w1[n] = (w1[n] if kept else kept) + real * im - imag * re
                a0 = a1 = a2 = a3 = np.float32(0)
                for n in range(padded):
                    along, across, p = _exp(w0[n]), _exp(w1[n]), terms[0, n]
                    against, back = np.float32(1) / along, np.float32(1) / across
                    w0[n], w1[n], w2[n], w3[n] = along, across, against, back
                    a0, a1, a2, a3 = a0 + p * along, a1 + p * across, a2 + p * against, a3 + p * back
                for m, total in enumerate((a0, a1, a2, a3)):
                    of_chunk[k, m] = total
                for t in range(1, len(terms), 3):  # twelve sums at once, so that few loads feed them
                    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = np.float32(0)
                    for n in range(padded):
                        p, q, r = terms[t, n], terms[t + 1, n], terms[t + 2, n]
                        a0, a1, a2, a3 = a0 + p * w0[n], a1 + p * w1[n], a2 + p * w2[n], a3 + p * w3[n]
                        b0, b1, b2, b3 = b0 + q * w0[n], b1 + q * w1[n], b2 + q * w2[n], b3 + q * w3[n]
                        c0, c1, c2, c3 = c0 + r * w0[n], c1 + r * w1[n], c2 + r * w2[n], c3 + r * w3[n]
                    found = a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3
                    for m in range(12):
                        of_chunk[k, np.uint64(4 * t + m)] = found[m]
            for m in range(4 * len(terms)):
                for k in range(len(points)):
                    sums[stretch, m % 4, m // 4, k] += of_chunk[k, m]


@kernel("f8[:, :, ::1](f8[:, :, :, ::1], i8)")
def _weighted_covariances(sums: np.ndarray, size: int) -> np.ndarray:
    """Re H + Im H, averaged over the phases, from all `sums` and then without each stretch: (..., size², points)."""
    stretches, _, terms, points = sums.shape
    out, shares = np.zeros((1 + stretches, size * size, points)), np.empty(points)
    total, means = np.empty((terms, points)), np.empty((terms, points))
    for phase in range(4):
        total.fill(0)
        for s in range(stretches):
            for t in range(terms):
                for k in range(points):
                    total[t, k] += sums[s, phase, t, k]
        for s in range(len(out)):
            stretch, left_out = sums[s - 1, phase], 1.0 if s else 0.0
            for k in range(points):
                shares[k] = 1 / max(total[0, k] - left_out * stretch[0, k], _TINY)
            for t in range(terms):
                for k in range(points):
                    means[t, k] = shares[k] * (total[t, k] - left_out * stretch[t, k])
            for i in range(size):
                for j in range(size):
                    a, b, c, d = means[1 + i], means[1 + size + i], means[1 + j], means[1 + size + j]
                    product, entry = means[1 + size * (2 + i) + j], out[s, i * size + j]
                    for k in range(points):
                        entry[k] += (product[k] - a[k] * (c[k] - d[k]) - b[k] * (c[k] + d[k])) / 4
    return out
