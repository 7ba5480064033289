"""Frames of a scene that has not changed are checked one by one, but fitted together: a fit is what takes the time."""

import numpy as np

from ..detection.improper import ImproperCounts
from ..moments import hermitian
from . import verdict
from .evidence import Evidence, clip_impulses, line_slices, pooled_families
from .order import polished
from .result import Identification
from .slices import Slices, unit_columns
from .solver import evaluate, refine

_MOST_FRAMES = 16
_MOST_FRAMES_CROWDED = 4  # with no axis free of sources, a weak newcomer hardly changes the covariance
_MOST_SAMPLES = 2**17
_POWER_CHANGE = 0.5  # of a source's own power
_CARRIER_CHANGE = 4  # bins


class SteadyStretch:
    """The frames that follow frame `index` of `counts`, which gave `evidence` and `result`, while they resemble it."""

    def __init__(self, counts: ImproperCounts, index: int, evidence: Evidence, result: Identification, most_frames: int) -> None:
        self.result, self._evidence = result, evidence
        balanced, (channels, sources) = counts.balanced, result.mixing.shape
        rank, samples = int(balanced.moments.rank[index]), balanced.moments.num_samples
        self._room = min(most_frames, _MOST_FRAMES if sources < rank else _MOST_FRAMES_CROWDED, _MOST_SAMPLES // samples)
        self._symptoms, self._lines = counts.symptoms[index], _line_bins(counts, index)
        self._whitener = hermitian(balanced.vectors[index, :, :rank] / np.sqrt(balanced.values[index, :rank]))
        self._columns = self._whitener @ result.mixing * np.sqrt(result.powers * channels)
        oversampling = np.linalg.eigvalsh(evidence.bands.peakiness)[-1]
        self._tolerance = min(3 * np.sqrt((rank + min(sources, rank) * oversampling) / samples), 1)
        overlap = np.abs(hermitian(self._columns) @ self._columns) ** 2
        self._to_powers = np.linalg.inv(overlap + self._tolerance**2 * np.eye(sources))
        self._frames: list[np.ndarray] = []
        self._line_slices: list[Slices] = []

    def __len__(self) -> int:
        return len(self._frames)

    def admit(self, counts: ImproperCounts, index: int) -> np.ndarray | None:
        """Keep frame `index` and return the sources' powers in it; or None, if there is no room or it differs."""
        if len(self) >= self._room or counts.symptoms[index] != self._symptoms:
            return None
        lines = _line_bins(counts, index)
        if len(lines) != len(self._lines) or any(abs(a - b) > _CARRIER_CHANGE for a, b in zip(lines, self._lines, strict=True)):
            return None
        balanced, columns = counts.balanced, self._columns
        axes = self._whitener @ balanced.vectors[index]
        change = axes * balanced.values[index] @ hermitian(axes) - np.eye(len(axes))
        louder = self._to_powers @ (columns.conj() * (change @ columns)).real.sum(axis=0)
        unexplained = np.linalg.eigvalsh(change - columns * louder @ hermitian(columns))
        if max(unexplained[-1], -unexplained[0]) > self._tolerance or (np.abs(louder) > _POWER_CHANGE).any():
            return None
        frame, search = self._evidence.frame, counts.searches[index]
        y = balanced.filtered(slice(index, index + 1), frame.whitener[None])[0]
        clip_impulses(y)
        self._frames.append(y)
        self._line_slices.append(line_slices(search, frame.from_antennas(search.columns(balanced, index))))
        return self.result.powers * (1 + louder)

    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The unit columns (channels, sources) that the frames kept give, and their uncertainty."""
        frame = self._evidence.frame
        families = pooled_families(np.stack(self._frames), self._line_slices, self._evidence)
        fit = polished(refine(evaluate(families, frame.from_antennas(self.result.mixing)), 3e-2, 4), 1)
        uncertainty = verdict.column_uncertainty(fit.normal_equations[0], fit.columns, frame.to_antennas)
        return unit_columns(frame.to_antennas @ fit.columns), uncertainty


def _line_bins(counts: ImproperCounts, index: int) -> list[float]:
    samples = counts.balanced.moments.num_samples
    return sorted(transmitter.doubled_carrier * samples for transmitter in counts.searches[index].transmitters)
