"""Blind correction of a receiver's DC and IQ imbalance.

A channel delivers `x = s + e conj(s)`. With E = diag(e), that adds `E Rᵀ + R E` to the complementary
covariance, and `x - e conj(x)` takes it away. E is fitted in whitened coordinates, where sampling noise
is even, beside whatever improper sources sit at 0 Hz. image_refinement.py makes the estimate exact enough for the
strongest signals.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainccinv

from .compiled import inlined, kernel, read_only
from .fft import aligned
from .moments import Moments, hermitian, power, principal_axes, whitening

IMAGE_POWER = 10 ** (-25 / 10)  # |e|² of a poor receiver: the prior of the fit

_CHUNK = 1024  # samples that are filtered at once
MAX_IMAGE = 0.1  # -20 dB; a larger term is a source
_PLAIN_STEPS = 3
_STEPS = 7
_MATRICES = "c16[:, :, ::1]"
_STRONG = 0.7  # a circularity that sampling noise does not reach


@dataclass(frozen=True)
class Balanced:
    """A batch of frames as a receiver without DC and IQ imbalance would have delivered it."""

    moments: Moments  # as delivered
    image: np.ndarray  # e, (frames, channels)
    values: np.ndarray  # principal axes after the correction
    vectors: np.ndarray

    def __getitem__(self, part: slice) -> "Balanced":
        return Balanced(self.moments[part], self.image[part], self.values[part], self.vectors[part])

    def filtered(self, frames: np.ndarray | slice, filters: np.ndarray, length: int | None = None) -> np.ndarray:
        """`filters` (frames, rows, channels) applied to the corrected `frames`, or `length` samples of each."""
        weights, offsets = real_filters(filters, self.image[frames], self.moments.mean[frames])
        out = aligned((*filters.shape[:2], length or self.moments.num_samples))
        for k, index in enumerate(np.arange(len(self.image))[frames]):
            apply_filters(self.moments.frames[index], weights[k], offsets[k], out[k])
        return out


def real_filters(filters: np.ndarray, image: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `apply_filters` takes to apply `filters` (..., rows, channels) to x without its `mean` and `image`.

    Since w (x - e conj(x)) = w (1 - e) I + j w (1 + e) Q, the correction costs nothing more than the filter.
    """
    weights = np.empty((*filters.shape, 2), np.complex64)
    weights[..., 0], weights[..., 1] = filters * (1 - image[..., None, :]), 1j * filters * (1 + image[..., None, :])
    offsets = (filters @ (mean - image * mean.conj())[..., None])[..., 0]
    return weights, np.ascontiguousarray(offsets, np.complex64)


@inlined
def _pair(weights):  # type: ignore[no-untyped-def]
    return weights[0], weights[1]


@inlined
def _times(weights, value):  # type: ignore[no-untyped-def]
    of_i, of_q = weights
    return complex(of_i.real * value.real + of_q.real * value.imag, of_i.imag * value.real + of_q.imag * value.imag)


@kernel(f"void({read_only('c8', 2)}, c8[:, :, ::1], c8[::1], c8[:, ::1])")
def apply_filters(frame: np.ndarray, weights: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (rows, samples) with the channels' I and Q times `weights` (rows, channels, 2), less `offsets`."""
    last, none = len(frame) - 1, np.zeros(2, np.complex64)
    for start in range(0, out.shape[1], _CHUNK):
        part = slice(start, start + _CHUNK)
        for row in range(len(out)):
            values, w = out[row, part], weights[row]
            # Four channels at a time, since a store costs more than the arithmetic.
            for i in range(0, len(frame), 4):
                j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                a, b, c, d = frame[i, part], frame[j, part], frame[k, part], frame[m, part]
                wa, wb, wc, wd = (
                    _pair(w[i]),
                    _pair(w[j] if j > i else none),
                    _pair(w[k] if k > j else none),
                    _pair(w[m] if m > k else none),
                )
                if i:
                    for n in range(np.uint64(len(values))):
                        values[n] += _times(wa, a[n]) + _times(wb, b[n]) + _times(wc, c[n]) + _times(wd, d[n])
                else:
                    offset = offsets[row]
                    for n in range(np.uint64(len(values))):
                        values[n] = _times(wa, a[n]) + _times(wb, b[n]) + _times(wc, c[n]) + _times(wd, d[n]) - offset


def balance(moments: Moments) -> Balanced:
    """Estimate the IQ image of each frame in which E[x xᵀ] stands out from its sampling noise."""
    samples = moments.num_samples
    rank = np.minimum(moments.rank, samples // 3)
    values, vectors = moments.values.copy(), moments.vectors.copy()
    image = np.zeros(moments.mean.shape, complex)
    usual = 2 / samples * gammainccinv(np.maximum(rank * (rank + 1) / 2, 1), 1e-3)
    noise_circularity = np.sqrt(2 / samples * (2 * rank + 10))
    todo = np.arange(len(rank))
    covariance, complementary = moments.covariance, moments.complementary
    for step in range(_STEPS):
        whitener = whitening(values[todo], vectors[todo], rank[todo])
        coherence = whitener @ complementary @ whitener.swapaxes(1, 2)
        unsettled = power(coherence).sum(axis=(1, 2)) > usual[todo]
        todo, whitener, coherence = todo[unsettled], whitener[unsettled], coherence[unsettled]
        if not len(todo):
            break
        spread = whitener @ covariance[unsettled]
        if step < _PLAIN_STEPS:
            normal, target = _damped_equations(whitener, spread, coherence, rank[todo])
        else:
            normal, target = _equations_beside_sources(whitener, spread, coherence, noise_circularity[todo])
        ridge = 1 / (samples * IMAGE_POWER)
        normal += ridge * np.eye(image.shape[1])
        fitted = image[todo] + np.linalg.solve(normal, (target - ridge * image[todo])[..., None])[..., 0]
        image[todo] = fitted / np.maximum(1, np.abs(fitted).max(axis=1, keepdims=True) / MAX_IMAGE)
        raw = moments.covariance[todo]
        covariance, complementary = corrected_moments(raw, moments.complementary[todo], image[todo], raw)
        values[todo], vectors[todo] = principal_axes(covariance)
    return Balanced(moments, image, values, vectors)


def without_image(coherence: np.ndarray, whitener: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """What a small image does not explain of a whitened E[x xᵀ]. `spread` is `whitener` times the covariance."""
    normal, target = _damped_equations(whitener[None], spread[None], coherence[None], np.array([len(whitener)]))
    half = whitener * np.linalg.solve(normal[0], target[0]) @ spread.T
    return coherence - half - half.T


def _damped_equations(
    p: np.ndarray, q: np.ndarray, coherence: np.ndarray, rank: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Damping by the misfit lets an image's large cross terms act, but not a source at 0 Hz."""
    normal, target = _normal_equations(p, q, coherence)
    damping = power(coherence).sum(axis=(1, 2)) / (rank * (rank + 1) * IMAGE_POWER)
    return normal + damping[:, None, None] * np.eye(p.shape[2]), target


def _normal_equations(p: np.ndarray, q: np.ndarray, coherence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares for `coherence ≈ Σ e_i (p_i q_iᵀ + q_i p_iᵀ)` over the columns of `p` and `q`."""
    cross = hermitian(p) @ q
    normal = (hermitian(p) @ p) * (hermitian(q) @ q) + cross * hermitian(cross)
    return normal, (p.conj() * (coherence @ q.conj())).sum(axis=1)


def _equations_beside_sources(
    p: np.ndarray, q: np.ndarray, coherence: np.ndarray, noise_circularity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations where what the plain fit left is taken as sources at 0 Hz.

    An image only turns a strong source's column, so such axes say nothing. A weak axis may be the sampling
    noise of a proper source, whose cross terms are the best evidence: only its own block is played down.
    """
    axes, circularity, _ = np.linalg.svd(coherence)

    def onto(chosen: np.ndarray) -> np.ndarray:
        return axes * chosen[:, None, :] @ hermitian(axes)

    strong = circularity > np.maximum(_STRONG, noise_circularity[:, None])
    weak = ~strong & (circularity > noise_circularity[:, None])
    rest, own = (_normal_equations(part @ p, part @ q, coherence) for part in (onto(~strong), onto(weak)))
    return rest[0] - 0.9 * own[0], rest[1] - 0.9 * own[1]


@kernel(f"UniTuple({_MATRICES}, 2)({_MATRICES}, {_MATRICES}, c16[:, ::1], {_MATRICES})")
def corrected_moments(
    r: np.ndarray, c: np.ndarray, image: np.ndarray, mirrored_r: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """R = E[X(f) X(f)ᴴ] and C = E[X(f) X(-f)ᵀ] of `x - e conj(x)`, from those of x and from R at -f.

    `image` has a row for each matrix, or one for all.
    """
    new_r, new_c = np.empty(r.shape, np.complex128), np.empty(r.shape, np.complex128)
    for k in range(len(r)):
        e = image[k % len(image)]
        for i in range(len(e)):
            for j in range(len(e)):
                r_less = r[k, i, j] - e[i] * c[k, j, i].conjugate()
                c_less = c[k, i, j] - e[i] * mirrored_r[k, i, j].conjugate()
                new_r[k, i, j], new_c[k, i, j] = r_less - c_less * e[j].conjugate(), c_less - r_less * e[j]
    return new_r, new_c
