"""Flat columns from all the slices of a frame. This is what reaches past the number of antennas."""

from dataclasses import dataclass

import numpy as np

from ..dsp.checks import MAX_SOURCES
from ..dsp.moments import power
from .bands import Bands, grouped_bands, inverse_root
from .cumulants import quadricovariance_slices
from .cycles import Cycles
from .doubts import Doubt
from .levels import chi_square_limit
from .likelihood import refine_by_likelihood
from .order import chance_cumulant, chance_gain, choose_count, count_fault, is_needed, most_sources
from .powers import source_powers
from .search import restarts, with_count
from .slices import Families, joined
from .solver import Effort, Fit, solve
from .spectral_frame import SpectralFrame
from .stretches import stretch_slices
from .uncertainty import column_covariances, column_uncertainty, leakage
from .weights import reweighted
from .whitening import Whitened

_RESTARTS = 3
_FAINT = 4  # times what chance gains, for a column's evidence
_FALSE_CUMULANTS = 1e-3  # the share of Gaussian columns that are taken for non-Gaussian
_MODEL_ERROR = 1.1  # the factor by which the slices' variances may be too low
_SHARP, _LOST = 0.015, 0.3  # the likelihood is tried if the uncertainty from the slices lies between these
_LEAST_POWER = 0.05  # of a whitened component, for a source's amplitudes to show
_NEGATIVE_SCORE, _CLEARLY_NEGATIVE = 2, 5  # in standard deviations
_NEGATIVE_BY_CHANCE = 1 / 30  # for each coefficient: six times the mean excess of one that is truly 0


@dataclass(frozen=True)
class FlatFit:
    """The slices of a `frame`, fitted."""

    frame: Whitened
    bands: Bands
    fit: Fit
    count_fault: Doubt

    def __len__(self) -> int:
        return self.fit.num_sources

    @property
    def is_adequate(self) -> bool:
        """Whether the residual passes a χ² test, and no negative powers mimic a column that varies."""
        return self.fit.cost < _MODEL_ERROR * chi_square_limit(self.fit.freedom) and not self._has_negative_powers

    @property
    def _has_negative_powers(self) -> bool:
        """A soft-threshold test of the powers in the bands, which one clearly negative or many slightly so will fail.

        Fan 1996, "Test of significance based on wavelet thresholding and Neyman's truncation".
        """
        scores = self.fit.second_order.scores[: len(self.bands.bins)]
        excess = np.sum(np.minimum(scores + _NEGATIVE_SCORE, 0) ** 2)
        return excess > (_CLEARLY_NEGATIVE - _NEGATIVE_SCORE) ** 2 + _NEGATIVE_BY_CHANCE * scores.size

    @property
    def is_gaussian(self) -> np.ndarray:
        """Which columns show no fourth-order cumulant, by a Wald test."""
        return self.fit.fourth_order.scores[0] ** 2 < chance_cumulant(len(self.frame), _FALSE_CUMULANTS)

    @property
    def columns(self) -> np.ndarray:
        """At the antennas."""
        return self.frame.to_antennas @ self.fit.columns


@dataclass(frozen=True)
class FlatColumns:
    """Columns at the antennas, (channels, sources), with their relative errors."""

    columns: np.ndarray
    uncertainty: np.ndarray
    noise_level: float  # on a channel, if it were white


def gather(spectral: SpectralFrame, cycles: Cycles, components: int) -> tuple[Whitened, Bands, Families]:
    """All the slices of the frame's first `components`."""
    frame = spectral.frame.leading(components)
    bands = grouped_bands(spectral, len(frame))
    second_order = joined([bands.slices(), stretch_slices(frame.y, bands), cycles.slices(frame)])
    fourth_order = quadricovariance_slices(
        frame.y, inverse_root(bands.squared_spectrum, 8), bands.noise, cycles.shared, cycles.num_samples
    )
    return frame, bands, Families(second_order, fourth_order)


def search_flat(
    spectral: SpectralFrame, cycles: Cycles, num_sources: int | None, start: np.ndarray, components: int, seed: int
) -> FlatFit:
    """Search for the columns, and for their number if it is not given.

    The search begins with the columns `start` at the antennas or, if there are none, with those of the `cycles`.
    """
    frame, bands, families = gather(spectral, cycles, components)
    rng, hints, components = np.random.default_rng(seed), frame.from_antennas(cycles.columns), len(frame)
    pinned = hints[:, cycles.precisions > 0][:, : num_sources or MAX_SOURCES]
    fit = solve(families, frame.from_antennas(start) if start.size else pinned, Effort.ROUGH)
    if num_sources is None:
        fit, larger = choose_count(fit, min(len(cycles), MAX_SOURCES), hints, rng)
    else:
        fit, larger = with_count(fit, num_sources, hints, rng)
    # With more sources than components there can be several minima, which trades do not connect.
    is_faint = fit.wald_statistics.min(initial=np.inf) < _FAINT * chance_gain(fit)
    if fit.num_sources > max(components, len(cycles)) and (is_faint or fit.cost > fit.freedom):
        rival = min(restarts(fit, _RESTARTS, rng), key=lambda other: other.cost)
        if rival.cost < fit.cost - 1:
            fit, larger = with_count(rival, fit.num_sources, hints, rng)

    def judged(fit: Fit, larger: Fit) -> FlatFit:
        return FlatFit(frame, bands, fit, count_fault(fit, larger, len(cycles)))

    found = judged(fit, larger)
    # A missing column may then look like a poor model until it is fully refined.
    if num_sources is None and components <= len(found) < most_sources(components) and not found.is_adequate:
        fuller = judged(*with_count(larger, larger.num_sources, hints, rng))
        if is_needed(fit, fuller.fit) and fuller.is_adequate:
            return fuller
    return found


def follow_flat(spectral: SpectralFrame, cycles: Cycles, start: np.ndarray, components: int) -> FlatFit:
    """Refine the columns `start` at the antennas, whose number is known to be right."""
    frame, bands, families = gather(spectral, cycles, components)
    return FlatFit(frame, bands, solve(families, frame.from_antennas(start)), Doubt.NONE)


def finished(flat: FlatFit, thorough: bool = True) -> FlatColumns:
    """Reweight the slices, and refine by likelihood if `thorough` and that can help."""
    frame, fit = flat.frame, reweighted(flat.fit, 2 if thorough else 1)
    columns, (components, sources) = fit.columns, fit.columns.shape
    powers, noise = source_powers(columns, np.diag(1 / frame.values))

    def uncertainty_of(columns: np.ndarray, information: np.ndarray) -> np.ndarray:
        return column_uncertainty(column_covariances(information, sources), columns, frame.to_antennas)

    uncertainty = uncertainty_of(columns, fit.normal_equations[0])
    is_complete = flat.count_fault in (Doubt.NONE, Doubt.COUNT_TOO_HIGH)
    if thorough and is_complete and 1 < sources <= components + 1 and powers.min() > _LEAST_POWER:
        # The likelihood takes the noise as part of the sources, which biases it by about the noise's share.
        bias = max(_SHARP, noise / frame.values[min(sources, components) - 1] / 2)
        if bias < np.sqrt(np.mean(uncertainty**2)) < _LOST and flat.is_gaussian.sum() < 2:
            prior = fit.normal_equations[0]
            columns, information = refine_by_likelihood(frame.y, columns, powers, prior, flat.bands.oversampling)
            uncertainty = np.hypot(uncertainty_of(columns, information), bias)
    physical = frame.to_antennas @ columns
    strengths = powers * power(physical).sum(axis=0)
    return FlatColumns(physical, np.minimum(np.hypot(uncertainty, leakage(frame, strengths)), 1), noise)
