"""Faults of I and Q, which tie each frequency to its mirror image."""

import math
from functools import cache

import numpy as np
from scipy.special import chdtri, fdtri

from ..dsp.compiled import kernel
from ..dsp.matrices import inner_product
from ..dsp.moments import DYNAMIC_RANGE, hermitian, power
from .views import FALSE_ALARM, Views

_CLEARLY = 4  # times the power
_STEPS = 6
_MISTAKEN_SOURCE = 0.02  # the chance that an improper source at 0 Hz, if it looks like an image, passes for a delay
_USUAL_IMAGE = 1e-2  # the prior variance of a channel's flat IQ image, whose power is seldom over -20 dB


def mirrored_channels(views: Views) -> np.ndarray:
    """Which channels are conjugated, as by I and Q that are swapped. It names the smaller group, or that without 0.

    Between the groups E[x xᵀ] takes the place of E[x xᴴ]. An improper source at 0 Hz has both, and also E[x²].
    """
    blocks, (channels, length) = views.frequency, views.frequency.values.shape
    level = math.log(channels**2 / FALSE_ALARM) / length
    straight, crossed, linked, flips = _ties(blocks.covariances, views.complementary, level * blocks.redundancy)
    if not flips.any():
        return np.zeros(channels, bool)
    envelopes = power(views.time.values)  # impulses make chance correlations larger
    flips &= crossed > level * (envelopes @ envelopes.T) / length / np.outer(*2 * [blocks.powers.mean(axis=0)])
    if not flips.any():
        return np.zeros(channels, bool)
    # The signs that agree best with all pairs; a channel that is tied to no other has none.
    ties = np.where(flips, -crossed, straight * linked)
    np.fill_diagonal(ties, 0)
    signs = np.linalg.eigh(ties)[1][:, -1]
    groups = signs > DYNAMIC_RANGE, signs < -DYNAMIC_RANGE
    if (crossed - _CLEARLY * straight)[np.ix_(*groups)].sum() <= 0:
        return np.zeros(channels, bool)
    return min(groups, key=lambda group: (group.sum(), group[0]))


@kernel("Tuple((f8[:, ::1], f8[:, ::1], b1[:, ::1], b1[:, ::1]))(c16[:, :, ::1], c8[:, :, ::1], f8)")
def _ties(covariances: np.ndarray, complementary: np.ndarray, threshold: float) -> tuple[np.ndarray, ...]:
    """For each pair, the coherences of E[x xᴴ] and E[x xᵀ]; whether the first shows, and the second takes its place.

    The moments are those of the frequency blocks and of the bands. `threshold` is for channels with flat spectra.
    """
    count, channels, _ = covariances.shape
    straight, crossed = np.empty((channels, channels)), np.empty((channels, channels))
    linked, flips = np.empty((channels, channels), np.bool_), np.empty((channels, channels), np.bool_)
    for i in range(channels):
        for j in range(i, -1, -1):  # the diagonal comes first
            own = other = overlap = mirrored_overlap = 0.0
            plain = conjugate = 0j
            for k in range(count):
                a, b = covariances[k, i, i].real, covariances[k, j, j].real
                own, other, plain = own + a, other + b, plain + covariances[k, i, j]
                overlap += a * b
                mirrored_overlap += a * covariances[count - 1 - k, j, j].real
            for band in range(len(complementary)):
                conjugate += complementary[band, i, j] * (count / len(complementary))
            same, swapped = abs(plain) ** 2 / (own * other), abs(conjugate) ** 2 / (own * other)
            straight[i, j], straight[j, i], crossed[i, j], crossed[j, i] = same, same, swapped, swapped
            chance = threshold * count / (own * other)
            rival = _CLEARLY * max(same, crossed[i, i], crossed[j, j])
            linked[i, j] = linked[j, i] = same > chance * overlap
            flips[i, j] = flips[j, i] = swapped > max(chance * mirrored_overlap, rival)
    return straight, crossed, linked, flips


def iq_delayed_channels(views: Views) -> np.ndarray:
    """In which channels Q is later or earlier than I, by enough to make an image that matters.

    A delay τ adds the image β(ω) X*(-ω), with β ≈ jωτ / 2. Fisher scoring fits β = β₀ + ω β₁ to the bands' Gaussian
    likelihood. β₀ is the usual imbalance. An improper source at 0 Hz gives β₁ any phase, so Re β₁ is the control.
    """
    covariances, inverses = views.bands.covariances, views.bands.inverses
    complementary = views.complementary.astype(complex)
    count, channels, length = views.bands.bins.shape
    radians, weight = _band_radians(count), length / views.frequency.redundancy
    fitted, least, threshold = np.zeros(2 * channels, complex), None, chdtri(1, FALSE_ALARM / channels)
    for _ in range(_STEPS):
        score, information, spread = _scoring(inverses, covariances, complementary, radians, weight, fitted)
        least = DYNAMIC_RANGE / spread if least is None else least
        errors = np.linalg.inv(information)
        step = errors @ score
        fitted += step
        slopes, errors = fitted[channels:], errors[channels:, channels:].real / 2
        delayed = slopes.imag**2 > np.maximum(least, threshold * errors.diagonal())
        if not delayed.any():
            return delayed
        if inner_product(step, score).real < 1:
            break
        image = step[:channels] + np.outer(radians, step[channels:])
        covariances, complementary = map(np.ascontiguousarray, _without_image(covariances, complementary, image))
        inverses = np.linalg.inv(covariances)
    delay, control = (part @ np.linalg.solve(errors, part) for part in (slopes.imag, slopes.real))
    return delayed & (delay > fdtri(channels, channels, 1 - _MISTAKEN_SOURCE) * (control - channels))


@cache
def _band_radians(count: int) -> np.ndarray:
    return 2 * np.pi * ((np.arange(count) + 0.5) / count - 0.5)


@kernel(
    "Tuple((c16[::1], c16[:, ::1], f8[::1]))(c16[:, :, ::1], c16[:, :, ::1], c16[:, :, ::1], f8[::1], f8, c16[::1])"
)
def _scoring(
    inverses: np.ndarray,
    covariances: np.ndarray,
    complementary: np.ndarray,
    radians: np.ndarray,
    weight: float,
    fitted: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The score and information of all β₀ and then all β₁, with their priors; and each channel's mean ω².

    The bands' moments lack the image that is `fitted` so far, and each holds `weight` independent bins.
    """
    count, q, _ = inverses.shape
    score, information, spread = np.empty(2 * q, np.complex128), np.zeros((2 * q, 2 * q), np.complex128), np.empty(q)
    for i in range(q):
        score[i], score[q + i] = -fitted[i] / _USUAL_IMAGE, -fitted[q + i]
        information[i, i], information[q + i, q + i] = 1 / _USUAL_IMAGE, 1
        total = moment = 0.0
        for band in range(count):
            omega, pull = radians[band], 0j
            for j in range(q):
                pull += weight * inverses[band, i, j] * complementary[band, j, i]
                coupling = weight * inverses[band, i, j] * covariances[count - 1 - band, i, j]
                information[i, j] += coupling
                information[i, q + j] += omega * coupling
                information[q + i, j] += omega * coupling
                information[q + i, q + j] += omega * omega * coupling
            score[i] += pull
            score[q + i] += omega * pull
            information[i, i] += weight
            information[q + i, q + i] -= weight * omega * omega
            total, moment = total + covariances[band, i, i].real, moment + covariances[band, i, i].real * omega * omega
        spread[i] = moment / total
    return score, information, spread


def _without_image(
    covariances: np.ndarray, complementary: np.ndarray, image: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both moments (bands, channels, channels) of X(f) - `image` X*(-f), where `image` is (bands, channels)."""
    left = image[:, :, None]
    with_own = covariances - left * hermitian(complementary)  # E[Y(f) X(f)ᴴ]
    with_mirror = complementary - left * covariances[::-1].conj()  # E[Y(f) X(-f)ᵀ]
    return with_own - with_mirror * image[:, None].conj(), with_mirror - with_own * image[::-1, None]
