"""Refine the IQ image band by band, for signals so strong that what `balance` leaves of it is above the noise.

`balance` sees the whole band at once, where the signals themselves are its noise. But the image of a signal at -f
falls at f, mostly in directions that hold only the receiver's noise. With R(f) = E[X(f) X(f)ᴴ] and
C(f) = E[X(f) X(-f)ᵀ], the generalised least-squares fit of X(f) to diag(δ) conj(X(-f)) solves

    Σ_f [R(f)⁻¹ ∘ R(-f)] δ = Σ_f diag(R(f)⁻¹ C(f)),

whatever the echoes and delays. Its error leaves an image far under the noise at any signal level.
"""

from functools import lru_cache

import numpy as np

from .band_moments import band_moments
from .compiled import kernel, read_only
from .fft import aligned, fft
from .imbalance import IMAGE_POWER, MAX_IMAGE, Balanced, corrected_moments
from .matrices import inverses
from .moments import NULL_EIGENVALUE, Moments, hermitian, principal_axes

_MOST_BANDS = 32  # on each side of 0 Hz
_BINS_PER_CHANNEL = 8  # in a band, at least
_DC_BINS = 1  # on each side of 0 Hz, which the window spreads DC over
# Noise, and an improper source at 0 Hz, put about 1 a band into the equations; a strong signal puts its SNR. This
# much more on the diagonal keeps the first from moving the estimate.
_RIDGE = 10
_STEPS = 4
_SIDES = "c16[:, :, ::1]"  # a matrix for each band; counted from the end, they are those at -f


def refined(balanced: Balanced) -> Balanced:
    """`balanced` with a more exact image for each frame."""
    moments = balanced.moments
    image = balanced.image.copy()
    for index in moments.rank.nonzero()[0]:
        (live,) = (~moments.dead[index]).nonzero()
        image[index, live] = _refined_image(moments[index : index + 1], live, image[index, live])
    covariance, _ = corrected_moments(moments.covariance, moments.complementary, image, moments.covariance)
    return Balanced(moments, image, *principal_axes(covariance))


def _refined_image(moments: Moments, live: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Of the `live` channels of a batch of one frame."""
    channels, samples = len(live), moments.num_samples
    available = (samples - 1) // 2 - _DC_BINS
    bands = min(available // (_BINS_PER_CHANNEL * channels), _MOST_BANDS)
    if not bands:
        return image
    windowed, width = aligned((channels, samples)), available // bands
    _window(moments.frames[0], live, moments.mean[0], moments.values[0, 0] ** -0.5, _hann(samples), windowed)
    spectrum, sides = fft(windowed), np.empty((2 * channels, bands * width), np.complex64)  # X(f) over conj(X(-f))
    sides[:channels] = spectrum[:, 1 + _DC_BINS :][:, : bands * width]
    np.conjugate(spectrum[:, -1 - _DC_BINS :: -1][:, : bands * width], out=sides[channels:])
    joint = band_moments(sides, width * np.add.outer(np.arange(bands), (0, 1)))[0]
    upper, lower = joint[:, :channels], joint[:, channels:].conj()
    raw_r = np.concatenate([upper[..., :channels], lower[:, :, channels:][::-1]])
    raw_c = np.concatenate([upper[..., channels:], lower[:, :, :channels][::-1]])
    mirrored_r = raw_r[::-1].copy()
    for _ in range(_STEPS):
        r, c = corrected_moments(raw_r, raw_c, image[None], mirrored_r)
        precision, damped = inverses(_loaded(r, NULL_EIGENVALUE * samples))
        # The image of an improper source at 0 Hz only turns its column and says nothing, so leave out what X(f)
        # predicts of conj(X(-f)).
        image = image + np.linalg.solve(*_normal_equations(r, c, precision, hermitian(c) @ damped @ c))
        image /= max(1, np.abs(image).max() / MAX_IMAGE)
    return image


@lru_cache(maxsize=8)
def _hann(samples: int) -> np.ndarray:
    return (np.sin(np.arange(samples) * (np.pi / samples)) ** 2).astype(np.float32)


@kernel(f"void({read_only('c8', 2)}, i8[::1], c16[::1], f8, f4[::1], c8[:, ::1])")
def _window(
    x: np.ndarray, rows: np.ndarray, mean: np.ndarray, gain: float, window: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with those `rows` of `x` less their `mean`, times `gain` and `window`."""
    for k in range(len(rows)):
        values, offset = x[rows[k]], np.complex64(mean[rows[k]])
        for n in range(len(window)):
            value, weight = values[n] - offset, window[n] * np.float32(gain)
            out[k, n] = complex(weight * value.real, weight * value.imag)


@kernel(f"c16[:, :, :, ::1]({_SIDES}, f8)")
def _loaded(r: np.ndarray, floor: float) -> np.ndarray:
    """R(f) over a `floor`; and the same with the largest likely image of -f, which keeps an image from predicting."""
    bands, channels, _ = r.shape
    loaded = np.empty((2, bands, channels, channels), np.complex128)
    for band in range(bands):
        mirrored = 0.0
        for i in range(channels):
            mirrored += r[-1 - band, i, i].real
        for i in range(channels):
            for j in range(channels):
                loaded[0, band, i, j] = loaded[1, band, i, j] = r[band, i, j]
            loaded[0, band, i, i] += floor
            loaded[1, band, i, i] += floor + IMAGE_POWER * mirrored
    return loaded


@kernel(f"Tuple((c16[:, ::1], c16[::1]))({_SIDES}, {_SIDES}, {_SIDES}, {_SIDES})")
def _normal_equations(
    r: np.ndarray, c: np.ndarray, precision: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The two sides of the fit, as sums over the bands, with R(-f) less its `predicted` part."""
    bands, channels, _ = r.shape
    normal, target = np.zeros((channels, channels), np.complex128), np.zeros(channels, np.complex128)
    for band in range(bands):
        for i in range(channels):
            normal[i, i] += _RIDGE
            for j in range(channels):
                normal[i, j] += precision[band, i, j] * (r[-1 - band, i, j] - predicted[band, i, j].conjugate())
                target[i] += precision[band, i, j] * c[band, j, i]
    return normal, target
