"""The survey of a stream: it gathers samples into blocks, and starts afresh at each retune."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..dsp import checks
from .band import Band
from .discovery import Estimator
from .emitter import with_neighbours
from .faults import has_misleading_fault
from .packets import PacketCutter
from .register import Register, Tuning
from .result import Survey, Update
from .spectra import Spectra, spectrum_size
from .transformer import BLOCK_HOPS, ROW_SPECTRA, Block
from .waterfall import MAX_ROWS, Waterfall, stacked, waterfall_of


class Surveyor:
    """Surveys the samples that it is fed, in flat memory. How they are cut into pieces makes no difference.

    Parameters
    ----------
    sample_rate, frequency
        They serve where a stamp has none.
    channel
        (frequency, bandwidth): look only there.
    bounded
        Keep only each emitter's latest bursts, a limited number of emitters that have left, and no waterfall.

    Attributes
    ----------
    position
        The next sample that it expects.
    completed_at
        The sample after the last that the latest update needed.
    wants_packets
        Whether updates carry each burst's separated samples.
    """

    def __init__(
        self,
        num_channels: int,
        *,
        sample_rate: float | None = None,
        frequency: float = 0.0,
        channel: tuple[float, float] | None = None,
        estimator: Estimator | None = None,
        bounded: bool = False,
    ) -> None:
        self._channels = checks.channel_count(num_channels)
        self.sample_rate = checks.optional_positive("sample_rate", sample_rate)
        self.frequency = checks.number("frequency", frequency)
        if channel is not None:
            channel = checks.number("a channel's frequency", channel[0]), checks.number("its bandwidth", channel[1], 0)
        self._channel, self._estimator, self._bounded = channel, estimator or Estimator(), bounded
        self.wants_packets = False
        self._register, self._packets = Register(bounded), PacketCutter()
        self._tuning: Tuning | None = None
        self._own_retunes = 0
        self._band: Band | None = None
        self._stamp: Any = None
        self._buffer: np.ndarray = np.zeros((self._channels, 0), np.complex64)
        self._spare = self._buffer  # holds the block that waits
        self._waiting: tuple[Block, Any] | None = None  # a block that is begun but not surveyed, and its stamp
        self._size = 0  # bins, for the tuning's whole blocks
        self._filled = self._lead = 0  # samples in the buffer, and those of them that belong to the block before
        self.position = self.completed_at = self._surveyed_to = 0
        self._first: int | None = None
        self._waterfalls: list[Waterfall] = []
        self._saturated = False

    def feed(
        self, x: np.ndarray, stamp: Any = None, start: int | None = None, *, more_follows: bool = False
    ) -> Iterator[Update]:
        """Take in `x`, (channels, samples) or (frames, channels, samples), and yield an update for each full block.

        `stamp` is the `Stamp` of its first sample. Without one it is sample `start`, or follows on from the last.
        If `more_follows` at once, the last update waits for it, so that a second core has the next block to work on.
        """
        start = stamp.sample_offset if stamp is not None else self.position if start is None else start
        tuning = self._tuning_at(stamp)
        if tuning != self._tuning or start != self.position:
            yield from self.finish()
        if tuning != self._tuning:
            self._tuning, self._band = tuning, None
            self._size = spectrum_size(tuning.sample_rate, self._channels)
            if self._buffer.shape[1] != (BLOCK_HOPS + 2) * self._size // 2:
                shape = (2, self._channels, (BLOCK_HOPS + 2) * self._size // 2)
                self._buffer, self._spare = np.zeros(shape, np.complex64)
        self.position, self._stamp = start, stamp
        self._first = start if self._first is None else self._first
        frames = x[None] if x.ndim == 2 else x
        done, length, hop = 0, frames.shape[2], self._size // 2
        while done < len(frames) * length:
            room, (frame, sample) = self._lead + (BLOCK_HOPS + 1) * hop - self._filled, divmod(done, length)
            whole = min(room // length, len(frames) - frame) if not sample else 0
            piece = frames[frame : frame + whole] if whole else frames[frame : frame + 1, :, sample : sample + room]
            count = len(piece) * piece.shape[2]
            target = self._buffer[:, self._filled : self._filled + count]
            target.reshape(self._channels, len(piece), -1)[:] = piece.swapaxes(0, 1)
            done, self._filled, self.position = done + count, self._filled + count, self.position + count
            if count == room:
                self._open(math.inf)
                yield from self._advance(self._block(BLOCK_HOPS * hop))
                self._buffer, self._spare = self._spare, self._buffer
                self._buffer[:, : 2 * hop] = self._spare[:, self._filled - 2 * hop : self._filled]
                self._filled, self._lead = 2 * hop, hop
        if not more_follows:
            yield from self._advance()

    def finish(self) -> Iterator[Update]:
        """Survey the samples in hand, since the stream breaks or ends here."""
        yield from self._advance()
        while self._filled > self._lead:
            if not self._lead:
                self._open(self._filled)
            assert self._band is not None
            hop, left = self._band.spectra.hop, self._filled - self._lead
            length = min(left, BLOCK_HOPS * hop)
            yield from self._advance(self._block(length))
            yield from self._advance()
            kept = left - length + hop
            if length < left:
                self._buffer[:, :kept] = self._buffer[:, self._filled - kept : self._filled]
            self._filled, self._lead = (kept, hop) if length < left else (0, 0)

    def result(self) -> Survey:
        """Of the blocks so far."""
        emitters, first = with_neighbours(self._register.emitters(complete=True)), self._first or 0
        return Survey(emitters, stacked(self._waterfalls), self._saturated, first, max(self._surveyed_to, first))

    def _tuning_at(self, stamp: Any) -> Tuning:
        """A change of `sample_rate` or `frequency` that takes effect counts as a retune, as one in a stamp does."""
        rate, frequency = getattr(stamp, "rx_rate", None), getattr(stamp, "rx_freq", None)
        retunes = getattr(stamp, "num_retunes", 0) + self._own_retunes
        tuning = Tuning(rate or self.sample_rate, self.frequency if frequency is None else frequency, retunes)
        if self._tuning and tuning != self._tuning and retunes == self._tuning.num_retunes and not (rate and frequency):
            self._own_retunes += 1
            return replace(tuning, num_retunes=retunes + 1)
        return tuning

    def _open(self, num_samples: float) -> None:
        """Begin a band, unless there is one with bins as fine as so many samples allow."""
        assert self._tuning is not None
        tuning, bins = self._tuning, None
        size = spectrum_size(tuning.sample_rate, self._channels, num_samples)
        if self._band and self._band.spectra.size >= size:
            return
        if self._channel:
            centre, width = self._channel[0] - tuning.frequency, self._channel[1]
            edges = (np.array([centre - width / 2, centre + width / 2]) / (tuning.sample_rate or 1) + 0.5) * size
            bins = int(np.clip(edges[0] - 1, 0, size)), int(np.clip(edges[1] + 3, 0, size))
        self._band = Band(Spectra(self._channels, size), self._estimator, bins)
        self._register.open(self._band, tuning)

    def _block(self, length: int) -> Block:
        return Block(self._buffer, self._filled, self._lead, self.position - self._filled + self._lead, length)

    def _advance(self, following: Block | None = None) -> Iterator[Update]:
        """Survey the block that waits, if one does, while the `following` one is transformed."""
        waiting, self._waiting = self._waiting, (following, self._stamp) if following else None
        if self._band:
            is_usable = waiting is not None and self._band.spectra.load()
            if following:
                self._band.spectra.begin(following, self._band.watched_beams)
            if waiting:
                yield self._survey_block(*waiting, is_usable)

    def _survey_block(self, block: Block, stamp: Any, is_usable: bool) -> Update:
        assert self._band is not None and self._tuning is not None
        band, spectra, (x, end, lead, start, length) = self._band, self._band.spectra, block
        self._surveyed_to, self.completed_at = start + length, start + end - lead
        band.update(is_usable)
        band.has_fault = has_misleading_fault(band, x[:, lead : lead + length])
        is_last = end == lead + length
        grown = self._register.close_block()
        packets = self._packets.cut(spectra, grown, self._register, is_last) if self.wants_packets else ()
        edges = start + np.r_[np.arange(len(spectra.rows)) * ROW_SPECTRA * spectra.hop, length]
        waterfall = waterfall_of(spectra.rows, edges, self._tuning.frequency, self._tuning.sample_rate)
        if not self._bounded:
            self._waterfalls.append(waterfall)
            if len(self._waterfalls) > MAX_ROWS // ROW_SPECTRA:
                self._waterfalls = [stacked(self._waterfalls)]
        self._saturated |= band.saturated
        bursts = tuple((track.id, *span) for track, spans in grown.items() for span in spans)
        return Update(
            self._register.emitters(),
            waterfall,
            band.saturated,
            start,
            start + length,
            bursts,
            packets,
            self._tuning.sample_rate,
            self._tuning.frequency,
            stamp,
        )
