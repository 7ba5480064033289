"""The expected error of each column, relative to its norm, from the Fisher information."""

from itertools import combinations

import numpy as np

from ..dsp.moments import hermitian, power
from .scoring import legendre_basis
from .slices import unit_columns
from .whitening import Whitened
from .whittle import Model

_SPARE_TERMS = 2
_CHANCE_DIVERSITY = 1.5  # times what sampling noise makes two equal spectra differ by, on average


def column_covariances(information: np.ndarray, sources: int) -> np.ndarray:
    """E[δa δaᴴ] of each column, (sources, components, components), from the solver's `information` (solver.py)."""
    components = len(information) // (2 * sources)
    # Where the evidence says nothing, a column may turn by about a radian.
    inverse = np.linalg.inv(information + (1 + 1e-12 * np.abs(information).max(initial=0)) * np.eye(len(information)))
    blocks = np.einsum("rpispj->rspij", inverse.reshape(2, sources, components, 2, sources, components))
    return blocks[0, 0] + blocks[1, 1] + 1j * (blocks[1, 0] - blocks[0, 1])


def column_uncertainty(covariances: np.ndarray, columns: np.ndarray, to_antennas: np.ndarray) -> np.ndarray:
    """At the antennas, for whitened `columns` (components, sources) with these error `covariances`."""
    physical = to_antennas @ columns
    unit, to_antennas = np.ascontiguousarray(unit_columns(physical).T)[..., None], np.ascontiguousarray(to_antennas)
    across = to_antennas - unit * (hermitian(unit) @ to_antennas)  # a change of scale is no error
    variance = np.einsum("pqi,pqi->p", across @ covariances, across.conj()).real / power(physical).sum(axis=0)
    return np.sqrt(np.minimum(np.maximum(variance, 1e-12), 1))


def leakage(frame: Whitened, strengths: np.ndarray) -> np.ndarray:
    """The error that each column gets from its source's chance correlation with the noise outside the sources' span.

    All slices share it, so weighing them as independent would hide it. `strengths` are the powers on all antennas.
    """
    return np.sqrt(frame.floor_power(len(strengths)) / np.maximum(frame.y.shape[1] * strengths, 1e-300))


def spectral_variances(model: Model, to_antennas: np.ndarray) -> np.ndarray:
    """The squared error of each source (rows) that is due to the noise (diagonal) and to each other source.

    Against the noise, each term of a column has the variance 1 / Σ_k n σ² / (1 + σ) in every direction. Two sources
    can also trade, a_p += c a_q and a_q += d a_p, which changes C by (c σ_p + d* σ_q) a_q a_pᴴ and its transpose. So

        J = Σ_k n (a_pᴴ C⁻¹ a_p)(a_qᴴ C⁻¹ a_q) [σ_p², σ_p σ_q; σ_p σ_q, σ_q²],

    which is singular if the spectra are equal (Pham and Garat 1997, "Blind separation of mixture of independent sources
    through a quasi-maximum likelihood approach"). A source extracted by its kurtosis adds to the other's entry.
    """
    spectra, sources = model.spectra, model.sources
    variances = np.zeros((len(sources), len(sources)))
    physical = [source.columns @ to_antennas.T for source in sources]
    norms = [power(columns).sum(axis=1) for columns in physical]
    shares = [source.powers * spectra.widths / (source.powers @ spectra.widths + 1e-300) for source in sources]
    for p, source in enumerate(sources):
        across = power(to_antennas).sum() - power(physical[p].conj() @ to_antennas).sum(axis=1) / norms[p]
        information = spectra.samples @ (source.powers**2 / (1 + source.powers)) + 1e-300
        variances[p, p] = source.terms * (shares[p] @ (across / norms[p])) / information if source.on.any() else 1
    for p, q in combinations(range(len(sources)), 2):
        if (sources[p].on & sources[q].on).any():
            apart = 1 - power((physical[p].conj() * physical[q]).sum(axis=1)) / (norms[p] * norms[q])
            of_p, of_q = _trade_variances(model, p, q)
            variances[p, q] = shares[p] @ _turn(of_p * norms[q] / norms[p], apart) ** 2
            variances[q, p] = shares[q] @ _turn(of_q * norms[p] / norms[q], apart) ** 2
    return variances.clip(0)


def _turn(variance: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """The angle by which a column turns if it trades with one whose squared sine to it is `apart`.

    It is half of that for two standard deviations in the worst direction, which a near column makes far from linear.
    """
    sine, cosine = np.sqrt(apart.clip(0, 1)), np.sqrt((1 - apart).clip(0, 1))
    return (np.arctan2(sine, cosine - 2 * np.sqrt(variance.clip(0))) - np.arctan2(sine, cosine)) / 2


def _trade_variances(model: Model, p: int, q: int) -> list[np.ndarray]:
    """Those of c and d in each band. They are polynomials, as their sources' columns are."""
    spectra, pair = model.spectra, (model.sources[p], model.sources[q])
    columns = np.stack([source.columns for source in pair], axis=2)
    gram = hermitian(columns) @ model.precision @ columns
    gains = np.einsum("kpp->pk", gram).real.clip(1e-12)
    samples = np.where(pair[0].on & pair[1].on, spectra.busy_samples, spectra.samples)
    weights = samples * (gains[0] * gains[1] - power(gram[:, 0, 1])).clip(0)
    # A trade that needs a few more terms than were chosen would not have shown.
    terms = [source.terms + _SPARE_TERMS * (pair[0].terms + pair[1].terms > 2) for source in pair]
    bases = [legendre_basis(spectra, source, size)[0].T for source, size in zip(pair, terms, strict=True)]
    design = np.concatenate([basis * s.powers[:, None] for basis, s in zip(bases, pair, strict=True)], axis=1)
    information, parts = design.T * weights @ design, np.split(np.arange(design.shape[1]), terms[:1])
    extra = np.zeros_like(information)
    for own, other, basis, part, gain in zip(pair, pair[::-1], bases, parts, gains, strict=True):
        both = own.on & other.on
        # The powers are estimates, so even equal spectra seem to differ.
        chance = _CHANCE_DIVERSITY * weights * both / (samples * gain**2)
        information[np.ix_(part, part)] -= basis.T * chance @ basis
        extra[np.ix_(part, part)] = basis.T * (other.non_gaussianity * weights * own.powers**2) @ basis
    scales = np.sqrt(np.einsum("kp,k,kp->p", design, weights, design)) + 1e-30
    values, vectors = np.linalg.eigh(information / np.outer(scales, scales))
    information = vectors * values.clip(1e-12) @ vectors.T * np.outer(scales, scales)
    covariance = np.linalg.inv(information + extra + np.eye(len(extra)))
    return [
        ((basis @ covariance[np.ix_(part, part)]) * basis).sum(axis=1) for basis, part in zip(bases, parts, strict=True)
    ]
