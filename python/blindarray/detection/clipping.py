"""Samples piled up at a converter's limits."""

import numpy as np
from scipy.special import pdtrc

from ..dsp.compiled import inlined, kernel

_FALSE_ALARM = 1e-3  # in a frame, if the values dwell at their peak; far less otherwise
_NEIGHBOURS = 64  # values, at least, under the limit that show how often values repeat by chance
_FEWEST = 3  # repeats that can show clipping
_DWELL = 3  # a sinusoid's top step holds up to this many times as much as the steps under it


def clipping_channels(samples: np.ndarray) -> np.ndarray:
    """Which channels of complex64 `samples` (channels, samples) repeat their extreme values more than chance allows.

    I and Q have an upper and a lower limit each. They are tested singly, and together for when all four are alike.
    """
    parts = np.require(samples, np.complex64, ["C", "W"]).view(np.float32)
    level, clipping = _FALSE_ALARM / (5 * len(parts)), np.zeros(len(parts), bool)
    for channel, (*counts, together) in enumerate(_repeats(parts.view(np.int32)).tolist()):
        if max(*counts, together) < _FEWEST:
            continue
        row = parts[channel]
        clipping[channel] = _chance(np.abs(row), together) < level or any(
            _chance(sign * row[part::2], count) < level
            for (part, sign), count in zip(((0, 1), (0, -1), (1, 1), (1, -1)), counts, strict=True)
        )
    return clipping


def _chance(values: np.ndarray, count: int) -> float:
    """That the largest of `values` comes `count` times, if its repeats are Poisson at the rate of those under it."""
    used = min(count + max(count, _NEIGHBOURS), len(values))
    if count < _FEWEST or used - count < _NEIGHBOURS:
        return 1.0
    levels, counts = np.unique(values[values >= np.partition(values, -used)[-used]], return_counts=True)
    gaps, counts = np.diff(levels), counts[:-1]
    # Where nothing repeats, the smallest gap still bounds the converter's step.
    repeats = max(counts @ counts / counts.sum(), counts[-3:].mean()) - 1 + gaps.min() / gaps[-3:].mean()
    return float(pdtrc(count - 2, _DWELL * repeats))


@inlined
def _rank(bits):  # type: ignore[no-untyped-def]
    """An integer that is ordered as the float with these `bits` is. Only a maximum of integers vectorises."""
    return np.int32(bits if bits >= 0 else np.int32(-(bits & 0x7FFFFFFF)))


@kernel("i8[:, ::1](i4[:, ::1])")
def _repeats(parts: np.ndarray) -> np.ndarray:
    """How often the highest I, the lowest I, the highest Q, the lowest Q and the largest size come: (channels, 5).

    `parts` holds the bits of interleaved floats.
    """
    counts, length = np.zeros((len(parts), 5), np.int64), parts.shape[1] // 2
    for q in range(len(parts)):
        row = parts[q]
        high_i = low_i = _rank(row[0])
        high_q = low_q = _rank(row[1])
        for n in range(length):
            re, im = _rank(row[2 * n]), _rank(row[2 * n + 1])
            high_i, low_i, high_q, low_q = max(high_i, re), min(low_i, re), max(high_q, im), min(low_q, im)
        a = b = c = d = 0
        for n in range(length):
            re, im = _rank(row[2 * n]), _rank(row[2 * n + 1])
            a, b, c, d = a + (re == high_i), b + (re == low_i), c + (im == high_q), d + (im == low_q)
        largest = max(high_i, -low_i, high_q, -low_q)
        for k, (limit, count) in enumerate(((high_i, a), (low_i, b), (high_q, c), (low_q, d))):
            counts[q, k] = count
            counts[q, 4] += count * (abs(limit) == largest)
    return counts
