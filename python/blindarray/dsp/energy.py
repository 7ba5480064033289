"""Sums of |value|² over complex64 arrays, in one pass and with no array in between."""

import numpy as np

from .compiled import kernel


def summed_power(values: np.ndarray) -> np.ndarray:
    """Over the rows of `values`, (..., rows, length)."""
    batch = np.ascontiguousarray(values, np.complex64).reshape(-1, *values.shape[-2:])
    return _summed_power(batch).reshape(*values.shape[:-2], values.shape[-1])


@kernel("f4[:, ::1](c8[:, :, ::1])")
def _summed_power(values: np.ndarray) -> np.ndarray:
    count, rows, length = values.shape
    sums = np.zeros((count, length), np.float32)
    for k in range(count):
        for row in range(rows):
            for n in range(length):
                value = values[k, row, n]
                sums[k, n] += value.real * value.real + value.imag * value.imag
    return sums


@kernel("f8[::1](c8[:, ::1])")
def energies(rows: np.ndarray) -> np.ndarray:
    """Σ |value|² of each of `rows`."""
    totals = np.empty(len(rows))
    for row in range(len(rows)):
        values, total = rows[row], 0.0
        for n in range(len(values)):
            total += values[n].real * values[n].real + values[n].imag * values[n].imag
        totals[row] = total
    return totals
