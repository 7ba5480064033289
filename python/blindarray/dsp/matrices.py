"""Batches of small Hermitian matrices."""

import math
from typing import Any

import numpy as np

from .compiled import kernel


def real_vectors(matrices: np.ndarray) -> np.ndarray:
    """Hermitian `matrices` X, (..., size, size), as the real vectors Re X + Im X, with the same inner products."""
    return (matrices.real + matrices.imag).reshape(*matrices.shape[:-2], matrices.shape[-1] ** 2)


def hermitian_matrices(vectors: np.ndarray) -> np.ndarray:
    """The inverse of `real_vectors`."""
    size = math.isqrt(vectors.shape[-1])
    packed = vectors.reshape(*vectors.shape[:-1], size, size)
    return (0.5 + 0.5j) * packed + (0.5 - 0.5j) * packed.swapaxes(-1, -2)


def inner_product(a: np.ndarray, b: np.ndarray) -> Any:
    """`np.vdot`, but safe for a matrix's column.

    Debian 12's OpenBLAS 0.3.21 reads one step past a complex vector with a stride, which now and then ends the process.
    So a column that goes into `@` must be contiguous too.
    """
    return np.vdot(a.flatten(), b.flatten())  # noqa: TID251


def inverses(matrices: np.ndarray) -> np.ndarray:
    """Of positive definite `matrices`, (..., size, size), in double precision. LAPACK's overhead is many times this."""
    out = np.array(matrices, complex, order="C")
    _invert(out.reshape(-1, *out.shape[-2:]))
    return out


def log_determinants(matrices: np.ndarray, floor: float = 1e-16) -> np.ndarray:
    """Of positive definite `matrices`, (count, size, size). No pivot is under `floor` times its diagonal entry."""
    return _log_determinants(np.ascontiguousarray(matrices, complex), floor)


@kernel("void(c16[:, :, ::1])")
def _invert(matrices: np.ndarray) -> None:
    """Gauss-Jordan elimination in place. A definite matrix needs no pivoting."""
    count, size, _ = matrices.shape
    row = np.empty(size, np.complex128)
    for k in range(count):
        for p in range(size):
            scale, matrices[k, p, p] = 1 / matrices[k, p, p].real, 1
            for j in range(size):
                row[j] = complex(matrices[k, p, j].real * scale, matrices[k, p, j].imag * scale)
                matrices[k, p, j] = 0
            for i in range(size):
                factor, matrices[k, i, p] = -1 + 0j if i == p else matrices[k, i, p], 0
                for j in range(size):
                    matrices[k, i, j] -= factor * row[j]


@kernel("f8[::1](c16[:, :, ::1], f8)")
def _log_determinants(covariances: np.ndarray, floor: float) -> np.ndarray:
    """By the LDLᴴ factors."""
    count, channels, _ = covariances.shape
    out, lower, pivots = np.zeros(count), np.empty((channels, channels), np.complex128), np.empty(channels)
    for k in range(count):
        for i in range(channels):
            for j in range(i + 1):
                rest = covariances[k, i, j]
                for m in range(j):
                    rest -= lower[i, m] * lower[j, m].conjugate() * pivots[m]
                if j < i:
                    lower[i, j] = rest * (1 / pivots[j])
                else:
                    pivots[i] = max(rest.real, floor * covariances[k, i, i].real)
            out[k] += np.log(pivots[i])
    return out
