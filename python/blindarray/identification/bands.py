"""The bands' covariances as slices: R_k = Σ_p σ_pk a_p a_pᴴ + noise.

They separate sources whose spectra differ, as the lagged covariances of SOBIUM do (De Lathauwer and Castaing 2008,
"Blind identification of underdetermined mixtures by simultaneous matrix diagonalization").
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..dsp.compiled import kernel
from ..dsp.matrices import log_determinants
from ..dsp.moments import hermitian, power
from .slices import Slices
from .spectral_frame import SpectralFrame

_FEWEST_BINS, _BINS_PER_COMPONENT = 24, 5  # in a slice
_MOST_SLICES = 128
_FLAT_RANGE = 1e-3  # of a band's power: what a flat column need not explain
_IMAGE_RANGE = 5e-3  # of the opposite band's power: what is left of its IQ image must not stand out
_NOISE_MISMATCH = 0.02  # how far real channels' noise spectra may differ in shape
_STOP_BAND = 1e-2  # of the noise under the signals
_SPLIT_COST, _COST_PER_PARAMETER = 5, 1.2  # in log-likelihood; a parameter gains 0.5 by chance, and AIC charges 1


@dataclass(frozen=True)
class Bands:
    """The whitened frame in bands that differ by more than sampling noise."""

    covariances: np.ndarray  # (bands, components, components), each divided by its level
    levels: np.ndarray  # (bands,)
    bins: np.ndarray  # (bands,): the independent samples in each
    mirrored: np.ndarray  # (bands,): the power per channel at the opposite frequencies, divided by the level
    noise: np.ndarray  # (components, components)
    noise_bins: float  # from which it is known
    sensor_noise: np.ndarray  # (components, components): what unit noise on every channel becomes
    # The mean squared spectrum, (components, components): how many samples make an independent one in each direction.
    squared_spectrum: np.ndarray

    @cached_property
    def oversampling(self) -> float:
        """The samples for each independent one, in the direction where they are most."""
        return max(np.linalg.eigvalsh(self.squared_spectrum)[-1], 1.0)

    def slices(self) -> Slices:
        """Each band less the noise, whitened by its own covariance, where its sampling noise is even.

        slice_k = √n_k M_k (R_k - noise) M_kᴴ,    M_k = R_k^(-1/2)
        """
        maps = inverse_root(self._loaded(), 2)
        noise = maps @ self.noise @ hermitian(maps) / self.levels[:, None, None]
        # Where the noise has been filtered away, the nuisance must not start far above the band.
        noise /= np.maximum(np.einsum("kii->k", noise).real / len(self.noise), 1)[:, None, None]
        noise_share = power(noise).sum(axis=(1, 2)) / len(self.noise) + 1e-100
        variance = 1 / self.bins + noise_share * (1 / self.noise_bins + _NOISE_MISMATCH**2)
        data = maps @ self.covariances @ hermitian(maps) - noise
        scale = variance[:, None, None] ** -0.5
        # The noise's level is free in each band, up to the band's own.
        return Slices(
            data * scale, maps, noise * scale / np.sqrt(noise_share)[:, None, None], np.zeros(len(data), bool)
        )

    def _loaded(self) -> np.ndarray:
        channel_power = np.einsum("kii->ki", self.covariances).real @ (1 / self.sensor_noise.diagonal())
        loading = _FLAT_RANGE / len(self.noise) * channel_power + _IMAGE_RANGE * self.mirrored
        return self.covariances + loading[:, None, None] * self.sensor_noise


def grouped_bands(spectral: SpectralFrame, components: int) -> Bands:
    """The bands of the frame's first `components`."""
    spectra, values = spectral.everywhere, spectral.frame.values[:components]
    widest = spectra.samples.sum() / max(_FEWEST_BINS, _BINS_PER_COMPONENT * components)
    count = min(_MOST_SLICES, len(spectra), 2 ** max(0, int(np.log2(widest))))
    scales = np.sqrt(values / values[0])
    sensor_noise = np.diag(scales**-2)
    fine = spectra.covariances[:, :components, :components].reshape(count, -1, components, components)
    narrow = fine.mean(axis=1) + 1e-9 * sensor_noise / components + 1e-9 * np.eye(components)
    # Where the spectrum is steep, a few bins carry a band.
    shares = np.einsum("kfii->kf", fine).real + 1e-100
    narrow_bins = shares.sum(axis=1) ** 2 / (shares**2 / spectra.busy_samples.reshape(count, -1)).sum(axis=1)
    scatter = narrow * (np.einsum("kii->k", narrow).real * count / spectra.samples.sum())[:, None, None]
    squared_spectrum = (narrow @ narrow - scatter).mean(axis=0)

    # Bands that differ only in level say the same about the columns.
    narrow_levels = np.exp(log_determinants(narrow) / components)
    shapes = narrow / narrow_levels[:, None, None]
    groups = group_alike(shapes, narrow_bins) * narrow_bins
    # Real channels roll off differently, so bands of noise alone do not share one colour, and would spoil the fit.
    if spectral.noise.occupied.any() and not spectral.noise.may_hide_sources:
        groups *= spectral.noise.occupied.reshape(count, -1).any(axis=1)
        groups = groups[groups.any(axis=1)]
    bins = groups.sum(axis=1)
    covariances = group_means(groups, shapes)
    levels = bins / (groups @ (1 / narrow_levels))
    narrow_power = np.einsum("kii->ki", narrow).real @ scales**2 / components
    mirrored = groups @ (narrow_power[::-1] / narrow_levels) / bins

    # A filter's stop band holds only leakage and rounding, whose colour is not that of the noise.
    root = np.linalg.inv(spectral.to_white)[:components]
    noise = root @ hermitian(root)
    over_noise = np.einsum("ij,kji->k", inverse_root(noise, 1), covariances).real * levels / components
    kept = over_noise >= min(_STOP_BAND, over_noise.max())
    known_from = spectral.noise.quiet_samples
    return Bands(
        covariances[kept], levels[kept], bins[kept], mirrored[kept], noise, known_from, sensor_noise, squared_spectrum
    )


def group_alike(covariances: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Which of a power of two of `covariances`, each of so many `samples`, to merge: a mask (groups, covariances).

    Slices that differ only by sampling noise would add that noise to the fit, and no evidence. So neighbours
    merge, in a binary tree, into the groups with the least Σ (n log det R + a penalty). The search is that of
    Coifman and Wickerhauser 1992, "Entropy-based algorithms for best basis selection".
    """
    components = covariances.shape[1]
    means, totals = _tree(np.ascontiguousarray(covariances, complex), samples)
    firsts = _best_groups(totals * log_determinants(means) + _SPLIT_COST + _COST_PER_PARAMETER * components**2)
    return (firsts == np.flatnonzero(firsts == np.arange(len(firsts)))[:, None]).astype(float)


def group_means(groups: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """The means of `matrices` with the weights `groups`, (groups, matrices)."""
    sums = (groups @ matrices.reshape(len(matrices), -1)).reshape(-1, *matrices.shape[1:])
    return sums / groups.sum(axis=1)[:, None, None]


@kernel("Tuple((c16[:, :, ::1], f8[::1]))(c16[:, :, ::1], f8[::1])")
def _tree(covariances: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance and the samples of every node. Node n joins 2 n + 1 and 2 n + 2, and the leaves come last."""
    count, size, _ = covariances.shape
    means, totals = np.empty((2 * count - 1, size, size), np.complex128), np.empty(2 * count - 1)
    for node in range(2 * count - 2, -1, -1):
        leaf, left, right = node - count + 1, 2 * node + 1, 2 * node + 2
        totals[node] = samples[leaf] if leaf >= 0 else totals[left] + totals[right]
        for i in range(size):
            for j in range(size):
                if leaf >= 0:
                    means[node, i, j] = covariances[leaf, i, j]
                else:
                    joint = means[left, i, j] * totals[left] + means[right, i, j] * totals[right]
                    means[node, i, j] = joint * (1 / totals[node])
    return means, totals


@kernel("i8[::1](f8[::1])")
def _best_groups(costs: np.ndarray) -> np.ndarray:
    """For each leaf of a `_tree` with these `costs`, which are overwritten, the first leaf of its group."""
    count = (len(costs) + 1) // 2
    firsts, width = np.empty(count, np.int64), 1
    while width <= count:
        for first in range(0, count, width):
            node = (count + first) // width - 1
            as_two = costs[2 * node + 1] + costs[2 * node + 2] if width > 1 else np.inf
            if costs[node] > as_two:
                costs[node] = as_two
            else:
                for leaf in range(first, first + width):
                    firsts[leaf] = first
        width *= 2
    return firsts


def inverse_root(matrices: np.ndarray, degree: int) -> np.ndarray:
    """Positive definite `matrices` to the power -1 / degree."""
    values, vectors = np.linalg.eigh(matrices)
    values = np.maximum(values, 1e-14 * values[..., -1:])
    return vectors * values[..., None, :] ** (-1 / degree) @ hermitian(vectors)
