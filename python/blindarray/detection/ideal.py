"""The detector of "Determining the Dimension of the Improper Signal Subspace in Complex-Valued Data":
independent, zero-mean samples and no carrier offset."""

from functools import lru_cache

import numpy as np
from scipy.special import chdtri

from ..moments import Moments, whitening


def mdl_count(circularity: np.ndarray, num_samples: int) -> np.ndarray:
    """The d < r that minimises eq. 13, from circularity coefficients (frames, r) in falling order."""
    rank = circularity.shape[-1]
    d = np.arange(rank)
    fit = _log_residue(circularity)
    score = num_samples * (np.cumsum(fit, axis=-1) - fit) + np.log(num_samples) * (2 * rank * d - d**2 + d)
    return score.argmin(axis=-1)


def glrt_count(circularity: np.ndarray, num_samples: int, pfa: float) -> np.ndarray:
    """The first s < r whose Box statistic (eq. 19) is under its threshold, or r - 1."""
    rank = circularity.shape[-1]
    box = -(num_samples - rank) * np.cumsum(_log_residue(circularity)[..., ::-1], axis=-1)[..., ::-1]
    accepted = box < _box_thresholds(rank, pfa)
    accepted[..., -1] = True
    return accepted.argmax(axis=-1)


def ideal_counts(
    moments: Moments, max_rank: np.ndarray, method: str, pfa: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 14 or 20: the largest count over the PCA ranks up to `max_rank` (frames,).

    Returns the counts (frames,), the ranks that gave them (frames,), and the circularity coefficients
    at those ranks (frames, channels), padded with zeros.
    """

    def decide(circularity: np.ndarray) -> np.ndarray:
        if method == "mdl":
            return mdl_count(circularity, moments.num_samples)
        return glrt_count(circularity, moments.num_samples, pfa)

    # In PCA order, the coherence matrix of rank r is the leading block of the full one.
    whitener = whitening(moments.values, moments.vectors, max_rank)
    coherence = whitener @ moments.complementary @ whitener.swapaxes(1, 2)
    counts, ranks = np.full(len(max_rank), -1), np.zeros_like(max_rank)
    chosen = np.zeros(moments.values.shape)
    # A block's singular values are at most those of a larger block, so most ranks need no SVD.
    ceiling = np.ones_like(chosen)
    for rank in range(max_rank.max(), 0, -1):
        if (counts >= np.minimum(rank, max_rank) - 1).all():
            break
        todo = np.flatnonzero((rank <= max_rank) & (decide(ceiling[:, :rank]) > counts))
        circularity = np.minimum(np.linalg.svd(coherence[todo, :rank, :rank], compute_uv=False), 1)
        ceiling[todo, :rank] = circularity
        count = decide(circularity)
        better = count > counts[todo]
        won = todo[better]
        counts[won], ranks[won], chosen[won] = count[better], rank, 0
        chosen[won, :rank] = circularity[better]
    return counts, ranks, chosen


def _log_residue(circularity: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(1 - circularity**2, 1e-12))


@lru_cache(maxsize=1024)
def _box_thresholds(rank: int, pfa: float) -> np.ndarray:
    # The paper misprints the degrees of freedom; they are (r - s)(r - s + 1).
    free = rank - np.arange(rank)
    return chdtri(free * (free + 1), pfa)
