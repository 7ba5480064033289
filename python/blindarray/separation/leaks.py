"""Find how much of each source is left in the outputs of the others, where their powers are alike.

Covariances cannot tell that: a leak one way hides one the other way. But an output that is not Gaussian shows its own
interference (scores.py), most clearly once it is equalised. Regressing that on the other outputs gives their leaks, and
on the output itself the equaliser's next step. Together they are Newton's method for the likelihood, of which
Shalvi and Weinstein, 1993, "Super-exponential methods for blind deconvolution" is the case of one cubic basis function.
"""

from typing import Any

import numpy as np

from ..dsp.fft import fft, ifft
from ..dsp.matrices import inner_product
from ..dsp.moments import power
from .columns import Smoother
from .scores import interference_in

_MOST_STEPS = 10
_SETTLED = 0.03  # the relative gain in information at which the steps end
_NEGLIGIBLE = 0.1  # of an output's other errors
_DAMPING = 0.6  # of the equaliser's steps; a real signal's echo shows twice in its score, and would overshoot
_LEAST_SAMPLES = 256  # independent ones, of a source
_LEAST_INFORMATION = 0.1  # beyond a Gaussian's
_USUAL_TERMS = 3  # whose error a leak is taken to have, even if fewer stand out
_OVERSAMPLING = 1.5  # of a source's band; less would fold the score's distortion back into it


def leaks_between(
    outputs: np.ndarray, bands: np.ndarray, is_sought: np.ndarray, floors: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The gain of each source in each other's output, its variance, (bins, into, from) each, and the outputs' J - 1.

    `outputs` is (sources, samples). `bands` (bins, sources) are theirs, and `is_sought` (bins, into, from) says where
    to look. `floors` (sources,) are the outputs' other errors, over their powers.
    The variance is infinite where nothing was learnt.
    """
    bins, sources = bands.shape
    width = outputs.shape[1] // bins
    width -= width % 2 ** max(int(np.log2(width)) - 4, 0)  # a length with small factors
    spectra = np.roll(fft(outputs[:, -bins * width :]), width // 2, axis=1).reshape(sources, bins, width)
    scales = np.sqrt(power(spectra).mean(axis=(1, 2), dtype=float)) + 1e-30
    spectra /= scales[:, None, None].astype(np.float32)
    leaks, variances = np.zeros((bins, sources, sources), complex), np.full((bins, sources, sources), np.inf)
    information = np.zeros(sources)
    for victim, band in enumerate(bands.T):
        if is_sought[:, victim].any() and band.sum() * width >= _LEAST_SAMPLES:
            at = _around(band)
            leaks[at, victim], variances[at, victim], information[victim] = _leaks_into(
                spectra[:, at], victim, band[at], is_sought[at, victim], _NEGLIGIBLE * floors[victim] * bins
            )
    ratios = scales[:, None] / scales
    return leaks * ratios, variances * ratios**2, information


def _around(band: np.ndarray) -> np.ndarray:
    """Consecutive bins that hold `band` (bins,) with a margin, in FFT order about its centre."""
    bins = len(band)
    centre = round(np.angle(band @ np.exp(2j * np.pi * np.arange(bins) / bins)) / (2 * np.pi) * bins)
    reach = np.abs((np.flatnonzero(band) - centre + bins // 2) % bins - bins // 2).max()
    count = min(16 * int(np.ceil(_OVERSAMPLING * (2 * reach + 1) / 16)), bins)
    return (centre + np.fft.ifftshift(np.arange(count) - count // 2)) % bins


def _leaks_into(
    spectra: np.ndarray, victim: int, band: np.ndarray, is_sought: np.ndarray, negligible: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """`leaks_between` for one output, from the outputs' `spectra` (sources, bins, lines in a bin), of unit power."""
    sources, bins, width = spectra.shape
    levels = power(spectra).mean(axis=2) + 1e-20

    def examined(equaliser: np.ndarray, leaks: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The spectra of the output and of its interference, and its J - 1."""
        gains = (equaliser[:, None] * (np.eye(sources)[victim] - leaks)).astype(np.complex64)
        output: Any = sum(gains[:, source, None] * spectra[source] for source in np.flatnonzero(gains.any(axis=0)))
        scale = np.float32(np.sqrt(inner_product(output, output).real + 1e-20) / (bins * width))
        interference, information = interference_in(ifft(np.ravel(output)) * (1 / scale))
        return np.asarray(output), fft(interference).reshape(bins, width) * scale, information

    equaliser, leaks = band.astype(complex), np.zeros((bins, sources), complex)
    best, informations = (leaks, np.full((bins, sources), np.inf)), [0.0]
    for _ in range(_MOST_STEPS):
        output, residual, information = examined(equaliser, leaks)
        if information < max(_LEAST_INFORMATION, informations[-1]):
            break
        informations.append(information)
        noise = power(residual).mean(axis=1) / width
        noise = np.maximum((noise + np.roll(noise, 1) + np.roll(noise, -1)) / 3, 0.3 * noise[band].mean())
        estimates = np.einsum("km,pkm->kp", residual.conj(), spectra).conj() / (width * levels.T)
        estimates, before = leaks + estimates / np.where(band, equaliser, 1)[:, None], leaks
        best = leaks, variances = np.zeros_like(leaks), np.full((bins, sources), np.inf)
        for source in np.flatnonzero(is_sought.any(axis=0)):
            smoother = Smoother(1 / (is_sought[:, source] * levels[source] * power(equaliser) / noise + 1e-20))
            fitted, variance = smoother.fit(estimates[smoother.bins, source, None], expected_terms=_USUAL_TERMS)
            leaks[smoother.bins, source], variances[smoother.bins, source] = fitted[:, 0], variance
        unsure = ((power(leaks - before) + np.where(np.isfinite(variances), variances, 0)) * levels.T).sum()
        if unsure < negligible or information < (1 + _SETTLED) * informations[-2]:
            break
        own = power(output).mean(axis=1) + 1e-20
        smoother, step = Smoother(noise / own), (residual * output.conj()).mean(axis=1) / own
        equaliser[smoother.bins] *= 1 - _DAMPING * smoother.fit(step[smoother.bins, None])[0][:, 0]
    if best[0].any():
        return *best, examined(band.astype(complex), best[0])[2]
    return *best, informations[:2][-1]
