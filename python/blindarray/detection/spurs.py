"""Lines in one channel alone. A tone on the air can be weak at any antenna, as a Gaussian column is."""

import numpy as np
from scipy.special import chdtri

from ..dsp.compiled import kernel
from ..dsp.matrices import inner_product
from ..dsp.moments import hermitian, power
from .order_statistics import find_peaks, quantile
from .views import FALSE_ALARM, MISTAKEN_CAUSE, Views

_LINE_BINS = 2  # on each side of a line's peak
_IMAGE_REJECTION = 10  # the least that a receiver has
_SURROUNDINGS = 16  # bins on each side


def spurs(views: Views) -> np.ndarray:
    """The frequency, in cycles a sample, of a line that only this channel has; NaN where there is none."""
    bands = views.bands
    count, channels, length = bands.bins.shape
    # What the other channels do not explain of each bin. Its share of the band's is Beta(1, bins - channels).
    residues = _filters(bands.inverses, length) @ bands.bins
    peaks, (heights, means) = np.empty((count, channels), np.int64), np.empty((2, count, channels))
    find_peaks(residues.reshape(-1, length), peaks.ravel(), heights.ravel(), means.ravel())
    least = 1 - (FALSE_ALARM / residues.size) ** (1 / (length - channels))
    found = np.full(channels, np.nan)
    for channel in (heights.max(axis=0) > least).nonzero()[0].tolist():
        for band in (-heights[:, channel]).argsort()[:2].tolist():
            if heights[band, channel] < least:
                break
            peak = peaks.item(band, channel)
            first = max(peak - _SURROUNDINGS, 0)
            around = slice(first, peak + _SURROUNDINGS + 1)
            noise = quantile(np.abs(residues[band, channel, around]), 0.75) ** 2 / np.log(4)
            if heights[band, channel] < noise * np.log(residues.size / FALSE_ALARM):
                continue
            frequency = (band * length + peak + 0.5) / (count * length) - 0.5
            own, opposite = power(bands.bins[[band, -1 - band], channel, [peak, -1 - peak]])
            if abs(frequency) * count * length < 1 or opposite > _IMAGE_REJECTION * own:
                continue  # what is left of the DC, or the IQ image of a carrier
            shape = residues[band, channel, around].astype(complex)
            shape[np.abs(np.arange(len(shape)) + first - peak) > _LINE_BINS] = 0
            if _is_alone(bands.bins[band, :, around], shape, bands.covariances[band], length, channel):
                found[channel] = frequency
                break
    return found


@kernel("c8[:, :, ::1](c16[:, :, ::1], i8)")
def _filters(inverses: np.ndarray, length: int) -> np.ndarray:
    """For each band of `length` bins and each channel, the filter whose output is its residue, with unit energy."""
    filters = np.empty(inverses.shape, np.complex64)
    for band in range(len(inverses)):
        for i in range(inverses.shape[1]):
            scale = 1 / np.sqrt(length * inverses[band, i, i].real)
            for j in range(inverses.shape[1]):
                filters[band, i, j] = inverses[band, i, j] * scale
    return filters


def _is_alone(bins: np.ndarray, shape: np.ndarray, covariance: np.ndarray, length: int, channel: int) -> bool:
    """Whether the other channels lack the line of `shape` in `bins` (channels, bins), as a tone's column seldom would.

    `covariance` is that of the whole band, of `length` bins.
    """
    others, freedom = np.arange(len(bins)) != channel, len(bins) - 1
    column = bins @ shape.conj() / np.linalg.norm(shape)
    if (power(column) > 2 * np.log2(1 / FALSE_ALARM) * quantile(power(bins), 0.5))[others].any():
        return False
    rest = bins - np.outer(column, shape) / np.linalg.norm(shape)
    # The band's covariance is the surer, but a narrow signal around the line shows only in the nearby bins'.
    background = (covariance - np.outer(column, column.conj()) / length + rest @ hermitian(rest) / len(shape)) / 2
    weighted = np.linalg.solve(background[np.ix_(others, others)], column[others])
    seen = inner_product(column[others], weighted).real
    if not 0 <= 2 * seen < chdtri(2 * freedom, FALSE_ALARM):
        return False
    # The chance of a column in so small an ellipsoid is at most its volume times the peak density.
    strength = power(column[channel] - background[channel, others] @ weighted)
    volume = (
        freedom * np.log(max(seen, len(bins)) / strength) + np.linalg.slogdet(background[np.ix_(others, others)])[1]
    )
    return bool(volume < np.log(MISTAKEN_CAUSE / len(bins)))
