"""The posterior of a source's direct path. Angles here are in radians.

A source's principal column y is known up to a scalar u:

    u y = a(θ₀) + Σ gₚ a(θₚ) + e,   gₚ ~ CN(0, ρ),   e ~ CN(0, σ² I + δ D + V + L).

σ is the calibration's error, δ the power of diffuse scattering with covariance D, V spans the directions in which the
column varies over frequency or time (those of late or moving reflections), and L holds what leaks in from other
sources. Each hypothesis fixes σ, δ, V and the number of reflections. It is fitted by Gauss-Newton steps and weighed by
its evidence in Laplace's approximation (MacKay, 1992, "Bayesian interpolation"), so the posterior of θ₀ is a mixture of
Gaussians.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from ..dsp.matrices import inner_product
from ..dsp.moments import hermitian, power
from .manifold import Manifold, local_maxima, wrapped
from .path_step import path_step

# The prior: σ as a multiple of the expected, δ in dB, and weights without and with a reflection that stands out.
# Half of all sources have a clear path. Where one reflection shows, there are mostly more.
_SURROUNDINGS = np.array(
    [
        (1 / 27, -np.inf, 5, 0),
        (1 / 9, -np.inf, 5, 0),
        (1 / 3, -np.inf, 10, 1),
        (1, -np.inf, 30, 1),
        (2, -np.inf, 10, 0.5),
        (4, -np.inf, 3, 0.5),
        (1, -25, 1, 0.5),
        (1, -20, 2, 1),
        (1, -16, 2, 2),
        (1, -12, 3, 3),
        (1, -9, 5, 5),
        (1, -6, 7, 7),
        (1, -3, 6, 6),
        (1, 0, 3, 3),
    ]
)
_NO_DIRECT_PATH = 3  # the weight of a column that says nothing of the bearing, as under a wrong calibration
_REFLECTION_POWER = 0.2  # ρ, of the direct path's
_HIDDEN_CHANCE = 0.1  # that where reflections show, another of half their power hides in the direct path's beam
_OFF_PLANE = 0.05  # of the diffuse power, what no wave in the array's plane explains: elevation, or unknown coupling
# The share of a varying reflection that stays in the principal column is this many times the share that varies.
_COHERENCE = np.array([0.3, 10, 300])

_MOST_CANDIDATES = 256  # angles of the grid
_MOST_STARTS, _MOST_LOBES, _MOST_PAIRS = 3, 16, 4  # for each hypothesis; lobes match almost as well as the best
_MOST_STEPS = 8
_WIDTHS = np.geomspace(1e-5, np.pi, 96)  # of the intervals that are tried


@dataclass(frozen=True)
class Posterior:
    """A mixture of Gaussians. Each array has an entry for each hypothesis."""

    angles: np.ndarray
    deviations: np.ndarray
    log_weights: np.ndarray
    reflections: np.ndarray  # the angle; NaN where there is none
    reflection_powers: np.ndarray  # of the direct path's
    hidden_deviations: np.ndarray  # what a further reflection adds if it hides in the direct path's beam

    @property
    def weights(self) -> np.ndarray:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    def where(self, kept: np.ndarray) -> "Posterior":
        """Only the hypotheses that are `kept`."""
        return Posterior(*(values[kept] for values in vars(self).values()))

    def joined(self, other: "Posterior") -> "Posterior":
        """With the hypotheses of `other` too."""
        return Posterior(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def likely(self) -> "Posterior":
        """Without the hypotheses of negligible weight."""
        return self.where(self.weights > 1e-4)

    def modes(self, width: float) -> list[tuple[float, float]]:
        """(mean angle, probability) of the hypotheses within `width` of each other, the most probable first."""
        weights, offsets = self.weights, wrapped(self.angles - self.angles[:, None])
        near, found = np.abs(offsets) < width, []
        while weights.sum() > 0.01:
            centre = (near @ weights * (weights > 0)).argmax()
            own = weights * near[centre]
            found.append((self.angles[centre] + own @ offsets[centre] / own.sum(), own.sum()))
            weights = weights - own
        return found

    def half_width(self, angle: float, level: float = 0.95) -> float:
        """Of the interval about `angle` that holds `level` of the probability."""
        widths, offsets, weights = _WIDTHS[:, None], wrapped(self.angles - angle), self.weights
        wide = np.hypot(self.deviations, self.hidden_deviations)
        inside = sum(
            chance * (ndtr((widths - offsets) / deviations) - ndtr((-widths - offsets) / deviations)) @ weights
            for chance, deviations in ((1 - _HIDDEN_CHANCE, self.deviations), (_HIDDEN_CHANCE, wide))
        )
        return float(np.interp(level, inside, _WIDTHS))


def direct_path(manifold: Manifold, covariance: np.ndarray, misfit: float, leakage: np.ndarray) -> Posterior:
    """The posterior for a source whose columns have this `covariance`, (channels, channels).

    `misfit` is the expected relative error of a column's entries, and `leakage` is L for a column of norm √channels.
    """
    channels = len(covariance)
    values, vectors = np.linalg.eigh(covariance)
    column, identity = vectors[:, -1] * np.sqrt(channels), np.eye(channels)
    varying = _varying(values, vectors, misfit)
    scales, levels_db, alone, paired = np.tile(_SURROUNDINGS, (len(varying), 1)).T
    diffuse = 10 ** (levels_db / 10)
    errors = np.multiply.outer((scales * misfit) ** 2, identity) + leakage + varying.repeat(len(_SURROUNDINGS), axis=0)
    factors = np.linalg.cholesky(errors + np.multiply.outer(diffuse, manifold.diffuse + _OFF_PLANE * identity))
    whiteners, log_norms = np.linalg.inv(factors), -2 * np.log(np.einsum("hii->hi", factors).real).sum(axis=1)

    along = manifold.on_grid.conj() @ column
    candidates = np.sort(np.argsort(-power(along), kind="stable")[:_MOST_CANDIDATES])
    rows, starts = _single_starts(manifold, column, whiteners, candidates)
    found = _fit(manifold, column, whiteners, rows, log_norms[rows] + np.log(alone[rows]), starts, diffuse[rows])
    best = found.angles[found.log_weights.argmax()]
    if channels > 2 and unexplained(manifold, covariance, best) > misfit**2:
        pairs = _pair_starts(manifold, along, candidates)
        rows, starts = np.flatnonzero(paired).repeat(len(pairs)), np.tile(pairs, (np.count_nonzero(paired), 1))
        log_priors = log_norms[rows] + np.log(paired[rows])
        found = found.joined(_fit(manifold, column, whiteners, rows, log_priors, starts, diffuse[rows]))

    # An error that only turns the wave leaves a perfect fit, so no fit can show that it is less than expected.
    expected = np.linalg.inv(np.linalg.cholesky(misfit**2 * identity + leakage))
    waves, slopes = (part @ expected.T for part in manifold.with_slope(found.angles))
    turning = power(slopes).sum(axis=1) - power((waves.conj() * slopes).sum(axis=1)) / power(waves).sum(axis=1)
    least = (2 * (turning + _least_precision(manifold, expected))) ** -0.5
    found = replace(found, deviations=np.maximum(found.deviations, least))

    # The evidence for a column of any direction is Γ(n) / (det S (yᴴS⁻¹y)ⁿ).
    spread = identity + leakage
    log_weight = math.lgamma(channels) - channels * np.log(inner_product(column, np.linalg.solve(spread, column)).real)
    log_weight += np.log(_NO_DIRECT_PATH * len(varying)) - np.linalg.slogdet(spread)[1]
    return found.joined(Posterior(*np.array([[best], [np.pi / 2], [log_weight], [np.nan], [0], [0]])))


def _varying(values: np.ndarray, vectors: np.ndarray, misfit: float) -> np.ndarray:
    """The choices of V, (choices, channels, channels), from the eigenvalues and vectors of the columns' covariance."""
    channels, shares, others = len(values), values[:-1].clip(0) / values[-1], vectors[:, :-1]
    coherence = _COHERENCE if shares[-1] * _COHERENCE[-1] * channels > misfit**2 else np.zeros(1)
    return others * channels * np.minimum(coherence[:, None, None] * shares, _REFLECTION_POWER) @ hermitian(others)


def unexplained(manifold: Manifold, covariance: np.ndarray, angle: float) -> float:
    """The share of the power in `covariance` that one wave from `angle` leaves."""
    wave = manifold.at(np.array(angle))
    return max(1 - (wave.conj() @ covariance @ wave).real / (power(wave).sum() * np.trace(covariance).real), 0)


def _single_starts(
    manifold: Manifold, column: np.ndarray, whiteners: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each hypothesis's best angles among the `candidates`, as its rows and their angles, (starts, 1)."""
    seen, on_grid = whiteners @ column, manifold.on_grid[candidates]
    seen /= np.linalg.norm(seen, axis=1, keepdims=True)
    waves = whiteners @ on_grid.T
    misfits = power(waves).sum(axis=1) - power(seen.conj()[:, None, :] @ waves)[:, 0]
    is_peak = local_maxima(-misfits, closed=manifold.axis is None)
    ranks = np.argsort(np.argsort(np.where(is_peak, misfits, np.inf), axis=1, kind="stable"), axis=1)
    match = power(on_grid.conj() @ column)
    rows, places = np.nonzero(is_peak & (ranks < np.where(match > 0.9 * match.max(), _MOST_LOBES, _MOST_STARTS)))
    return rows, manifold.grid[candidates[places], None]


def _pair_starts(manifold: Manifold, along: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The pairs of angles on the grid, (starts, 2), whose waves best span a column that has `along` of each."""
    firsts = candidates[power(along[candidates]) > 0.3 * power(along).max()]
    overlap = manifold.on_grid[firsts].conj() @ manifold.on_grid.T  # (first, second)
    rest = along - overlap.conj() * along[firsts, None]
    second_gains = rest / (1.01 - power(overlap))
    explained = power(along[firsts, None]) + (second_gains * rest.conj()).real
    explained[power(second_gains) > 2 * power(along[firsts, None] - overlap * second_gains)] = 0
    padded = np.pad(np.column_stack([explained[:, -1], explained, explained[:, 0]]), ((1, 1), (0, 0)))
    padded = np.maximum(np.maximum(padded[:-2], padded[2:]), padded[1:-1])
    first, second = np.nonzero(explained >= np.maximum(np.maximum(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1]))
    best = np.argsort(-explained[first, second], kind="stable")[:_MOST_PAIRS]
    return manifold.grid[np.column_stack([firsts[first[best]], second[best]])]


def _least_precision(manifold: Manifold, whiteners: np.ndarray) -> np.ndarray:
    """Where a(θ) stands still, as at a line's ends, its curvature still bounds the angle."""
    return np.sqrt(power(whiteners).sum(axis=(-2, -1))) * manifold.extent / 3


def _fit(
    manifold: Manifold,
    column: np.ndarray,
    whiteners: np.ndarray,
    rows: np.ndarray,
    log_priors: np.ndarray,
    angles: np.ndarray,
    diffuse: np.ndarray,
) -> Posterior:
    """Refine `angles`, (hypotheses, paths), and weigh each hypothesis. Each has the whitener that `rows` names."""
    (count, paths), channels = angles.shape, len(column)
    least_precision = _least_precision(manifold, whiteners)[rows]
    longest_step = min(0.3 / manifold.extent, 0.3)
    for _ in range(_MOST_STEPS):
        step = path_step(whiteners, rows, column, *manifold.with_slope(angles), 1 / _REFLECTION_POWER, least_precision)
        angles = angles - step.turns / np.maximum(np.abs(step.turns).max(axis=1, keepdims=True) / longest_step, 1)
        hopes = log_priors - step.costs + step.remaining
        if step.remaining[hopes > hopes.max() - 20].max() < 0.02:
            break
    log_weights = (
        log_priors
        - step.costs
        + (channels - 1) * np.log(step.powers[:, 0] + 1e-300)
        - np.log(step.determinants[:, 0] * _REFLECTION_POWER)
        - np.log(step.determinants[:, 1] / np.pi**paths) / 2
        - paths * np.log(2 * np.pi if manifold.axis is None else np.pi)
    )
    angles = manifold.folded(angles)
    deviations = np.sqrt(step.variances / 2)
    # Starts that met are one hypothesis.
    same = (log_priors == log_priors[:, None]) & (np.abs(wrapped(angles - angles[:, None])) < deviations).all(axis=2)
    log_weights -= np.log(same.sum(axis=1))
    reflections, powers = (angles[:, 1], step.powers[:, 1]) if paths > 1 else (np.full(count, np.nan), np.zeros(count))
    # A reflection of gain g that is Δ away turns the bearing by about Δ Re g.
    hidden = np.sqrt((diffuse + powers) / 4) * manifold.beam / 2
    return Posterior(angles[:, 0], deviations[:, 0], log_weights, reflections, powers, hidden)
