"""The quadricovariance: the fourth-order cumulants as one Hermitian matrix over the products y_i y_j.

    cum(y ⊗ y, y ⊗ y) = Σ_p κ_p (a_p ⊗ a_p)(a_p ⊗ a_p)ᴴ

with each source's kurtosis κ_p (De Lathauwer, Castaing and Cardoso 2007, "Fourth-order cumulant-based blind
identification of underdetermined mixtures"). It is the GGF's Hessian tensor (ggf.py) in the limit of small points.
"""

import numpy as np

from ..dsp.energy import summed_power
from ..dsp.moments import CACHED_VALUES, hermitian, pair_products
from .slices import Slices, symmetric_basis, symmetric_product

_MOST_ALIGNED = 3  # of the largest samples, which may share a direction by chance


def quadricovariance_slices(
    y: np.ndarray, mapping: np.ndarray, noise: np.ndarray, frequencies: list[float], coherent: int
) -> Slices:
    """The one slice of whitened `y`, (components, samples).

    `mapping` evens out its sampling noise. Impulsive noise adds a multiple of the square of its
    covariance `noise`, which is the nuisance. Improper sources that share one of the conjugate cycle
    `frequencies` would look dependent, so that cycle is taken out of each piece of `coherent` samples.
    """
    components, samples = y.shape
    i, j, weight = symmetric_basis(components)
    moment, covariance = np.zeros((len(i), len(i)), complex), np.zeros((components, components), complex)
    step = max(1024, CACHED_VALUES // 2 // len(i))
    for frame in np.array_split(y, max(samples // coherent, 1), axis=1):
        length = frame.shape[1]
        cyclic = np.zeros((len(i), len(frequencies)), complex)
        for start in range(0, length, step):
            part = mapping.astype(np.complex64) @ frame[:, start : start + step]
            products = pair_products(part)
            moment += products @ hermitian(products)
            covariance += part @ hermitian(part)
            if frequencies:
                turns = np.outer(np.arange(start, start + part.shape[1]), frequencies)
                cyclic += products @ np.exp(-2j * np.pi * turns).astype(np.complex64)
        moment -= cyclic @ hermitian(cyclic) / length
    moment *= np.outer(weight, weight) / samples
    cumulant = moment - 2 * _square(covariance / samples)
    nuisance = _square(mapping @ noise @ hermitian(mapping))
    scale = np.sqrt(samples / _cumulant_variance(y))
    return Slices(scale * cumulant[None], mapping[None], scale * nuisance[None], np.zeros(1, bool), degree=2)


def _cumulant_variance(y: np.ndarray) -> float:
    """The mean square of one sample's share in an entry of the cumulant: 4 for Gaussian `y`, less for PSK.

    That share is a Hermite polynomial of the sample. With r = ‖y‖² in m components, it has the eigenvalue r² - 4 r + 2
    along y ⊗ y, 2 - 2 r along the m - 1 products of y with another direction, and 2 elsewhere.
    """
    components, r = len(y), summed_power(y)
    size = components * (components + 1) // 2
    squared_eigenvalues = (r * r - 4 * r + 2) ** 2 + (components - 1) * (2 - 2 * r) ** 2 + 4 * (size - components)
    # With heavy tails, neither the largest sample nor a few like it that happen to align may look like a source.
    largest = squared_eigenvalues.max()
    aligned = min(np.sqrt(np.count_nonzero(squared_eigenvalues > largest / 2)), _MOST_ALIGNED)
    return float(max(squared_eigenvalues.mean() / size**2, aligned * largest / (4 * len(r))))


def _square(matrix: np.ndarray) -> np.ndarray:
    """matrix ⊗ matrix, acting on symmetric products."""
    i, j, weight = symmetric_basis(len(matrix))
    return symmetric_product(matrix[None, :, i], matrix[None, :, j])[0] * weight
