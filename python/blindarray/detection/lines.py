"""Find the lines in the spectrum of `y yᵀ`, and test the rank of each.

A source that is improper at its carrier f, with whitened column u, puts the line `k u uᵀ` at the conjugate cycle
frequency 2f; k is its circularity coefficient. null.py has the distribution of the test without a line.
"""

import cmath
import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import gammainccinv

from ..dsp.compiled import kernel
from ..dsp.energy import energies, summed_power
from ..dsp.fft import fft
from ..dsp.moments import CACHED_VALUES, hermitian, pair_products, power
from .null import Thresholds, line_thresholds

WINDOW = 33  # bins around a peak from which its frequency and its noise are measured

_FLOOR_BLOCK = WINDOW - 1  # bins
_OFFSETS = np.linspace(-1.5, 1.5, 49)  # bins from the peak at which a line may lie
_MAX_PEAKS = 48  # a frame
_RUNNER_UP = 0.5  # of the last circularity that passed, from which one that fails is remembered
_SMOOTHING = 5  # bins over which a noise spectrum is taken to be flat


@dataclass(eq=False)
class Line:
    """The significant components at one conjugate cycle frequency, strongest first."""

    frequency: float  # in cycles a sample
    matrix: np.ndarray  # mean(y yᵀ exp(-j2πfn)), (components, components)
    stretch: range  # the samples of the frame in which it was found
    circularity: list[float] = field(default_factory=list)
    vectors: list[np.ndarray] = field(default_factory=list)  # orthonormal singular vectors, each (components,)
    error_variance: float = 0.0  # the expected squared error of the last of them
    # The next vector, if it only just failed the test. A cross term has two equal ones, and one may pass alone.
    runner_up: np.ndarray | None = None

    @property
    def span(self) -> np.ndarray:
        """The vectors and the runner-up, as rows."""
        return np.array(self.vectors if self.runner_up is None else [*self.vectors, self.runner_up])


def wrapped(frequency: Any) -> Any:
    """The same `frequency`, a number or an array in cycles a sample, from -1/2 up to 1/2."""
    return (frequency + 0.5) % 1 - 0.5


@kernel("c8[::1](f8, i8)")
def phasor(frequency: float, samples: int) -> np.ndarray:
    """exp(j2πfn) in single precision, as the product of a coarse and a fine one, which is many times quicker."""
    side, out = int(math.sqrt(samples)) + 1, np.empty(samples, np.complex64)
    fine = np.empty(side, np.complex64)
    for n in range(side):
        fine[n] = cmath.rect(1.0, 2 * np.pi * frequency * n)
    for start in range(0, samples, side):
        part, coarse = out[start : start + side], np.complex64(cmath.rect(1.0, 2 * np.pi * frequency * start))
        for n in range(np.uint64(len(part))):
            part[n] = coarse * fine[n]
    return out


def find_lines(y: np.ndarray, method: str, pfa: float) -> list[list[Line]]:
    """The significant lines of each whitened frame of `y`, (frames, components, samples)."""
    count, dims, samples = y.shape
    width = min(WINDOW, samples - 1 + samples % 2)
    frame, peak, near = _peaks(y, width)
    kernels = _line_shapes(samples, width)
    lines: dict[int, Line] = {}
    alive: np.ndarray = np.arange(len(frame))
    last_circularity: np.ndarray = np.full(len(frame), np.inf)
    for found in range(dims):
        if not len(alive):
            break
        limits = line_thresholds(dims - found, samples, width, method, pfa, searched=not found)
        fitted = near.reshape(len(alive), -1, width) @ kernels.conj()
        energy = summed_power(fitted)
        offset, bound = energy.argmax(axis=1), energy.max(axis=1)
        # No vector holds more than the whole matrix, so most candidates end here.
        close = bound > (_RUNNER_UP * last_circularity) ** 2
        hopeful = np.flatnonzero(close | (_strength(bound, samples - dims) > limits.strength))
        if not len(hopeful):
            break
        alive, near, offset, last_circularity = (a[hopeful] for a in (alive, near, offset, last_circularity))
        matrix = fitted[hopeful, :, offset].reshape(-1, dims, dims)
        axis = np.linalg.eigh(matrix @ hermitian(matrix))[1][:, :, -1]
        beam = (axis.conj()[:, None] @ near.reshape(len(alive), dims, -1)).reshape(-1, dims, width)
        own = (axis.conj()[:, None] @ beam)[:, 0]
        amplitude = (own * kernels.T[offset].conj()).sum(axis=1)
        frequency = wrapped((peak[alive] + _OFFSETS[offset]) / samples)
        passed = _test(y, frame[alive], axis, frequency, own, power(amplitude), limits)

        circularity = np.minimum(np.abs(amplitude), 1)
        beam -= axis[:, :, None] * own[:, None, :]
        error_variance = energies(beam.reshape(len(beam), -1)) / width / np.maximum(circularity**2, 1e-30)
        for i in np.flatnonzero(passed):
            line = lines.setdefault(alive[i], Line(float(frequency[i]), matrix[i].astype(complex), range(samples)))
            line.vectors.append(axis[i].astype(complex))
            line.circularity.append(float(circularity[i]))
            line.error_variance = float(error_variance[i])
        for i in np.flatnonzero(~passed & (circularity > _RUNNER_UP * last_circularity)):
            lines[alive[i]].runner_up = axis[i]

        # Project the source out of both sides; what is left may hold another one.
        alive, near, axis, beam, own, last_circularity = (
            a[passed] for a in (alive, near, axis, beam, own, circularity)
        )
        half = axis[:, :, None, None] * (beam + 0.5 * axis[:, :, None] * own[:, None, :])[:, None]
        near -= half + half.swapaxes(1, 2)

    by_frame: list[list[Line]] = [[] for _ in range(count)]
    for candidate, line in lines.items():
        by_frame[frame[candidate]].append(line)
    return by_frame


def _peaks(y: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame and bin of each peak worth a test, and the `width` bins around it: (peaks, d, d, bins)."""
    count, dims, samples = y.shape
    step, found = max(1, 2 * CACHED_VALUES // (samples * dims * (dims + 1) // 2)), []
    for first in range(0, count, step):
        spectra = fft(pair_products(y[first : first + step]))
        frame, peak = _screen(spectra)
        bins = (peak[:, None] + np.arange(width) - width // 2) % samples
        found.append((first + frame, peak, spectra[frame[:, None], :, bins].swapaxes(1, 2)))
    frame, peak, near = map(np.concatenate, zip(*found, strict=True))
    return frame, peak, np.ascontiguousarray((near / np.float32(samples))[:, _product_index(dims)])


def _test(
    y: np.ndarray,
    frame: np.ndarray,
    axis: np.ndarray,
    frequency: np.ndarray,
    around: np.ndarray,
    line_power: np.ndarray,
    limits: Thresholds,
) -> np.ndarray:
    """Which candidates are significant, with the variance measured in either of two ways.

    The bins `around` (candidates, bins) a steady line give it without any assumption about the noise.
    A line that drifts, fades or comes in a burst spills into them; then the beam's own spectrum gives it.
    """
    _, dims, samples = y.shape
    around_power = power(around)
    floor = (around_power.sum(axis=1) - line_power) / (around.shape[1] - 1)
    possible = _strength(line_power, samples - dims) > limits.strength
    passed = possible & (line_power > limits.contrast * floor)
    over_most_bins = (limits.strength * around_power < line_power[:, None]).sum(axis=1) > around.shape[1] // 2
    for i in np.flatnonzero(possible & ~passed & over_most_bins):
        beam = axis[i].conj().astype(np.complex64) @ y[frame[i]]
        independent = independent_samples(beam, frequency[i], line_power[i]) * (1 - dims / samples)
        passed[i] = _strength(line_power[i] / power(beam).mean() ** 2, independent - 1) > limits.strength
    return passed


def _strength(squared_circularity: np.ndarray, num_samples: float) -> np.ndarray:
    """The log-likelihood ratio for one circularity coefficient k in M samples: -(M / 2) log(1 - k²); see ideal.py."""
    return -num_samples / 2 * np.log1p(-np.minimum(squared_circularity, 0.99))


def independent_samples(beam: np.ndarray, frequency: float, line_power: float) -> float:
    """How many white Gaussian samples would give mean(beam² exp(-j2πfn)) its variance under the null."""
    samples = len(beam)
    raw = power(fft(beam))
    half = _SMOOTHING // 2
    spectrum = np.convolve(np.concatenate([raw[-half:], raw, raw[:half]]), np.ones(_SMOOTHING), "valid")
    mirrored = np.roll(spectrum[::-1], round(frequency * samples) + 1)
    overlap = spectrum @ mirrored / spectrum.sum() ** 2
    envelope = power(beam)
    impulsiveness = (envelope @ envelope / samples - line_power) / (2 * envelope.mean() ** 2)
    return 1 / max(overlap, 1 / samples) / max(impulsiveness, 1)


def _screen(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames and bins of the peaks worth a test. It only saves time: noise passes about once a frame."""
    count, products, samples = spectra.shape
    score = np.empty((count, samples), np.float32)
    relative_power(spectra, score)
    frame, peak = np.divmod(np.flatnonzero(score > float(gammainccinv(products, 1 / samples))), samples)
    height = score[frame, peak]
    top = (height >= score[frame, peak - 1]) & (height > score[frame, (peak + 1) % samples])
    order = np.lexsort((-height[top], frame[top]))
    frame, peak = frame[top][order], peak[top][order]
    kept = np.arange(len(frame)) - np.searchsorted(frame, frame) < _MAX_PEAKS
    return frame[kept], peak[kept]


@kernel("void(c8[:, :, ::1], f4[:, ::1])")
def relative_power(spectra: np.ndarray, score: np.ndarray) -> None:
    """Fill `score` (frames, bins) with the power over the local floor, summed over the rows of `spectra`.

    The rows are FFTs of products of whitened samples. The floor is the median of three blocks of bins, which ignores
    a line and follows the edge of a narrow signal. Nothing under white noise's own level can be significant.
    """
    bins = spectra.shape[2]
    blocks = max(bins // _FLOOR_BLOCK, 1)
    energy, level = np.empty(bins, np.float32), np.empty(blocks, np.float32)
    for frame in range(len(spectra)):
        score[frame] = 0
        for row in range(spectra.shape[1]):
            values = spectra[frame, row]
            for n in range(bins):
                energy[n] = values[n].real * values[n].real + values[n].imag * values[n].imag
            for block in range(blocks):
                part, total = energy[block * _FLOOR_BLOCK :], np.float32(0)
                width = len(part) if block == blocks - 1 else _FLOOR_BLOCK
                for n in range(np.uint64(width)):
                    total += part[n]
                level[block] = total / width
            for block in range(blocks):
                before, after = level[block - 1], level[block + 1 - blocks]
                median = max(min(before, after), min(max(before, after), level[block]))
                weight = np.float32(1 / max(median, 0.7 * bins))
                part, sums = energy[block * _FLOOR_BLOCK :], score[frame, block * _FLOOR_BLOCK :]
                for n in range(np.uint64(len(part) if block == blocks - 1 else _FLOOR_BLOCK)):
                    sums[n] += weight * part[n]


@lru_cache(maxsize=64)
def _product_index(dims: int) -> np.ndarray:
    """Which product each entry of a symmetric matrix is: (dims, dims)."""
    index = np.zeros((dims, dims), int)
    index[np.triu_indices(dims)] = np.arange(dims * (dims + 1) // 2)
    return np.maximum(index, index.T)


@lru_cache(maxsize=64)
def _line_shapes(samples: int, width: int) -> np.ndarray:
    """How a steady line at each of `_OFFSETS` spreads over the bins, with unit norm: (bins, offsets)."""
    distance = _OFFSETS - (np.arange(width) - width // 2)[:, None]
    shapes = np.exp(1j * np.pi * distance * (1 - 1 / samples)) * np.sinc(distance) / np.sinc(distance / samples)
    return (shapes / np.linalg.norm(shapes, axis=0)).astype(np.complex64)
