"""Sharpen the sources' responses on the data, until a strong source's null is as deep as it needs.

With w_p the filter of source p and C the model's covariance, a small error δ_q in the column of source q shows as

    (R - C) w_q ≈ P_q δ_q + Σ_p P_p a_p δ_pᴴ w_q.

So the data fixes a source's column where that source is the strongest. A weak source's column is left alone: an error
in it costs only gain, whereas a filter that minimised its output power would cancel it. The estimates in single bins
are noisy, so they are fitted by a polynomial in frequency of the order that they support.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np

from ..dsp.moments import hermitian, power
from ..identification.slices import unit_columns
from .spectra import Model, Spectra

_MOST_TERMS = 40
_BINS_PER_TERM = 2  # neighbouring bins are not independent
_APART, _CLOSE = 0.75, 0.9  # squared cosines between two columns
_EXTENSION = 6  # bins
_PENALTY = 3  # for each term, in units of its variance; Mallows's Cp has 2, and overfits more often
_USEFUL_VARIANCE = 0.3  # a bin whose estimate is worse lies outside the source's band


class Smoother:
    """Weighted least squares by polynomials, for estimates with these `variances` (bins,) in FFT order."""

    def __init__(self, variances: np.ndarray) -> None:
        bins = len(variances)
        is_useful = variances < max(_USEFUL_VARIANCE, 4 * variances.min())
        # The circle of frequencies is cut at the band's edge, unless the source lies across that and leaves room.
        cut = bins // 2
        if is_useful[cut - 1 : cut + 1].all() and not is_useful[0]:
            cut = 0
        order = np.roll(np.arange(bins), -cut)
        positions = np.flatnonzero(is_useful[order])
        self.bins = order[positions]
        self._weights = variances[self.bins, None] ** -0.5
        angles = np.arccos(np.interp(positions, [positions[0] - 0.5, positions[-1] + 0.5], [-1, 1]))
        terms = np.arange(np.clip(len(positions) // _BINS_PER_TERM, 1, _MOST_TERMS))
        self._basis = np.linalg.qr(np.cos(np.outer(angles, terms)) * self._weights)[0]

    def fit(self, values: np.ndarray, least_terms: int = 0, expected_terms: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The fit of `values` (self.bins, n), whose rows have the variances in all, and the fit's own variance.

        That variance is of at least `expected_terms`, since terms that did not stand out may still be there.
        """
        coefficients = self._basis.T @ (values * self._weights)
        gains = np.cumsum(np.r_[0, power(coefficients).sum(axis=1) - _PENALTY])
        basis = self._basis[:, : least_terms + gains[least_terms:].argmax()]
        fitted = basis @ coefficients[: basis.shape[1]] / self._weights
        return fitted, (self._basis[:, : max(basis.shape[1], expected_terms)] ** 2).sum(axis=1) / self._weights[
            :, 0
        ] ** 2


def with_smooth_phase(columns: np.ndarray) -> np.ndarray:
    """`columns` (bins, channels), each turned to lie closest to the one before."""
    steps = np.angle((columns[:-1].conj() * columns[1:]).sum(axis=1))
    return columns * np.exp(-1j * np.cumsum(np.r_[0, steps]))[:, None]


def in_phase_with(columns: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """`columns` (bins, channels, ...), each turned to lie closest to its `reference`."""
    return columns * np.exp(1j * np.angle((columns.conj() * reference).sum(axis=1, keepdims=True)))


def variances(model: Model, spectra: Spectra) -> np.ndarray:
    """Of each column's estimate in one bin, (bins, sources): what else is on the air, over the source's own power.

    The former counts as at least its mean over the band, since no null need be deeper than that asks.
    """
    others = model.powers @ (1 - np.eye(model.powers.shape[1])) + model.noise[:, None] * (model.columns.shape[1] - 1)
    return np.maximum(others, others.mean(axis=0)) / (model.powers * spectra.num_snapshots)


def sharpened(model: Model, spectra: Spectra) -> Model:
    """`model` with the columns that `spectra` supports, and the powers that go with them."""
    smoothers = [Smoother(each) for each in variances(model, spectra).T]
    model = _refit_strong_columns(model, spectra, smoothers).with_powers_from(spectra)
    return _cancel_leaks(model, spectra, smoothers).with_powers_from(spectra)


def _refit_strong_columns(model: Model, spectra: Spectra, smoothers: list[Smoother]) -> Model:
    """Regress the antennas on each output. The whole column is smoothed, so the given one's roughness goes too."""
    steps = (spectra.covariances - model.covariances) @ model.filters / model.powers[:, None]
    steps -= model.columns * (model.filters.conj() * steps).sum(axis=1, keepdims=True)
    bias = (model.powers.sum(axis=1, keepdims=True) / model.powers - 1) ** 2  # over the given columns' variance
    columns = model.columns.copy()
    for source, smoother in enumerate(smoothers):
        at = smoother.bins
        given, is_strong = columns[at, :, source], bias[at, source] < 1
        if is_strong.any():
            regressed = unit_columns((given + steps[at, :, source] * is_strong[:, None]).T).T
            fitted, variance = smoother.fit(with_smooth_phase(regressed), least_terms=1)
            change = in_phase_with(unit_columns(fitted.T).T, given) - given
            given_variance = np.average(power(change).sum(axis=1) - variance, weights=is_strong / variance)
            trust = max(given_variance, 0) / (max(given_variance, 0) * (1 + bias[at, source]) + variance)
            columns[..., source] += _extended(change * (trust * is_strong)[:, None], at, len(columns))
    return replace(model, columns=unit_columns(columns))


def with_fringes_apart(columns: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """`columns`, but where a source's swerves onto another's at the edge of its band, it is held as it was before.

    A blind estimate may do that where the source fades under the other, and both outputs would then hold the other.
    """
    columns, count = columns.copy(), bands.shape[1]
    own = np.ascontiguousarray(columns[..., :count])
    cosines = power(hermitian(own) @ own)
    usual = (columns[..., :count] * bands[:, None]).sum(axis=0) / bands.sum(axis=0)
    steadiness = power((columns[..., :count] * usual.conj()).sum(axis=1))
    for source, other in permutations(range(count), 2):
        cosine = cosines[:, source, other]
        has_swerved = (cosine > _APART) & (steadiness[:, source] < steadiness[:, other])
        apart = np.flatnonzero(bands[:, source] & (cosine < _APART))
        if (has_swerved & (cosine > _CLOSE) & bands[:, other]).any() and len(apart) > bands[:, source].sum() / 2:
            nearest = apart[nearest_bins(apart, len(bands))[0]]
            columns[has_swerved, :, source] = columns[nearest[has_swerved], :, source]
    return columns


def nearest_bins(chosen: np.ndarray, num_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """For each bin, the index of the nearest of the `chosen` ones around the circle, and how far that is."""
    half = num_bins // 2
    distances = np.abs((np.arange(num_bins)[:, None] - chosen + half) % num_bins - half)
    return distances.argmin(axis=1), distances.min(axis=1)


def _extended(changes: np.ndarray, fitted: np.ndarray, num_bins: int) -> np.ndarray:
    """The `changes` of the `fitted` bins, carried on a little past them. A kink there would spoil the null."""
    nearest, distance = nearest_bins(fitted, num_bins)
    return changes[nearest] * np.cos(np.pi / 2 * np.clip(distance / _EXTENSION - 1, 0, 1)[:, None]) ** 2


def _cancel_leaks(model: Model, spectra: Spectra, smoothers: list[Smoother]) -> Model:
    """Remove what correlation is left between two outputs, by the least change of their columns.

    This resolves a null that the first step cannot, as when two jammers are much stronger than a third source.
    """
    correlations = hermitian(model.filters) @ (spectra.covariances - model.covariances) @ model.filters
    leaks = np.zeros_like(correlations)  # (bins, into, from)
    seen = model.powers + model.errors
    sources = range(model.powers.shape[1])
    for source in sources:
        own = model.powers[:, source]
        for victim in (other for other in sources if other != source):
            share = own**2 / (own**2 + model.powers[:, victim] ** 2)
            variance = np.maximum(seen[:, victim], seen[:, victim].mean()) / (own * spectra.num_snapshots)
            if share.max() > 0.1 and variance.min() < _USEFUL_VARIANCE:
                smoother = Smoother(variance)
                estimates = (correlations[:, victim, source] / own * share)[smoother.bins, None]
                leaks[smoother.bins, victim, source] = smoother.fit(estimates)[0][:, 0]
    return replace(model, columns=unit_columns(model.columns + model.columns @ leaks))
