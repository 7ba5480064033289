"""The spectral covariance of a frame: one covariance matrix for each of many narrow bands.

    R_k = mean over the bins f of band k of X(f) X(f)ᴴ,    X = FFT(window · x)

The bins of a stationary signal are nearly independent and Gaussian, so R_k is a Wishart matrix whatever the modulation
(Brillinger 1975, "Time Series: Data Analysis and Theory").
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

import numpy as np

from ..dsp.band_moments import band_moments
from ..dsp.compiled import kernel
from ..dsp.fft import fft
from ..dsp.matrices import real_vectors
from ..dsp.moments import hermitian

_MAX_BANDS = 256
_FEWEST_BINS = 16  # in a band, and three for each channel
_GAP_BANDS = 6
_TAPER = 0.1  # of the frame at each end; without it, the ends leak into all bands as one false source


@dataclass(frozen=True)
class Spectra:
    """Bands in rising order of frequency. White noise has the same covariance in a band as in the samples."""

    covariances: np.ndarray  # (bands, channels, channels)
    samples: np.ndarray  # (bands,): the independent bins in each
    busy_samples: np.ndarray  # (bands,): as many bins as carry its power; a tone has one or two
    centres: np.ndarray  # (bands,): the centroid of the band's power, in cycles a sample
    spreads: np.ndarray  # (bands,): the standard deviation of frequency about that centroid
    widths: np.ndarray  # (bands,)
    gap: float  # in cycles a sample: no signal has a wider null

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, bands: np.ndarray) -> "Spectra":
        return replace(self, **{f.name: getattr(self, f.name)[bands] for f in fields(self) if f.name != "gap"})

    @cached_property
    def planes(self) -> np.ndarray:
        """The covariances as planes.py has matrices."""
        return np.ascontiguousarray(real_vectors(self.covariances).T, float).reshape(self.covariances.shape[::-1])

    def gaps(self, on: np.ndarray) -> np.ndarray:
        """For each two bands in a row that are `on`, whether a wide gap lies between them."""
        centres = self.centres[on]
        return centres[1:] - centres[:-1] > self.gap

    def mapped(self, matrix: np.ndarray) -> "Spectra":
        """The spectra of `matrix @ x`, which is square."""
        shape, adjoint = self.covariances.shape, hermitian(matrix)
        half = (self.covariances.reshape(-1, len(matrix)) @ adjoint).reshape(shape)  # one product for all bands
        return replace(self, covariances=(hermitian(half).reshape(-1, len(matrix)) @ adjoint).reshape(shape))


def band_count(channels: int, num_samples: int) -> int:
    """A power of two."""
    return min(_MAX_BANDS, 2 ** max(0, int(np.log2(num_samples / max(_FEWEST_BINS, 3 * channels)))))


def even_bands(num_bands: int, num_samples: int) -> np.ndarray:
    """(bands, 2): the first bin of each band and the one after its last, counted from 0 Hz. Every bin is in one."""
    edges = np.arange(num_bands + 1) * num_samples // num_bands - num_samples // 2
    return np.column_stack([edges[:-1], edges[1:]])


def bins_of(bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the bins of `bands` (bands, 2) in order, and the band of each."""
    widths = bands[:, 1] - bands[:, 0]
    band = np.repeat(np.arange(len(bands)), widths)
    return np.arange(len(band)) + (bands[:, 1] - np.cumsum(widths))[band], band


def filtered_by_band(filters: np.ndarray, band: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """Each bin of `spectrum` (channels, bins) through the `filters` (bands, outputs, channels) of its `band`."""
    return _filtered(np.ascontiguousarray(filters, np.complex64), band, np.ascontiguousarray(spectrum))


def tapered_spectrum(x: np.ndarray) -> np.ndarray:
    """X(f) along the last axis."""
    return fft(x * taper(x.shape[-1])[0])


def spectra_of(spectrum: np.ndarray, bands: np.ndarray) -> Spectra:
    """The `bands` (bands, 2) of a `tapered_spectrum`, (channels, bins)."""
    channels, length = spectrum.shape
    covariances, (centres, variances, busy) = band_moments(spectrum, np.ascontiguousarray(bands))
    bins, independent = bands[:, 1] - bands[:, 0], taper(length)[1]
    return Spectra(
        covariances,
        bins * independent,
        np.minimum(busy, bins) * independent,
        centres / length,
        np.sqrt(variances) / length,
        bins / length,
        _GAP_BANDS / band_count(channels, length),
    )


@lru_cache(maxsize=8)
def taper(length: int) -> tuple[np.ndarray, float]:
    """A Tukey window of unit energy, and the share of the samples that it leaves independent."""
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    window = np.sin(np.pi / 2 * np.minimum(from_end / (_TAPER * length), 1)) ** 2
    window /= np.linalg.norm(window)
    return window.astype(np.float32), 1 / (length * np.sum(window**4))


@kernel("c8[:, ::1](c8[:, :, ::1], i8[::1], c8[:, ::1])")
def _filtered(filters: np.ndarray, band: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    outputs = np.zeros((filters.shape[1], len(band)), np.complex64)
    start = 0
    for stop in range(1, len(band) + 1):
        if stop == len(band) or band[stop] != band[start]:
            for p in range(len(outputs)):
                for i in range(len(spectrum)):
                    weight, values, sums = filters[band[start], p, i], spectrum[i, start:stop], outputs[p, start:stop]
                    for f in range(np.uint64(stop - start)):
                        sums[f] += weight * values[f]
            start = stop
    return outputs
