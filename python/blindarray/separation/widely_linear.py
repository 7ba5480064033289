"""The MMSE estimate for more sources than antennas, sample by sample.

Source p is exp(jθ_p(n)) (i + jq), where θ follows its carrier. For BPSK, ASK and AM, q is zero, so such a
source is one real unknown a sample, and Q antennas give 2Q real equations. The variances of i, q and the
noise are learnt from the frame; a proper source simply gets two equal ones.
"""

import numpy as np

from ..detection.lines import phasor
from ..dsp.compiled import inlined, kernel
from ..dsp.fft import fft
from ..dsp.moments import hermitian, pair_products, power
from ..identification.slices import symmetric_basis, symmetric_product, unit_columns

_LONGEST_PIECE = 16384  # samples over which a carrier is taken to hold still
_LEARNING_SAMPLES = 1024
_LEARNING_STEPS = 10
_LANES = 128  # samples whose systems are solved side by side; each is too small for LAPACK to pay
_NOISE_FLOOR = 2e-5  # of the frame's power: single precision solves no worse a system


def widely_linear_estimate(y: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sources (sources, samples) of `y` (axes, samples), at unit gain, and the SINR of each as a ratio."""
    level, norms = (
        float(np.sqrt(power(y.astype(complex)).sum(axis=0).mean())),
        np.linalg.norm(columns, axis=0),
    )
    pieces = np.array_split(y / np.float32(level), -(-y.shape[1] // _LONGEST_PIECE), axis=1)
    signals, errors = zip(*(_estimate(piece, columns / norms) for piece in pieces), strict=True)
    return np.concatenate(signals, axis=1) * (level / norms[:, None]).astype(np.float32), 1 / np.mean(errors, axis=0)


def _estimate(y: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sources, and each one's error power relative to its own."""
    sources, samples = columns.shape[1], y.shape[1]
    turns = _carrier_turns(y, columns)
    y, columns = np.ascontiguousarray(y, np.complex64), np.ascontiguousarray(columns, np.complex64)
    # An even stride could meet the carriers at the same few phases each time.
    some = (np.arange(min(samples, _LEARNING_SAMPLES)) * 0.6180339887 % 1 * samples).astype(int)
    variances, noise, explained = _learn_variances(y.take(some, 1), columns, turns.take(some, 1))
    parts = variances[:, None] * _project(y, columns, turns, variances, noise, np.zeros(0))
    gain = np.clip(
        (explained * variances).reshape(2, -1).sum(axis=0) / variances.reshape(2, -1).sum(axis=0),
        1e-3,
        1 - 1e-6,
    )
    return (parts[:sources] + 1j * parts[sources:]) * turns / gain[:, None], 1 / gain - 1


def _carrier_turns(y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """exp(jθ) for each source, (sources, samples), from the strongest line of its squared signal."""
    samples = y.shape[1]
    scale = (power(y).mean(axis=1, keepdims=True) + 1e-12) ** -0.5
    white, seen = y * scale, unit_columns(columns * scale)[None]
    # The dual basis of the a aᵀ gives each s² apart from the other sources' squares.
    squares = symmetric_product(seen, seen)[0]
    dual = np.linalg.solve(hermitian(squares) @ squares + 1e-3 * np.eye(squares.shape[1]), hermitian(squares))
    squared = (dual * symmetric_basis(len(y))[2]).astype(np.complex64) @ pair_products(white)
    spectrum = power(fft(squared, 4 * samples))
    peak, rows = spectrum.argmax(axis=1), np.arange(len(spectrum))
    before, at, after = (spectrum[rows, (peak + k) % (4 * samples)] for k in (-1, 0, 1))
    frequency = (peak + 0.5 * (after - before) / np.maximum(2 * at - before - after, 1e-30)) / (4 * samples)
    turns = np.array([phasor(each / 2, samples) for each in frequency.tolist()])
    return turns * np.exp(0.5j * np.angle((squared * turns.conj() ** 2).sum(axis=1, keepdims=True)))


def _learn_variances(y: np.ndarray, columns: np.ndarray, turns: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Maximum likelihood by fixed-point steps: the parts' variances, the noise's, and each part's share explained."""
    parts = 2 * len(turns)
    variances, noise = np.full(parts, 1 / parts, np.float32), 0.01 / len(y)
    for _ in range(_LEARNING_STEPS):
        sums = np.zeros(parts + 2)
        observed = (_project(y, columns, turns, variances, noise, sums) ** 2).mean(axis=1)
        expected = (sums[:parts] / y.shape[1]).astype(np.float32)
        explained = variances * expected
        variances = np.maximum(variances * observed / expected, np.float32(1e-6))
        noise = max(noise * sums[-1] / sums[-2], _NOISE_FLOOR)
    return variances, noise, explained


@inlined
def _add_product(total, scale, a, b):  # type: ignore[no-untyped-def]
    for n in range(_LANES):
        total[n] += scale * a[n] * b[n]


@inlined
def _fill(row, value):  # type: ignore[no-untyped-def]
    for n in range(_LANES):
        row[n] = value


@inlined
def _set_regressors(columns, turns, start, used, regressors):  # type: ignore[no-untyped-def]
    axes, sources = columns.shape
    for i in range(axes):
        for p in range(sources):
            entry, values = columns[i, p], turns[p, start:]
            for n in range(used):
                turned = entry * values[n]
                regressors[i, p, n], regressors[axes + i, p, n] = turned.real, turned.imag
            for n in range(_LANES):
                regressors[i, sources + p, n] = -regressors[axes + i, p, n]
            for n in range(_LANES):
                regressors[axes + i, sources + p, n] = regressors[i, p, n]


@inlined
def _set_table(y, start, used, regressors, variances, noise, table):  # type: ignore[no-untyped-def]
    """The upper triangle of C, then y; and then R and I, if there is room."""
    size, parts, _ = regressors.shape
    for i in range(size):
        for j in range(i, table.shape[1]):
            _fill(table[i, j], noise if j == i else np.float32(j == size + 1 + parts + i))
        values = y[i % len(y), start:]
        for n in range(used):
            table[i, size, n] = values[n].real if i < len(y) else values[n].imag
        for c in range(parts):
            for j in range(i, size):
                _add_product(table[i, j], variances[c], regressors[i, c], regressors[j, c])
            if table.shape[1] > size + 1:
                for n in range(_LANES):
                    table[i, size + 1 + c, n] = regressors[i, c, n]


@inlined
def _solve(table, parts, used, factors, solved, sums):  # type: ignore[no-untyped-def]
    """C⁻¹ y by Gauss's elimination. Each further column t of the `table` adds tᵀ C⁻¹ t to `sums`."""
    size = len(table)
    for k in range(size):
        for n in range(_LANES):
            table[k, k, n] = np.float32(1) / table[k, k, n]
        stop = min(table.shape[1], size + 2 + parts + k)  # the rest of I is still zero in this row
        for i in range(k + 1, size):
            for n in range(_LANES):
                factors[n] = table[k, i, n] * table[k, k, n]
            for j in range(i, stop):
                _add_product(table[i, j], np.float32(-1), factors, table[k, j])
        for j in range(size + 1, stop):
            total = np.float32(0)
            for n in range(used):
                total += table[k, j, n] * table[k, j, n] * table[k, k, n]
            sums[min(j - size - 1, parts)] += total
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, size):
            _add_product(table[k, size], np.float32(-1), table[k, j], solved[j])
        for n in range(_LANES):
            solved[k, n] = table[k, size, n] * table[k, k, n]


@kernel("f4[:, ::1](c8[:, ::1], c8[:, ::1], c8[:, ::1], f4[::1], f4, f8[::1])")
def _project(
    y: np.ndarray, columns: np.ndarray, turns: np.ndarray, variances: np.ndarray, noise: float, sums: np.ndarray
) -> np.ndarray:
    """Rᵀ C⁻¹ y at each sample, (2 sources, samples), where y is split into its real and imaginary planes.

    R holds what each i, then each q, adds to the planes, and C = R diag(`variances`) Rᵀ + `noise` I. Unless `sums` is
    empty, the diagonal of Rᵀ C⁻¹ R, the trace of C⁻¹ and |C⁻¹ y|² of all samples are added to it.
    """
    size, parts, samples = 2 * len(y), len(variances), y.shape[1]
    out, regressors = np.empty((parts, samples), np.float32), np.zeros((size, parts, _LANES), np.float32)
    table = np.empty((size, size + 1 + (parts + size if len(sums) else 0), _LANES), np.float32)
    solved, lanes = np.empty((size, _LANES), np.float32), np.empty(_LANES, np.float32)
    for start in range(0, samples, _LANES):
        used = np.uint64(min(_LANES, samples - start))
        _set_regressors(columns, turns, start, used, regressors)
        _set_table(y, start, used, regressors, variances, noise, table)
        _solve(table, parts, used, lanes, solved, sums)
        for i in range(size if len(sums) else 0):
            for n in range(used):
                sums[-1] += solved[i, n] * solved[i, n]
        for c in range(parts):
            _fill(lanes, np.float32(0))
            for i in range(size):
                _add_product(lanes, np.float32(1), regressors[i, c], solved[i])
            target = out[c, start:]
            for n in range(used):
                target[n] = lanes[n]
    return out
