"""A column that turns within a frame, as a moving array's does, looks like two sources: x(n) = (a + n b) s(n).

The second is the first times a slow ramp. Taking that part out of the frame leaves one source, with its mean column.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ..dsp.fft import fft, ifft
from ..dsp.matrices import inner_product
from ..dsp.moments import hermitian, power
from .outputs import band_outputs, wiener_filters
from .spectra import bins_of
from .spectral_frame import SpectralFrame
from .whitening import Whitened
from .whittle import Model

_RAMPS = 3  # Legendre polynomials in time
_PIECES = 32
_SLIGHT = 0.2  # of a source's power, the most that its turning may hold
_EXPLAINED = 0.15  # of the second source, by the ramps, for it to be worth a try


def steadied(spectral: SpectralFrame, model: Model) -> Whitened | None:
    """The frame without the turning of the sources that `model` counts twice; None if there are none."""
    sources = model.sources
    pairs = [(p, q) for p, q in combinations(range(len(model)), 2) if _is_slight(model, p, q)]
    if not pairs:
        return None
    frame, length = spectral.frame, spectral.frame.y.shape[1]
    bins, band = bins_of(spectral.bands)
    outputs = band_outputs(replace(spectral, spectrum=fft(frame.y)), wiener_filters(model))
    ramps = np.polynomial.legendre.legvander(np.linspace(-1, 1, length), _RAMPS).T
    moving = []
    for pair in pairs:
        strong, weak = sorted(pair, key=lambda index: -sources[index].powers.sum())
        along = (sources[strong].columns.conj() * sources[weak].columns).sum(axis=1)
        spectra = np.zeros((2, length), np.complex64)
        spectra[:, bins % length] = outputs[strong] + along[band] * outputs[weak], outputs[weak]
        whole, part = ifft(spectra / (np.abs(spectra).max() + 1e-30))
        if _share_of_ramps(whole, part, ramps) > _EXPLAINED and _is_unbroken(whole):
            moving.append(ramps * whole)
    if not moving:
        return None
    regressors = np.concatenate(moving)
    gains = frame.y @ hermitian(regressors) @ np.linalg.pinv(regressors @ hermitian(regressors), 1e-6, hermitian=True)
    gains[:, :: _RAMPS + 1] = 0
    return replace(frame, y=(frame.y - gains @ regressors).astype(np.complex64))


def _share_of_ramps(whole: np.ndarray, part: np.ndarray, ramps: np.ndarray) -> float:
    """Of what `whole` does not explain of `part`, the share that its products with the other `ramps` do."""
    whole, part = whole.astype(complex), part.astype(complex)
    gram, cross = ramps * power(whole) @ ramps.T, ramps @ (whole.conj() * part).view(float).reshape(-1, 2)
    gram += (1e-12 * gram[0, 0] + 1e-300) * np.eye(len(gram))
    explained = (np.linalg.solve(np.linalg.cholesky(gram), cross) ** 2).sum(axis=1)
    return float(explained[1:].sum() / (inner_product(part, part).real - explained[0] + 1e-300))


def _is_slight(model: Model, p: int, q: int) -> bool:
    """Whether two sources share their band, and their covariance has one eigenvalue far under the other."""
    first, second = model.sources[p], model.sources[q]
    apart = 1 - power((first.columns.conj() * second.columns).sum(axis=1))
    total = first.powers + second.powers
    is_shared = total @ (first.on & second.on) > 0.5 * total.sum()
    return bool(is_shared and (first.powers * second.powers * apart / (total + 1e-30)).sum() < _SLIGHT * total.sum())


def _is_unbroken(waveform: np.ndarray) -> bool:
    """Whether it is one transmission. Across a pause, a ramp could also lead from one transmitter to another."""
    levels = np.array([power(piece).sum() for piece in np.array_split(waveform, _PIECES)])
    on = np.flatnonzero(levels > 0.05 * levels.max())
    return len(on) > 0 and on[-1] - on[0] < len(on)
