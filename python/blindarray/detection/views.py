"""A frame cut into equal blocks of time or of frequency, with a covariance for each. The receiver's tests share it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.fft import aligned, fft
from ..dsp.matrices import inverses, log_determinants

FALSE_ALARM = 1e-5  # of each test against noise, in a frame
MISTAKEN_CAUSE = 5e-3  # the chance that something on the air, such as an echo or a tone, passes for the fault
MIN_BLOCKS = 4

_BANDS = 16
_MIN_BLOCK_LEN = 32
_TAPERED = 0.25  # of the frame; Tukey's window keeps a tone's leakage near it, and wastes few samples
_TAPER_REDUNDANCY = 1.15  # the variance that it adds to a sum over bins
_LOADING = 1e-5  # of a channel's power, added to it: nothing is concluded from what lies 50 dB under the signal


@dataclass(frozen=True)
class Blocks:
    """`values` (channels, blocks * length), each block's `covariances` and their `log_dets`.

    `redundancy` is how many values hold as much as one independent value.
    """

    values: np.ndarray
    covariances: np.ndarray
    log_dets: np.ndarray
    redundancy: float

    @property
    def length(self) -> int:
        return self.values.shape[1] // len(self.covariances)

    @cached_property
    def powers(self) -> np.ndarray:
        """(blocks, channels)."""
        return np.einsum("kii->ki", self.covariances).real

    @cached_property
    def concentration(self) -> float:
        """1 over the share of the blocks that hold the power of the two channels in which it is least spread."""
        shares = self.powers / self.powers.sum(axis=0)
        return max(1.0, len(shares) * float(np.triu(shares.T @ shares, 1).max()))

    def with_values(self, values: np.ndarray) -> "Blocks":
        return _cut(values, len(self.covariances), self.redundancy)


@dataclass(frozen=True)
class Bands:
    """A few wide bands: their `bins` (bands, channels, bins), `covariances` and the `inverses` of those."""

    bins: np.ndarray
    covariances: np.ndarray
    inverses: np.ndarray


@dataclass(frozen=True)
class Views:
    """One frame without its DC, in `time` and in `frequency`. Bin k of N lies at (k + ½) / N - ½ cycles a sample."""

    time: Blocks
    frequency: Blocks

    @cached_property
    def bands(self) -> "Bands":
        blocks = self.frequency
        (count, channels), values = blocks.powers.shape, blocks.values
        count = min(max(count // 4, MIN_BLOCKS), _BANDS)
        covariances = blocks.covariances.reshape(count, -1, channels, channels).mean(axis=1)
        return Bands(values.reshape(channels, count, -1).swapaxes(0, 1), covariances, inverses(covariances))

    @cached_property
    def complementary(self) -> np.ndarray:
        """E[X(f) X(-f)ᵀ] in each of `bands`: (bands, channels, channels)."""
        count, channels, length = self.bands.bins.shape
        mirrored = self.frequency.values[:, ::-1].copy().reshape(channels, count, length)
        return self.bands.bins @ mirrored.transpose(1, 2, 0) / np.float32(length)


def frame_views(samples: np.ndarray) -> Views | None:
    """The views of complex64 `samples` (channels, samples), or None if they are too few, constant or not finite.

    Up to a ninth of the samples is left out at the end, for a length whose FFT is quick.
    """
    channels, length = samples.shape
    unit = 1 << max(length.bit_length() - 4, 0)
    length -= length % unit
    most = length // max(_MIN_BLOCK_LEN, 4 * channels, int(np.sqrt(length) / 2))
    if most < MIN_BLOCKS or channels < 2:
        return None
    count = 1 << (most.bit_length() - 1)
    centred, tapered = aligned((2, channels, length))
    if not _centre(
        np.require(samples, np.complex64, ["C", "W"]).view(np.float32),
        _taper(length),
        *(each.view(np.float32) for each in (centred, tapered)),
    ):
        return None
    time, frequency = _cut(centred, count, 1), _cut(fft(tapered), count, 1)
    return Views(
        Blocks(centred, time.covariances, time.log_dets, frequency.concentration),
        Blocks(frequency.values, frequency.covariances, frequency.log_dets, _TAPER_REDUNDANCY * time.concentration),
    )


def _cut(values: np.ndarray, count: int, redundancy: float) -> Blocks:
    covariances = _covariances(values.view(np.float32), count)
    return Blocks(values, covariances, log_dets(covariances), redundancy)


@lru_cache(8)
def _taper(length: int) -> np.ndarray:
    """Tukey's window, as interleaved parts. It turns so that 0 Hz lies between the two middle bins."""
    depth = np.minimum(np.arange(length) + 0.5, length - 0.5 - np.arange(length)) / (_TAPERED / 2 * length)
    window = np.sin(np.pi / 2 * np.minimum(depth, 1)) ** 2  # scipy.signal takes too long to import
    turning = np.exp(1j * np.pi * (1 - 1 / length) * np.arange(length))
    return (window / np.linalg.norm(window) * turning).astype(np.complex64).view(np.float32)


@kernel("b1(f4[:, ::1], f4[::1], f4[:, ::1], f4[:, ::1])")
def _centre(x: np.ndarray, taper: np.ndarray, centred: np.ndarray, tapered: np.ndarray) -> bool:
    """Remove each row's mean and scale the whole to unit power, if that can be done. Parts are interleaved."""
    channels, length = len(x), len(taper) // 2
    means, total = np.empty((channels, 2), np.float32), np.float64(0)
    for q in range(channels):
        row = x[q]
        real = imag = square = np.float64(0)
        for n in range(length):
            re, im = np.float64(row[2 * n]), np.float64(row[2 * n + 1])
            real, imag, square = real + re, imag + im, square + re * re + im * im
        means[q, 0], means[q, 1] = real / length, imag / length
        total += (square - (real * real + imag * imag) / length) / (channels * length)
    if not 1e-70 < total < 1e70:
        return False
    scale = np.float32(1 / np.sqrt(total))
    for q in range(channels):
        row, plain, windowed, mean_re, mean_im = x[q], centred[q], tapered[q], means[q, 0], means[q, 1]
        for n in range(length):
            plain[2 * n], plain[2 * n + 1] = (row[2 * n] - mean_re) * scale, (row[2 * n + 1] - mean_im) * scale
        for n in range(length):
            windowed[2 * n] = plain[2 * n] * taper[2 * n] - plain[2 * n + 1] * taper[2 * n + 1]
            windowed[2 * n + 1] = plain[2 * n] * taper[2 * n + 1] + plain[2 * n + 1] * taper[2 * n]
    return True


@kernel("c16[:, :, ::1](f4[:, ::1], i8)")
def _covariances(values: np.ndarray, count: int) -> np.ndarray:
    """(blocks, channels, channels), from interleaved parts. The loading keeps each positive definite."""
    channels, length = len(values), values.shape[1] // (2 * count)
    out = np.empty((count, channels, channels), np.complex128)
    re, im = np.empty((channels, length), np.float32), np.empty((channels, length), np.float32)
    for k in range(count):
        for i in range(channels):
            block = values[i, 2 * k * length :]
            for n in range(length):
                re[i, n], im[i, n] = block[2 * n], block[2 * n + 1]
        for i in range(channels):
            for j in range(i + 1):
                real = imag = np.float32(0)
                for n in range(length):
                    real += re[i, n] * re[j, n] + im[i, n] * im[j, n]
                    imag += im[i, n] * re[j, n] - re[i, n] * im[j, n]
                out[k, i, j], out[k, j, i] = (
                    complex(real / length, imag / length),
                    complex(real / length, -imag / length),
                )
            out[k, i, i] = out[k, i, i].real * (1 + _LOADING) + _LOADING**2
    return out


def log_dets(covariances: np.ndarray) -> np.ndarray:
    """Of covariances that hold the loading, which rounding must not take away."""
    return log_determinants(covariances, _LOADING / 2)
