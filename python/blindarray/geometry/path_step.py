"""A Gauss-Newton step for the angles of one or two paths, with their gains projected out. See `direct_path`."""

from typing import NamedTuple

import numpy as np

from ..dsp.compiled import inlined, kernel


class Step(NamedTuple):
    """Each array has an entry for each hypothesis, and the first three a column for each path."""

    turns: np.ndarray  # what to take from the angles
    variances: np.ndarray  # twice those of the angles
    powers: np.ndarray  # |u|², and then the reflection's |g|²
    costs: np.ndarray  # the whitened residual's energy, and the reflection's prior
    remaining: np.ndarray  # by how much the step should lower the cost
    determinants: np.ndarray  # (hypotheses, 2): of the gains' precision, and of the angles'


def path_step(
    whiteners: np.ndarray,
    rows: np.ndarray,
    column: np.ndarray,
    waves: np.ndarray,
    slopes: np.ndarray,
    ridge: float,
    least_precisions: np.ndarray,
) -> Step:
    """Hypothesis h has `whiteners[rows[h]]`, and a(θ) and da/dθ in `waves` and `slopes`, (hypotheses, paths, channels).

    `ridge` is the prior precision of a reflection's gain, and `least_precisions` are added to the angles'.
    """
    count, paths, _ = waves.shape
    step = Step._make(map(np.empty, 3 * [(count, paths)] + 2 * [(count,)] + [(count, 2)]))
    whiteners, column, waves, slopes = (np.ascontiguousarray(a, complex) for a in (whiteners, column, waves, slopes))
    _fill(whiteners, np.ascontiguousarray(rows), column, waves, slopes, ridge, least_precisions, *step)
    return step


@inlined
def _whiten(whitener, vector, out):  # type: ignore[no-untyped-def]
    for i in range(len(out)):
        total = 0j
        for j in range(len(out)):
            total += whitener[i, j] * vector[j]
        out[i] = total


@kernel(
    "void(c16[:, :, ::1], i8[::1], c16[::1], c16[:, :, ::1], c16[:, :, ::1], f8, f8[::1],"
    " f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], f8[:, ::1])"
)
def _fill(
    whiteners: np.ndarray,
    rows: np.ndarray,
    column: np.ndarray,
    waves: np.ndarray,
    slopes: np.ndarray,
    ridge: float,
    least_precisions: np.ndarray,
    turns: np.ndarray,
    variances: np.ndarray,
    powers: np.ndarray,
    costs: np.ndarray,
    remaining: np.ndarray,
    determinants: np.ndarray,
) -> None:
    """The vectors are the column, the reflection, the direct wave and both slopes. A lone path has zeros for the other.

    Eliminating the first two from their Gram matrix leaves the products of what the gains cannot explain.
    """
    paths = waves.shape[1]
    vectors, gram = np.zeros((5, len(column)), np.complex128), np.empty((5, 5), np.complex128)
    for h in range(len(rows)):
        whitener = whiteners[rows[h]]
        _whiten(whitener, column, vectors[0])
        for p in range(paths):
            _whiten(whitener, waves[h, p], vectors[2 - p])
            _whiten(whitener, slopes[h, p], vectors[3 + p])
        for i in range(5):
            for j in range(i, 5):
                total = 0j
                for n in range(len(column)):
                    total += vectors[i, n].conjugate() * vectors[j, n]
                gram[i, j] = total
        gram[1, 1] += ridge
        for k in range(2):
            for i in range(k + 1, 5):
                for j in range(i, 5):
                    gram[i, j] -= gram[k, i].conjugate() * gram[k, j] * (1 / gram[k, k].real)
        gain = -gram[1, 2] * (1 / gram[1, 1].real)
        scalar = (gram[0, 2] + gram[0, 1] * gain) * (1 / gram[0, 0].real)

        direct = gram[3, 3].real + least_precisions[h] + 0.1
        reflected = abs(gain) ** 2 * gram[4, 4].real + least_precisions[h] * abs(gain) + 0.1 if paths > 1 else 1.0
        between, pull, other_pull = (gram[3, 4] * gain).real, gram[2, 3].real, (gram[2, 4] * gain).real
        det = direct * reflected - between**2
        turn, other_turn = (reflected * pull - between * other_pull) / det, (direct * other_pull - between * pull) / det
        turns[h, 0], variances[h, 0], powers[h, 0] = turn, reflected / det, abs(scalar) ** 2
        if paths > 1:
            turns[h, 1], variances[h, 1], powers[h, 1] = other_turn, direct / det, abs(gain) ** 2
        costs[h], remaining[h] = gram[2, 2].real, turn * pull + other_turn * other_pull
        determinants[h, 0], determinants[h, 1] = gram[0, 0].real * gram[1, 1].real, det
