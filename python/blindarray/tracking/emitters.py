"""One emitter over time: its spectrum, its column in each bin and its bursts, and when two are the same."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from ..dsp.matrices import inner_product
from ..dsp.moments import power, unit
from ..identification.doubts import Doubt

Span = tuple[int, int]  # (start, stop) samples

SAME_COLUMN = 0.04  # sin² of the angle within which two columns are one, beyond their errors
GUARD_BINS = 6  # the narrowest gap that parts two channels of one mast
LINE_BINS = 6  # that an unmodulated carrier fills, at most

_MEMORY = 0.5  # of the columns, for each time that a bin is heard again
_PRIOR = 100.0  # the information with which a bin's column is drawn to the emitter's mean column
_TURNED = 0.6  # sin² by which the column of an emitter that moves, or was on without a break, may change
_JUNCTION = 0.15  # sin² between two pieces of a spectrum where they meet
_GAP = 16  # independent samples; a shorter pause is part of the modulation
_SAME_PATHS = 0.01  # the same, where the column is flat
COMB_BINS = 64  # between the lines of a periodic modulation, at most
_LONGEST_WAIT = 256  # blocks
_SKIRT = 10.0  # by this factor under an emitter's peak, a lobe beside it may be its side lobe
_SIDE_LOBE = 100.0
_WIDTH_RATIO = 4.0


def distance(a: np.ndarray, b: np.ndarray) -> float:
    """sin² of the angle between unit columns."""
    return 1 - abs(inner_product(a, b)) ** 2


def overlap(a: tuple[float, float], b: tuple[float, float]) -> float:
    """The length that two ranges share; negative by the gap between them."""
    return min(a[1], b[1]) - max(a[0], b[0])


def union(spans: list[Span], gap: float = 0) -> list[Span]:
    """`spans` in order, with those joined that are no more than `gap` apart."""
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        else:
            joined.append((start, stop))
    return joined


@dataclass(eq=False)
class Track:
    """What is known of one emitter. Frequencies are in bins of a spectrum of `size` bins.

    Attributes
    ----------
    low
        The first bin of `energy` and `table`, which reach as far as the emitter was ever looked at.
    energy
        (bins,): at one antenna, in the input's units squared times samples.
    table
        (bins, channels): each bin's unit column, in phase with `column`, times its information (SNR × samples).
    fit_error
        The error of `column` within the span of co-channel emitters, which only `identify` reduces.
    """

    size: int
    low: int
    table: np.ndarray
    column: np.ndarray
    improper: bool = False
    doubts: Doubt = Doubt.NONE
    is_misled: bool = False  # the receiver had a fault when it was last heard
    fit_error: float = 0.0
    id: int = -1
    is_image: bool = False
    trail: np.ndarray | None = None  # (slices, channels): its columns through the latest block, if it moves
    energy: np.ndarray = field(init=False)
    heard: list[Span] = field(default_factory=list)  # in the block at hand
    bursts: deque[Span] = field(default_factory=deque)
    num_bursts: int = 0
    samples_on_air: int = 0
    first_block: int = 0
    last_block: int = 0
    num_identified: int = 1
    due: int = 0  # the block from which it is identified again
    rivals: set[object] = field(default_factory=set)  # shared with those that `identify` has told apart from it
    misfit: float = 0.0  # what was left unexplained beside it when it was last identified

    def __post_init__(self) -> None:
        self.energy = np.zeros(len(self.table))
        self._is_new = True
        self.revision = 0  # it rises when its spectrum or its columns change
        self._shape: tuple[float, ...] | None = None

    @property
    def high(self) -> int:
        return self.low + len(self.energy)

    @property
    def is_new(self) -> bool:
        """Whether it has been identified but not yet measured."""
        return self._is_new

    @property
    def band(self) -> tuple[float, float]:
        """The bins that hold 99% of its energy. Bin k spans k to k + 1."""
        return self._quantiles()[0], self._quantiles()[3]

    @property
    def core(self) -> tuple[float, float]:
        """The bins that hold 90% of its energy."""
        return self._quantiles()[1], self._quantiles()[2]

    @property
    def information(self) -> float:
        return float(np.sqrt(power(self.table).sum(axis=1)).sum())

    @property
    def spread(self) -> float:
        """The share of its energy that `column` leaves over, as its column varies with frequency."""
        return max(1 - float(power(self.table.sum(axis=0)).sum()) / (self.information**2 + 1e-300), 0)

    @property
    def uncertainty(self) -> float:
        """The expected error of `column`, relative to its norm."""
        return min(math.sqrt((len(self.column) - 1) / (self.information + 1e-9) + self.fit_error**2), 1)

    @property
    def open_ends(self) -> int:
        """At how many ends of what was looked at its spectrum goes on."""
        end, typical = len(self.energy) // 64 + 1, self.energy @ self.energy / (self.energy.sum() + 1e-300)
        return int(self.energy[:end].mean() > typical / 3) + int(self.energy[-end:].mean() > typical / 3)

    @property
    def is_comb(self) -> bool:
        """Whether its spectrum is one line, or lines with little between them."""
        low, high = self.band
        return bool(high - low < LINE_BINS or self.energy.sum() ** 2 < (high - low) / 8 * (self.energy @ self.energy))

    @property
    def skirt(self) -> int:
        """The bins past its reach in which it may still explain something."""
        return 3 + len(self.energy) // 8

    def share_in(self, low: int, high: int) -> float:
        """Of its core, in these bins; all of it while it is new."""
        return 1.0 if self._is_new else overlap(self.core, (low, high)) / (self.core[1] - self.core[0])

    def lies_in(self, low: int, high: int) -> bool:
        """Whether these bins hold a fair part of its core, and not just a skirt."""
        return overlap(self.core, (low, high)) > min((self.core[1] - self.core[0]) / 4, (high - low) / 2)

    def columns(self, low: int, high: int, width: int = 1) -> np.ndarray:
        """Its unit column, (cells, channels), in each `width` bins from `low` to `high`; zeros far from its reach."""
        cells = -(-(high - low) // width)
        table = np.zeros((cells * width, len(self.column)), complex)
        first, last = max(low, self.low), min(high, self.high)
        if first < last:
            table[first - low : last - low] = self.table[first - self.low : last - self.low]
        columns = unit(table.reshape(cells, width, -1).sum(axis=1) + _PRIOR * self.column)
        margin = (
            len(self.energy) // 2 if self._is_new or self.lies_in(low, high) else min(self.skirt, (high - low) // 4)
        )
        columns[: max(self.low - margin - low, 0) // width] = 0
        columns[max(-(-(self.high + margin - low) // width), 0) :] = 0
        return columns

    def measure(self, low: int, energy: np.ndarray, table: np.ndarray) -> None:
        """Add what one box holds of it, in the bins from `low` on."""
        held = np.flatnonzero(energy)
        if not len(held):
            return
        margin = 2 + (held[-1] - held[0]) // 16
        first, last = max(int(held[0] - margin), 0), min(int(held[-1] + 1 + margin), len(energy))
        if self._is_new:
            self.low, self.energy, self.table = low + first, energy[first:last].copy(), table[first:last].copy()
        else:
            self._reach(low + first, low + last)
            bins = slice(low + first - self.low, low + last - self.low)
            self.energy[bins] += energy[first:last]
            self.table[bins] = table[first:last] + _MEMORY * self.table[bins]
        self._is_new, self._shape = False, None
        self._align()

    def repeat(self, spans: list[Span], energy: float) -> None:
        """It was on in `spans` with this `energy`, and its spectrum and its columns were as before."""
        self.heard += spans
        self.energy *= 1 + max(energy, 0) / self.energy.sum()

    def postpone(self, block: int) -> None:
        """It has been identified in `block`. The wait for the next time grows each time."""
        self.due = block + min(4 ** min(self.num_identified, 8), _LONGEST_WAIT)

    def set_column(self, column: np.ndarray, error: float) -> None:
        """Take `column`, with this `error`, for all its bins."""
        self.column = column * np.exp(1j * np.angle(inner_product(column, self.column)))
        self.table = np.sqrt(power(self.table).sum(axis=1, keepdims=True)) * self.column
        self.revision += 1
        self.fit_error, self.doubts = error, self.doubts & ~Doubt.TOO_FEW_SAMPLES

    def close(self, block: int, most_bursts: int | None) -> list[Span]:
        """End a block: add what was heard to the bursts. Returns the bursts that began or grew."""
        last = self.bursts.pop() if self.bursts else None
        spans = union(self.heard + ([last] if last else []), self.longest_pause)
        self.num_bursts += len(spans) - bool(last)
        self.samples_on_air += sum(stop - start for start, stop in spans) - (last[1] - last[0] if last else 0)
        self.bursts += spans
        while most_bursts and len(self.bursts) > most_bursts:
            self.bursts.popleft()
        self.heard, self.last_block = [], block
        return [span for span in spans if span != last]

    @property
    def longest_pause(self) -> float:
        """In samples, within one burst."""
        return _GAP * self.size / max(self.core[1] - self.core[0], (self.band[1] - self.band[0]) / 2, 4)

    def separation(self, other: "Track") -> float:
        """How unlike this emitter is the newly identified `other`: under 1 if they are the same."""
        strong, weak = sorted((self, other), key=lambda track: -track.mean_peak)
        narrow, wide = sorted((self.band, other.band), key=lambda band: band[1] - band[0])
        errors = 4 * (self.uncertainty**2 + other.uncertainty**2)
        if overlap(narrow, wide) > (narrow[1] - narrow[0]) / 2 and self._is_as_wide_as(other):
            may_have_turned = self.trail is not None or self._runs_into(other)
            if may_have_turned or other.trail is not None:
                turn = distance(self.column, other.column if other.trail is None else other.trail[0])
                return turn / (_TURNED if may_have_turned else _JUNCTION)
            middle = (max(narrow[0], wide[0]) + min(narrow[1], wide[1])) / 2
            near = distance(self._column_near(middle), other._column_near(middle))
            return min(distance(self.column, other.column), near) / (SAME_COLUMN + min(errors, _JUNCTION))
        is_keyed = strong._is_keyed_with(weak)
        is_side_lobe = is_keyed and strong.peak > _SIDE_LOBE * weak.peak and overlap(narrow, wide) > wide[0] - wide[1]
        if not (is_side_lobe or strong._continues_as(weak)):
            return math.inf
        junction = np.clip(sum(weak.core) / 2, *strong.band)
        allowed = (
            2 * _JUNCTION if is_keyed else min(_SAME_PATHS + errors + 4 * max(self.spread, other.spread), _JUNCTION)
        )
        if strong.mean_peak > _SKIRT * weak.mean_peak:  # a skirt that lies under another signal shows its column poorly
            allowed = max(allowed, min(errors, 3 * _JUNCTION))
        return distance(strong._column_near(junction), weak._column_near(junction)) / allowed

    def absorb(self, other: "Track") -> None:
        """Take in `other`, which is the same emitter and was identified later."""
        mine, theirs = self.mean_peak, other.mean_peak
        comparable = min(mine, theirs) > max(mine, theirs) / _SKIRT
        same_band = overlap(self.core, other.core) > 0 and (comparable or self._is_as_wide_as(other))
        if same_band or theirs > mine:
            self.improper = other.improper or (self.improper and same_band and bool(other.doubts))
            self.doubts, self.misfit, self.trail = other.doubts, other.misfit, other.trail
            self.is_image, self.fit_error = other.is_image, self.fit_error if same_band else other.fit_error
        if (self.open_ends == 2) != (other.open_ends == 2):  # a slice of a wide spectrum shows its timing poorly
            self.heard = (other.heard if self.open_ends == 2 else self.heard) or self.heard + other.heard
        elif same_band or comparable:
            self.heard = self.heard + other.heard
        elif theirs > mine:
            self.heard = other.heard
        self._reach(other.low, other.high)
        bins = slice(other.low - self.low, other.high - self.low)
        phase = np.exp(1j * np.angle(inner_product(other.column, self.column)))
        if same_band:
            # Two estimates that agree are averaged by their errors; otherwise the later one holds.
            errors = self.uncertainty**2, other.uncertainty**2
            agree = other.trail is None and distance(self.column, other.column) < 4 * sum(errors)
            kept = errors[1] / sum(errors) if agree else 0.0
            self.fit_error = math.hypot(kept * self.fit_error, (1 - kept) * other.fit_error)
            self.table[bins] *= kept / (1 - kept + 1e-9) * other.information / (self.information + 1e-300)
            if other.trail is not None:
                self.table[:] = 0
        self.table[bins] += other.table * phase
        self.energy[bins] += other.energy
        self.bursts = deque(union([*self.bursts, *other.bursts]))
        self.num_bursts = max(self.num_bursts, other.num_bursts, len(self.bursts))
        self.samples_on_air = max(self.samples_on_air, other.samples_on_air)
        self.id = min((n for n in (self.id, other.id) if n >= 0), default=-1)
        self.first_block, self.last_block = (
            min(self.first_block, other.first_block),
            max(self.last_block, other.last_block),
        )
        self.num_identified += same_band
        self.rivals = other.rivals or self.rivals
        self.due = max(self.due, other.due)
        self._shape = None
        self._align()

    @property
    def peak(self) -> float:
        """Of `density`."""
        return float(self.density.max())

    @property
    def mean_peak(self) -> float:
        """The same, but over the time that it has been followed, on or not, so that a rare skirt stays weak."""
        return float(self.energy.max()) / (self.last_block - self.first_block + 1)

    @property
    def density(self) -> np.ndarray:
        """Its power in each bin while it is on."""
        return self.energy / max(self.samples_on_air + sum(stop - start for start, stop in union(self.heard)), 1)

    def _is_as_wide_as(self, other: "Track") -> bool:
        narrow, wide = sorted(high - low for low, high in (self.band, other.band))
        return wide < _WIDTH_RATIO * narrow

    def _is_keyed_with(self, weak: "Track") -> bool:
        """Whether this one has bursts in the block at hand, and `weak` is on only during them."""
        own, others = union(self.heard, self.longest_pause), union(weak.heard)
        shared = sum(max(overlap(a, b), 0) for a in own for b in others)
        return len(own) > 1 and shared > 0.9 * sum(stop - start for start, stop in others) > 0

    def _runs_into(self, other: "Track") -> bool:
        """Whether `other` began just as this one, which has not been heard since, was last looked at."""
        return bool(self.bursts and other.heard and not self.heard) and (
            self.last_block == other.last_block - 1 and min(other.heard)[0] == self.bursts[-1][1]
        )

    def _continues_as(self, weak: "Track") -> bool:
        """Whether the spectrum of `weak` is a piece or a skirt of this one's, with no more than a null between them."""
        if weak.band[1] - weak.band[0] < LINE_BINS and self.is_comb:
            return overlap(self.band, weak.band) > -COMB_BINS
        if overlap((self.low, self.high), (weak.low, weak.high)) < -(self.band[1] - self.band[0]) / 2:
            return False
        low = min(self.low, weak.low)
        both = np.zeros((2, max(self.high, weak.high) - low))
        for row, track in zip(both, (self, weak), strict=True):
            row[track.low - low : track.high - low] = track.density
        peaks, level = both.argmax(axis=1), both[1].max() / 8
        if self.band[1] - self.band[0] < weak.band[1] - weak.band[0] and self.open_ends < 2:
            # A line on a broad spectrum is its carrier if it is at the centre.
            inside = weak.core[0] < low + peaks[0] < weak.core[1]
            if inside and abs(sum(self.core) - sum(weak.core)) > (weak.band[1] - weak.band[0]) / 4:
                return False
        gap = np.diff(np.flatnonzero(both.sum(axis=0)[peaks.min() : peaks.max() + 1] >= level)).max(initial=1) - 1
        lobes = (both > both.max(axis=1, keepdims=True) / 8).sum(axis=1)
        is_side_lobe = self.peak > _SKIRT * weak.peak and lobes[1] < 0.7 * lobes[0]
        return bool(gap < GUARD_BINS - 1 or gap <= (0.5 if is_side_lobe else 0.15) * lobes[1])

    def _column_near(self, frequency: float) -> np.ndarray:
        width = max((self.band[1] - self.band[0]) / 12, 1)
        nearest = np.clip(frequency, *self.band) - self.low
        weights = np.exp(-(((np.arange(len(self.energy)) - nearest) / width) ** 2))
        return unit(weights @ self.table + _PRIOR * self.column)

    def _quantiles(self) -> tuple[float, ...]:
        if self._shape is None:
            total = np.concatenate([[0], np.cumsum(self.energy)])
            shares = total[-1] * np.array([0.005, 0.05, 0.95, 0.995])
            self._shape = tuple(np.interp(shares, total, np.arange(self.low, self.high + 1)).tolist())
        return self._shape

    def _reach(self, low: int, high: int) -> None:
        before, after = max(self.low - low, 0), max(high - self.high, 0)
        if before or after:
            self.energy = np.pad(self.energy, (before, after))
            self.table = np.pad(self.table, ((before, after), (0, 0)))
            self.low -= before

    def _align(self) -> None:
        seen = self.table @ self.column.conj()
        self.table *= (seen.conj() / (np.abs(seen) + 1e-300))[:, None]
        self.column, self.revision = unit(self.table.sum(axis=0) + 1e-9 * self.column), self.revision + 1
