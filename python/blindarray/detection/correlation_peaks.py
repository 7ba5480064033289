"""Whole phase slopes from the peaks of the channels' cross-correlations.

Knapp and Carter, 1976, "The generalized correlation method for estimation of time delay".
"""

import numpy as np

from ..dsp.compiled import inlined, kernel
from ..dsp.fft import aligned, transform_into
from .order_statistics import find_peaks
from .views import FALSE_ALARM, Blocks

_REFERENCES = 3  # channels with which every other is correlated
_APART = 4  # a peak this many widths from zero is a peak of its own
_AROUND_ZERO = np.arange(-16, 17)  # the lags that give the level of the sidelobes there
_BATCH = 2**14  # values that are transformed at once, so that they stay in the cache


def correlation_peaks(blocks: Blocks) -> np.ndarray:
    """Whole slopes from the peaks; and the same from those that lie well apart from zero: (2, channels)."""
    channels, length = blocks.values.shape
    pairs, weights, share = _plan(blocks.covariances)
    lags, (heights, means) = np.empty(len(pairs), np.int64), np.empty((2, len(pairs)))
    around_zero = np.empty((len(pairs), len(_AROUND_ZERO)), np.complex64)
    rows = min(max(_BATCH // length, 1), len(pairs))
    products, correlations = aligned((2, rows, length))
    for first in range(0, len(pairs), rows):
        part = slice(first, first + rows)
        if (left := len(pairs) - first) < rows:
            products, correlations = products[:left], correlations[:left]
        _weighted_products(blocks.values, pairs[part], weights, products)
        transform_into(products, correlations)
        find_peaks(correlations, lags[part], heights[part], means[part])
        correlations.take(_AROUND_ZERO, 1, around_zero[part], "wrap")
    slopes = np.zeros((2, channels), np.int64)
    _join(pairs, lags, heights, means * blocks.redundancy, around_zero, length, share, slopes)
    return slopes


@kernel("Tuple((i8[:, ::1], f4[::1], f8))(c16[:, :, ::1])")
def _plan(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The pairs (reference, other), each block's weight, and the share of the blocks that the widest signal fills."""
    count, channels, _ = covariances.shape
    levels, powers, floor = np.zeros(count), np.zeros(channels), np.inf
    for k in range(count):
        for q in range(channels):
            levels[k] += covariances[k, q, q].real
            powers[q] += covariances[k, q, q].real
        floor = min(floor, levels[k])
    weights, highest = np.empty(count, np.float32), 0.0
    for k in range(count):
        weights[k] = 1 / (levels[k] + 10 * floor)  # evens out the signals, and leaves the floor 10 dB under them
        highest = max(highest, levels[k] * weights[k])
    stretch = widest = 0
    for k in range(count):
        stretch = stretch + 1 if levels[k] * weights[k] >= highest / 2 else 0
        widest = max(widest, stretch)

    pairs, used = np.empty((_REFERENCES * channels, 2), np.int64), 0
    for _ in range(min(_REFERENCES, channels)):
        strongest = 0
        for q in range(channels):
            strongest = q if powers[q] > powers[strongest] else strongest
        powers[strongest] = -1
        for q in range(channels):
            if powers[q] >= 0:
                pairs[used, 0], pairs[used, 1] = strongest, q
                used += 1
    return pairs[:used], weights, widest / count


@kernel("void(c8[:, ::1], i8[:, ::1], f4[::1], c8[:, ::1])")
def _weighted_products(values: np.ndarray, pairs: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """For each pair, the other's values times the conjugates of the reference's and the weight of their block."""
    length = values.shape[1] // len(weights)
    for p in range(len(pairs)):
        for k in range(len(weights)):
            a, b = values[pairs[p, 0], k * length :], values[pairs[p, 1], k * length :]
            product, weight = out[p, k * length :], weights[k]
            for n in range(np.uint64(length)):
                re, im = weight * a[n].real, weight * a[n].imag
                product[n] = complex(b[n].real * re + b[n].imag * im, b[n].imag * re - b[n].real * im)


@inlined
def _median_power(values):  # type: ignore[no-untyped-def]
    """Of an odd number of `values`: the least power that more than half do not exceed."""
    median = np.inf
    for candidate in values:
        level, count = candidate.real**2 + candidate.imag**2, 0
        for value in values:
            count += value.real**2 + value.imag**2 <= level
        if 2 * count > len(values):
            median = min(median, level)
    return median


@kernel("void(i8[:, ::1], i8[::1], f8[::1], f8[::1], c8[:, ::1], i8, f8, i8[:, ::1])")
def _join(
    pairs: np.ndarray,
    lags: np.ndarray,
    heights: np.ndarray,
    noise: np.ndarray,
    around_zero: np.ndarray,
    length: int,
    share: float,
    slopes: np.ndarray,
) -> None:
    """Fill `slopes`, which start as zeros, along the tree of the clearest peaks. Those near zero are taken first.

    `heights` and `noise` are powers, and a peak is 1 / `share` lags wide.
    """
    count, channels = len(pairs), slopes.shape[1]
    far, clarity, groups = np.zeros(count, np.int64), np.zeros(count), np.empty(channels, np.int64)
    for p in range(count):
        if heights[p] > noise[p] * np.log(count * length / FALSE_ALARM):
            clarity[p], lags[p] = heights[p] / (noise[p] + 1e-30), (lags[p] + length // 2) % length - length // 2
            if lags[p]:
                # A second peak at zero, over the first one's sidelobes, shows that the first is an echo's.
                widths, at_zero = abs(lags[p]) * share, abs(around_zero[p, len(_AROUND_ZERO) // 2])
                margin = np.sqrt(min(noise[p], _median_power(around_zero[p]) / np.log(2)) * np.log(count / FALSE_ALARM))
                if at_zero > margin + np.sqrt(heights[p]) / max(np.pi / 2 * widths, 1):
                    lags[p] = 0
                far[p] = lags[p] if widths >= _APART else 0

    for q in range(channels):
        groups[q] = q
    while True:
        best = -1
        for p in range(count):
            joins = clarity[p] > 0 and groups[pairs[p, 0]] != groups[pairs[p, 1]]
            if joins and (best < 0 or (far[p] == 0, clarity[p]) > (far[best] == 0, clarity[best])):
                best = p
        if best < 0:
            return
        i, j = pairs[best, 0], pairs[best, 1]
        moved, shift, far_shift = (
            groups[j],
            slopes[0, i] + lags[best] - slopes[0, j],
            slopes[1, i] + far[best] - slopes[1, j],
        )
        for q in range(channels):
            if groups[q] == moved:
                groups[q], slopes[0, q], slopes[1, q] = groups[i], slopes[0, q] + shift, slopes[1, q] + far_shift
