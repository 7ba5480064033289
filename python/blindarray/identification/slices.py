"""The one model of all evidence: Hermitian slices that are sums of a rank-one term for each source.

    slice_k ≈ Σ_p c_kp l_kp l_kpᴴ + c_k0 nuisance_k

Here l_kp is column a_p as slice k sees it, with unit norm: `maps_k a_p`, or for the quadricovariance its
symmetric square. Providers scale their slices so that sampling noise has unit variance in every entry.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..dsp.moments import hermitian, power


@dataclass(frozen=True)
class Slices:
    """A family of slices."""

    data: np.ndarray  # (slices, size, size)
    maps: np.ndarray  # (slices, components, components), complex and contiguous
    nuisance: np.ndarray  # (slices, size, size): as large as it is likely to be, or zeros
    exclusive: np.ndarray  # (slices,): only the column that suits the slice best has a coefficient
    degree: int = 1  # of l in the column: 2 for the quadricovariance
    # The prior variance of each c, (slices, sources + 1). None leaves the sources' all but free.
    prior: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def matrices(self) -> np.ndarray:
        """The data and the nuisance, (slices, 2, size, size)."""
        return np.ascontiguousarray(np.array([self.data, self.nuisance]).swapaxes(0, 1), complex)

    @cached_property
    def products(self) -> np.ndarray:
        """The inner products of the `matrices`, (slices, 2, 2)."""
        rows = self.matrices.reshape(len(self), 2, self.data.shape[1] ** 2).view(float)
        return rows @ rows.swapaxes(1, 2)

    @property
    def energy(self) -> np.ndarray:
        return self.products[:, 0, 0]

    @property
    def nuisance_energy(self) -> np.ndarray:
        return self.products[:, 1, 1]

    @cached_property
    def metrics(self) -> np.ndarray:
        """mapsᴴ maps."""
        return hermitian(self.maps) @ self.maps

    @cached_property
    def inverse_maps(self) -> np.ndarray:
        return np.linalg.inv(self.maps)

    @cached_property
    def free_prior(self) -> np.ndarray:
        """Even a free coefficient is not much larger than its slice; that stops columns cancelling."""
        return 4 * self.energy + 1

    def prior_for(self, sources: int) -> np.ndarray:
        """The prior variance of each c, (slices, sources + 1), as a new array."""
        if self.prior is not None:
            return self.prior.copy()
        prior = np.empty((len(self), sources + 1))
        prior[:, :-1], prior[:, -1] = self.free_prior[:, None], 1
        return prior

    def lifted(self, seen: np.ndarray) -> np.ndarray:
        """l, (slices, size, sources), for the unit columns `seen` through the maps."""
        return symmetric_product(seen, seen) if self.degree == 2 else seen

    def reweighted(self, weights: np.ndarray, prior: np.ndarray) -> "Slices":
        """The same family with this `prior`, and then each slice multiplied by its weight."""
        data, prior = self.data * weights[:, None, None], prior * weights[:, None] ** 2
        return replace(self, data=data, prior=prior, exclusive=np.zeros(len(self), bool))


class Families(NamedTuple):
    """All the slices of a frame."""

    second_order: Slices  # the bands first, then stretches of time and conjugate cycle frequencies
    fourth_order: Slices


def plain_slices(data: np.ndarray, mapping: np.ndarray, *, exclusive: bool = False) -> Slices:
    """Slices with one map for all and no nuisance."""
    maps = np.full(data.shape, mapping, complex)
    return Slices(data, maps, np.zeros_like(data), np.full(len(data), exclusive))


def joined(families: list[Slices]) -> Slices:
    """Second-order families as one."""
    return Slices(
        *(np.concatenate([getattr(f, name) for f in families]) for name in ("data", "maps", "nuisance", "exclusive"))
    )


def unit_columns(columns: np.ndarray) -> np.ndarray:
    """`columns` (..., components, sources) with unit norm."""
    return columns / np.sqrt(power(columns).sum(axis=-2, keepdims=True) + 1e-300)


def symmetric_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(a ⊗ b + b ⊗ a) / 2 over axis 1, in an orthonormal basis of the symmetric matrices."""
    i, j, weight = symmetric_basis(a.shape[1])
    return (a[:, i] * b[:, j] + a[:, j] * b[:, i]) * (weight / 2).reshape(-1, *[1] * (a.ndim - 2))


@lru_cache(maxsize=64)
def symmetric_basis(components: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, column and weight of each coordinate of a symmetric matrix."""
    i, j = np.triu_indices(components)
    return i, j, np.where(i == j, 1, np.sqrt(2))
