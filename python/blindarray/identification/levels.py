"""The level of the statistical tests."""

from functools import lru_cache

from scipy.special import chdtri

FALSE_ALARMS = 1e-5  # of one test


@lru_cache(maxsize=256)
def chi_square_limit(freedom: float, false_alarms: float = FALSE_ALARMS) -> float:
    """What a χ² variable with so many degrees of `freedom` exceeds with that probability."""
    return float(chdtri(max(freedom, 1), false_alarms))
