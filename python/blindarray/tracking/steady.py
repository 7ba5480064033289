"""Frames of a scene that has not changed are checked one by one, but fitted together: a fit is what takes the time."""

import numpy as np

from ..detection.analysis import FrameAnalysis
from ..dsp.compiled import kernel
from ..dsp.moments import NULL_EIGENVALUE, hermitian, power
from ..identification.levels import FALSE_ALARMS, chi_square_limit
from ..identification.result import Identification
from ..identification.sources import Sources
from ..identification.spectra import band_count, even_bands, spectra_of, tapered_spectrum

_POWER_CHANGE = 0.5  # of a source's own power, beyond chance
_MODEL_ERROR = 1.5  # the factor by which the entries' variances may be too low
_MOST_BANDS = 32


class Resemblance:
    """Tests whether a frame's covariance is that of a `reference` frame, but for the powers of its sources.

        W R Wᴴ - I = Σ_p g_p B_p + sampling noise

    W whitens the reference, and B_p is source p's part of it. Entry (i, j) has the variance mean_f(S_ii S_jj) / N for
    the whitened spectra S, in both frames.
    """

    def __init__(self, reference: FrameAnalysis, sources: Sources, result: Identification) -> None:
        self._whitener = reference.whitener
        self._symptoms, rank = reference.symptoms, reference.rank
        parts = np.zeros((result.num_sources, rank, rank), complex)
        levels = np.zeros((len(sources.spectral.everywhere), rank))
        for part, response, strength in zip(
            parts, result.responses, result.powers * len(reference.samples), strict=True
        ):
            turns = np.exp(-2j * np.pi * np.outer(result.delays, response.frequencies))
            columns = self._whitener @ (response.columns * turns) * np.sqrt(strength * response.shares)
            part += columns @ hermitian(columns)
            np.add.at(
                levels, ((response.frequencies + 0.5) % 1 * len(levels)).astype(int) % len(levels), power(columns).T
            )
        noise = sources.spectral.noise.levels.mean(axis=1)
        levels = (
            levels / np.maximum(levels.sum(axis=0), 1) + np.outer(noise / noise.sum(), (1 - levels.sum(axis=0)).clip(0))
        ) * len(levels)
        variances = 2 * _MODEL_ERROR * levels.T @ levels / (len(levels) * reference.num_samples)
        self._weights = np.maximum(variances, 1 / reference.num_samples) ** -0.5
        self._design = (parts * self._weights).reshape(len(parts), rank * rank)
        self._solver = np.linalg.inv((self._design.conj() @ self._design.T).real + np.eye(len(parts)))
        self._most_change = np.minimum(_POWER_CHANGE + 2 * np.sqrt(self._solver.diagonal()), 0.9)
        self._limit = chi_square_limit(rank**2 - len(parts), 1e-3)

    def gains(self, frame: FrameAnalysis) -> np.ndarray | None:
        """Each source's power in `frame` over that in the reference; None if the frame differs in more."""
        if frame.symptoms != self._symptoms:
            return None
        gains = np.empty(len(self._design))
        covariance = np.ascontiguousarray(frame.covariance)
        misfit = _fit_powers(
            covariance, self._whitener, self._weights, self._design, self._solver, self._most_change, gains
        )
        return gains if misfit < self._limit else None


class BandResemblance:
    """Tests whether a frame has the covariances of a `reference` frame in every band, by their likelihood ratio.

    Sources that fill every dimension hide a weak newcomer from the whole frame's covariance, but seldom in each band.
    """

    def __init__(self, reference: FrameAnalysis) -> None:
        rank, length = reference.rank, reference.num_samples
        self._whitener = reference.whitener.astype(np.complex64)
        self._bands = even_bands(min(band_count(rank, length), _MOST_BANDS), length)
        self._covariances, self._samples = self._measure(reference)
        self._log_dets = np.linalg.slogdet(self._covariances)[1]
        self._limits = (
            chi_square_limit(rank**2, FALSE_ALARMS / len(self._bands)),
            chi_square_limit(rank**2 * len(self._bands)),
        )

    def holds_for(self, frame: FrameAnalysis) -> bool:
        covariances = self._measure(frame)[0]
        own, joint = np.linalg.slogdet([covariances, (covariances + self._covariances) / 2])[1]
        ratios = 2 * self._samples * (2 * joint - own - self._log_dets)
        return bool(ratios.max() < self._limits[0] and ratios.sum() < self._limits[1])

    def _measure(self, frame: FrameAnalysis) -> tuple[np.ndarray, np.ndarray]:
        spectra = spectra_of(tapered_spectrum(self._whitener @ frame.samples), self._bands)
        return spectra.covariances + NULL_EIGENVALUE * np.eye(len(self._whitener)), spectra.samples


class SteadyStretch:
    """Up to `length` frames that resemble the one that gave `result`, of which the last `pooled` are kept."""

    def __init__(self, resemblance: Resemblance, result: Identification, length: int, pooled: int) -> None:
        self.result, self._resemblance, self._length, self._unkept = result, resemblance, length, length - pooled
        self.frames: list[np.ndarray] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def is_full(self) -> bool:
        return self._count >= self._length

    def admit(self, frame: FrameAnalysis) -> Identification | None:
        """Take `frame` in, and return its result. None if it differs."""
        gains = self._resemblance.gains(frame)
        if gains is None:
            return None
        self._count += 1
        if self._count > self._unkept:
            self.frames.append(frame.samples.copy())
        return self.result.with_powers(self.result.powers * gains)


@kernel("f8(c16[:, ::1], c16[:, ::1], f8[:, ::1], c16[:, ::1], f8[:, ::1], f8[::1], f8[::1])")
def _fit_powers(
    covariance: np.ndarray,
    whitener: np.ndarray,
    weights: np.ndarray,
    design: np.ndarray,
    solver: np.ndarray,
    most_change: np.ndarray,
    gains: np.ndarray,
) -> float:
    """Fill `gains` with 1 + g, and return the χ² that is left; infinite if a power has changed by too much."""
    rank, channels = whitener.shape
    row, projections, misfit = np.empty(channels, np.complex128), np.zeros(len(gains)), 0.0
    for i in range(rank):
        for n in range(channels):
            row[n] = 0
            for m in range(channels):
                row[n] += whitener[i, m] * covariance[m, n]
        for j in range(rank):
            entry = -1.0 + 0j if i == j else 0j
            for n in range(channels):
                entry += row[n] * whitener[j, n].conjugate()
            entry *= weights[i, j]
            misfit += entry.real**2 + entry.imag**2
            for p in range(len(gains)):
                projections[p] += (design[p, i * rank + j].conjugate() * entry).real
    for p in range(len(gains)):
        change = 0.0
        for q in range(len(gains)):
            change += solver[p, q] * projections[q]
        if abs(change) > most_change[p]:
            return np.inf
        gains[p], misfit = 1 + change, misfit - change * projections[p]
    return misfit
