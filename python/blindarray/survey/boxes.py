"""Where in time and frequency something is on the air.

Signals that are on for half a block or more show in each bin's occupancy. Bursts are sought in what those leave over,
with tiles from a few bins to a sixteenth of the band, so that a wide short packet shows as well as a narrow long one.
"""

# mypy: disable-error-code="no-untyped-def"

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv

from ..dsp.compiled import kernel
from ..dsp.moments import power
from ..tracking.emitters import GUARD_BINS
from .activity import on_spans
from .covariances import over_time
from .spectra import Spectra
from .transformer import OCCUPIED

COVERED = -1.0  # in the place of a level that is accounted for
INDEPENDENT = 0.5  # the share of the bins of overlapping Hann spectra that are independent samples

_VALLEY = 4.0  # by this factor under the peaks to both sides, a valley parts two channels
_DEEP = 50.0  # the same, for two channels that come from one direction
_GRID = 4  # bins
_TILE_ROWS = (1, 8)  # spectra
_TILE_WIDTHS = (1, 4, 16, 64)  # steps of the grid
_FALSE_ALARM = 1e-9  # for each tile
_EDGE = 1.25  # the level at which a burst ends; the floor is not known better
_CAP = 4.0  # on the levels as a box grows, so that what crosses it does not carry it along
_PASSING = 0.01
_CLICK_LAGS = (3, 16)  # bins; the correlation halves between them for a signal of 60 µs
_SHORT = 6  # spectra; so few give too rough a spectrum to be parted at its valleys


class Box(NamedTuple):
    """Spectra `start` to `stop` and bins `low` to `high`, both half open."""

    start: int
    stop: int
    low: int
    high: int

    @property
    def width(self) -> int:
        return self.high - self.low


@kernel("i8[:, ::1](f8[::1])")
def _valleys(profile):
    """The lowest bin and the width of each valley of `profile`; no width unless it is deep or down to the noise."""
    cuts, found = np.empty((len(profile), 2), np.int64), 0
    peak = lowest = 0
    for k in range(len(profile)):
        if min(profile[k], profile[peak]) > _VALLEY * profile[lowest]:
            cuts[found, 0], cuts[found, 1], found = lowest, peak, found + 1
            peak = lowest = k
        elif profile[k] > profile[peak]:
            peak = lowest = k
        elif profile[k] < profile[lowest]:
            lowest = k
    for cut in range(found):
        before, after = cuts[cut, 1], cuts[cut + 1, 1] if cut + 1 < found else peak
        lower, cuts[cut, 1] = min(profile[before], profile[after]), 0
        rim = lower / _VALLEY if profile[cuts[cut, 0]] < max(lower / _DEEP, 2) else 0
        for k in range(before, after):
            cuts[cut, 1] += profile[k] < rim
    return cuts[:found].copy()


def _channels(spectra: Spectra, rows: slice, profile: np.ndarray, low: int) -> list[tuple[int, int]]:
    """The (low, high) bins between the valleys of the `profile` of `rows` that starts at bin `low`.

    A valley that is narrow or shallow may lie within one spectrum. It counts only if another direction is beyond it.
    """
    valleys = _valleys(profile.astype(float))
    edges = [low, *(low + valleys[:, 0]).tolist(), low + len(profile)]
    cuts = [
        edges[index + 1]
        for index, width in enumerate(valleys[:, 1].tolist())
        if width >= GUARD_BINS or _differs(spectra, rows, *edges[index : index + 3])
    ]
    return list(pairwise([low, *cuts, edges[-1]]))


def _differs(spectra: Spectra, rows: slice, low: int, middle: int, high: int) -> bool:
    """Whether the bins on one side of `middle` hold much from a direction in which the other side has nothing."""
    scales, sides = spectra.floor[:, middle] ** -0.5, []
    for first, last in ((low, middle), (middle, high)):
        weights = np.full(last - first, 1 / (last - first), np.float32)
        sides.append(over_time(spectra.values[rows], first, weights, last - first)[0] * np.outer(scales, scales))
    values, vectors = np.linalg.eigh(sides)
    for own, axes, other in zip(values, vectors, sides[::-1], strict=True):
        empty = axes[:, own < 2 + own[-1] / _DEEP]
        if np.trace(empty.conj().T @ other @ empty).real > 2 * empty.shape[1] + np.trace(other).real / _VALLEY**2:
            return True
    return False


def _margin(width: int) -> int:
    return 2 + width // 8


@kernel("UniTuple(i8, 2)(f4[::1], i8, i8, f8, i8)")
def _spread(profile, low, high, level, most):
    """Bins `low` to `high`, with up to `most` more on each side while `profile` stays over `level`."""
    first, last = max(low - most, 0), min(high + most, len(profile))
    while low > first and profile[low - 1] > level:
        low -= 1
    while high < last and profile[high] > level:
        high += 1
    return low, high


def lasting_bands(spectra: Spectra) -> list[tuple[int, int]]:
    """The (low, high) bins of what is on for half of the block or more. They do not overlap."""
    profile, count = spectra.profile, len(spectra.values)
    usual = np.flatnonzero((spectra.occupancy > max(0.5, 0.29 + 2.5 / np.sqrt(count))) & (profile > OCCUPIED))
    if not len(usual):
        return []
    breaks = np.flatnonzero(np.diff(usual) > _GRID)
    runs: list[list[int]] = []
    for low, high in zip(usual[np.r_[0, breaks + 1]].tolist(), (usual[np.r_[breaks, -1]] + 1).tolist(), strict=True):
        if runs and high <= runs[-1][1] - _margin(runs[-1][1] - runs[-1][0]):
            continue
        # Its whole lobe and its skirts belong to it, but not the plateau that wide bursts leave beside it.
        low, high = _spread(profile, low, high, max(float(profile[low:high].mean()) / _VALLEY, _EDGE), len(profile))
        margin = _margin(high - low)
        low, high = _spread(profile, low, high, _EDGE, high - low + _GRID)
        low, high = max(low - margin, 0), min(high + margin, len(profile))
        while runs and low < runs[-1][1]:
            earlier = runs.pop()
            low, high = min(low, earlier[0]), max(high, earlier[1])
        runs.append([low, high])
    bands = [band for low, high in runs for band in _channels(spectra, slice(None), profile[low:high], low)]
    inside = np.diff(usual.searchsorted(bands), axis=1)[:, 0]
    return [band for band, count in zip(bands, inside, strict=True) if count]


def stretches(spectra: Spectra, low: int, high: int) -> list[Box]:
    """The boxes in which the band from `low` to `high` is not empty."""
    excess = spectra.levels[:, low:high].mean(axis=1, dtype=float) - 1
    samples = INDEPENDENT * (high - low) * spectra.num_channels
    spans = on_spans(excess, np.ones(len(excess)), samples, 1.0, True, True)
    return [Box(start, stop, low, high) for start, stop in spans.tolist()]


def cover_splatter(spectra: Spectra, lasting: list[tuple[int, int]]) -> None:
    """Cover what the `lasting` bands spread, as 1 / f², where the stream starts or ends."""
    for low, high in lasting if spectra.abrupt else ():
        reach = int(2 * np.sqrt(spectra.profile[low:high].sum()))
        spectra.levels[spectra.abrupt, max(low - reach, 0) : high + reach] = COVERED


@kernel("UniTuple(i8, 2)(f4[:, :], b1[::1], i8, i8, i8, i8, f8)")
def _extend(grid, dimmed, start, stop, low, high, samples):
    """Rows `start` to `stop`, extended while the mean level from `low` to `high` stays over the edge's.

    Page's cumulative sum ends each side. Each value of `grid` holds so many independent `samples`. Rows that are
    covered, or `dimmed` by taking a lasting signal out, hardly count against going on.
    """
    patience = 0.4 + 8 / (samples * (high - low))
    for step in (-1, 1):
        row, total = start - 1 if step < 0 else stop, 0.0
        while 0 <= row < len(grid) and total > -patience:
            level, count = 0.0, 0
            for value in grid[row, low:high]:
                level, count = level + min(max(value, 0), _CAP), count + (value >= 0)
            gain = level / count - _EDGE if count else -_PASSING
            total += max(gain, -_PASSING) if dimmed[row] else gain
            if total > 0:
                start, stop, total = min(start, row), max(stop, row + 1), 0.0
            row += step
    return start, stop


@kernel("f4[:, ::1](f4[:, ::1])")
def _coarsen(levels):
    """The means of each four bins; negative where one of them is covered."""
    grid = np.empty((len(levels), levels.shape[1] // 4), np.float32)
    for t in range(len(grid)):
        row, out = levels[t], grid[t]
        for k in range(len(out)):
            a, b, c, d = row[4 * k], row[4 * k + 1], row[4 * k + 2], row[4 * k + 3]
            out[k] = (a + b + c + d) * np.float32(0.25) if min(min(a, b), min(c, d)) >= 0 else np.float32(COVERED)
    return grid


@kernel("f4[:, ::1](f4[:, ::1], i8)")
def _sum_rows(grid, rows):
    """The sums of each so many `rows`, in which what is covered counts as noise."""
    sums = np.zeros((len(grid) // rows, grid.shape[1]), np.float32)
    for t in range(len(sums) * rows):
        row, out = grid[t], sums[t // rows]
        for k in range(np.uint64(len(out))):
            out[k] += abs(row[k])
    return sums


@kernel("f4[:, ::1](f4[:, ::1])")
def _sum_fours(tiles):
    """The sums of each four `tiles` that lie side by side."""
    sums = np.empty((len(tiles), tiles.shape[1] // 4), np.float32)
    for t in range(len(sums)):
        row, out = tiles[t], sums[t]
        for k in range(len(out)):
            out[k] = abs(row[4 * k]) + abs(row[4 * k + 1]) + abs(row[4 * k + 2]) + abs(row[4 * k + 3])
    return sums


@kernel("i8(f4[:, ::1], b1[::1], f4[:, ::1], i8, i8, f4, f8, i8[:, ::1], i8)")
def _search(grid, dimmed, tiles, rows, width, threshold, samples, boxes, found):
    """Grow a box from each tile whose mean is over `threshold`, and cover it. Returns the new count of `boxes`.

    `tiles` holds their sums, which may predate the latest boxes.
    """
    limit, never = np.float32(threshold * rows * width), np.zeros(len(grid), np.bool_)
    for index in range(len(tiles)):
        first, sums, over = index * rows, tiles[index], False
        for k in range(np.uint64(len(sums))):
            over |= sums[k] > limit
        for tile in range(len(sums) if over else 0):
            left = tile * width
            if sums[tile] <= limit or np.abs(grid[first : first + rows, left : left + width]).sum() <= limit:
                continue
            start, stop, low, high = first, first + rows, left, left + width
            for _ in range(3):
                low, high = _extend(grid.T, dimmed, left, left + width, start, stop, samples)
                start, stop = _extend(grid, never, first, first + rows, low, high, samples)
            grid[start:stop, max(low - 1 - (high - low) // 8, 0) : high + 1 + (high - low) // 8] = COVERED
            if found < len(boxes):
                boxes[found, 0], boxes[found, 1], boxes[found, 2], boxes[found, 3] = start, stop, low, high
                found += 1
    return found


@lru_cache(64)
def _threshold(samples: float) -> float:
    """The mean level that so many independent samples of noise seldom reach."""
    return max(float(gammainccinv(samples, _FALSE_ALARM)) / samples * 1.05, _EDGE)


def bursts(spectra: Spectra, lasting: list[tuple[int, int]], most: int) -> list[Box]:
    """Up to `most` boxes around what is left in the levels beside and under the `lasting` bands, widest first."""
    grid, samples = _coarsen(spectra.levels), INDEPENDENT * _GRID * spectra.num_channels
    corners, found = np.empty((most, 4), np.int64), 0
    dimmed = np.zeros(grid.shape[1], bool)
    for low, high in lasting:
        dimmed[low // _GRID : -(-high // _GRID)] = True
    for rows in _TILE_ROWS:
        tiles = _sum_rows(grid, rows) if rows > 1 else grid
        for width in _TILE_WIDTHS:
            tiles = _sum_fours(tiles) if width > 1 else tiles
            threshold = _threshold(samples * rows * width)
            found = _search(grid, dimmed, tiles, rows, width, threshold, samples, corners, found)
    boxes = []
    for start, stop, left, right in corners[:found].tolist():
        margin = _margin(_GRID * (right - left))
        low, high = max(_GRID * left - margin, 0), min(_GRID * right + margin, spectra.size)
        bands = [(low, high)]
        if stop - start > _SHORT:
            profile, smoothing = np.abs(spectra.levels[start:stop, low:high]).mean(axis=0), 1 + 32 // (stop - start)
            profile = np.convolve(profile, np.ones(smoothing))[smoothing // 2 :][: high - low]
            bands = _channels(spectra, slice(start, stop), profile, low)
        boxes += [Box(start, stop, *band) for band in bands]
    return sorted(boxes, key=lambda box: -box.width)


def is_click(spectra: Spectra, box: Box, lasting: list[tuple[int, int]]) -> bool:
    """Whether a wide, short box holds an impulse or a break in the stream, and not a packet.

    The shorter a signal, the more alike are bins that lie apart: their correlation is the transform of its envelope.
    """
    near, far = _CLICK_LAGS
    if box.stop - box.start > 2 or box.width < 8 * far:
        return False
    levels = spectra.levels[box.start : box.stop, box.low : box.high]
    row = int(np.minimum(levels, _CAP).sum(axis=1).argmax())
    peak = int(levels[row].argmax())
    if levels[row, peak] > _DEEP * np.median(np.abs(levels[row])) and not any(
        low - far < box.low + peak < high + far for low, high in lasting
    ):
        return False  # a pulse of a carrier
    x = spectra.values[box.start + row, :, box.low : box.high]
    x = x * ((levels[row] > 2) / np.sqrt(power(x).sum(axis=0) + np.float32(1e-37)))
    correlations = [abs((x[:, lag:] * x[:, :-lag].conj()).sum()) for lag in (near, far)]
    pairs = np.count_nonzero((levels[row, near:] > 2) & (levels[row, :-near] > 2))
    return bool(correlations[1] > correlations[0] / 2 > max(0.2 * pairs, np.sqrt(box.width)))
