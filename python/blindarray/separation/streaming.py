"""Separate a stream of frames without seams.

The output lags the input by `delay` samples, which the FIR filters need to see ahead. They are held back, not
inserted, so output sample n is input sample n. New filters fade in over those samples, and so are in full effect from
the first sample of the frame that called for them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.moments import CACHED_VALUES
from ..identification.result import Identification, no_sources
from .design import Design
from .designer import LEAST_BINS, MOST_BINS, Designer
from .filters import FirBeamformer
from .memory import WINDOW
from .prediction import continued, preceded

_LONGEST_FLAT = 64  # frames between two designs; the sources' powers may have changed by then
_LONGEST_FIR = 2**19  # samples between two designs
_JUMP = 2  # times an output's expected power, that calls for new filters at once


class StreamSeparator:
    """Takes complex64 frames, and writes each source to the port that `assign` gives it with each new filter."""

    def __init__(self, num_channels: int, frame_len: int, assign: Callable[[Identification], dict[int, int]]) -> None:
        bins = int(np.clip(1 << (frame_len.bit_length() - 1), LEAST_BINS, MOST_BINS))
        self.delay, self._length = bins // 2 + bins // 8, frame_len
        self.batch = max(1, CACHED_VALUES // (num_channels * frame_len))
        self._designer = Designer(num_channels, bins, most_advance=bins // 8)
        self._fade = np.sin(np.pi / 2 * np.arange(1, self.delay + 1) / self.delay).astype(np.float32) ** 2
        self._past = WINDOW + 2 * bins
        self._x = np.zeros((num_channels, 4 * self._past + self.batch * frame_len + 2 * self.delay), np.complex64)
        self._begin = self._end = self._past  # of the samples since the last break, in `_x`
        self._now = 0
        self._offered = self._sources = no_sources(num_channels, "")
        self._design = Design(None, np.zeros(0), np.zeros(0), np.zeros((0, frame_len), np.complex64))
        self._assign, self.rows = assign, dict[int, int]()  # the index of each port's source
        self._limits = np.zeros(0)  # of the outputs' energies in a frame
        self._interval, self._frames_left, self._has_jumped = 1, 0, False
        self.num_designs = 0

    @property
    def sinr(self) -> np.ndarray:
        """Of each source, as a ratio."""
        return self._design.sinr

    @property
    def sources(self) -> Identification:
        """Those in use, centred where their outputs are. The filters see more samples than one frame's estimate."""
        measured = self._design.frequencies
        return self._sources if measured is None else replace(self._sources, frequencies=measured)

    @property
    def is_due(self) -> bool:
        """Whether the next frame gets new filters, which should have the newest identification."""
        return not self._frames_left

    @property
    def is_flat(self) -> bool:
        return not isinstance(self._design.filter, FirBeamformer)

    @property
    def num_held(self) -> int:
        """Samples that have come in, but not yet gone out."""
        return self.delay if self._end > self._begin else 0

    def adopt(self, sources: Identification) -> None:
        """Use `sources` from the next frame on, as far as what the filters have seen bears them out."""
        self._offered, self._frames_left = sources, 0

    def separate(self, frames: np.ndarray, outputs: Sequence[np.ndarray]) -> tuple[int, int]:
        """Take the first `frames` that one filter serves, if any. Give their number and the samples written."""
        skipped, is_new = self.delay - self.num_held, self.is_due
        count = 1 if is_new else min(len(frames), self._frames_left, self.batch)
        if self._end + count * self._length + 2 * self.delay > self._x.shape[1]:
            self._make_room()
        _append(
            np.require(frames[:count], np.complex64, ["C", "W"]).view(np.float32),
            self._x.view(np.float32),
            2 * self._end,
        )
        if is_new:
            self._renew(outputs, skipped)
        else:
            signals = self._filtered(count, self._length)
            is_usual = _energies(signals.view(np.float32)) <= self._limits
            if not is_usual.all():
                count, self._has_jumped, self._interval = int(is_usual.all(axis=1).argmin()), True, 1
                self._frames_left = count
            self._write(signals[:count], outputs, skipped)
            self._frames_left -= count
        self._end, self._now = self._end + count * self._length, self._now + count * self._length
        return count, count * self._length - skipped if count else 0

    def flush(self, outputs: Sequence[np.ndarray]) -> int:
        """At a gap or the stream's end, write the samples that are held, and give their number."""
        held = self.num_held
        if held:
            if not self.is_flat:
                self._x[:, self._end : self._end + held] = continued(self._x[:, self._begin : self._end], held)
            self._write(self._held_signals(), outputs, 0)
        self._begin = self._end
        return held

    def _renew(self, outputs: Sequence[np.ndarray], skipped: int) -> None:
        """Make new filters with the frame that has just been appended, and write its piece."""
        before, rows_before = np.zeros(0) if skipped else self._held_signals()[0], self.rows
        self._design = self._designed()
        self.rows = self._assign(self.sources)
        if self._design.filter:
            signals = _made_finite(self._filtered(1, self._length))
            # Short frames vary more by chance.
            self._limits = np.maximum(_energies(signals.view(np.float32))[0], self._design.powers * self._length)
            self._limits = self._limits * (_JUMP + 64 / self._length)
        else:
            signals = np.roll(self._design.signals, self.delay, axis=1)[None]
        self._write(signals, outputs, skipped)
        for port, output in enumerate(outputs) if not skipped else ():
            head = output[: self.delay]
            if port not in rows_before:
                head[:] = 0
            elif port in self.rows and self._design.filter:
                head[:] = head * self._fade + before[rows_before[port]] * (1 - self._fade)
            else:
                head[:] = before[rows_before[port]]

    def _designed(self) -> Design:
        """The new filters; and when the next are due."""
        length, end = self._length, self._end + self._length
        window = self._x[:, max(self._begin, end - max(WINDOW, length)) : end]
        sources = self._designer.vetted(self._offered, self._sources, window, self._now)
        if sources.source_ids.tolist() != self._sources.source_ids.tolist():
            self._interval = 1
        elif sources.source_ids.tolist() != self._offered.source_ids.tolist():
            self._interval = min(self._interval, WINDOW // length + 1)
        self._sources = sources
        if not sources.num_sources:
            self.num_designs += bool(len(self.sinr))
            return Design(None, np.zeros(0), np.zeros(0), np.zeros((0, length), np.complex64))
        design = self._designer.design(window, length, sources, self._now + length, self._has_jumped)
        longest = max(1, _LONGEST_FIR // length) if isinstance(design.filter, FirBeamformer) else _LONGEST_FLAT
        self._interval = max(1, self._interval // 4) if design.is_overdue else min(self._interval, longest)
        self._frames_left = self._interval - 1 if design.filter else 0
        self._interval, self._has_jumped, self.num_designs = 2 * self._interval, False, self.num_designs + 1
        return design

    def _held_signals(self) -> np.ndarray:
        if not self._design.filter:
            return self._design.signals[None, :, -self.delay :]
        return _made_finite(self._filtered(1, self.delay))

    def _filtered(self, count: int, length: int) -> np.ndarray:
        """The outputs from the first held sample on: (count, sources, length)."""
        beamformer, start = self._design.filter, self._end - self.delay
        assert beamformer
        first = start - beamformer.back
        if first < self._begin:
            known = self._x[:, self._begin : max(self._end, self._begin + self._length)]
            self._x[:, first : self._begin] = preceded(known, self._begin - first) if beamformer.back else 0
        return beamformer.apply(self._x, start, count, length)

    def _write(self, signals: np.ndarray, outputs: Sequence[np.ndarray], skipped: int) -> None:
        """`signals` (pieces, sources, samples) but their first `skipped` samples, one piece after the other."""
        count, _, length = signals.shape
        for port, output in enumerate(outputs) if count else ():
            row = self.rows.get(port)
            if row is None:
                output[: count * length - skipped] = 0
            elif skipped:
                output[: count * length - skipped] = signals[:, row].ravel()[skipped:]
            else:
                output[: count * length].reshape(count, length)[:] = signals[:, row]

    def _make_room(self) -> None:
        shift = self._end - self._past
        self._x[:, : self._past] = self._x[:, shift : self._end]
        self._begin, self._end = max(self._begin - shift, 0), self._past


def _made_finite(signals: np.ndarray) -> np.ndarray:
    parts = signals.view(np.float32)
    parts[~np.isfinite(parts)] = 0
    return signals


@kernel("f4[:, ::1](f4[:, :, ::1])")
def _energies(parts: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    energies = np.empty(parts.shape[:2], np.float32)
    for piece in range(len(parts)):
        for source in range(parts.shape[1]):
            values, total = parts[piece, source], np.float32(0)
            for n in range(len(values)):
                total += values[n] * values[n]
            energies[piece, source] = total
    return energies


@kernel("void(f4[:, :, ::1], f4[:, ::1], i8)")
def _append(frames: np.ndarray, x: np.ndarray, at: int) -> None:
    """Copy `frames` into `x`; as zeros if they are not finite, since NaN would lodge in a demodulator's loops."""
    length = frames.shape[2]
    for index in range(len(frames)):
        total, first = np.float32(0), at + index * length
        for channel in range(len(x)):
            source, target = frames[index, channel], x[channel, first : first + length]
            for n in range(length):
                target[n] = source[n]
                total += abs(source[n])
        if not total < np.inf:  # `isfinite` does not survive the reordering of sums
            x[:, first : first + length] = 0
