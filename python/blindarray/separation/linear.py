"""The MMSE filter, for at most as many sources as antennas.

It is built from the model A D Aᴴ + noise. The sample covariance would serve too, but then a small error in
a column makes the filter cancel that source.
"""

import numpy as np

from ..dsp.fft import fft
from ..dsp.matrices import inner_product
from ..dsp.moments import hermitian, power

_INTERFERER = 8  # times the noise, for power outside the columns' span to be a source that is not listed
_BANDS = 16
_NOISE_SAMPLES = 4096


def mmse_filters(
    y: np.ndarray, values: np.ndarray, columns: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Filters (sources, axes) with unit gain on their own source, and the SINR of each as a ratio.

    `y` (axes, samples) and `columns` (axes, sources) are in principal axes, whose powers are `values`.
    `expected` (axes, axes) is the covariance of interferers that are silent now, but may return.
    """
    axes, sources = columns.shape
    known = columns
    if sources < axes:
        outside = np.linalg.svd(columns)[0][:, sources:].copy()
        levels, turn = np.linalg.eigh(hermitian(outside) * values @ outside)
        is_interferer = levels > _INTERFERER * levels[0]
        noise = levels[~is_interferer].mean()
        interferers = (values - noise)[:, None] * (outside @ turn[:, is_interferer])
        known = np.column_stack([columns, interferers / np.linalg.norm(interferers, axis=0)])
    inverse = np.linalg.pinv(known, 1e-6)
    seen, noise_gain = inverse * values @ hermitian(inverse), inverse @ hermitian(inverse)
    if sources == axes:
        noise = min(_quiet_axis_level(y), _noise_bound(seen, noise_gain, y.shape[1]), values[-1])
    noise = max(noise, 1e-9 * values[0])
    powers = np.maximum((seen - noise * noise_gain).diagonal().real, 1e-3 * noise / power(known).sum(axis=0))
    covariance = known * powers @ hermitian(known) + expected + noise * np.eye(axes)
    filters = hermitian(np.linalg.solve(covariance, columns))
    filters /= np.einsum("pi,ip->p", filters, columns)[:, None]
    leaks = power(filters @ known) * powers * (1 - np.eye(sources, len(powers)))
    return filters, powers[:sources] / (leaks.sum(axis=1) + noise * power(filters).sum(axis=1))


def _quiet_axis_level(y: np.ndarray) -> float:
    """The weakest axis's power in a typical band: the noise, unless every source fills most bands."""
    axes, samples = len(y), min(y.shape[1], _NOISE_SAMPLES)
    bands = max(1, min(_BANDS, samples // (16 * axes)))
    spectrum = fft(y[:, :samples] * np.hanning(samples).astype(np.float32))
    pieces = spectrum[:, : samples // bands * bands].reshape(axes, bands, -1).swapaxes(0, 1).astype(complex)
    weakest = np.linalg.eigvalsh(pieces @ hermitian(pieces))[:, 0]
    return float(np.median(weakest) / (0.375 * samples * pieces.shape[2]))


def _noise_bound(seen: np.ndarray, noise_gain: np.ndarray, num_samples: int) -> float:
    """The most noise that leaves the sources uncorrelated, given their zero-forcing covariance `seen`."""
    scale = np.maximum(seen.diagonal().real, 1e-300) ** -0.5
    correlation, effect = (np.triu(m * np.outer(scale, scale), 1) for m in (seen, noise_gain))
    size = np.linalg.norm(effect) + 1e-300
    return float((max(inner_product(effect, correlation).real / size, 0) + 3 / np.sqrt(num_samples)) / size)
