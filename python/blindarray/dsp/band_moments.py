"""Second moments of the bands of a spectrum."""

import numpy as np

from .compiled import kernel


@kernel("Tuple((c16[:, :, ::1], f8[:, ::1]))(c8[:, ::1], i8[:, ::1])")
def band_moments(spectrum: np.ndarray, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each band's covariance; and the mean, the variance and the effective number of its bins, weighted by power.

    `spectrum` is (channels, bins), and `bands` (bands, 2) holds the first bin of each and the one after its last.
    The sums are in double precision, since a band's weakest direction may be 100 dB under its strongest.
    """
    channels, length = spectrum.shape
    covariances, shapes = np.empty((len(bands), channels, channels), np.complex128), np.empty((3, len(bands)))
    widest = 1
    for band in range(len(bands)):
        widest = max(widest, bands[band, 1] - bands[band, 0])
    planes, energies = np.empty((2, channels, widest)), np.empty(widest)
    for band in range(len(bands)):
        first, width = bands[band, 0] % length, bands[band, 1] - bands[band, 0]
        energies[:] = 1e-100
        for i in range(channels):
            done = 0
            for values in (spectrum[i, first : first + width], spectrum[i, : max(first + width - length, 0)]):
                real, imag = planes[0, i, done:], planes[1, i, done:]
                for n in range(np.uint64(len(values))):
                    real[n], imag[n] = values[n].real, values[n].imag
                done = len(values)  # the rest of the band wraps round
            for n in range(np.uint64(width)):
                energies[n] += planes[0, i, n] ** 2 + planes[1, i, n] ** 2
        total, mean, square, peakedness = 0.0, 0.0, 0.0, 0.0
        for n in range(np.uint64(width)):
            total, mean, square = total + energies[n], mean + energies[n] * n, square + energies[n] * n * n
            peakedness += energies[n] ** 2
        shapes[0, band] = bands[band, 0] + mean / total
        shapes[1, band] = max(square / total - (mean / total) ** 2, 0.0)
        shapes[2, band] = 2 * total * total / peakedness  # Gaussian bins have twice the squared mean
        for i in range(channels):
            for j in range(i + 1):
                even, odd = 0.0, 0.0
                for n in range(np.uint64(width)):
                    even += planes[0, i, n] * planes[0, j, n] + planes[1, i, n] * planes[1, j, n]
                    odd += planes[1, i, n] * planes[0, j, n] - planes[0, i, n] * planes[1, j, n]
                covariances[band, j, i] = complex(even / width, -odd / width)
                covariances[band, i, j] = complex(even / width, odd / width)
    return covariances, shapes
