"""Filters from the antennas to the sources.

Each gives the outputs for samples `start` on of a complex64 buffer `x` (channels, samples), in `count` pieces of
`length` samples, as (count, sources, length). A piece's bits do not depend on the others in its batch. A filter reads
`back` samples before the pieces, and `ahead` after them.
"""

from functools import cached_property

import numpy as np

from ..dsp import fft
from ..dsp.compiled import kernel, read_only
from ..dsp.imbalance import apply_filters, real_filters

_BLOCK_LENGTH = 1024  # of the FFTs, where the taps and the pieces allow
_VALUES_AT_ONCE = 2**15  # in the spectra of one step, which stay in the cache


class Beamformer:
    """y = W (x - e conj(x)), for `weights` W (sources, channels) and each channel's IQ `image` e.

    The output is then y + own_images conj(y) - offsets.
    """

    back = ahead = 0

    def __init__(self, weights: np.ndarray, image: np.ndarray) -> None:
        self.weights, self.image = weights, image
        self.offsets, self.own_images = np.zeros((2, len(weights)), np.complex64)

    def apply(self, x: np.ndarray, start: int, count: int, length: int) -> np.ndarray:
        if start < self.back or start + count * length + self.ahead > x.shape[1]:
            raise IndexError("the filter would read outside its samples")
        signals = np.empty((count, len(self.weights), length), np.complex64)
        self._filter(x, start, signals)
        _correct(signals, self.own_images, self.offsets)
        return signals

    def _filter(self, x: np.ndarray, start: int, signals: np.ndarray) -> None:
        _filter_pieces(x, start, *self._real_filters, signals)

    @cached_property
    def _real_filters(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            return real_filters(self.weights, self.image, np.zeros(len(self.image)))


class FirBeamformer(Beamformer):
    """The same with `taps` (sources, channels, lags) centred on lag 0, by overlap-save. `weights` are those at 0 Hz.

    Each channel is first brought forward by its whole number of `advances`.
    """

    def __init__(self, taps: np.ndarray, advances: np.ndarray, image: np.ndarray) -> None:
        super().__init__(taps.sum(axis=2), image)
        self._taps, self._advances, self._reach = taps, advances.astype(np.int64), taps.shape[2] // 2
        self.back, self.ahead = self._reach - int(advances.min()), self._reach + int(advances.max())
        self._plans: dict[int, tuple[np.ndarray, ...]] = {}

    def _filter(self, x: np.ndarray, start: int, signals: np.ndarray) -> None:
        (count, _, length), overlap = signals.shape, 2 * self._reach
        size = min(_BLOCK_LENGTH, 1 << (length + overlap - 1).bit_length())
        hop = size - overlap
        gains, blocks, spectra, products, results = self._plan(size)
        image, firsts = self.image.astype(np.complex64), self._advances + (start - self._reach)
        for block in range(0, count * -(-length // hop), len(blocks)):
            _gather(x, firsts, image, block, count, length, hop, blocks)
            fft.transform_into(blocks, spectra)
            _combine(gains, spectra.view(np.float32), products.view(np.float32))
            fft.transform_into(products, results, "FFTW_BACKWARD")
            _scatter(results, block, hop, signals)

    def _plan(self, size: int) -> tuple[np.ndarray, ...]:
        """The filters' spectra, (sources, channels, 2, 2 size), and room for a fixed number of blocks."""
        if size not in self._plans:
            sources, channels, _ = self._taps.shape
            gains = fft.fft(self._taps, size) / size
            # (a + jb)(c + jd) is (a, a) (c, d) + (-b, b) (d, c), which vectorises on interleaved samples.
            with np.errstate(all="ignore"):
                parts = np.stack([gains.real * (1 + 1j), gains.imag * (-1 + 1j)], axis=2).astype(np.complex64)
            count = max(1, _VALUES_AT_ONCE // (channels * size))
            shapes = [(count, channels, size)] * 2 + [(count, sources, size)] * 2
            self._plans[size] = (parts.view(np.float32), *map(fft.aligned, shapes))
        return self._plans[size]


@kernel(f"void({read_only('c8', 2)}, i8, c8[:, :, ::1], c8[::1], c8[:, :, ::1])")
def _filter_pieces(x: np.ndarray, start: int, weights: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    length = out.shape[2]
    if len(out) == 1 and start == 0:
        apply_filters(x, weights, offsets, out[0])
        return
    piece = np.empty((len(x), length), np.complex64)  # `apply_filters` starts at the first sample
    for index in range(len(out)):
        for channel in range(len(x)):
            source, target = x[channel, start + index * length :], piece[channel]
            for n in range(length):
                target[n] = source[n]
        apply_filters(piece, weights, offsets, out[index])


@kernel("void(c8[:, :, ::1], c8[::1], c8[::1])")
def _correct(signals: np.ndarray, own_images: np.ndarray, offsets: np.ndarray) -> None:
    for piece in range(len(signals)):
        for source in range(len(offsets)):
            y, image, offset = signals[piece, source], own_images[source], offsets[source]
            if image != 0 or offset != 0:
                for n in range(len(y)):
                    y[n] += image * np.conj(y[n]) - offset


@kernel("void(c8[:, ::1], i8[::1], c8[::1], i8, i8, i8, i8, c8[:, :, ::1])")
def _gather(
    x: np.ndarray, firsts: np.ndarray, image: np.ndarray, first: int, count: int, length: int, hop: int, out: np.ndarray
) -> None:
    """Fill `out` with blocks `first` on, free of the IQ image. Each piece starts a block, and zeros end its last."""
    per_piece, size = -(-length // hop), out.shape[2]
    for slot in range(len(out)):
        piece, offset = (first + slot) // per_piece, (first + slot) % per_piece * hop
        used = min(hop, length - offset) + size - hop if piece < count else 0
        for channel in range(len(x)):
            source, target, e = (
                x[channel, firsts[channel] + piece * length + offset :],
                out[slot, channel],
                image[channel],
            )
            for n in range(used):
                target[n] = source[n] - e * np.conj(source[n])
            target[used:] = 0


@kernel("void(f4[:, :, :, ::1], f4[:, :, ::1], f4[:, :, ::1])")
def _combine(gains: np.ndarray, spectra: np.ndarray, out: np.ndarray) -> None:
    for slot in range(len(spectra)):
        for source in range(len(gains)):
            y = out[slot, source]
            y[:] = 0
            for channel in range(spectra.shape[1]):
                real, imag, x = gains[source, channel, 0], gains[source, channel, 1], spectra[slot, channel]
                for k in range(len(y) // 2):
                    y[2 * k] += real[2 * k] * x[2 * k] + imag[2 * k] * x[2 * k + 1]
                    y[2 * k + 1] += real[2 * k + 1] * x[2 * k + 1] + imag[2 * k + 1] * x[2 * k]


@kernel("void(c8[:, :, ::1], i8, i8, c8[:, :, ::1])")
def _scatter(blocks: np.ndarray, first: int, hop: int, out: np.ndarray) -> None:
    """The part of each block that did not wrap around, into its piece."""
    length = out.shape[2]
    per_piece = -(-length // hop)
    for slot in range(min(len(blocks), len(out) * per_piece - first)):
        piece, offset = (first + slot) // per_piece, (first + slot) % per_piece * hop
        for source in range(blocks.shape[1]):
            valid, target = blocks[slot, source, blocks.shape[2] - hop :], out[piece, source, offset:]
            for n in range(min(hop, length - offset)):
                target[n] = valid[n]
