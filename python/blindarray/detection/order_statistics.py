"""The peaks and quantiles of many rows."""

import numpy as np

from ..dsp.compiled import kernel


def quantile(rows: np.ndarray, share: float) -> np.ndarray:
    """`numpy.quantile` along the last axis. That has twenty times the overhead."""
    ordered = np.sort(rows)
    below, rest = divmod(share * (rows.shape[-1] - 1), 1)
    return (1 - rest) * ordered[..., int(below)] + rest * ordered[..., int(below) + (rest > 0)]


@kernel("void(c8[:, ::1], i8[::1], f8[::1], f8[::1])")
def find_peaks(rows: np.ndarray, places: np.ndarray, heights: np.ndarray, means: np.ndarray) -> None:
    """Fill in, for each of the finite `rows`, where its power is first at its highest, that power, and its mean."""
    length = np.uint64(rows.shape[1])
    powers = np.empty(rows.shape[1], np.float32)
    ranks = powers.view(np.int32)  # they are ordered as the powers are, and only a maximum of integers vectorises
    for k in range(len(rows)):
        row, total, top, place = rows[k], np.float32(0), np.int32(-(2**31)), np.int32(length)
        for n in range(length):
            powers[n] = row[n].real * row[n].real + row[n].imag * row[n].imag
            total += powers[n]
        for n in range(length):
            top = max(top, ranks[n])
        for n in range(length):
            place = min(place, np.int32(n) if ranks[n] == top else np.int32(length))
        places[k], heights[k], means[k] = place, powers[place], total / length
