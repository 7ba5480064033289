"""A frame in its whitened principal components, y = Λ^(-1/2) Vᴴ x."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..detection.analysis import FrameAnalysis, analyse_frame
from ..dsp.checks import MAX_SOURCES
from ..dsp.energy import summed_power
from ..dsp.imbalance import balance
from ..dsp.moments import frame_moments, hermitian, principal_axes
from .slices import unit_columns

_USUAL_COMPONENTS = 8  # more are kept only where the sources need them
_CLIPPING_PASSES = 4


@dataclass(frozen=True)
class Whitened:
    """A frame without its DC and IQ image."""

    y: np.ndarray  # (components, samples)
    values: np.ndarray  # Λ, (components,)
    vectors: np.ndarray  # V, (channels, components)
    omitted_power: float  # in the other components

    def __len__(self) -> int:
        return len(self.values)

    def floor_power(self, num_sources: int) -> float:
        """The power in the components that so many sources leave to the noise."""
        return self.values[num_sources:].sum() + self.omitted_power

    def leading(self, count: int) -> "Whitened":
        """The first `count` components."""
        return Whitened(self.y[:count], self.values[:count], self.vectors[:, :count], self.floor_power(count))

    @cached_property
    def to_antennas(self) -> np.ndarray:
        """(channels, components)."""
        return self.vectors * np.sqrt(self.values)

    @cached_property
    def whitener(self) -> np.ndarray:
        """(components, channels)."""
        return hermitian(self.vectors / np.sqrt(self.values))

    def from_antennas(self, columns: np.ndarray) -> np.ndarray:
        """Unit whitened columns for `columns`, (channels, sources)."""
        return unit_columns(self.whitener @ columns + 1e-30)


def whiten(analysis: FrameAnalysis, components: int) -> Whitened:
    """The frame in so many principal `components`, or as many as it has."""
    return _whitened(analysis.eigenvalues, analysis.eigenvectors, analysis.filtered, _most(analysis, components))


def whiten_as_one_band(analysis: FrameAnalysis, components: int) -> Whitened:
    """`whiten` for statistics of the whole band, which the IQ image's refinement band by band does not improve."""
    balanced = balance(frame_moments(analysis.samples[None]))

    def filtered(filters: np.ndarray) -> np.ndarray:
        return balanced.filtered(slice(None), filters[None])[0]

    return _whitened(balanced.values[0], balanced.vectors[0], filtered, _most(analysis, components))


def _most(analysis: FrameAnalysis, components: int) -> int:
    return min(components, analysis.rank, analysis.num_samples // 3)


def _whitened(
    values: np.ndarray, vectors: np.ndarray, filtered: Callable[[np.ndarray], np.ndarray], components: int
) -> Whitened:
    kept, vectors = np.maximum(values[:components], 1e-12 * values[0]), vectors[:, :components]
    return Whitened(filtered(hermitian(vectors / np.sqrt(kept))), kept, vectors, max(values[components:].sum(), 0))


def without_impulses(analysis: FrameAnalysis) -> FrameAnalysis:
    """The analysis of the frame once the samples that steady sources never reach are shortened, all channels alike."""
    for _ in range(_CLIPPING_PASSES):  # an impulse that set the scale still stands out after one pass
        values, vectors = principal_axes(analysis.covariance)
        rank, centred = analysis.rank, analysis.samples - analysis.mean[:, None].astype(np.complex64)
        whitener = hermitian(vectors[:, :rank] / np.sqrt(values[:rank])).astype(np.complex64)
        sizes, limit = summed_power(whitener @ centred), 2 * rank + 24
        if not sizes.max() > 1.5 * limit:
            break
        shortened = analyse_frame(analysis.samples - centred * (1 - np.sqrt(limit / np.maximum(sizes, limit))))
        analysis = shortened if shortened.usable else analysis
    return analysis


def useful_components(analysis: FrameAnalysis, num_sources: int | None) -> int:
    """How many principal components hold the sources, with two to spare that show the noise."""
    values = analysis.eigenvalues[: analysis.rank]
    strong = int((values > 4 * values[len(values) * 7 // 8]).sum()) if num_sources is None else num_sources
    return max(min(max(strong, analysis.num_improper), MAX_SOURCES) + 2, _USUAL_COMPONENTS)
