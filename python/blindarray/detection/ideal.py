"""The detector for independent, zero-mean samples with no carrier offset.

Equation numbers are those of Hasija, Lameiro and Schreier (2017), "Determining the dimension of the improper signal
subspace in complex-valued data". The circularity coefficients k are the singular values of the coherence matrix
R^(-1/2) E[x xᵀ] R^(-T/2), taken in the first r principal components of M samples.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..dsp.compiled import kernel
from ..dsp.moments import Moments

_LEAST_RESIDUE = 1e-12


class IdealCounts(NamedTuple):
    counts: np.ndarray  # (frames,); -1 for a frame that is unusable
    ranks: np.ndarray  # (frames,): the r that gave each count
    circularity: np.ndarray  # (frames, channels): the coefficients at that rank, padded with zeros


def ideal_counts(moments: Moments, max_rank: np.ndarray, method: str, pfa: float) -> IdealCounts:
    """Eq. 14 or 20: the largest count over the PCA ranks up to `max_rank` (frames,)."""
    found = IdealCounts(np.full(len(max_rank), -1), np.zeros_like(max_rank), np.zeros(moments.values.shape))
    thresholds = box_thresholds(moments.values.shape[1] if method == "glrt" else 0, pfa)
    _count(moments.values, moments.vectors, moments.complementary, max_rank, moments.num_samples, thresholds, *found)
    return found


@lru_cache(maxsize=64)
def box_thresholds(rank: int, pfa: float) -> np.ndarray:
    """Of eq. 19, for r - s from 1 to `rank`. The paper misprints the degrees of freedom, (r - s)(r - s + 1)."""
    free = np.arange(1, rank + 1)
    return chdtri(free * (free + 1), pfa)


@kernel("i8(f8[::1], i8)")
def mdl_count(residue: np.ndarray, num_samples: int) -> int:
    """The d < r that minimises eq. 13, doubled: M Σ_{i ≤ d} log(1 - k_i²) + (2rd - d² + d) log M.

    `residue` (r,) is log(1 - k²) for the falling coefficients k.
    """
    best, least, fit = 0, 0.0, 0.0
    for d in range(1, len(residue)):
        fit += num_samples * residue[d - 1]
        length = fit + (2 * len(residue) * d - d * d + d) * np.log(num_samples)
        if length < least:
            best, least = d, length
    return best


@kernel("i8(f8[::1], i8, f8[::1])")
def glrt_count(residue: np.ndarray, num_samples: int, thresholds: np.ndarray) -> int:
    """The first s < r at which eq. 19, -(M - r) Σ_{i > s} log(1 - k_i²), is under its threshold; or r - 1."""
    rank = len(residue)
    first, box = rank - 1, 0.0
    for s in range(rank - 1, -1, -1):
        box -= (num_samples - rank) * residue[s]
        if box < thresholds[rank - s - 1]:
            first = s
    return first


@kernel("i8(f8[::1], i8, f8[::1])")
def _decide(residue: np.ndarray, num_samples: int, thresholds: np.ndarray) -> int:
    return glrt_count(residue, num_samples, thresholds) if len(thresholds) else mdl_count(residue, num_samples)


@kernel("void(f8[:, :], c16[:, :, :], c16[:, :, ::1], i8[::1], i8, f8[::1], i8[::1], i8[::1], f8[:, ::1])")
def _count(
    values: np.ndarray,
    vectors: np.ndarray,
    complementary: np.ndarray,
    max_rank: np.ndarray,
    num_samples: int,
    thresholds: np.ndarray,
    counts: np.ndarray,
    ranks: np.ndarray,
    circularity: np.ndarray,
) -> None:
    """Fill the last three. Without `thresholds`, the rule is MDL."""
    channels = values.shape[1]
    whitener, ceiling = np.zeros((channels, channels), np.complex128), np.empty(channels)
    for frame in range(len(values)):
        for i in range(max_rank[frame]):
            ceiling[i] = np.log(_LEAST_RESIDUE)
            for q in range(channels):
                whitener[i, q] = np.conj(vectors[frame, q, i]) * values[frame, i] ** -0.5
        # In PCA order, the coherence matrix of rank r is the leading block of the full one.
        coherence = whitener @ complementary[frame] @ whitener.T
        for rank in range(max_rank[frame], 0, -1):
            # A block's singular values are at most those of a larger block, so most ranks need none worked out.
            if _decide(ceiling[:rank], num_samples, thresholds) <= counts[frame]:
                continue
            block = coherence[:rank, :rank].copy()
            squares = np.linalg.eigvalsh(block @ np.conj(block))  # the block is symmetric
            for i in range(rank):
                ceiling[i] = np.log(min(max(1 - squares[rank - 1 - i], _LEAST_RESIDUE), 1))
            count = _decide(ceiling[:rank], num_samples, thresholds)
            if count > counts[frame]:
                counts[frame], ranks[frame] = count, rank
                for i in range(channels):
                    circularity[frame, i] = np.sqrt(min(max(squares[rank - 1 - i], 0), 1)) if i < rank else 0
