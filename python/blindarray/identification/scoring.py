"""Improve one source of the spectral model (whittle.py) by Fisher scoring, with the others held.

Sources are improved in turn (Fessler and Hero 1994, "Space-alternating generalized expectation-maximization
algorithm"). A column is a polynomial in frequency over its source's band, and a constant if it is flat.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import zpotrf

from ..dsp.compiled import kernel
from ..dsp.moments import power
from .planes import PLANES, subtract_outer
from .spectra import Spectra
from .whittle import Beam, Model, Source, beam

MAX_TERMS = 32  # of a column's polynomial
_DAMPING = 0.05  # for each bin; it keeps a weak column from wandering along a strong one, where no data holds it
_SCALE_STIFFNESS = 3e-3  # the data leaves a column's scale free in each band; this much of a weight holds it


def improved(others: Model, source: Source, most_terms: int) -> Source:
    """`source` beside those of `others` after one step of Fisher scoring, with the best number of terms."""
    background = _with_drift(others, source)
    now = beam(background, source)
    source = now.source
    if source.held or not np.count_nonzero(source.powers) or others.channels == 1:
        return source
    for trial in fitted_columns(now, min(most_terms, 2 * source.terms + 4)):
        after = beam(background, trial)
        if after.saving - now.saving > others.term_cost * (trial.terms - source.terms):
            return after.source
    return source


def smoothed(model: Model, index: int) -> Source:
    """Source `index`, whose columns may be any table, with the nearest polynomial columns over its own bands."""
    table = source = model.sources[index]
    background = _with_drift(model.without(index), table)
    seen = beam(background, table)
    for _ in range(2 * table.on.any()):
        # The table's scale is free in each band, so give it that of the last fit.
        scales = ((seen.weights[0] - 1j * seen.weights[1]).T * source.columns).sum(axis=1) / seen.gain + 1e-9
        scaled = replace(table, columns=table.columns * scales[:, None], powers=table.powers / power(scales))
        now = replace(beam(background, scaled), source=scaled, excess=np.zeros_like(seen.excess))
        source = next(fitted_columns(now, MAX_TERMS, 0.0), source)
    return replace(source, powers=table.powers * seen.gain / beam(background, source).gain)


def _with_drift(others: Model, source: Source) -> Model:
    """A source's own drift within the bands counts as its background."""
    return others.plus([Source(source.drifts, source.drifts, source.powers)]) if source.terms > 1 else others


def fitted_columns(now: Beam, most_terms: int, damping: float = _DAMPING) -> Iterator[Source]:
    """Polynomial columns that minimise Σ_k (δᴴ F δ - 2 Re δᴴ g) and the cost of their terms, then more cautious ones.

    With the power eliminated, a change δ of the column has the gradient g and the information F

        g = n (ρ - 1) / (ρ q) · (T R T a - ρ T a),    F = n (ρ - 1)² / (ρ q) · (T - T a aᴴ T / q),    q = aᴴ T a.

    The polynomials are nested, so one Cholesky factor gives the fit for every number of terms.
    """
    model, source, residual = now.others, now.source, now.residual
    spectra, channels = model.spectra, model.channels
    most = min(most_terms, (np.count_nonzero(source.powers) + 2) // 2)
    basis, slopes = legendre_basis(spectra, source, 2 * most - 1)
    for stiffness, terms in ((_SCALE_STIFFNESS, most), (1.0, most), (0.1, min(most, source.terms))):
        shares = np.empty((channels + 2, channels, len(spectra)))
        shares[:channels] = model.precision_planes
        subtract_outer(shares[:channels], now.weights, (1 - stiffness) / now.gain)
        _weigh(
            shares, now.weights, residual, now.gain, source.columns, source.powers, spectra.samples, stiffness, damping
        )
        normal, target = _normal_equations(np.dot(basis[: 2 * terms - 1], shares.reshape(-1, len(spectra)).T), channels)
        factor, failed = zpotrf(normal.T, lower=1, overwrite_a=1, clean=0)
        if not failed:
            coefficients = _best_coefficients(factor.T, target, channels, model.term_cost)
            columns, drifts = _evaluated(basis, slopes, coefficients)
            yield Source(columns, drifts, source.powers, len(coefficients), source.held)


def legendre_basis(spectra: Spectra, source: Source, terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Legendre polynomials over the bands of `source`, constant outside them, and their change within each band.

    Both are (terms, bands).
    """
    return _legendre(spectra.centres, spectra.spreads, source.powers, terms)


@kernel("UniTuple(f8[:, ::1], 2)(f8[::1], f8[::1], f8[::1], i8)")
def _legendre(
    centres: np.ndarray, spreads: np.ndarray, powers: np.ndarray, terms: int
) -> tuple[np.ndarray, np.ndarray]:
    bands = len(centres)
    first, last = 0, bands - 1
    while first < last and not powers[first] > 0:
        first += 1
    while first < last and not powers[last] > 0:
        last -= 1
    middle, half = (centres[first] + centres[last]) / 2, max((centres[last] - centres[first]) / 2, 1e-9)
    values, slopes, x = np.empty((terms, bands)), np.empty((terms, bands)), np.empty(bands)
    for k in range(bands):
        values[0, k], slopes[0, k], x[k] = 1, 0, min(max((centres[k] - middle) / half, -1.0), 1.0)
    for m in range(1, terms):
        value, before, earlier, slope, last_slope = (
            values[m],
            values[m - 1],
            values[max(m - 2, 0)],
            slopes[m],
            slopes[m - 1],
        )
        for k in range(bands):
            value[k] = (2 - 1 / m) * x[k] * before[k] - (1 - 1 / m) * earlier[k]
        for k in range(bands):
            slope[k] = m / half * before[k] * spreads[k] + x[k] * last_slope[k]
    return values, slopes


@kernel(f"void({PLANES}, {PLANES}, {PLANES}, f8[::1], c16[:, ::1], f8[::1], f8[::1], f8, f8)")
def _weigh(
    shares: np.ndarray,
    beam_weights: np.ndarray,
    residual: np.ndarray,
    gain: np.ndarray,
    columns: np.ndarray,
    powers: np.ndarray,
    samples: np.ndarray,
    stiffness: float,
    damping: float,
) -> None:
    """Make `shares` each band's F, from its matrix in brackets, and below that the vector F a + g."""
    bands, channels = columns.shape
    scales, weights = np.empty(bands), np.empty(bands)
    for k in range(bands):
        scales[k] = scale = samples[k] * powers[k] / (1 + powers[k] * gain[k])
        weights[k] = scale * powers[k] * gain[k]
    for i in range(channels):
        for j in range(channels):
            for k in range(bands):
                shares[i, j, k] *= weights[k]
        for part in range(2):
            pull = shares[channels + part, i]
            for k in range(bands):
                pull[k] = weights[k] * stiffness * beam_weights[part, i, k] + scales[k] * residual[part, i, k]
        for k in range(bands):
            inertia = damping * samples[k] * min(powers[k], 1.0)
            shares[i, i, k] += inertia
            shares[channels, i, k] += inertia * columns[k, i].real
            shares[channels + 1, i, k] += inertia * columns[k, i].imag


@kernel("Tuple((c16[:, ::1], c16[::1]))(f8[:, ::1], i8)")
def _normal_equations(moments: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Σ_k φφᵀ ⊗ F (its lower blocks, transposed) and Σ_k φ ⊗ (F a + g), with a unit prior on each term.

    `moments` are the sums of φ_m times the shares, for twice the terms less one. They give those of φ_n φ_m without
    going over the bands again, since x φ_m = ((m + 1) φ_(m+1) + m φ_(m-1)) / (2 m + 1) holds for either factor
    (Sack and Donovan 1971, "An algorithm for Gaussian quadrature given modified moments").
    """
    terms, size = (len(moments) + 1) // 2, channels * channels
    normal = np.empty((terms * channels, terms * channels), np.complex128)
    target = np.empty(terms * channels, np.complex128)
    now, before = np.empty((len(moments), size)), np.zeros((len(moments), size))  # for φ_n, and for φ_(n-1)
    for m in range(len(moments)):
        for e in range(size):
            now[m, e] = moments[m, e]
    for n in range(terms):
        for i in range(channels):
            row = n * channels + i
            target[row] = complex(moments[n, size + i], moments[n, size + channels + i])
            for m in range(n, terms):
                for j in range(channels):
                    one, other = now[m, j * channels + i] / 2, now[m, i * channels + j] / 2
                    normal[row, m * channels + j] = complex(one + other, one - other)
            normal[row, row] += 1.0 if n else 1e-9
        for m in range(n + 1, len(moments) - 1 - n):
            scale = (2 * n + 1) / ((2 * m + 1) * (n + 1))
            for e in range(size):
                before[m, e] = scale * ((m + 1) * now[m + 1, e] + m * now[m - 1, e]) - n / (n + 1) * before[m, e]
        now, before = before, now
    return normal, target


@kernel("c16[:, ::1](c16[:, ::1], c16[::1], i8, f8)")
def _best_coefficients(factor: np.ndarray, target: np.ndarray, channels: int, term_cost: float) -> np.ndarray:
    """The solution, (terms, channels), for the terms that pay. Row p of `factor` is column p of the Cholesky factor."""
    for p in range(len(target)):
        target[p] = value = target[p] * (1 / factor[p, p].real)
        rest, column = target[p + 1 :], factor[p, p + 1 :]
        for q in range(len(rest)):
            rest[q] -= column[q] * value
    # Counted down from the fullest fit, since the sums are far larger than their differences.
    kept, least, lost = 1, np.inf, 0.0
    for terms in range(len(target) // channels, 0, -1):
        if lost + term_cost * terms <= least:
            kept, least = terms, lost + term_cost * terms
        for p in range((terms - 1) * channels, terms * channels):
            lost += target[p].real ** 2 + target[p].imag ** 2
    coefficients = np.empty((kept, channels), np.complex128)
    for p in range(kept * channels - 1, -1, -1):
        value = target[p]
        for q in range(p + 1, kept * channels):
            value -= factor[p, q].conjugate() * target[q]
        coefficients[p // channels, p % channels] = target[p] = value * (1 / factor[p, p].real)
    return coefficients


@kernel("UniTuple(c16[:, ::1], 2)(f8[:, ::1], f8[:, ::1], c16[:, ::1])")
def _evaluated(basis: np.ndarray, slopes: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit columns, and the part of their drift that is not along them."""
    bands, (terms, channels) = basis.shape[1], coefficients.shape
    sums = np.zeros((channels, 4, bands))  # the real and imaginary parts of the column, then of the drift
    for i in range(channels):
        for m in range(terms):
            for part in range(4):
                values = basis[m] if part < 2 else slopes[m]
                weight = coefficients[m, i].imag if part % 2 else coefficients[m, i].real
                for k in range(bands):
                    sums[i, part, k] += weight * values[k]
    columns, drifts = np.empty((bands, channels), np.complex128), np.empty((bands, channels), np.complex128)
    for k in range(bands):
        energy, along = 1e-300, 0j
        for i in range(channels):
            energy += sums[i, 0, k] ** 2 + sums[i, 1, k] ** 2
            along += complex(sums[i, 0, k], -sums[i, 1, k]) * complex(sums[i, 2, k], sums[i, 3, k])
        scale = 1 / np.sqrt(energy)
        for i in range(channels):
            columns[k, i] = column = complex(sums[i, 0, k] * scale, sums[i, 1, k] * scale)
            drifts[k, i] = (complex(sums[i, 2, k], sums[i, 3, k]) - column * (along * scale)) * scale
    return columns, drifts
