"""A frame's occupied bands, in coordinates where its noise is white and of unit power."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import qr

from ..dsp.moments import hermitian
from .noise import Noise, estimate_noise, floor_rise, floor_size, white_noise
from .spectra import Spectra, band_count, bins_of, even_bands, filtered_by_band, spectra_of, tapered_spectrum
from .waveforms import in_time, is_sub_gaussian
from .whitening import Whitened
from .whittle import Model

_DYNAMIC_RANGE = 1e-4  # of a band's power, and of its IQ image's: no real array holds a source to one column better
_NARROW_BANDS = 8  # a stretch of no more is cut finer
_FINER, _FEWEST_BINS = 4, 4
_CLEAR_OF_NOISE = 2  # a factor


@dataclass(frozen=True)
class Allowances:
    """What is taken for noise under a signal, beyond the noise beside it."""

    dynamic_range: float = _DYNAMIC_RANGE  # of the band's power on a channel
    pass_band: bool = False  # the weakest dimension of every band, at any level


@dataclass(frozen=True)
class SpectralFrame:
    """`spectrum` and `everywhere` are of the whitened components, and `empty` holds the occupied bands."""

    frame: Whitened
    spectrum: np.ndarray  # (components, bins)
    everywhere: Spectra
    noise: Noise
    to_white: np.ndarray  # from the whitened components, (components, components)
    bands: np.ndarray  # the bins of the occupied bands, (bands, 2)
    units: np.ndarray  # (bands,): the power that each calls 1
    empty: Model  # with no sources yet
    filled_share: float  # of the occupied bands, those where every dimension is clear of the noise beside them
    floor_size: int  # how many of those dimensions have one level
    allowances: Allowances

    @cached_property
    def to_antennas(self) -> np.ndarray:
        """From the coordinates of the model, (channels, components)."""
        return self.frame.to_antennas @ np.linalg.inv(self.to_white)

    def from_antennas(self, columns: np.ndarray) -> np.ndarray:
        return self.to_white @ self.frame.whitener @ columns

    def with_white_noise(self, level: float) -> "SpectralFrame":
        """The same frame, where sources were found in what looked like noise."""
        return self._again(white_noise(level, self.everywhere), self.allowances)

    def allowing(self, **changes: Any) -> "SpectralFrame":
        """The same frame, with other `Allowances`."""
        return self._again(self.noise, replace(self.allowances, **changes))

    def _again(self, noise: Noise, allowances: Allowances) -> "SpectralFrame":
        return _prepared(self.frame, self.spectrum, self.everywhere, noise, allowances)


def spectral_frame(frame: Whitened, allowances: Allowances | None = None) -> SpectralFrame:
    """Find the noise of `frame`, and the bands that hold more."""
    spectrum = tapered_spectrum(frame.y)
    components, length = spectrum.shape
    everywhere = spectra_of(spectrum, even_bands(band_count(components, length), length))
    on_channels = everywhere.mapped(_to_channels(frame))
    rounding = 1e-11 * frame.values[0] * np.eye(components)  # of single precision
    noise = estimate_noise(replace(on_channels, covariances=on_channels.covariances + rounding))
    if noise.humps.any() and _is_keyed(spectrum, everywhere, noise, _to_channels(frame)):
        noise = noise.without_humps()
    return _prepared(frame, spectrum, everywhere, noise, allowances or Allowances())


def _is_keyed(spectrum: np.ndarray, everywhere: Spectra, noise: Noise, to_channels: np.ndarray) -> bool:
    """Whether the humps of the `noise` are signals that add up to uncorrelated channels.

    What stands above the humps is turned down, so that its kurtosis does not count.
    """
    humps = noise.humps
    to_white = np.linalg.solve(noise.root * np.sqrt(np.median(noise.levels[humps], axis=0)), to_channels)
    values, vectors = np.linalg.eigh(everywhere[humps].mapped(to_white).covariances)
    filters = vectors / np.maximum(values / _CLEAR_OF_NOISE, 1)[:, None] @ hermitian(vectors) @ to_white
    bins, band = bins_of(even_bands(len(everywhere), spectrum.shape[1])[humps])
    return is_sub_gaussian(in_time(filtered_by_band(filters, band, spectrum[:, bins]), bins), len(bins))


def _to_channels(frame: Whitened) -> np.ndarray:
    """From the whitened components to the antennas, or to as many orthonormal stand-ins as there are components."""
    if len(frame) == len(frame.vectors):
        return frame.to_antennas
    chosen = qr(hermitian(frame.vectors), pivoting=True, mode="r")[1][: len(frame)]
    left, _, right = np.linalg.svd(frame.vectors[chosen])
    return left @ right * np.sqrt(frame.values)


def _prepared(
    frame: Whitened, spectrum: np.ndarray, everywhere: Spectra, noise: Noise, allowances: Allowances
) -> SpectralFrame:
    components, length = spectrum.shape
    occupied = noise.occupied
    typical = np.exp(np.log(noise.levels[occupied if occupied.any() else ~occupied]).mean(axis=0))
    to_white = np.linalg.solve(noise.root * np.sqrt(typical), _to_channels(frame))
    white, levels = everywhere.mapped(to_white), (noise.levels / typical).max(axis=1)
    filled_share, size = 0.0, components
    if occupied.any():
        eigenvalues = np.maximum(np.linalg.eigvalsh(white.covariances[occupied]), 1e-30) / levels[occupied, None]
        filled_share = float(np.mean(eigenvalues[:, 0] > _CLEAR_OF_NOISE))
        filled = eigenvalues[:, 0] > _CLEAR_OF_NOISE
        size = floor_size(eigenvalues[filled], white.samples[occupied][filled]) if filled.any() else size
        levels[occupied] *= floor_rise(eigenvalues, white.samples[occupied], allowances.pass_band)
    strength = np.einsum("kii->k", white.covariances).real / components
    loading = allowances.dynamic_range * strength + _DYNAMIC_RANGE * strength[::-1]

    bands, parents = _occupied_bands(occupied, length)
    spectra = spectra_of(spectrum, bands).mapped(to_white)
    loading, units = loading[parents], (levels + loading)[parents]
    loaded = (spectra.covariances + loading[:, None, None] * np.eye(components)) / units[:, None, None]
    empty = Model(replace(spectra, covariances=loaded), (), float(np.log(length)))
    return SpectralFrame(
        frame, spectrum, everywhere, noise, to_white, bands, units, empty, filled_share, size, allowances
    )


def _occupied_bands(occupied: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The bins (bands, 2) of the `occupied` even bands, and which of those each lies in.

    Narrow stretches are cut finer, and one that straddles the edge of the spectrum is kept whole.
    """
    even, chosen = even_bands(len(occupied), length), np.flatnonzero(occupied)
    runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
    if len(runs) > 1 and occupied[0] and occupied[-1]:
        even[runs[0]] += length
        runs = [*runs[1:-1], np.concatenate([runs[-1], runs[0]])]
    bands, parents = [], []
    for run in runs:
        parts = max(min(_FINER, length // len(occupied) // _FEWEST_BINS), 1) if len(run) <= _NARROW_BANDS else 1
        edges = even[run, :1] + np.diff(even[run]) * np.arange(parts + 1) // parts
        bands.append(np.column_stack([edges[:, :-1].ravel(), edges[:, 1:].ravel()]))
        parents.append(np.repeat(run, parts))
    return np.concatenate(bands), np.concatenate(parents)
