"""Second moments of frames, and the whitening that they define. Everything batches over frames."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from .compiled import inlined, kernel, read_only
from .matrices import log_determinants

DEAD_CHANNEL_POWER = 1e-5  # of the strongest channel's
NULL_EIGENVALUE = 1e-10  # of the frame's power
DYNAMIC_RANGE = 1e-3  # of a source's power: no real array keeps it to one column more exactly
CACHED_VALUES = 2**17  # complex values that a core's cache holds

_CHUNK = 2048  # samples that are summed at once; the chunks are added in double precision
_SINGLE_ROUNDING = 3e-6  # of the power: a safe bound on what rounding adds to a chunk's sums
_SINGLE_UNDERFLOW = 1e-25


def hermitian(matrices: np.ndarray) -> np.ndarray:
    """The conjugate transpose of each matrix."""
    return matrices.conj().swapaxes(-1, -2)


def power(values: np.ndarray) -> np.ndarray:
    """|values|², without the square root that `abs` takes."""
    return values.real**2 + values.imag**2


def pair_products(y: np.ndarray) -> np.ndarray:
    """y_i y_j for i ≤ j, in the order of `np.triu_indices`: (..., products, samples) from (..., axes, samples)."""
    axes, first = y.shape[-2], 0
    products = np.empty((*y.shape[:-2], axes * (axes + 1) // 2, y.shape[-1]), y.dtype)
    for i in range(axes):
        np.multiply(y[..., i : i + 1, :], y[..., i:, :], out=products[..., first : first + axes - i, :])
        first += axes - i
    return products


def single_precision(x: np.ndarray) -> tuple[np.ndarray, float]:
    """`x / scale` as complex64, and `scale`: a power of two that keeps any finite `x` in range."""
    peak = max(np.abs(x.real).max(), np.abs(x.imag).max())
    scale = 2.0 ** np.round(np.log2(float(peak))) if 0 < peak < np.inf and not 1e-9 < peak < 1e9 else 1.0
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(x if scale == 1 else x.astype(complex) / scale, np.complex64), scale


def principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues (..., channels) in falling order, and eigenvectors (..., channels, channels)."""
    values, vectors = np.linalg.eigh(covariance)
    return values[..., ::-1], vectors[..., ::-1]


def whitening(values: np.ndarray, vectors: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """Whiteners (frames, axes, channels) in principal order, with zero rows from `rank` (frames,) on."""
    kept = np.arange(values.shape[-1]) < rank[:, None]
    return (kept / np.sqrt(np.where(kept, values, 1)))[..., None] * hermitian(vectors)


@dataclass(frozen=True)
class Moments:
    """Moments of a batch of frames. Dead channels and frames that are not finite count as zeros."""

    frames: np.ndarray  # (frames, channels, samples)
    mean: np.ndarray  # (frames, channels); zeros if it was not removed
    covariance: np.ndarray  # E[x xᴴ], (frames, channels, channels)
    complementary: np.ndarray  # E[x xᵀ], (frames, channels, channels)
    rank: np.ndarray  # (frames,): 0 for a frame that is unusable
    dead: np.ndarray  # (frames, channels)
    finite: np.ndarray  # (frames,)

    def __getitem__(self, part: slice) -> "Moments":
        return Moments(*(getattr(self, field.name)[part] for field in fields(self)))

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The `principal_axes` of the covariance. Most frames of a steady stream never need them."""
        return principal_axes(self.covariance)

    @property
    def values(self) -> np.ndarray:
        return self.axes[0]

    @property
    def vectors(self) -> np.ndarray:
        return self.axes[1]

    @property
    def num_samples(self) -> int:
        return self.frames.shape[-1]


def frame_moments(frames: np.ndarray, *, remove_mean: bool = True) -> Moments:
    """The moments of complex64 `frames`, (frames, channels, samples)."""
    frames = np.ascontiguousarray(frames, np.complex64)
    parts = _moments_in(np.float32, frames, remove_mean)
    # Single precision is twice as quick, but it blurs the weakest component of a frame with a wide range.
    total, (count, channels, samples) = parts["total"], frames.shape
    rounding = np.multiply.outer(_SINGLE_ROUNDING * np.sqrt(samples) * total, np.eye(channels))
    is_definite = np.isfinite(log_determinants(parts["covariance"] - rounding, floor=0))
    coarse, rank = ~is_definite | (total < _SINGLE_UNDERFLOW), np.full(count, channels)
    if coarse.any():
        for name, exact in _moments_in(np.float64, frames[coarse], remove_mean).items():
            parts[name][coarse] = exact
        values = np.linalg.eigvalsh(parts["covariance"][coarse])
        rank[coarse] = (values > NULL_EIGENVALUE * total[coarse, None]).sum(axis=1)
    del parts["total"]
    return Moments(frames=frames, rank=rank, **parts)


def _moments_in(precision: type, frames: np.ndarray, remove_mean: bool) -> dict[str, np.ndarray]:
    """One real Gram matrix, of the channels' I and Q, holds the covariance and the complementary covariance."""
    count, q, _ = frames.shape
    rows = 4 * -(-q // 2)
    gram, sums = np.zeros((count, rows, rows)), np.zeros((count, rows))
    _add_gram(frames, precision(1), gram, sums)
    mean, dead, total = np.zeros((count, q), complex), np.zeros((count, q), bool), np.zeros(count)
    covariance, complementary = np.zeros((2, count, q, q), complex)
    _complex_moments(
        gram,
        sums if remove_mean else np.zeros_like(sums),
        frames.shape[2],
        mean,
        covariance,
        complementary,
        dead,
        total,
    )
    finite = np.isfinite(total)
    return {
        "mean": mean,
        "covariance": covariance,
        "complementary": complementary,
        "dead": dead,
        "finite": finite,
        "total": np.where(finite, total, 0),
    }


@inlined
def _add_products(a, b, c, d, one, gram):  # type: ignore[no-untyped-def]
    """The I and Q of a and b times those of c and d. Sixteen sums at once stay in registers, and nothing is stored."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = one - one
    for n in range(np.uint64(len(a))):
        a0, a1, a2, a3 = (type(one)(a[n].real), type(one)(a[n].imag), type(one)(b[n].real), type(one)(b[n].imag))
        b0, b1, b2, b3 = c[n].real, c[n].imag, d[n].real, d[n].imag
        s00, s01, s02, s03 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2, s03 + a0 * b3
        s10, s11, s12, s13 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2, s13 + a1 * b3
        s20, s21, s22, s23 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2, s23 + a2 * b3
        s30, s31, s32, s33 = s30 + a3 * b0, s31 + a3 * b1, s32 + a3 * b2, s33 + a3 * b3
    for k, value in enumerate((s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33)):
        gram[k // 4, k % 4] += value


@inlined
def _add_own_products(a, b, one, gram, sums):  # type: ignore[no-untyped-def]
    """The I and Q of a and b, and their products with each other."""
    s0 = s1 = s2 = s3 = s00 = s10 = s11 = s20 = s21 = s22 = s30 = s31 = s32 = s33 = one - one
    for n in range(np.uint64(len(a))):
        a0, a1, a2, a3 = (type(one)(a[n].real), type(one)(a[n].imag), type(one)(b[n].real), type(one)(b[n].imag))
        s0, s1, s2, s3 = s0 + a0, s1 + a1, s2 + a2, s3 + a3
        s00, s10, s11 = s00 + a0 * a0, s10 + a1 * a0, s11 + a1 * a1
        s20, s21, s22 = s20 + a2 * a0, s21 + a2 * a1, s22 + a2 * a2
        s30, s31, s32, s33 = s30 + a3 * a0, s31 + a3 * a1, s32 + a3 * a2, s33 + a3 * a3
    products = (s00, s10, s11, s20, s21, s22, s30, s31, s32, s33)
    for i, total in enumerate((s0, s1, s2, s3)):
        sums[i] += total
        for j in range(i + 1):
            gram[i, j] = gram[j, i] = gram[i, j] + products[i * (i + 1) // 2 + j]


@kernel([f"void({read_only('c8', 3)}, {real}, f8[:, :, ::1], f8[:, ::1])" for real in ("f4", "f8")])
def _add_gram(frames: np.ndarray, one: np.floating, gram: np.ndarray, sums: np.ndarray) -> None:
    """Add up the rows I, Q, I, Q... of `frames` (frames, channels, samples), and their products in the lower triangle.

    `one` has the precision of the sums within a chunk. An odd last channel is paired with itself.
    """
    last = frames.shape[1] - 1
    for frame in range(len(frames)):
        x = frames[frame]
        for start in range(0, x.shape[1], _CHUNK):
            part = slice(start, start + _CHUNK)
            # Four channels at once come out of the memory faster than two.
            for i in range(last - last % 2, -1, -2):
                a, b = x[i, part], x[min(i + 1, last), part]
                for j in range(0, i, 2):
                    _add_products(a, b, x[j, part], x[j + 1, part], one, gram[frame, 2 * i :, 2 * j :])
                _add_own_products(a, b, one, gram[frame, 2 * i :, 2 * i :], sums[frame, 2 * i :])


@kernel("void(f8[:, :, ::1], f8[:, ::1], i8, c16[:, ::1], c16[:, :, ::1], c16[:, :, ::1], b1[:, ::1], f8[::1])")
def _complex_moments(
    grams: np.ndarray,
    sums: np.ndarray,
    samples: int,
    mean: np.ndarray,
    covariance: np.ndarray,
    complementary: np.ndarray,
    dead: np.ndarray,
    total: np.ndarray,
) -> None:
    """Fill the last five, which start as zeros, from what `_add_gram` gave. `total` is the power with the mean."""
    channels = mean.shape[1]
    for frame in range(len(grams)):
        gram, strongest = grams[frame], 0.0
        for i in range(2 * channels):
            total[frame] += gram[i, i] / samples
            for j in range(2 * channels):
                gram[i, j] = (gram[i, j] - sums[frame, i] * sums[frame, j] / samples) / samples
        for i in range(channels):
            strongest = max(strongest, gram[2 * i, 2 * i] + gram[2 * i + 1, 2 * i + 1])
        floor = max(DEAD_CHANNEL_POWER * strongest, NULL_EIGENVALUE * total[frame])
        for i in range(channels):
            if not total[frame] < np.inf:
                dead[frame, i] = True
                continue
            mean[frame, i] = complex(sums[frame, 2 * i] / samples, sums[frame, 2 * i + 1] / samples)
            dead[frame, i] = gram[2 * i, 2 * i] + gram[2 * i + 1, 2 * i + 1] <= floor
            for j in range(i + 1):
                if not (dead[frame, i] or dead[frame, j]):
                    rr, ri = gram[2 * i, 2 * j], gram[2 * i, 2 * j + 1]
                    ir, ii = gram[2 * i + 1, 2 * j], gram[2 * i + 1, 2 * j + 1]
                    covariance[frame, j, i] = complex(rr + ii, ri - ir)
                    covariance[frame, i, j] = complex(rr + ii, ir - ri)
                    complementary[frame, i, j] = complementary[frame, j, i] = complex(rr - ii, ir + ri)


def unit(columns: np.ndarray) -> np.ndarray:
    """`columns`, (..., channels), with unit norm; zeros stay zeros."""
    return columns / np.sqrt(power(columns).sum(axis=-1, keepdims=True) + 1e-300)
