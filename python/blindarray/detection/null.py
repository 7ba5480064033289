"""The null distribution of a line's strength, and the thresholds that follow from it.

Without a line, the whitened matrix Z(f) = mean(y yᵀ exp(-j2πfn)) is complex symmetric Gaussian. Its
largest squared singular value, in units of its variance, is then distributed as half the largest
eigenvalue of a real Wishart matrix of size d with d + 1 degrees of freedom. In the tail that law has the
density (-1)^(d-1) L(d-1, 1; 2t) exp(-t), with L the generalised Laguerre polynomial.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import eval_genlaguerre, gammaln

_STRENGTHS = np.arange(0, 700, 0.05)
_LOOKS_PER_BIN = 5  # a search over continuous frequency has about sqrt(π t / 3) looks a bin
_BINS_AT_A_LINE = 3


@dataclass(frozen=True)
class Thresholds:
    """What a line must exceed: `strength` with a known variance, or `contrast` with a measured one."""

    strength: float  # the log-likelihood ratio
    contrast: float  # the line's power over the mean power of the bins around it


@lru_cache(maxsize=4096)
def line_thresholds(dims: int, num_samples: int, window: int, method: str, pfa: float, *, searched: bool) -> Thresholds:
    """Thresholds in `dims` dimensions, with the variance measured over `window` bins.

    `searched` is true for a line's first source, which was looked for over the whole band. Each of the two
    thresholds gets half of `pfa`. MDL asks for the description length of one more source, as in
    ideal.py; that does not pay for the search, so there `pfa` bounds it too.
    """
    tail = _tail(dims)
    chance = pfa / 2 / (_LOOKS_PER_BIN * (num_samples if searched else _BINS_AT_A_LINE))
    if method == "mdl" and searched:
        chance = min(chance, float(np.interp(dims * np.log(num_samples), _STRENGTHS, tail)))
    elif method == "mdl":
        chance = float(np.interp(max(dims, 2) * np.log(num_samples), _STRENGTHS, tail))
    strength = _STRENGTHS[min(int(np.searchsorted(-tail, -chance)), len(tail) - 1)]

    # A measured variance is a Gamma variable, independent of the line: average the tail over it.
    shape = window - 1
    ratio = np.geomspace(1e-3, 4, 400)
    weight = np.exp(shape * np.log(shape * ratio) - shape * ratio - gammaln(shape)) * np.log(ratio[1] / ratio[0])
    contrasts = strength * np.geomspace(1, 100, 250)
    first = bisect_left(
        contrasts, -chance, key=lambda contrast: -np.interp(contrast * ratio, _STRENGTHS, tail) @ weight
    )
    return Thresholds(strength, contrasts[min(first, len(contrasts) - 1)])


@lru_cache(maxsize=64)
def _tail(dims: int) -> np.ndarray:
    """P(strength > t) for each t of `_STRENGTHS`."""
    density = (-1) ** (dims - 1) * eval_genlaguerre(dims - 1, 1, 2 * _STRENGTHS) * np.exp(-_STRENGTHS)
    tail = np.cumsum(density[::-1])[::-1] * _STRENGTHS[1]
    bulk = np.flatnonzero(density < 0).max(initial=0)  # the formula holds above its last root
    tail[: bulk + 1] = 1
    return np.minimum(tail, 1)
