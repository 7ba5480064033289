"""Fit an array's gains, coupling, patterns and delays to columns from known angles, which are in radians here."""

from dataclasses import dataclass

import numpy as np

from ..dsp.matrices import inner_product
from ..dsp.moments import hermitian, power
from .manifold import harmonics, plane_waves

USUAL_MISFIT = 0.02  # of a column's entries, on an array whose own has not been measured
_NEIGHBOURS = 8  # the nearest antennas, which each one may couple to
_HARMONICS = 6
_USUAL_VARIANCES = np.array([1, 1e-2, 1e-3])  # of a gain, a coupling and a pattern's term, before the data
_ROUNDS = 30
_MISFIT_ANGLES = 72
_LEAST_SPREAD = 0.01  # RMS cycles a sample, that columns must cover to show delays
_LONGEST_DELAY = 16  # samples, beyond what was found blindly


@dataclass(frozen=True)
class ArrayFit:
    """The response is gains ∘ a(θ), with a(θ) as in `Manifold`. `misfits` are at even angles from 0."""

    gains: np.ndarray
    coupling: np.ndarray
    patterns: np.ndarray
    misfits: np.ndarray


def fit_array(positions: np.ndarray, angles: np.ndarray, columns: np.ndarray) -> ArrayFit:
    """Fit yₖ = cₖ gains ∘ a(θₖ) + noise to `columns`, (angles, channels), each with an unknown scalar cₖ.

    The terms of a(θ) have Gaussian priors. Their variances, one for the coupling and one for the patterns, and that of
    the noise maximise the evidence (MacKay, 1992, "Bayesian interpolation"), so a few bearings fit only a few terms.
    The misfit is the predictive deviation, which grows away from the known bearings.
    """
    count, channels = columns.shape
    waves = plane_waves(positions, angles)
    unwound = columns / np.linalg.norm(columns, axis=1, keepdims=True) / waves
    gains = np.linalg.eigh(unwound.T @ unwound.conj())[1][:, -1]
    gains = np.sqrt(np.mean(power(unwound), axis=0)) * np.exp(1j * np.angle(gains))
    columns = columns / gains

    distances = np.linalg.norm(positions[:, None] - positions, axis=2) - np.eye(channels)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : 1 + _NEIGHBOURS]  # itself first
    kinds = np.tile(np.repeat([0, 1, 2], [1, nearest.shape[1] - 1, _HARMONICS]), channels)

    def terms_at(angles: np.ndarray) -> np.ndarray:  # (angles, channels, terms)
        waves = plane_waves(positions, angles)
        return np.concatenate([waves[:, nearest], waves[:, :, None] * harmonics(angles, _HARMONICS)[:, None]], axis=2)

    def respond(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """a(θ), its unit columns, and the part of each term along them, which only changes cₖ."""
        response = terms[:, :, 0] + (terms * weights).sum(axis=2)
        unit = response / np.linalg.norm(response, axis=1, keepdims=True)
        return response, unit, (unit.conj()[:, :, None] * terms).reshape(len(terms), -1)

    terms = terms_at(angles)
    weights, variances, noise = np.zeros(terms.shape[1:], complex), _USUAL_VARIANCES, 0.01
    gram = np.einsum("kmf,kmg,mn->mfng", terms.conj(), terms, np.eye(channels), optimize=True).reshape(len(kinds), -1)
    fixed_scale = 1e6 * np.outer(kinds == 0, kinds == 0)  # or all terms would shrink together, at no cost in fit
    for _ in range(_ROUNDS):
        response, unit, along = respond(terms)
        overlap = (unit.conj() * columns).sum(axis=1, keepdims=True)
        scale = np.linalg.norm(response, axis=1, keepdims=True) / np.linalg.norm(columns, axis=1, keepdims=True)
        residual = (columns - unit * overlap) * scale * np.exp(-1j * np.angle(overlap))
        normal = gram - hermitian(along) @ along
        spread = np.linalg.inv(normal / noise + np.diag(1 / variances[kinds]) + fixed_scale)
        pull = np.einsum("kmf,km->mf", terms.conj(), residual).ravel()
        step = spread @ (pull + normal @ weights.ravel()) / noise - weights.ravel()
        weights += step.reshape(weights.shape)
        left = max(power(residual).sum() - inner_product(step, 2 * pull - normal @ step).real, 0)
        determined = 1 - spread.diagonal().real / variances[kinds]
        # Each variance has one made-up observation of its usual size.
        variances = (np.bincount(kinds, power(weights).ravel()) + _USUAL_VARIANCES) / (
            np.bincount(kinds, determined) + 1
        )
        variances[0] = _USUAL_VARIANCES[0]
        noise = (left + USUAL_MISFIT**2) / (max(count * (channels - 1) - determined.sum(), 0) + 1)
        if np.abs(step).max() < 1e-4:
            break

    terms = terms_at(2 * np.pi * np.arange(_MISFIT_ANGLES) / _MISFIT_ANGLES)
    response, _, along = respond(terms)
    blocks = np.einsum("mfmg->mfg", spread.reshape(2 * weights.shape))
    unknown = np.einsum("kmf,mfg,kmg->k", terms, blocks, terms.conj()) - (along @ spread * along.conj()).sum(axis=1)
    misfits = np.sqrt((noise + unknown.real.clip(0) / (channels - 1)) / power(response).mean(axis=1))
    own = 1 + weights[:, :1]
    coupling = np.eye(channels, dtype=complex)
    np.put_along_axis(coupling, nearest[:, 1:], weights[:, 1:-_HARMONICS] / own, axis=1)
    return ArrayFit(gains * own[:, 0], coupling, weights[:, -_HARMONICS:] / own, misfits)


def fit_delays(groups: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray | None:
    """The channels' delays in samples after channel 0; None if the columns do not show them.

    Each group holds columns from one bearing, (channels, looks), and their frequencies in cycles a sample. Echoes also
    turn a column across the band, but differently from each bearing.
    """
    groups = [(columns, f) for columns, f in groups if np.cov(f, aweights=_shares(columns), ddof=0) > _LEAST_SPREAD**2]
    if not groups:
        return None
    delays = np.zeros(len(groups[0][0]))
    for reach in (_LONGEST_DELAY, 1 / 8, 1 / 1024):
        trials = np.linspace(-reach, reach, 513)
        scores = sum(
            np.abs((_advanced(columns, f, delays) * columns[0].conj()) @ np.exp(2j * np.pi * np.outer(f, trials)))
            for columns, f in groups
        )
        # Few frequencies fit many delays alike, and then the shortest is meant.
        delays += trials[(scores * (1 - 0.1 * (trials / _LONGEST_DELAY) ** 2 * (reach > 1))).argmax(axis=1)]
        delays[0] = 0
    before, after = (sum(_variation(_advanced(*group, trial)) for group in groups) for trial in (0 * delays, delays))
    return delays if before - after > 3 * after / len(groups) else None


def principal_column(columns: np.ndarray) -> np.ndarray:
    """The unit column that holds most of the energy of `columns`, (channels, looks)."""
    return np.linalg.svd(columns, full_matrices=False)[0][:, 0]


def _advanced(columns: np.ndarray, frequencies: np.ndarray, delays: np.ndarray) -> np.ndarray:
    return columns * np.exp(2j * np.pi * delays[:, None] * frequencies)


def _shares(columns: np.ndarray) -> np.ndarray:
    return power(columns).sum(axis=0)


def _variation(columns: np.ndarray) -> float:
    return float(np.sum(np.linalg.svd(columns, compute_uv=False)[1:] ** 2))
