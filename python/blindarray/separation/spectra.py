"""The covariance at each frequency, and the model R(f) = A(f) P(f) A(f)ᴴ + σ²(f) I that is fitted to it.

Bins come first in every array, in FFT order.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..dsp.fft import fft
from ..dsp.moments import hermitian, power

WINDOW_SPREAD = 0.79  # the RMS width of the window's spectrum, in bins

_BLACKMAN_HARRIS = (0.35875, -0.48829, 0.14128, -0.01168)  # scipy.signal would take a second to import
_WINDOW_BANDWIDTH = 2  # bins; each averages so many times the snapshots
_HOPS_PER_WINDOW = 3
_SEGMENTS_AT_ONCE = 64


@dataclass(frozen=True)
class Spectra:
    covariances: np.ndarray  # (bins, channels, channels); their mean is the covariance
    num_snapshots: float  # samples over bins

    def seen_by(self, filters: np.ndarray) -> np.ndarray:
        """wᴴ R w, (bins, sources), for `filters` (bins, channels, sources)."""
        return (filters.conj() * (self.covariances @ filters)).real.sum(axis=1)

    def resembles(self, other: "Spectra", margin: float) -> bool:
        """Whether the two differ by less than `margin` times chance in any direction, however weak."""
        mean, channels = (self.covariances + other.covariances) / 2, self.covariances.shape[1]
        change = np.linalg.solve(
            mean + 1e-9 * self.total.max() * np.eye(channels), self.covariances - other.covariances
        )
        chance = channels**2 * (1 / self.num_snapshots + 1 / other.num_snapshots) / _WINDOW_BANDWIDTH
        return bool(np.einsum("kij,kji->", change, change).real / len(mean) < margin * chance)

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """(bins, channels), rising."""
        return np.linalg.eigvalsh(self.covariances)

    @cached_property
    def total(self) -> np.ndarray:
        """The power of all channels, (bins,)."""
        return np.einsum("kii->k", self.covariances).real


def cross_spectra(x: np.ndarray, bins: int) -> Spectra:
    """Welch's estimate for `x` (channels, samples). The window's sidelobes lie 92 dB down, under any jammer's null."""
    segments = sliding_window_view(x, bins, axis=1)[:, :: bins // _HOPS_PER_WINDOW]
    sums = np.zeros((bins, len(x), len(x)), complex)
    for first in range(0, segments.shape[1], _SEGMENTS_AT_ONCE):
        # Double precision, since the noise may lie 60 dB under a jammer.
        snapshots = fft(segments[:, first : first + _SEGMENTS_AT_ONCE] * _window(bins))
        snapshots = snapshots.transpose(2, 0, 1).astype(complex, order="C")
        sums += snapshots @ hermitian(snapshots)
    return Spectra(sums / segments.shape[1], x.shape[1] / bins)


@cache
def _window(length: int) -> np.ndarray:
    window = np.cos(2 * np.pi * np.outer(np.arange(length), range(4)) / length) @ _BLACKMAN_HARRIS
    return (window / np.linalg.norm(window)).astype(np.float32)


@dataclass(frozen=True)
class Model:
    columns: np.ndarray  # (bins, channels, sources), of unit norm
    powers: np.ndarray  # (bins, sources)
    noise: np.ndarray  # (bins,)

    @cached_property
    def covariances(self) -> np.ndarray:
        noise = self.noise[:, None, None] * np.eye(self.columns.shape[1])
        return self.columns * self.powers[:, None] @ hermitian(self.columns) + noise

    @cached_property
    def filters(self) -> np.ndarray:
        """w = C⁻¹a / aᴴC⁻¹a for the model's covariance C, (bins, channels, sources).

        Capon, 1969, "High-resolution frequency-wavenumber spectrum analysis".
        """
        # C⁻¹A = A (P AᴴA + σ²I)⁻¹, whose size is the number of sources.
        noise = self.noise[:, None, None] * np.eye(self.columns.shape[2])
        solved = self.columns @ np.linalg.inv(self.powers[..., None] * (hermitian(self.columns) @ self.columns) + noise)
        return solved / (self.columns.conj() * solved).real.sum(axis=1, keepdims=True)

    @cached_property
    def errors(self) -> np.ndarray:
        return self.errors_of(self.filters)

    def errors_of(self, filters: np.ndarray) -> np.ndarray:
        """The noise and interference, (bins, filters), that pass `filters` for the first so many sources."""
        leaks = power(hermitian(filters) @ self.columns) * (1 - np.eye(filters.shape[2], self.powers.shape[1]))
        return (leaks * self.powers[:, None]).sum(axis=2) + self.noise[:, None] * power(filters).sum(axis=1)

    def with_powers_from(self, spectra: Spectra) -> "Model":
        """One fixed-point step toward the likeliest powers: P ← P wᴴRw / wᴴCw. It is exact for a strong source."""
        powers = self.powers * spectra.seen_by(self.filters) / (self.powers + self.errors)
        return replace(self, powers=np.maximum(powers, 1e-6 * self.noise[:, None]))
