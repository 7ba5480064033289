"""Phases that turn steadily from channel to channel: over frequency that is a delay, and over time a frequency offset.

The model is z_q[n] = exp(2πj s_q n / N) y_q[n], where y has one covariance in each run of similar
blocks. The Gaussian likelihood of the slopes s is then -Σ_runs n log det R(s), with R(s) the run's covariance once the
slopes are undone. Peaks of the cross-correlations give the start, and Fisher scoring the rest.

Echoes and movement turn phases too, but they tilt the channels' gains just as much. A slope counts only where it is
far larger than that tilt, and than whatever else changes within the runs.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import chdtri, digamma, fdtri

from ..dsp.compiled import kernel
from ..dsp.moments import hermitian, principal_axes
from .correlation_peaks import correlation_peaks
from .views import FALSE_ALARM, MIN_BLOCKS, MISTAKEN_CAUSE, Blocks, log_dets

_RUN_SIGMAS = 4  # a block whose log det is further from its run's starts a new run
_DOMINANCE = 2  # times more that the slopes must explain than they leave
_STEPS = 8


def phase_slopes(blocks: Blocks, proven: bool = False) -> np.ndarray:
    """Each channel's slope, in turns over all the values and relative to the median channel; zeros if none shows.

    If the channels are already `proven` to have slopes, what is left of them need not stand out from echoes.
    """
    peaks, far = correlation_peaks(blocks)
    if far.any():
        turned = blocks.with_values(_turned(blocks.values, far, _circle(blocks.values.shape[1])))
        gain = 2 * blocks.length * (blocks.log_dets - turned.log_dets).sum() / blocks.redundancy
        threshold = _chi_squared(len(far) - 1)
        if gain > threshold:
            return from_median(far + _refined(turned, peaks - far, proven=True))
        if gain < -threshold:
            peaks = peaks - far
    return from_median(_refined(blocks, peaks, proven))


@lru_cache(8)
def _circle(length: int) -> np.ndarray:
    return np.exp(-2j * np.pi / length * np.arange(length)).astype(np.complex64)


@kernel("c8[:, ::1](c8[:, ::1], i8[::1], c8[::1])")
def _turned(values: np.ndarray, slopes: np.ndarray, circle: np.ndarray) -> np.ndarray:
    """`values` (channels, length) with their whole `slopes` undone."""
    out, length = np.empty(values.shape, np.complex64), len(circle)
    for q in range(len(values)):
        place, step = 0, slopes[q] % length
        for n in range(length):
            out[q, n] = values[q, n] * circle[place]
            place += step - length if place + step >= length else step
    return out


def from_median(slopes: np.ndarray) -> np.ndarray:
    """Relative to the middle one, or the higher of the two in the middle."""
    return slopes - sorted(slopes.tolist())[len(slopes) // 2]


@dataclass(frozen=True)
class _Fit:
    """At some slopes: -2 log likelihood, and half its downhill gradient and curvature."""

    slopes: np.ndarray
    cost: float
    score: np.ndarray
    information: np.ndarray
    means: np.ndarray  # (runs, channels, channels)
    moments: np.ndarray  # the sums of the same blocks, each times its radians from the run's middle


class _Runs:
    """The blocks that lie in runs of like log det. Slopes do not change a log det, but a source's edge does."""

    def __init__(self, blocks: Blocks, spans: list[tuple[int, int]]) -> None:
        self._blocks, self._spans = blocks, np.array(spans)
        self._sizes = self._spans[:, 1] - self._spans[:, 0]
        self._weight = 2 * blocks.length / blocks.redundancy

    def fit(self, slopes: np.ndarray) -> _Fit:
        means, moments, spreads = _run_moments(self._blocks.covariances, self._spans, slopes)
        # A slope of more than a turn in a block is out of reach, which also fixes the slope common to all.
        prior = 1 / self._sizes.sum() ** 2
        score, information = _scoring(np.linalg.inv(means), means, moments, spreads, self._weight, prior)
        return _Fit(slopes, self._weight * (self._sizes @ log_dets(means)), score, information, means, moments)

    def tilt(self, fit: _Fit) -> float:
        """The score statistic of the gains' slopes. It leaves out a change of power along a principal axis."""
        values, vectors = principal_axes(fit.means)
        contrast = np.triu(1 / values[:, None, :] - 1 / values[:, :, None])
        crossing = hermitian(vectors) @ fit.moments @ vectors * contrast
        score = self._weight * np.einsum("rij,rij->i", vectors @ crossing, vectors.conj()).real
        return score @ np.linalg.solve(fit.information, score)

    def unexplained(self, fit: _Fit) -> float:
        """The likelihood ratio for a covariance of each block's own, less what sampling noise gives it."""
        blocks = self._blocks
        shortfall = _shortfall(blocks.length * np.append(self._sizes, 1), len(blocks.values))
        expected = self._sizes @ (shortfall[-1] - shortfall[:-1])
        own = sum(blocks.log_dets[start:stop].sum() for start, stop in self._spans)
        return fit.cost - self._weight * (own + expected)


@kernel("Tuple((c16[:, :, ::1], c16[:, :, ::1], f8[::1]))(c16[:, :, ::1], i8[:, ::1], f8[::1])")
def _run_moments(
    covariances: np.ndarray, spans: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A `_Fit`'s `means` and `moments` with the `slopes` undone, and each run's sum of squared radians."""
    channels = len(slopes)
    means = np.zeros((len(spans), channels, channels), np.complex128)
    moments, spreads = np.zeros(means.shape, np.complex128), np.zeros(len(spans))
    turns = np.empty(channels, np.complex128)
    for run in range(len(spans)):
        start, stop = spans[run, 0], spans[run, 1]
        for k in range(start, stop):
            radians = 2 * np.pi / len(covariances) * (k - (start + stop - 1) / 2)  # for each turn of slope
            spreads[run] += radians * radians
            for i in range(channels):
                turns[i] = complex(np.cos(radians * slopes[i]), -np.sin(radians * slopes[i]))
            for i in range(channels):
                for j in range(channels):
                    value = covariances[k, i, j] * turns[i] * turns[j].conjugate()
                    means[run, i, j] += value * (1 / (stop - start))
                    moments[run, i, j] += value * radians
    return means, moments, spreads


@kernel("Tuple((f8[::1], f8[:, ::1]))(c16[:, :, ::1], c16[:, :, ::1], c16[:, :, ::1], f8[::1], f8, f8)")
def _scoring(
    inverses: np.ndarray, means: np.ndarray, moments: np.ndarray, spreads: np.ndarray, weight: float, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """A `_Fit`'s `score` and `information`."""
    channels = means.shape[1]
    score, information = np.zeros(channels), np.zeros((channels, channels))
    for i in range(channels):
        for run in range(len(means)):
            for j in range(channels):
                score[i] -= weight * (moments[run, i, j] * inverses[run, j, i]).imag
                information[i, j] += weight * spreads[run] * ((means[run, i, j] * inverses[run, j, i]).real - (i == j))
        information[i, i] += prior
    return score, information


def _shortfall(lengths: np.ndarray, channels: int) -> np.ndarray:
    """By how much the log det of a covariance from each of `lengths` samples is too low, on average."""
    return channels * np.log(lengths) - digamma(lengths[:, None] - np.arange(channels)).sum(axis=1)


def _spans(blocks: Blocks) -> list[tuple[int, int]]:
    """(start, stop) of the runs in which the channels cohere.

    Short ones are left out, since any two signals side by side fit some slope.
    """
    channels = len(blocks.values)
    tolerance = _RUN_SIGMAS * math.sqrt(channels * blocks.redundancy / blocks.length)
    pairs, length = channels * (channels - 1), max(blocks.length / blocks.redundancy, channels)
    chance = channels * digamma(length) - digamma(length - np.arange(channels)).sum()  # a block's coherence in noise
    spans, coherences = (each.tolist() for each in _runs(blocks.covariances, blocks.log_dets, tolerance))
    return [  # χ² in noise (Bartlett)
        (start, stop)
        for (start, stop), coherence in zip(spans, coherences, strict=True)
        if coherence * pairs / chance > _chi_squared(pairs * (stop - start))
    ]


@kernel("Tuple((i8[:, ::1], f8[::1]))(c16[:, :, ::1], f8[::1], f8)")
def _runs(covariances: np.ndarray, dets: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """(start, stop) of each long run of log `dets`, and the sum of its blocks' coherences, log(Π powers / det)."""
    spans, coherences, count, start = np.empty((len(dets), 2), np.int64), np.empty(len(dets)), 0, 0
    while start < len(dets):
        stop, total, coherence = start + 1, dets[start], 0.0
        while stop < len(dets) and abs(dets[stop] - total / (stop - start)) <= tolerance:
            stop, total = stop + 1, total + dets[stop]
        if stop - start >= MIN_BLOCKS:
            for k in range(start, stop):
                for q in range(covariances.shape[1]):
                    coherence += np.log(covariances[k, q, q].real)
            spans[count, 0], spans[count, 1], coherences[count] = start, stop, coherence - total
            count += 1
        start = stop
    return spans[:count], coherences[:count]


@lru_cache(1024)
def _chi_squared(freedom: int) -> float:
    """What noise exceeds with the chance of a false alarm."""
    return chdtri(freedom, FALSE_ALARM)


def _refined(blocks: Blocks, start: np.ndarray, proven: bool) -> np.ndarray:
    """The likeliest slopes near zero or `start`, if they pass the tests; else zeros."""
    none, freedom = np.zeros(len(start)), len(start) - 1
    if not (spans := _spans(blocks)):
        return none
    runs, threshold = _Runs(blocks, spans), _chi_squared(freedom)
    best = aligned = runs.fit(none)
    if start.any():
        best = min(aligned, runs.fit(start - start.mean()), key=lambda fit: fit.cost)
    for _ in range(_STEPS):
        step = np.linalg.solve(best.information, best.score)
        if step @ best.score < (threshold / 2 if best is aligned else 1):
            break
        if (trial := runs.fit(best.slopes + step)).cost >= best.cost:
            break
        best = trial
    if (gain := aligned.cost - best.cost) < threshold:
        return none
    wald = best.slopes @ best.information @ best.slopes
    tilt = runs.tilt(best)
    # Two channels have one tilt, and its F test would refuse most true slopes. They get the limit for three, at 4.5%.
    ratio = fdtri(max(freedom, 2), max(freedom, 2), 1 - MISTAKEN_CAUSE)
    if not proven and (wald < ratio * tilt or gain < _DOMINANCE * runs.unexplained(best)):
        return none
    return _significant(best, tilt)


def _significant(fit: _Fit, tilt: float) -> np.ndarray:
    """The slopes relative to a well-measured channel near the median, with zeros for those within their error."""
    sharpness = fit.information.diagonal()
    distance = np.abs(fit.slopes[:, None] - fit.slopes) @ np.sqrt(np.abs(sharpness))
    slopes, errors = fit.slopes - fit.slopes[reference := distance.argmin()], np.linalg.inv(fit.information)
    variances = errors.diagonal() + errors[reference, reference] - 2 * errors[reference]
    return np.where(slopes**2 > max(_chi_squared(1), tilt) * variances, slopes, 0)
