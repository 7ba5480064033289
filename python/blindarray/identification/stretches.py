"""The covariances of stretches of time as slices: R_t - R = Σ_p δσ_pt a_p a_pᴴ.

They separate sources that fade or come in bursts (Pham and Cardoso 2001, "Blind separation of instantaneous mixtures
of nonstationary sources").
"""

from dataclasses import replace

import numpy as np

from ..dsp.energy import summed_power
from ..dsp.moments import hermitian
from .bands import Bands, group_alike, group_means, inverse_root
from .slices import Slices, plain_slices

_MOST_STRETCHES = 16
_SAMPLES_PER_COMPONENT = 8  # the fewest independent ones in a stretch


def stretch_slices(y: np.ndarray, bands: Bands) -> Slices:
    """Of whitened `y`, (components, samples); none if its covariance holds still."""
    components, samples = y.shape
    # Mardia's multivariate kurtosis, over that of Gaussian samples.
    sizes = summed_power(y)
    kurtosis = max(float(sizes @ sizes) / samples / (components * (components + 1)), 1)
    independent = samples / bands.oversampling / kurtosis
    count = min(_MOST_STRETCHES, 2 ** max(0, int(np.log2(independent / (_SAMPLES_PER_COMPONENT * components)))))
    pieces = y[:, : samples // count * count].reshape(components, count, -1).swapaxes(0, 1)
    covariances = (pieces @ hermitian(pieces)).astype(complex) / pieces.shape[2] + 1e-5 * np.eye(components)
    groups = group_alike(covariances, np.full(count, independent / count))
    if len(groups) == 1:
        return plain_slices(covariances[:0], np.eye(components))
    covariances = group_means(groups, covariances)
    mapping = inverse_root(bands.squared_spectrum, 4)
    # A loud stretch has more sampling noise than the mean one.
    loudness = np.maximum(np.linalg.eigvalsh(covariances)[:, -1], 1)
    weights = (np.sqrt(groups.sum(axis=1) / count * samples / kurtosis) / loudness)[:, None, None]
    changes = plain_slices(mapping @ (covariances - np.eye(components)) @ mapping * weights, mapping)
    return replace(changes, nuisance=mapping @ bands.noise @ mapping * weights)
