"""Refine the columns by maximum likelihood, with each source's amplitude law learnt from the frame.

Moments leave much unused where sources share a spectrum. Here source p has the density
exp(ring_p |s| - fall_p |s|²): Gaussian if ring_p is 0, and a ring, as for PSK, if it is large. With one more
source than components, the direction that the array cannot see is integrated out on a grid:

    p(y) = det(A Aᴴ)⁻¹ Σ_h Π_p p_p(s_p),    s = A⁺ y + v h,    A v = 0.

This is the noiseless likelihood of independent component analysis (Pham and Garat 1997, "Blind separation of mixture of
independent sources through a quasi-maximum likelihood approach"). It is climbed with the scores' own covariance for the
Fisher information (Berndt, Hall, Hall and Hausman 1974, "Estimation and inference in nonlinear structural models").
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..dsp.compiled import inlined, kernel
from ..dsp.moments import hermitian
from .descent import levenberg_marquardt
from .slices import unit_columns

_MAX_SAMPLES = 4096
_MOST_STEPS = 12
_SETTLED = 3.0  # of twice the log-likelihood
_SOFTENING = 0.05  # |s| is taken as sqrt(|s|² + this), which is smooth at 0
_POWERS = np.linspace(0, 12, 300)  # |s|² for the normalising integrals
_FEATURES = np.stack([_POWERS, np.sqrt(_POWERS + _SOFTENING)])  # a law weights these
_FIRST_LAW = (-4.0, 7.0)  # (-fall, ring): a loose ring of about unit power
_LEAST_FALL = 0.3  # so that a law has a finite integral
_SLICES_WEIGHT = 0.25  # they come from the same samples, so they count for little beside the likelihood
_LEAST_INFORMATION = 10  # on any entry of a unit column, which keeps its scale near the start
_CHUNK = 256  # samples whose grid stays in the cache


def _hexagonal_grid(spacing: float, radius: float) -> np.ndarray:
    steps = np.arange(-8, 9)
    points = spacing * (steps[:, None] + steps * np.exp(1j * np.pi / 3)).ravel()
    return points[np.abs(points) < radius].astype(np.complex64)


_HIDDEN_VALUES = _hexagonal_grid(0.62, 2.0)


@dataclass(frozen=True)
class _Point:
    mixing: np.ndarray  # (components, sources), scaled for sources of about unit power
    laws: np.ndarray  # (sources, 2)
    log_likelihood: float
    scores: np.ndarray  # (parameters, samples): real then imaginary (sources, components), then the laws


@dataclass(frozen=True)
class _Posterior:
    """A `point` with the prior from the slices, `offset` away from their estimate."""

    point: _Point
    offset: np.ndarray
    prior: np.ndarray
    weight: float  # of a sample, if they are not independent
    to_unit: np.ndarray  # from the point's parameters to those of unit columns

    @cached_property
    def cost(self) -> float:
        return float(self.offset @ self.prior @ self.offset - 2 * self.weight * self.point.log_likelihood)

    @cached_property
    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """The Fisher information is the scores' own covariance."""
        scores = self.point.scores
        fisher = (scores @ scores.T) * (self.weight * self.to_unit[:, None] * self.to_unit)
        return fisher + self.prior, self.weight * scores.sum(axis=1) * self.to_unit - self.prior @ self.offset


def refine_by_likelihood(
    y: np.ndarray, columns: np.ndarray, powers: np.ndarray, information: np.ndarray, oversampling: float
) -> tuple[np.ndarray, np.ndarray]:
    """Better unit columns for whitened `y` (components, samples), and their information matrix.

    `columns` (components, at most components + 1 sources) with `powers` and `information` come from the slices, and act
    as the prior. `oversampling` is the number of samples for each independent one.
    """
    stride = max(int(oversampling / 2 + 0.25), -(-y.shape[1] // _MAX_SAMPLES))
    y, weight = np.ascontiguousarray(y[:, ::stride]), min(1.0, stride / oversampling)
    components, sources = columns.shape
    n = len(information)
    amplitudes = np.sqrt(powers)
    to_unit = np.concatenate([np.tile(np.repeat(amplitudes, components), 2), np.ones(2 * sources)])
    prior = np.zeros((n + 2 * sources,) * 2)
    prior[:n, :n] = _SLICES_WEIGHT * information + _LEAST_INFORMATION * np.eye(n)

    def at(mixing: np.ndarray, laws: np.ndarray, offset: np.ndarray) -> _Posterior:
        return _Posterior(_evaluate(y, mixing, laws), offset, prior, weight, to_unit)

    def moved(now: _Posterior, step: np.ndarray) -> _Posterior:
        real, imag = step[:n].reshape(2, sources, components)
        laws = now.point.laws + step[n:].reshape(sources, 2)
        laws[:, 0] = np.minimum(laws[:, 0], -_LEAST_FALL)
        return at(now.point.mixing + (real + 1j * imag).T * amplitudes, laws, now.offset + step)

    start = at(columns * amplitudes, np.tile(_FIRST_LAW, (sources, 1)), np.zeros(len(prior)))
    best = levenberg_marquardt(start, moved, np.diagonal, lambda _: _SETTLED, _MOST_STEPS)
    point, hessian = best.point, best.normal_equations[0] + 1e-6 * np.eye(len(prior))
    laws_share = hessian[:n, n:] @ np.linalg.solve(hessian[n:, n:], hessian[n:, :n])
    return unit_columns(point.mixing), hessian[:n, :n] - laws_share


def _evaluate(y: np.ndarray, mixing: np.ndarray, laws: np.ndarray) -> _Point:
    """The log-likelihood up to a constant, and each sample's share in its gradient."""
    (components, sources), samples = mixing.shape, y.shape[1]
    left, strengths, right = np.linalg.svd(mixing)
    rank = len(strengths)
    dual = (left[:, :rank] / np.maximum(strengths, 1e-9) @ right[:rank]).astype(np.complex64)  # A⁺ᴴ
    hidden = _HIDDEN_VALUES if sources > components else np.zeros(1, np.complex64)

    log_law = laws @ _FEATURES
    peaks = log_law.max(axis=1)
    law = np.exp(log_law - peaks[:, None])
    law[:, 0] /= 2
    integrals = law.sum(axis=1)
    means = law @ _FEATURES.T / integrals[:, None]

    scores = np.empty((2 * sources * (components + 1), samples), np.float32)
    unseen = right[-1].conj().astype(np.complex64)
    total = _score_samples(hermitian(dual) @ y, dual, unseen, hidden, laws.astype("f"), means.astype("f"), scores)
    log_normaliser = (np.log(integrals) + peaks).sum() + 2 * np.log(strengths).sum()
    return _Point(mixing, laws, total - samples * log_normaliser, scores)


@inlined
def _exp(x):  # type: ignore[no-untyped-def]
    """exp(x) for x ≤ 0, within 1e-5, as the 32nd power of a Taylor series. Unlike the library's, it vectorises."""
    one, x = np.float32(1), max(x, np.float32(-30)) * np.float32(1 / 32)
    y = one + x * (one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
    for _ in range(5):
        y *= y
    return y


@inlined
def _add_moments(sums, n, weight, a, b):  # type: ignore[no-untyped-def]
    """Of h = a + jb."""
    sums[0, n] += weight
    sums[1, n] += weight * a
    sums[2, n] += weight * b
    sums[3, n] += weight * (a * a + b * b)


@inlined
def _summed_square(sums, n, a, b, v):  # type: ignore[no-untyped-def]
    """The weighted sum of |a + jb + v h|², from the `sums` of `_add_moments`."""
    cross = sums[1, n] * (a * v.real + b * v.imag) + sums[2, n] * (b * v.real - a * v.imag)
    return sums[0, n] * (a * a + b * b) + cross + cross + sums[3, n] * (v.real * v.real + v.imag * v.imag)


@kernel("f8(c8[:, ::1], c8[:, ::1], c8[::1], c8[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def _score_samples(
    seen: np.ndarray,
    dual: np.ndarray,
    unseen: np.ndarray,
    hidden: np.ndarray,
    laws: np.ndarray,
    means: np.ndarray,
    scores: np.ndarray,
) -> float:
    """Fill the `scores` of s = `seen` + `unseen` h, and return Σ log Σ_h Π_p of the laws before they are normalised.

    With E over the posterior of h and ψ_p = (ring_p / 2 |s_p| - fall_p) s_p, the score of A is -2 A⁺ᴴ (I + E[ψ sᴴ]).
    That of a law is E of its features, less their `means`.
    """
    (components, sources), samples, one = dual.shape, seen.shape[1], np.float32(1)
    half, total = sources * components, 0.0
    real, imag = np.empty((sources, _CHUNK), np.float32), np.empty((sources, _CHUNK), np.float32)
    sizes = np.empty((len(hidden) * sources, _CHUNK), np.float32)
    posterior = np.empty((len(hidden), _CHUNK), np.float32)
    peak, norm = np.empty(_CHUNK, np.float32), np.empty(_CHUNK, np.float32)
    # Σ_h of the posterior times 1, Re h, Im h and |h|²; and the same over |s|
    plain, sums = np.empty((4, _CHUNK), np.float32), np.empty((4, _CHUNK), np.float32)
    # A⁺ᴴ E[ψ] and A⁺ᴴ E[ψ h*], as real and imaginary parts; the last row is before the product
    along = np.empty((4 * components + 4, _CHUNK), np.float32)
    for start in range(0, samples, _CHUNK):
        first, count, last = np.uint64(start), np.uint64(min(_CHUNK, samples - start)), 4 * components
        for p in range(sources):
            for n in range(count):
                real[p, n], imag[p, n] = seen[p, first + n].real, seen[p, first + n].imag
        peak.fill(-np.inf)
        posterior.fill(0)
        plain.fill(0)
        along.fill(0)
        for h in range(len(hidden)):
            for p in range(sources):
                shift, square, ring, row = unseen[p] * hidden[h], laws[p, 0], laws[p, 1], h * sources + p
                for n in range(count):
                    a, b = real[p, n] + shift.real, imag[p, n] + shift.imag
                    sizes[row, n] = size = math.sqrt(a * a + b * b + np.float32(_SOFTENING))
                    posterior[h, n] += square * (a * a + b * b) + ring * size
            for n in range(count):
                peak[n] = max(peak[n], posterior[h, n])
        for h in range(len(hidden)):
            a, b = hidden[h].real, hidden[h].imag
            for n in range(count):
                posterior[h, n] = _exp(posterior[h, n] - peak[n])
            for n in range(count):
                _add_moments(plain, n, posterior[h, n], a, b)
        product = 1.0
        for n in range(count):
            total, product = total + peak[n], product * plain[0, n]
            if product > 1e200:
                total, product = total + math.log(product), 1.0
        total += math.log(product)
        for n in range(count):
            norm[n] = one / plain[0, n]
        for p in range(sources):
            sums.fill(0)
            square, ring, v = laws[p, 0], laws[p, 1] * np.float32(0.5), unseen[p]
            for h in range(len(hidden)):
                row, a, b = h * sources + p, hidden[h].real, hidden[h].imag
                for n in range(count):
                    _add_moments(sums, n, posterior[h, n] / sizes[row, n], a, b)
            row, mean_square, mean_size = 2 * half + 2 * p, means[p, 0], means[p, 1]
            for n in range(count):
                scores[row, first + n] = norm[n] * _summed_square(plain, n, real[p, n], imag[p, n], v) - mean_square
            for n in range(count):  # |s| is its softened square over itself
                size = _summed_square(sums, n, real[p, n], imag[p, n], v) + np.float32(_SOFTENING) * sums[0, n]
                scores[row + 1, first + n] = norm[n] * size - mean_size
            for j in range(4):  # now they are E of the slope ψ / s times those four
                for n in range(count):
                    sums[j, n] = norm[n] * (square * plain[j, n] + ring * sums[j, n])
            for n in range(count):
                a, b, m0, mr, mi, m2 = real[p, n], imag[p, n], sums[0, n], sums[1, n], sums[2, n], sums[3, n]
                along[last, n] = m0 * a + mr * v.real - mi * v.imag
                along[last + 1, n] = m0 * b + mr * v.imag + mi * v.real
                along[last + 2, n] = mr * a + mi * b + m2 * v.real
                along[last + 3, n] = mr * b - mi * a + m2 * v.imag
            for row in range(0, last, 2):
                d, source = dual[row // 4, p], last + row % 4
                for n in range(count):
                    a, b = along[source, n], along[source + 1, n]
                    along[row, n] += d.real * a - d.imag * b
                    along[row + 1, n] += d.real * b + d.imag * a
        for p in range(sources):
            for i in range(components):
                row, d, v, minus_two = p * components + i, dual[i, p], unseen[p], np.float32(-2)
                for n in range(count):
                    a, b = real[p, n], imag[p, n]
                    r0, i0, r1, i1 = along[4 * i, n], along[4 * i + 1, n], along[4 * i + 2, n], along[4 * i + 3, n]
                    scores[row, first + n] = minus_two * (d.real + a * r0 + b * i0 + v.real * r1 + v.imag * i1)
                    scores[half + row, first + n] = minus_two * (d.imag + a * i0 - b * r0 + v.real * i1 - v.imag * r1)
    return total
