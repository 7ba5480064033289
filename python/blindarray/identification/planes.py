"""The kernels of the spectral model, in the symbols of whittle.py. The bands come last, so that loops vectorise.

A Hermitian matrix X for each band is held as Re X + Im X, (channels, channels, bands), which halves the work. A vector
for each band is held as its real and imaginary parts, (2, channels, bands).
"""

import numpy as np

from ..dsp.compiled import kernel

PLANES = "f8[:, :, ::1]"


@kernel(f"{PLANES}(c16[:, ::1])")
def _planes_of(vectors: np.ndarray) -> np.ndarray:
    """From (bands, channels)."""
    bands, channels = vectors.shape
    planes = np.empty((2, channels, bands))
    for i in range(channels):
        for k in range(bands):
            planes[0, i, k], planes[1, i, k] = vectors[k, i].real, vectors[k, i].imag
    return planes


@kernel(f"{PLANES}({PLANES}, {PLANES})")
def applied(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """X v in each band. With M = Re X + Im X, that is (1 + j) M v / 2 + (1 - j) Mᵀ v / 2."""
    _, channels, bands = vectors.shape
    out = np.zeros((2, channels, bands))
    for i in range(channels):
        for j in range(channels):
            for k in range(bands):
                even, odd = (matrices[i, j, k] + matrices[j, i, k]) / 2, (matrices[i, j, k] - matrices[j, i, k]) / 2
                real, imag = vectors[0, j, k], vectors[1, j, k]
                out[0, i, k] += even * real - odd * imag
                out[1, i, k] += even * imag + odd * real
    return out


@kernel(f"f8[::1]({PLANES}, {PLANES})")
def inner_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """tr X Y of matrices, or Re uᴴ v of vectors, in each band."""
    sums = np.zeros(first.shape[2])
    for i in range(first.shape[0]):
        for j in range(first.shape[1]):
            for k in range(len(sums)):
                sums[k] += first[i, j, k] * second[i, j, k]
    return sums


@kernel(f"void({PLANES}, {PLANES}, f8[::1])")
def subtract_outer(matrices: np.ndarray, vectors: np.ndarray, scales: np.ndarray) -> None:
    """X -= scale v vᴴ in each band."""
    _, channels, bands = vectors.shape
    for i in range(channels):
        for j in range(channels):
            for k in range(bands):
                real, imag = vectors[0, j, k], vectors[1, j, k]
                matrices[i, j, k] -= scales[k] * (vectors[0, i, k] * (real - imag) + vectors[1, i, k] * (real + imag))


@kernel(f"void({PLANES}, f8[::1], c16[:, ::1], f8[::1])")
def add_rank_one(precision: np.ndarray, determinants: np.ndarray, columns: np.ndarray, powers: np.ndarray) -> None:
    """Add σ a aᴴ to the covariances, by the Sherman-Morrison formula."""
    vectors = _planes_of(columns)
    weights = applied(precision, vectors)
    scales = inner_products(vectors, weights)
    for k in range(len(powers)):
        ratio = 1 + powers[k] * max(scales[k], 0.0)
        determinants[k] *= ratio
        scales[k] = powers[k] / ratio
    subtract_outer(precision, weights, scales)


@kernel(f"Tuple((f8[::1], f8[::1], {PLANES}, {PLANES}))({PLANES}, {PLANES}, c16[:, ::1])")
def beams(
    covariances: np.ndarray, others: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """ρ, aᴴ T a, T a and R T a - ρ a."""
    vectors = _planes_of(columns)
    weights = applied(others, vectors)
    excess = applied(covariances, weights)
    ratio, gain = inner_products(weights, excess), inner_products(vectors, weights)
    for k in range(len(gain)):
        gain[k] = max(gain[k], 1e-12)
        ratio[k] /= gain[k]
    for part in range(2):
        for i in range(columns.shape[1]):
            for k in range(len(gain)):
                excess[part, i, k] -= ratio[k] * vectors[part, i, k]
    return ratio, gain, weights, excess
