"""Short-time spectra, and the narrow channels that are cut from them.

Hann windows that overlap by half add up to one. So the inverse transforms of a few bins, overlapped and added, are
that channel mixed down, filtered and decimated (Crochiere 1980, "A weighted overlap-add method of short-time Fourier
analysis/synthesis"). Spectra are (spectra, channels, bins), with 0 Hz in the middle bin, and white noise keeps its
power in each bin.
"""

# mypy: disable-error-code="no-untyped-def"

from functools import lru_cache

import numpy as np

from .compiled import inlined, kernel
from .fft import aligned, transform_into

_MEAN_SQUARE = 3 / 8  # of a Hann window


@lru_cache(16)
def _window(size: int) -> np.ndarray:
    """Of unit energy. Its alternating sign moves 0 Hz to the middle bin."""
    n = np.arange(size)
    return (np.sin(np.pi * n / size) ** 2 * (-1.0) ** n / np.sqrt(_MEAN_SQUARE * size)).astype(np.float32)


@lru_cache(16)
def _twiddles(size: int) -> np.ndarray:
    return np.exp(-2j * np.pi / size * np.arange(size // 2)).astype(np.complex64)


@inlined
def _weighed(value, dc, image, weight):
    value -= dc
    value -= image * np.conj(value)
    return complex(value.real * weight, value.imag * weight)


@kernel("void(c8[::1], c8[::1], f4[::1], f4[::1], c8[::1], c8, c8, c8[::1], c8[::1])")
def _fold(early, late, rising, falling, twiddles, dc, image, even, odd):
    """One step of decimation in frequency: `even` and `odd` transform to those bins of the windowed segment."""
    for n in range(np.uint64(len(even))):
        a, b = _weighed(early[n], dc, image, rising[n]), _weighed(late[n], dc, image, falling[n])
        even[n] = a + b
        odd[n] = (a - b) * twiddles[n]


@kernel("void(c8[:, ::1], i8, i8, f4[::1], c8[::1], c8[::1], c8[::1], c8[:, :, :, ::1])")
def _fold_segments(x, count, start, window, twiddles, dc, image, out):
    size, hop = len(window), len(twiddles)
    padded = np.empty(size, np.complex64)
    for q in range(len(x)):
        for t in range(len(out)):
            first = start + t * hop
            low, high = min(max(-first, 0), size), min(max(count - first, 0), size)
            segment = x[q, first + low : first + high]
            if high - low < size:
                for n in range(size):
                    padded[n] = segment[n - low] if low <= n < high else dc[q]
                segment = padded
            _fold(segment, segment[hop:], window, window[hop:], twiddles, dc[q], image[q], out[t, q, 0], out[t, q, 1])


@kernel("void(i8[:, :, ::1], i8[:, ::1])")
def _interleave(halves, out):
    for row in range(len(out)):
        even, odd, target = halves[row, 0], halves[row, 1], out[row]
        for k in range(len(even)):
            target[2 * k], target[2 * k + 1] = even[k], odd[k]


def transform(
    x: np.ndarray, count: int, centre: int, dc: np.ndarray, image: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with spectra of `x`, (channels, samples), the first of them centred on sample `centre`.

    Samples outside 0 to `count` are zeros. Each channel loses its `dc`, and then `image` times its conjugate.
    `scratch` comes from `fft.aligned`, and is (2, as many spectra or more, channels, bins).
    """
    size, hop = out.shape[2], out.shape[2] // 2
    folded, halves = scratch[:, : len(out)].reshape(2, *out.shape[:2], 2, hop)
    # FFTW is far quicker on halves, which stay in the cache, than on its way into `out`.
    _fold_segments(x, count, centre - hop, _window(size), _twiddles(size), dc, image, folded)
    transform_into(folded, halves)
    _interleave(halves.view(np.int64).reshape(-1, 2, hop), out.view(np.int64).reshape(-1, size))


@kernel("void(c8[:, :, ::1], i8, f4[:, ::1], c8[:, :, ::1])")
def _gather(spectra, centre, gains, out):
    size, width = spectra.shape[2], out.shape[2]
    for t in range(len(spectra)):
        for q in range(spectra.shape[1]):
            source, target, gain = spectra[t, q], out[t, q], gains[q]
            for k in range(width):
                index = centre - width // 2 + k
                index += size * (index < 0) - size * (index >= size)
                target[k] = source[index] * gain[k] if gain[k] else 0


@kernel("c8[:, ::1](c8[:, :, ::1], i8, f4)")
def _overlap_add(pieces, count, scale):
    hop = pieces.shape[2] // 2
    out = np.empty((pieces.shape[1], (count - 1) * hop), np.complex64)
    for q in range(len(out)):
        for t in range(count - 1):
            tail, head, target = pieces[t, q, hop:], pieces[t + 1, q], out[q, t * hop :]
            for n in range(hop):
                target[n] = (tail[n] + head[n]) * (-scale if n & 1 else scale)
    return out


def cut(spectra: np.ndarray, centre: int, gains: np.ndarray) -> np.ndarray:
    """The bins around bin `centre` of `spectra`, times `gains`, (channels, bins). They wrap around the band's edge.

    `centre` must be an even number of bins from the middle, so that the phase runs on from spectrum to spectrum.
    """
    chosen = np.empty((*spectra.shape[:2], gains.shape[1]), np.complex64)
    _gather(spectra, centre, np.ascontiguousarray(gains, np.float32), chosen)
    return chosen


def samples_of(spectra: np.ndarray, size: int) -> np.ndarray:
    """The samples, (channels, samples), between the centres of the first and the last of `spectra`.

    They were cut from spectra of `size` bins. Their own bins, a multiple of 4, set the decimation.
    """
    count = len(spectra)
    granule = 1 << max(count.bit_length() - 3, 0)  # few shapes need few plans
    shape = (-(-count // granule) * granule, *spectra.shape[1:])
    padded, pieces = aligned(shape), aligned(shape)
    padded[:count], padded[count:] = spectra, 0
    transform_into(padded, pieces, "FFTW_BACKWARD")
    return _overlap_add(pieces, count, np.sqrt(_MEAN_SQUARE / size))


def even_bin(frequency: float, size: int) -> int:
    """The nearest bin to `frequency` (cycles a sample) that `cut` takes as its centre."""
    return size // 2 + 2 * round(frequency * size / 2)
