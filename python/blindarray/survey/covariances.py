"""The sums that the survey takes over every sample: means, powers and covariances.

Spectra are (spectra, channels, bins). A level is power over the noise floor, averaged over the channels.
"""

# mypy: disable-error-code="no-untyped-def"

import numpy as np

from ..dsp.compiled import kernel


@kernel("c16[::1](c8[:, ::1], i8)")
def channel_means(x, count):
    """Of the first `count` samples of each channel."""
    means = np.zeros(len(x), np.complex128)
    for q in range(len(x)):
        for first in range(0, count, 4096):
            part, real, imag = x[q, first : min(first + 4096, count)], np.float32(0), np.float32(0)
            for n in range(len(part)):
                real += part[n].real
                imag += part[n].imag
            means[q] += complex(real, imag)
    return means / count


@kernel("void(c8[:, :, ::1], f4[:, ::1], f4, f4[:, ::1], f4[::1], f4[::1])")
def measure_levels(spectra, weights, threshold, levels, total, above):
    """Fill `levels`, (spectra, bins). Add them to `total`, and count in `above` those over `threshold`."""
    for t in range(len(spectra)):
        level = levels[t]
        level[:] = 0
        for q in range(len(weights)):
            x, weight = spectra[t, q], weights[q]
            for k in range(len(level)):
                level[k] += (x[k].real * x[k].real + x[k].imag * x[k].imag) * weight[k]
        for k in range(len(level)):
            total[k] += level[k]
            above[k] += np.float32(1) if level[k] > threshold else np.float32(0)


@kernel("c16[:, :, ::1](c8[:, :, ::1], i8, f4[::1], i8)")
def over_time(spectra, first, weights, width):
    """The mean covariance, (cells, channels, channels), of each `width` bins from bin `first` on, with `weights`."""
    count, channels, bins = len(spectra), spectra.shape[1], len(weights)
    cells = -(-bins // width)
    out = np.zeros((cells, channels, channels), np.complex128)
    planes = np.empty((channels, 2, 256), np.float32)
    sums = np.empty((channels, channels, 256), np.float32)  # real parts above the diagonal, imaginary ones below
    for low in range(0, bins, 256):
        span = min(256, bins - low)
        sums[:] = 0
        for t in range(count):
            for i in range(channels):
                x = spectra[t, i, first + low : first + low + span]
                for k in range(span):
                    planes[i, 0, k], planes[i, 1, k] = x[k].real, x[k].imag
                    sums[i, i, k] += x[k].real * x[k].real + x[k].imag * x[k].imag
                for j in range(i):
                    for k in range(span):
                        sums[j, i, k] += planes[i, 0, k] * planes[j, 0, k] + planes[i, 1, k] * planes[j, 1, k]
                        sums[i, j, k] += planes[i, 1, k] * planes[j, 0, k] - planes[i, 0, k] * planes[j, 1, k]
        for k in range(span):
            cell, weight = out[(low + k) // width], weights[low + k] / count
            for i in range(channels):
                cell[i, i] += sums[i, i, k] * weight
                for j in range(i):
                    value = complex(sums[j, i, k], sums[i, j, k]) * weight
                    cell[i, j] += value
                    cell[j, i] += np.conj(value)
    return out


@kernel("c16[:, :, ::1](c8[:, ::1], i8)")
def over_slices(y, length):
    """The covariance, (slices, channels, channels), of each `length` samples of `y`, (channels, samples)."""
    channels = len(y)
    out = np.empty((-(-y.shape[1] // length), channels, channels), np.complex128)
    for t in range(len(out)):
        for i in range(channels):
            for j in range(i + 1):
                a, b = y[i, t * length : (t + 1) * length], y[j, t * length : (t + 1) * length]
                total = np.complex64(0)
                for n in range(len(a)):
                    total += a[n] * np.conj(b[n])
                out[t, j, i] = np.conj(total) / len(a)
                out[t, i, j] = total / len(a)
    return out
