"""Emitters out of a stream of samples, all from one set of spectra."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..dsp import channeliser
from ..dsp.fft import aligned
from .beam import Beam, decimation_for
from .emitter import Emitter

__all__ = ["Extractor", "decimation_for"]

_FEWEST_BINS = 64  # of an output
_SMALLEST_SIZE = 2048
_CHUNK = 2**15  # samples that share one set of weights, at least
_FEWEST_HOPS = 4  # in a chunk


class Extractor:
    """Gives an output for each of `decimations`, which divide the largest. Output sample m is input sample m × that."""

    def __init__(self, num_channels: int, decimations: Sequence[int]) -> None:
        self._decimations, self._size = list(decimations), _FEWEST_BINS * max(decimations, default=1)
        while self._size < _SMALLEST_SIZE:
            self._size *= 2
        self._hop = self._size // 2
        self._hops = max(_CHUNK // self._hop, _FEWEST_HOPS)
        self.chunk = self._hops * self._hop
        self._buffer = np.zeros((num_channels, self.chunk + 2 * self._hop), np.complex64)
        self._filled = self._lead = self._done = 0
        shape = (self._hops + 1, num_channels, self._size)
        self._scratch, self._spectra = aligned((2, *shape)), aligned(shape)
        self._beams: list[Beam | None] = [None] * len(decimations)
        self._last: list[np.ndarray | None] = [None] * len(decimations)  # each output's latest spectrum

    def choose(self, output: int, emitter: Emitter | None) -> None:
        """From the next chunk on, give `emitter`, or zeros. A later estimate of the same one goes on without a seam."""
        before = self._beams[output]
        if emitter is None:
            self._beams[output] = None
        elif before and (before.emitter.id, before.emitter.num_retunes) == (emitter.id, emitter.num_retunes):
            has_stayed = abs(emitter.offset - before.offset) < emitter.width / 4
            self._beams[output] = Beam(
                emitter.in_phase_with(before.column),
                self._size,
                before.decimation,
                before.offset if has_stayed else None,
            )
        else:
            self._beams[output], self._last[output] = Beam(emitter, self._size, self._decimations[output]), None

    def feed(self, x: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Take in `x`, (channels, samples), and yield each output's samples of every chunk that is complete."""
        while x.shape[1]:
            room = self._lead + self.chunk + self._hop - self._filled
            piece, x = x[:, :room], x[:, room:]
            self._buffer[:, self._filled : self._filled + piece.shape[1]] = piece
            self._filled += piece.shape[1]
            if piece.shape[1] == room:
                yield self._next_chunk()

    def finish(self) -> Iterator[list[np.ndarray]]:
        """The samples that are left at the stream's end."""
        while (left := self._filled - self._lead) > 0:
            outputs = self._next_chunk()
            yield [y[: -(-left // decimation)] for y, decimation in zip(outputs, self._decimations, strict=True)]

    def _next_chunk(self) -> list[np.ndarray]:
        chosen = next((beam.emitter for beam in self._beams if beam), None)
        if chosen:
            if not np.isfinite(self._buffer[:, : self._filled].view(np.float32).sum()):
                np.nan_to_num(self._buffer, copy=False, posinf=0, neginf=0)
            dc, image = np.array(chosen.correction or np.zeros((2, len(self._buffer))), np.complex64)
            channeliser.transform(self._buffer, self._filled, self._lead, dc, image, self._scratch, self._spectra)
        outputs = []
        for index, beam in enumerate(self._beams):
            if beam is None:
                outputs.append(np.zeros(self.chunk // self._decimations[index], np.complex64))
                continue
            own = beam.apply(self._spectra)
            if self._last[index] is not None:
                own[0] = self._last[index]  # so the weights fade from one chunk's to the next's
            self._last[index] = own[-1]
            outputs.append(beam.samples(own, self._done))
        used = self._lead + self.chunk - self._hop
        self._buffer[:, : 2 * self._hop] = self._buffer[:, used : used + 2 * self._hop]
        self._filled, self._lead, self._done = self._filled - used, self._hop, self._done + self.chunk
        return outputs
