"""The array's response to a plane wave, as far as it is known. Angles here are in radians."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

_STEPS_PER_BEAM = 12
_SLOPE_STEP = 1e-5  # radians


def plane_waves(positions: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """exp(j2π pᵀ(cos θ, sin θ)) for `positions` p in wavelengths: (..., channels)."""
    angles = angles[..., None]
    return np.exp(2j * np.pi * (np.cos(angles) * positions[:, 0] + np.sin(angles) * positions[:, 1]))


def harmonics(angles: np.ndarray, count: int) -> np.ndarray:
    """exp(jhθ) for the first `count` of h = 1, -1, 2, -2, ...: (..., count)."""
    index = np.arange(count)
    return np.exp(1j * angles[..., None] * ((index // 2 + 1) * (-1) ** index))


@dataclass(frozen=True, eq=False)
class Manifold:
    """a(θ) = C w(θ) + w(θ) ∘ P h(θ): `plane_waves` w through the `coupling` C, with `patterns` P in `harmonics` h."""

    positions: np.ndarray  # (channels, 2), in wavelengths
    coupling: np.ndarray | None = None  # (channels, channels)
    patterns: np.ndarray | None = None  # (channels, harmonics)

    def at(self, angles: np.ndarray) -> np.ndarray:
        """(..., channels), with the phase taken at the array's centre."""
        waves = plane_waves(self._centred, angles)
        response = waves if self.coupling is None else waves @ self.coupling.T
        if self.patterns is None:
            return response
        return response + waves * (harmonics(angles, self.patterns.shape[1]) @ self.patterns.T)

    def with_slope(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """a(θ) and da/dθ."""
        here, beside = self.at(np.stack([angles, angles + _SLOPE_STEP]))
        return here, (beside - here) / _SLOPE_STEP

    @cached_property
    def _centred(self) -> np.ndarray:
        return self.positions - self.positions.mean(axis=0)

    @cached_property
    def extent(self) -> float:
        """The antennas' RMS distance from their centre, in radians of phase."""
        return 2 * np.pi * float(np.sqrt(np.mean(np.sum(self._centred**2, axis=1))))

    @property
    def beam(self) -> float:
        """Waves that are closer than this angle count as one."""
        return min(0.8 / self.extent, 0.8)

    @cached_property
    def axis(self) -> float | None:
        """The direction, from -π/2 to π/2, of the line that the antennas lie on; None if they do not."""
        _, spread, axes = np.linalg.svd(self._centred, full_matrices=False)
        if spread[1] > 1e-6 * spread[0]:
            return None
        return np.radians(90 - (90 - round(np.degrees(np.arctan2(axes[0, 1], axes[0, 0])), 9)) % 180)

    @cached_property
    def grid(self) -> np.ndarray:
        """Even angles that miss no beam: all round, or on a line's left."""
        half = int(max(45, np.pi * _STEPS_PER_BEAM * self.extent / 2))
        steps = np.arange(2 * half if self.axis is None else half) + 0.5
        return (self.axis or 0) + steps * np.pi / half

    @cached_property
    def on_grid(self) -> np.ndarray:
        """Unit columns, (grid, channels)."""
        columns = self.at(self.grid)
        return columns / np.linalg.norm(columns, axis=1, keepdims=True)

    @cached_property
    def diffuse(self) -> np.ndarray:
        """The covariance of scattering of unit power from all round: (channels, channels)."""
        return self.on_grid.T @ self.on_grid.conj() * len(self.positions) / len(self.grid)

    def folded(self, angles: Any) -> Any:
        """`angles` from 0 to 2π. A line cannot tell its sides apart, so there they are mirrored to its left."""
        if self.axis is not None:
            angles = self.axis + np.abs(wrapped(angles - self.axis))
        return angles % (2 * np.pi)


def shared_manifold(
    positions: np.ndarray, coupling: np.ndarray | None = None, patterns: np.ndarray | None = None
) -> Manifold:
    """A `Manifold` that keeps its grid, if it is equal to a recent one."""
    parts = (positions, float), (coupling, complex), (patterns, complex)
    return _manifold_of(len(positions), *(None if a is None else np.asarray(a, kind).tobytes() for a, kind in parts))


@lru_cache(4)
def _manifold_of(channels: int, positions: bytes, *complex_parts: bytes | None) -> Manifold:
    arrays = (None if part is None else np.frombuffer(part, complex).reshape(channels, -1) for part in complex_parts)
    return Manifold(np.frombuffer(positions).reshape(channels, 2), *arrays)


def wrapped(angles: np.ndarray) -> np.ndarray:
    """From -π to π."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def local_maxima(values: np.ndarray, closed: bool) -> np.ndarray:
    """Which `values` are peaks along the last axis. If it is `closed`, its ends are neighbours."""
    ends = values[..., [-1, 0]] if closed else np.full((*values.shape[:-1], 2), -np.inf)
    padded = np.concatenate([ends[..., :1], values, ends[..., 1:]], axis=-1)
    return (values >= padded[..., :-2]) & (values >= padded[..., 2:])
