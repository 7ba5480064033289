"""Refine the IQ image band by band, for signals so strong that what `balance` leaves of it is above the noise.

`balance` sees the whole band at once, where the signals themselves are its noise. But the image of a signal at -f
falls at f, mostly in directions that hold only the receiver's noise. With R(f) = E[X(f) X(f)ᴴ] and
C(f) = E[X(f) X(-f)ᵀ], the generalised least-squares fit of X(f) to diag(δ) conj(X(-f)) solves

    Σ_f [R(f)⁻¹ ∘ R(-f)] δ = Σ_f diag(R(f)⁻¹ C(f)),

whatever the echoes and delays. Its error leaves an image far under the noise at any signal level.
"""

from functools import lru_cache

import numpy as np

from .compiled import kernel
from .fft import aligned, fft
from .imbalance import IMAGE_POWER, MAX_IMAGE, Balanced, corrected_moments
from .matrices import inverses
from .moments import NULL_EIGENVALUE, hermitian, principal_axes

_MOST_BANDS = 32  # on each side of 0 Hz
_BINS_PER_CHANNEL = 8  # in a band, at least
_DC_BINS = 1  # on each side of 0 Hz, which the window spreads DC over
# Noise, and an improper source at 0 Hz, put about 1 a band into the equations; a strong signal puts its SNR. This
# much more on the diagonal keeps the first from moving the estimate.
_RIDGE = 10
_STEPS = 4
_SIDES = "c16[:, :, :, ::1]"  # (f or -f, bands, channels, channels)


def refined(balanced: Balanced) -> Balanced:
    """`balanced` with a more exact image for each frame."""
    moments = balanced.moments
    image = balanced.image.copy()
    for index in np.flatnonzero(moments.rank):
        live = ~moments.dead[index]
        centred = moments.frames[index, live] - moments.mean[index, live, None].astype(np.complex64)
        centred *= np.float32(1 / np.sqrt(moments.values[index, 0]))
        image[index, live] = _refined_image(centred, image[index, live])
    covariance, _ = corrected_moments(moments.covariance, moments.complementary, image, moments.covariance)
    return Balanced(moments, image, *principal_axes(covariance))


def _refined_image(x: np.ndarray, image: np.ndarray) -> np.ndarray:
    channels, samples = x.shape
    available = (samples - 1) // 2 - _DC_BINS
    bands = min(available // (_BINS_PER_CHANNEL * channels), _MOST_BANDS)
    if not bands:
        return image
    spectrum, width = fft(np.multiply(x, _hann(samples), out=aligned(x.shape))), available // bands
    sides = np.empty((2, bands, channels, width), complex)
    for side, bins in zip(sides, (spectrum[:, 1:], spectrum[:, :0:-1]), strict=True):
        side[...] = bins[:, _DC_BINS : _DC_BINS + bands * width].reshape(channels, bands, width).swapaxes(0, 1)
    raw_r, upper_c = sides @ hermitian(sides), sides[0] @ sides[1].swapaxes(1, 2)
    raw_c = np.stack([upper_c, upper_c.swapaxes(1, 2)])
    for _ in range(_STEPS):
        r, c = corrected_moments(raw_r, raw_c, image, raw_r[::-1])
        precision, damped = inverses(_loaded(r, NULL_EIGENVALUE * samples * width))
        # The image of an improper source at 0 Hz only turns its column and says nothing, so leave out what X(f)
        # predicts of conj(X(-f)).
        image = image + np.linalg.solve(*_normal_equations(r, c, precision, hermitian(c) @ damped @ c))
        image /= max(1, np.abs(image).max() / MAX_IMAGE)
    return image


@lru_cache(maxsize=8)
def _hann(samples: int) -> np.ndarray:
    return (np.sin(np.arange(samples) * (np.pi / samples)) ** 2).astype(np.complex64)


@kernel(f"c16[:, :, :, :, ::1]({_SIDES}, f8)")
def _loaded(r: np.ndarray, floor: float) -> np.ndarray:
    """R(f) over a `floor`; and the same with the largest likely image of -f, which keeps an image from predicting."""
    _, bands, channels, _ = r.shape
    loaded = np.empty((2, 2, bands, channels, channels), np.complex128)
    for side in range(2):
        for band in range(bands):
            mirrored = 0.0
            for i in range(channels):
                mirrored += r[1 - side, band, i, i].real
            for i in range(channels):
                for j in range(channels):
                    loaded[0, side, band, i, j] = loaded[1, side, band, i, j] = r[side, band, i, j]
                loaded[0, side, band, i, i] += floor
                loaded[1, side, band, i, i] += floor + IMAGE_POWER * mirrored
    return loaded


@kernel(f"Tuple((c16[:, ::1], c16[::1]))({_SIDES}, {_SIDES}, {_SIDES}, {_SIDES})")
def _normal_equations(
    r: np.ndarray, c: np.ndarray, precision: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The two sides of the fit, as sums over the bands, with R(-f) less its `predicted` part."""
    _, bands, channels, _ = r.shape
    normal, target = np.zeros((channels, channels), np.complex128), np.zeros(channels, np.complex128)
    for side in range(2):
        for band in range(bands):
            for i in range(channels):
                normal[i, i] += _RIDGE
                for j in range(channels):
                    weight = precision[side, band, i, j]
                    normal[i, j] += weight * (r[1 - side, band, i, j] - predicted[side, band, i, j].conjugate())
                    target[i] += weight * c[side, band, j, i]
    return normal, target
