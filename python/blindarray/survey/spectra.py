"""One block of the stream as spectra, corrected for the receiver and measured against its noise floor."""

from collections.abc import Sequence

import numpy as np

from .covariances import channel_means, over_time
from .fixed_beams import Beams, Seen, Sweep
from .receiver import DEPTH, iq_image, lulls, noise_floor
from .sharing import SharedMap
from .transformer import BLOCK_HOPS, OCCUPIED, ROW_SPECTRA, Block, Transform, Transformer

MIN_HOPS = 32  # from which the noise floor is learnt anew

_BIN_WIDTH = 600  # Hz
_SIZES = (256, 16384)
_DEFAULT_SIZE = 4096
_MOST_VALUES = 2**15  # in one spectrum of all channels, which bounds a block's memory
_RELEARN_EVERY = (4, 128)  # blocks, at the soonest when something new has come, and at the latest
_DC_MEMORY = 16  # blocks
_DRIFT = 1.08  # of the noise's level, at which the floor is learnt anew


def spectrum_size(sample_rate: float | None, num_channels: int, num_samples: float = np.inf) -> int:
    """Bins of about 600 Hz, which part adjacent voice channels; fewer for many channels or a short input."""
    wanted = sample_rate / _BIN_WIDTH if sample_rate else _DEFAULT_SIZE
    size = 2 ** round(np.log2(np.clip(wanted, *_SIZES)))
    while size > _SIZES[0] and size * num_channels > _MOST_VALUES * (1 + (size <= _DEFAULT_SIZE)):
        size //= 2
    while size > 16 and size // 2 * max(MIN_HOPS, 4 * num_channels) > num_samples:
        size //= 2
    return size


class Spectra:
    """The spectra of the latest block. Spectrum t is centred on sample `start + t * hop`; the last on or after `stop`.

    Attributes
    ----------
    values
        (spectra, channels, bins).
    floor
        The noise power, (channels, bins).
    levels
        (spectra, bins): power over the floor, averaged over the channels.
    rows, profile
        The mean levels of each 16 spectra, and of all.
    is_first, is_last
        Whether the stream begins or ends with the block, so that its outermost spectra hold an abrupt edge.
    dc, image
        Each channel's DC over the latest blocks, and its e in x = s + e conj(s).
    occupancy
        For each bin, the share of the spectra in which it holds a signal.
    """

    def __init__(self, num_channels: int, size: int) -> None:
        self.num_channels, self.size, self.hop = num_channels, size, size // 2
        self._transformer = Transformer(num_channels, size)
        self._next: tuple[Transform, Sweep, SharedMap] | None = None
        self._seen: dict[Beams, Seen] = {}
        self.image, self.dc = np.zeros((2, num_channels), np.complex64)
        self._num_averaged = 0
        self._age, self._has_news = _RELEARN_EVERY[1], False
        self._quiet: np.ndarray = np.zeros(0, int)  # the bins of noise
        self._usual = 1.0  # their level
        self._set_floor(np.ones((num_channels, size)))
        self.start = self.stop = 0
        self.is_first = self.is_last = True
        self.values, self.levels = np.zeros((0, num_channels, size), np.complex64), np.zeros((0, size), np.float32)

    def begin(self, block: Block, beams: Sequence[Beams]) -> None:
        """Start on the next `block`, whose samples must stay until it is loaded. The block at hand is untouched.

        The `beams` are likely to be wanted, and cost least while the spectra are cached.
        """
        dc = channel_means(block.x, block.end)
        if not np.isfinite(dc).all():
            np.nan_to_num(block.x[:, : block.end], copy=False, posinf=0, neginf=0)
            dc = channel_means(block.x, block.end)
        transform = self._transformer.room_for(block, dc.astype(np.complex64))
        sweep = Sweep(beams, len(transform.values))
        self._next = transform, sweep, self._transformer.fill(transform, self._weights, self.image, sweep)

    def load(self) -> bool:
        """Take in the block that was begun. False if there is nothing to be seen in it."""
        assert self._next is not None
        (transform, sweep, filling), self._next = self._next, None
        (_, end, lead, start, length), dc, self.values, self.levels = transform
        self.start, self.stop = start, start + length
        self.is_first, self.is_last = not lead, end < lead + length + self.hop
        self._num_averaged = min(self._num_averaged + length, _DC_MEMORY * BLOCK_HOPS * self.hop)
        self.dc = (self.dc + (dc - self.dc) * (length / self._num_averaged)).astype(np.complex64)
        self._sum_up(filling)
        self._seen = sweep.seen()
        if not 0 < self.profile.max() < np.inf and self._quiet.size:
            return False
        self._age += 1
        drift = np.median(self.profile[self._quiet]) / self._usual if self._quiet.size else np.inf
        stale = self._age >= _RELEARN_EVERY[not self._has_news] or not 1 / _DRIFT < drift < _DRIFT
        if stale and len(self.values) > max(MIN_HOPS if self._quiet.size else 0, self.num_channels + 2):
            return self._learn(transform)
        return bool(self._quiet.size)

    def seen_by(self, beams: Beams) -> Seen:
        """What `beams` measure in the block."""
        return self._seen.get(beams) or beams.measure(self.values, self.levels)

    @property
    def abrupt(self) -> list[int]:
        """The spectra in which the stream's start or end splatters, unless there are few others."""
        count, whole = len(self.values), (self.stop - self.start) // self.hop
        return [0] * self.is_first + [*range(whole, count)] * self.is_last if count > MIN_HOPS else []

    def note_news(self) -> None:
        """Something unknown was seen, which may be the receiver's doing or may show its IQ image."""
        self._has_news = True

    def _learn(self, transform: Transform) -> bool:
        inner, everywhere = self.values[1:-1], np.ones(self.size, np.float32)
        covariances = over_time(inner, 0, everywhere, 1)
        if not (covariances.any() and np.isfinite(covariances).all()):
            return False
        if (image := iq_image(inner, np.einsum("kqq->qk", covariances).real)).any():
            self.image = (self.image + image).astype(np.complex64)
            self._measure(transform, self.image)
            covariances = over_time(inner, 0, everywhere, 1)
        self._set_floor(noise_floor(covariances, len(inner)))
        self._measure(transform)
        if (lower := lulls(self.levels)).min() < 1:
            self._set_floor(np.maximum(self.floor * lower, DEPTH * np.abs(covariances).max()))
            self._measure(transform)
        self._quiet = np.flatnonzero(self.profile <= max(OCCUPIED, np.quantile(self.profile, 0.05)))
        self._usual = float(np.median(self.profile[self._quiet])) or 1.0
        self._age, self._has_news = 0, False
        return True

    def _set_floor(self, floor: np.ndarray) -> None:
        self.floor = floor
        self._weights = np.ascontiguousarray(1 / (self.num_channels * floor), np.float32)

    def _measure(self, transform: Transform, image: np.ndarray | None = None) -> None:
        self._seen = {}
        self._sum_up(self._transformer.fill(transform, self._weights, image))

    def _sum_up(self, filling: SharedMap) -> None:
        count = len(self.values)
        rows, above = np.array(filling.results()).swapaxes(0, 1)
        abrupt = self.abrupt
        total = np.maximum(rows.sum(axis=0) - self.levels[abrupt].sum(axis=0), 0)
        self.profile, self.occupancy = total / (count - len(abrupt)), above.sum(axis=0) / count
        rows[:-1] /= ROW_SPECTRA
        rows[-1] /= count - ROW_SPECTRA * (len(rows) - 1)
        self.rows = rows
