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
from ..dsp.moments import Moments, principal_axes, whitening

_LEAST_RESIDUE = 1e-12
_UNSETTLED = -2  # in the place of a count that needs the principal components


class IdealCounts(NamedTuple):
    counts: np.ndarray  # (frames,); -1 for a frame that is unusable
    ranks: np.ndarray  # (frames,): the r that gave each count
    circularity: np.ndarray  # (frames, channels): the coefficients at that rank, padded with zeros


def ideal_counts(moments: Moments, max_rank: np.ndarray, method: str, pfa: float) -> IdealCounts:
    """Eq. 14 or 20: the largest count over the PCA ranks up to `max_rank` (frames,)."""
    channels = moments.mean.shape[1]
    thresholds = box_thresholds(channels if method == "glrt" else 0, pfa)

    def counted(frames: np.ndarray | slice, whiteners: np.ndarray, is_principal: bool) -> IdealCounts:
        count = len(whiteners)
        found = IdealCounts(np.full(count, -1), np.zeros(count, np.int64), np.zeros((count, channels)))
        complementary, ranks = moments.complementary[frames], max_rank[frames]
        _count(whiteners, is_principal, complementary, ranks, moments.num_samples, thresholds, *found)
        return found

    # At the full rank any whitener serves, and that rank settles most frames.
    found = counted(slice(None), _triangular_whiteners(moments.covariance), False)
    if len(rest := np.flatnonzero(found.counts == _UNSETTLED)):
        whiteners = np.ascontiguousarray(whitening(*principal_axes(moments.covariance[rest]), max_rank[rest]))
        for whole, part in zip(found, counted(rest, whiteners, True), strict=True):
            whole[rest] = part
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


@kernel("c16[:, :, ::1](c16[:, :, ::1])")
def _triangular_whiteners(covariances: np.ndarray) -> np.ndarray:
    """The inverses of their Cholesky factors, by Gram and Schmidt; not finite for a covariance that is singular."""
    whiteners = np.zeros(covariances.shape, np.complex128)
    for frame in range(len(covariances)):
        covariance, rows = covariances[frame], whiteners[frame]
        for i in range(len(rows)):
            rows[i, i], left = 1, covariance[i, i].real
            for j in range(i):
                shared = 0j
                for q in range(j + 1):
                    shared += covariance[i, q] * np.conj(rows[j, q])
                for q in range(j + 1):
                    rows[i, q] -= shared * rows[j, q]
                left -= shared.real**2 + shared.imag**2
            for q in range(i + 1):
                rows[i, q] *= 1 / np.sqrt(left)
    return whiteners


@kernel("void(c16[:, :, ::1], b1, c16[:, :, ::1], i8[::1], i8, f8[::1], i8[::1], i8[::1], f8[:, ::1])")
def _count(
    whiteners: np.ndarray,
    is_principal: bool,
    complementary: np.ndarray,
    max_rank: np.ndarray,
    num_samples: int,
    thresholds: np.ndarray,
    counts: np.ndarray,
    ranks: np.ndarray,
    circularity: np.ndarray,
) -> None:
    """Fill the last three. Without `thresholds`, the rule is MDL."""
    channels = whiteners.shape[1]
    ceiling = np.empty(channels)
    for frame in range(len(whiteners)):
        whitener, ceiling[:] = whiteners[frame], np.log(_LEAST_RESIDUE)
        # In PCA order, the coherence matrix of rank r is the leading block of the full one.
        coherence = whitener @ complementary[frame] @ whitener.T
        for rank in range(max_rank[frame], 0, -1):
            # A block's singular values are at most those of a larger block, so most ranks need none worked out.
            if _decide(ceiling[:rank], num_samples, thresholds) <= counts[frame]:
                continue
            if rank < channels and not is_principal:
                counts[frame] = _UNSETTLED
                break
            block = coherence[:rank, :rank].copy()
            squares = np.linalg.eigvalsh(block @ np.conj(block))  # the block is symmetric
            for i in range(rank):
                ceiling[i] = np.log(min(max(1 - squares[rank - 1 - i], _LEAST_RESIDUE), 1))
            count = _decide(ceiling[:rank], num_samples, thresholds)
            if count > counts[frame]:
                counts[frame], ranks[frame] = count, rank
                for i in range(channels):
                    circularity[frame, i] = np.sqrt(min(max(squares[rank - 1 - i], 0), 1)) if i < rank else 0
