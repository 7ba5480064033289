"""The noise in each band.

Receiver noise is independent from channel to channel, at any level in each, and a transmitter is what correlates the
channels. So a band holds only noise if its channels are uncorrelated, and the noise under a signal is that of the
nearest such bands. A colour across the antennas that even the quietest bands have is taken out first.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.matrices import log_determinants
from ..dsp.moments import hermitian, power
from .levels import chi_square_limit
from .spectra import Spectra

_QUIET_SHARE = 1 / 16  # of the bands, from which the colour is taken
_LEVEL_RANGE = 2.0  # the ratio within which real channels' noise levels, or those of nearby bands, agree
_CLEAR_OF_FLOOR = 16  # times the noise, for a white signal to be a source and not the noise's own colour
_COHERENCE = 0.03  # between real channels' noise, beyond that colour
_FEWEST_SAMPLES = 40  # in which a correlation would show
_UNEVENNESS = 0.04  # of two levels in the ratio 1.8
_EDGE = np.arange(1, 4)  # bands beyond the end of a run
_WINDOWS = (1, 4, 16)  # bands


@dataclass(frozen=True)
class Noise:
    """The noise of band k has the covariance `root diag(levels[k]) rootᴴ`."""

    root: np.ndarray  # (channels, channels)
    levels: np.ndarray  # (bands, channels)
    occupied: np.ndarray  # (bands,): whether it holds more than noise
    correlation: float  # the ratio of the extreme eigenvalues of its correlation matrix; 1 for independent channels
    quiet_samples: float  # from which `root` is known

    @property
    def humps(self) -> np.ndarray:
        """Which bands seem to have far louder noise than others, as behind a filter."""
        return self.levels.mean(axis=1) > 2 * _LEVEL_RANGE

    @property
    def may_hide_sources(self) -> bool:
        """It is correlated enough to be made of white sources."""
        return self.correlation > _LEVEL_RANGE

    @property
    def is_strongly_correlated(self) -> bool:
        return self.correlation > _CLEAR_OF_FLOOR

    def without_humps(self) -> "Noise":
        """With every loud band taken for a signal."""
        loud = self.levels.mean(axis=1) > _LEVEL_RANGE
        return replace(self, levels=np.where(loud[:, None], 1, self.levels), occupied=self.occupied | loud)


def estimate_noise(spectra: Spectra) -> Noise:
    """The noise of `spectra`, whose covariances are positive definite."""
    quiet = _quietest(spectra)
    covariances, samples = spectra.covariances[quiet], spectra.samples[quiet].sum()
    channels = covariances.shape[1]
    colour = covariances.mean(axis=0)
    scales = np.sqrt(colour.diagonal().real)
    values, vectors = np.linalg.eigh(colour / np.outer(scales, scales))
    values = np.maximum(values, 1e-14)
    correlation = max(values[-1] / values[0] / _chance_ratio(channels, samples), 1)
    if correlation > _LEVEL_RANGE and (floor := _floor_under_white_sources(spectra[quiet])):
        return white_noise(floor, spectra)
    root = np.diag(scales).astype(complex)
    white = spectra.mapped(np.linalg.inv(root))
    occupied = _occupied(white)
    if np.mean(~occupied) < _QUIET_SHARE and _is_correlated(power(values - 1).sum() / 2, channels, samples):
        root = root @ (vectors * np.sqrt(values) @ hermitian(vectors))
        white = spectra.mapped(np.linalg.inv(root))
        occupied = _occupied(white)
    else:
        correlation = 1.0
    occupied &= ~quiet
    levels = _interpolated(np.einsum("kii->ki", white.covariances).real, spectra.samples, occupied)
    return Noise(root, levels, occupied, float(correlation), samples)


def white_noise(level: float, spectra: Spectra) -> Noise:
    """Noise of one `level` under sources that fill the band."""
    bands, channels, _ = spectra.covariances.shape
    root, levels = np.sqrt(level) * np.eye(channels), np.ones((bands, channels))
    return Noise(root, levels, np.ones(bands, bool), 1.0, float(spectra.samples.sum() * _QUIET_SHARE))


def floor_rise(eigenvalues: np.ndarray, samples: np.ndarray, pass_band: bool) -> np.ndarray:
    """How far the noise under a signal lies above that of the bands beside it, as a factor for each band.

    `eigenvalues` (bands, channels) rise, in units of that noise. The smallest ones of a band are its own noise, unless
    sources fill every dimension. So they are believed only within the ripple of a real noise floor, unless the signal
    is known to fill a filter's `pass_band`.
    """
    in_floor = eigenvalues <= eigenvalues[:, :1] * _chance_ratio(eigenvalues.shape[1], samples)[:, None]
    rise = (eigenvalues * in_floor).sum(axis=1) / in_floor.sum(axis=1)
    rise = np.sort(rise.take(np.arange(len(rise))[:, None] + np.arange(-3, 4), mode="clip"))[:, 3]  # a running median
    return rise.clip(1, np.inf if pass_band else _LEVEL_RANGE)


def floor_size(eigenvalues: np.ndarray, samples: np.ndarray) -> int:
    """How many of the smallest `eigenvalues` (bands, channels) are equal, as nearly as real channels' noise is.

    The logarithm of the arithmetic over the geometric mean of m equal ones has the mean (m² - 1) / 2mn (Bartlett 1954,
    "A note on the multiplying factors for various χ² approximations").
    """
    sizes = np.arange(1, eigenvalues.shape[1] + 1)
    unevenness = np.log(np.cumsum(eigenvalues, axis=1) / sizes) - np.cumsum(np.log(eigenvalues), axis=1) / sizes
    chance = (sizes**2 - 1) / (2 * sizes * np.maximum(samples[:, None] - sizes[::-1], 1))
    return int(np.flatnonzero((unevenness - chance).mean(axis=0) < _UNEVENNESS)[-1]) + 1


def _chance_ratio(channels: int, samples: np.ndarray | float) -> np.ndarray:
    """Of the extreme sample eigenvalues of white noise (Marchenko and Pastur 1967)."""
    edge = np.minimum(np.sqrt(channels / samples), 0.8)
    return ((1 + edge) / (1 - edge)) ** 2


def _quietest(spectra: Spectra) -> np.ndarray:
    """Which bands have about the least volume, det R. It is smoothed, so that chance does not choose them."""
    volume = log_determinants(spectra.covariances) / spectra.covariances.shape[1]
    reach = max(1, round(len(volume) * _QUIET_SHARE / 2))
    volume = _circular_sums(volume[:, None], reach)[:, 0] / reach
    chance = 3 / np.sqrt(reach * spectra.samples[0] * spectra.covariances.shape[1])
    return volume <= np.sort(volume)[int(len(volume) * _QUIET_SHARE)] + chance


def _floor_under_white_sources(quiet: Spectra) -> float:
    """The noise level, if even the `quiet` bands have strong eigenvalues far above a flat floor; else 0."""
    eigenvalues = np.linalg.eigvalsh(quiet.covariances).clip(1e-300)
    size, values = floor_size(eigenvalues, quiet.samples), np.median(eigenvalues, axis=0)
    if size == len(values) or size < 2 < len(values) or values[size] < _CLEAR_OF_FLOOR * values[:size].mean():
        return 0.0
    return float(np.sqrt(_LEVEL_RANGE) * values[:size].mean())


def _is_correlated(coherence: np.ndarray, channels: int, samples: np.ndarray, level: float = 1e-4) -> np.ndarray:
    """Whether `coherence`, the sum of |r_ij|² over the pairs of channels, is more than noise has."""
    pairs = channels * (channels - 1) // 2
    return coherence > chi_square_limit(2 * pairs, level) / (2 * samples) + pairs * _COHERENCE**2


def _occupied(spectra: Spectra) -> np.ndarray:
    """Which bands have correlated channels, alone or, for weak signals, with the bands around them."""
    channels = spectra.covariances.shape[1]
    coherence, occupied = _coherences(spectra.covariances), np.zeros(len(spectra), bool)
    for width in (width for width in _WINDOWS if width <= len(spectra)):
        pooled, samples = _pooled(coherence, spectra.samples * ~occupied, width)
        occupied |= _is_correlated(pooled, channels, samples)
    return occupied | _loud_signals(spectra, coherence, occupied)


def _loud_signals(spectra: Spectra, coherence: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """Which of the loud bands whose channels seem uncorrelated hold signals all the same.

    Loud noise is the rarer case, so a run of such bands must show that it is uncorrelated. Even then it may be several
    sources that add up so. But they part at their edges, where one stands over the quiet floor.
    """
    channels = spectra.covariances.shape[1]
    levels = np.einsum("kii->k", spectra.covariances).real / channels
    signals, loud = np.zeros_like(occupied), np.flatnonzero(~occupied & (levels > _LEVEL_RANGE))
    if not len(loud):
        return signals
    hump = np.cumsum(levels <= _LEVEL_RANGE)
    for run in np.split(loud, np.flatnonzero(np.diff(loud) > 1) + 1):
        samples, level = spectra.samples[run].sum(), levels[run].mean()
        if level > _CLEAR_OF_FLOOR:
            edges = spectra.covariances[occupied & (hump == hump[run[0]]) & (levels > level / _CLEAR_OF_FLOOR)]
            has_edges = (np.linalg.eigvalsh(edges)[:, 0] < _LEVEL_RANGE).any()
        else:
            has_edges = occupied[np.append(run[0] - _EDGE, run[-1] + _EDGE) % len(occupied)].all()
        is_correlated = _is_correlated(power(coherence[run].mean(axis=0)).sum(), channels, samples, 0.01)
        signals[run] = is_correlated or has_edges or samples < _FEWEST_SAMPLES
    return signals


@kernel("f8[:, ::1](f8[:, ::1], i8)")
def _circular_sums(values: np.ndarray, width: int) -> np.ndarray:
    """Over `width` neighbours along the first axis."""
    count, size = values.shape
    sums = np.zeros((count, size))
    for k in range(count):
        for near in range(k - width // 2, k + (width + 1) // 2):
            row = near - count if near >= count else near  # a negative one counts from the end
            for n in range(size):
                sums[k, n] += values[row, n]
    return sums


@kernel("f8[:, ::1](c16[:, :, ::1])")
def _coherences(covariances: np.ndarray) -> np.ndarray:
    """The real and imaginary parts of r_ij for i < j: (bands, 2 * pairs)."""
    bands, channels, _ = covariances.shape
    parts = np.empty((bands, channels * (channels - 1)))
    for k in range(bands):
        n = 0
        for j in range(channels):
            for i in range(j):
                scale = 1 / np.sqrt(covariances[k, i, i].real * covariances[k, j, j].real)
                parts[k, n], parts[k, n + 1] = covariances[k, i, j].real * scale, covariances[k, i, j].imag * scale
                n += 2
    return parts


@kernel("UniTuple(f8[::1], 2)(f8[:, ::1], f8[::1], i8)")
def _pooled(coherence: np.ndarray, samples: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Σ |r_ij|² of the mean `coherence` of `width` bands around each, and their `samples`."""
    bands, size = coherence.shape
    weighted, squares, totals = np.empty((bands, size + 1)), np.zeros(bands), np.empty(bands)
    for k in range(bands):
        for n in range(size):
            weighted[k, n] = coherence[k, n] * samples[k]
        weighted[k, size] = samples[k]
    sums = _circular_sums(weighted, width)
    for k in range(bands):
        totals[k] = sums[k, size] + 1e-9
        for n in range(size):
            squares[k] += (sums[k, n] / totals[k]) ** 2
    return squares, totals


def _interpolated(levels: np.ndarray, samples: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """`levels` (bands, channels), with those of `occupied` bands from the louder side of their run.

    Each side gives its mean over as many bands as it can before the noise falls away, as at a filter's edge.
    """
    if not occupied.any():
        return levels
    free = np.flatnonzero(~occupied)
    after = np.searchsorted(free, np.flatnonzero(occupied))
    gaps, run = np.unique(after, return_inverse=True)
    steps = np.arange(min(_WINDOWS[-1], len(free)))
    sides = free[np.stack([gaps[:, None] + steps, gaps[:, None] - 1 - steps], axis=1) % len(free)]
    means = np.cumsum(levels[sides], axis=2) / (steps[:, None] + 1)  # (runs, side, bands averaged, channels)
    logs = np.log(means).mean(axis=3)
    assured = logs - 3 / np.sqrt(np.cumsum(samples[sides], axis=2))
    # The longest mean that is as loud as any is assured to be.
    is_loud = logs >= assured.max(axis=(1, 2), keepdims=True) - np.log(_LEVEL_RANGE) / 2
    best = (is_loud * (steps + 1)).reshape(len(gaps), 2 * len(steps)).argmax(axis=1)
    chosen = means.reshape(len(gaps), 2 * len(steps), levels.shape[1])[np.arange(len(gaps)), best]
    # All the bands at that level know it better, where they agree with it.
    distance = np.abs(np.log(levels[free].mean(axis=1) / chosen[np.bincount(run).argmax()].mean()))
    pooled = np.median(levels[free[distance <= distance.min() + np.log(_LEVEL_RANGE) / 2]], axis=0)
    agrees = (np.abs(np.log(chosen / pooled)) < np.log(_LEVEL_RANGE) / 2).all(axis=1, keepdims=True)
    levels = levels.copy()
    levels[occupied] = np.where(agrees, pooled, chosen)[run]
    return levels
