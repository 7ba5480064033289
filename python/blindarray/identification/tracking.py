"""Follow the sources from frame to frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .. import checks
from ..detection.improper import DetectorSettings, ImproperCounts
from ..moments import hermitian, power
from . import verdict
from .estimate import IdentifySettings, Weighed, auto_estimate, frame_evidence, ggf_estimate, weigh
from .order import chance_gain, misfit
from .result import Identification, no_sources
from .slices import unit_columns
from .solver import evaluate, refine

DEFAULT_MEMORY = 100  # frames

_RECOUNT_EVERY = 32  # frames; a source too weak to upset the fit is found then
_SAME_SOURCE = 0.25  # how far a column may move in a frame, beyond its uncertainty
_MISSED_FRAMES = 1  # that a source may be absent from and still be reported
_REMEMBERED_FRAMES = 256  # after which a source that left gets a new id
_MOST_REMEMBERED = 64
_FAST_FRAMES = 4  # the span of the average that notices a column moving


@dataclass
class _Track:
    """One source: its column as a precision-weighted mean over frames."""

    id: int
    column: np.ndarray
    precision: float  # 1 / uncertainty²
    power: float
    carrier: float
    lag: np.ndarray  # the recent mean of (frame's column - column), in units of its spread
    missed: int = 0
    frames: int = 1

    def absorb(self, column: np.ndarray, uncertainty: float, memory: float) -> None:
        """Add a frame's column, keeping the phase."""
        change = column * np.exp(1j * np.angle(np.vdot(column, self.column))) - self.column
        precision = uncertainty**-2
        self.lag += (change / np.sqrt(uncertainty**2 + 1 / self.precision) - self.lag) / _FAST_FRAMES
        # Noise alone gives 1 / (2 * _FAST_FRAMES - 1). More says that the source moves: forget faster.
        surprise = power(self.lag).sum() * (2 * _FAST_FRAMES - 1)
        self.precision = self.precision * (1 - 1 / memory) * min(1, 5 / (surprise + 1e-9)) + precision
        self.column = unit_columns((self.column + change * precision / self.precision)[:, None])[:, 0]
        self.missed, self.frames = 0, self.frames + 1


class SourceTracker:
    """Identify frame after frame, each from the last estimate, and average each source's column.

    A source keeps its id, its place among the others and the phase of its column. Evidence fades with a time
    constant of `memory` frames, or sooner if the source moves.
    """

    def __init__(
        self,
        num_channels: int,
        num_sources: Any = None,
        settings: IdentifySettings | None = None,
        memory: float = DEFAULT_MEMORY,
    ) -> None:
        self._channels = checks.channel_count(num_channels)
        self.settings = settings or IdentifySettings()
        self.set_num_sources(num_sources)
        self.set_memory(memory)
        self._next_id = 0
        self.reset()

    def set_num_sources(self, num_sources: Any) -> None:
        """A whole number, or ``None`` or ``"auto"`` to count them."""
        counted = num_sources is None or (isinstance(num_sources, str) and num_sources == "auto")
        self._count = None if counted else checks.whole_number("num_sources", num_sources, 0, checks.MAX_SOURCES)

    def set_memory(self, memory: float) -> None:
        """In frames; 1 keeps nothing but the ids."""
        self._memory = checks.whole_number("memory", memory, 1)

    def reset(self) -> None:
        """Start afresh, as after a retune. Ids are not used again."""
        self._tracks: list[_Track] = []
        self._last_columns: np.ndarray | None = None
        self._last_misfit = 1.0
        self._last_fault = ""
        self._until_recount = 0

    def update(self, frame: np.ndarray) -> Identification:
        """The estimate after one more complex64 `frame`, (channels, samples)."""
        return next(self.updates(frame[None]))

    def updates(self, frames: np.ndarray, given_counts: Sequence[int] | None = None) -> Iterator[Identification]:
        """The estimate after each of `frames`. `given_counts` overrides the number of sources, frame by frame."""
        counts = ImproperCounts(frames, DetectorSettings())
        for index in range(len(frames)):
            yield self.advance(counts, index, None if given_counts is None else given_counts[index])

    def advance(self, counts: ImproperCounts, index: int, given_count: int | None = None) -> Identification:
        """The estimate after frame `index` of `counts`, which must be of the receiver model."""
        count = self._count if given_count is None else min(int(given_count), checks.MAX_SOURCES)
        if not counts.usable[index] or (count is not None and count < 0):
            return self._merge(no_sources(self._channels, self.settings.method, verdict.UNUSABLE), count)
        return self._merge(self._estimate(counts, index, count), count)

    def _estimate(self, counts: ImproperCounts, index: int, count: int | None) -> Identification:
        method = self.settings.method
        if count == 0:
            return no_sources(self._channels, method)
        if method != "auto" and count is not None:
            return ggf_estimate(counts.balanced, index, count, self.settings)
        is_first = not any(not track.missed for track in self._tracks)
        weighed = self._weigh(counts, index, count)
        if not weighed.fit.num_sources:
            return no_sources(self._channels, method, weighed.doubt)
        if method != "auto":
            return ggf_estimate(counts.balanced, index, weighed.fit.num_sources, self.settings)
        return auto_estimate(counts, index, weighed, thorough=is_first or self._memory == 1)

    def _weigh(self, counts: ImproperCounts, index: int, count: int | None) -> Weighed:
        """Refine the last columns; search only if they no longer suit the frame."""
        evidence = frame_evidence(counts, index, count)
        self._until_recount -= 1
        start = None
        if self._last_columns is not None:
            fit = refine(evaluate(evidence.families, evidence.frame.from_antennas(self._last_columns)), 3e-2, 4)
            start, noise = fit.columns, misfit(fit)
            unchanged = (
                self._until_recount > 0
                and fit.num_sources == (count or max(fit.num_sources, evidence.line_columns.shape[1]))
                and fit.cost < self._last_misfit * (fit.freedom + chance_gain(fit) / 2)
                and (fit.worth > chance_gain(fit) * noise / 2).all()
            )
            if unchanged:
                return Weighed(evidence, fit, self._last_fault)
        weighed = weigh(evidence, count, self.settings.seed, start)
        self._last_columns = evidence.frame.to_antennas @ weighed.fit.columns
        self._last_misfit, self._last_fault = misfit(weighed.fit), weighed.count_fault
        self._until_recount = 1 if weighed.count_fault else _RECOUNT_EVERY
        return weighed

    def _merge(self, frame: Identification, count: int | None) -> Identification:
        """Fold one frame's estimate into the tracks, and report them."""
        for track in self._tracks:
            track.missed += 1
        matched = self._match(frame)
        for source in np.argsort(-frame.powers, kind="stable"):
            column, uncertainty = frame.mixing[:, source], frame.uncertainty[source]
            known = matched.get(source)
            if known is None:
                known = _Track(self._next_id, column, uncertainty**-2, 0, np.nan, np.zeros_like(column))
                self._tracks.append(known)
                self._next_id += 1
            else:
                known.absorb(column, uncertainty, self._memory)
            known.power, known.carrier = frame.powers[source], frame.carrier_offsets[source]

        # A source that is established rides out one frame; a count that was given is kept to exactly.
        grace = _MISSED_FRAMES if count is None and frame.reason != verdict.UNUSABLE and self._memory > 1 else 0
        shown = [t for t in self._tracks if t.missed <= (grace if t.frames > 2 else 0)]
        gone = [t for t in self._tracks if t.missed and (t.frames <= 2 or t.missed > _REMEMBERED_FRAMES)]
        gone += sorted((t for t in self._tracks if t.missed), key=lambda t: t.missed)[_MOST_REMEMBERED:]
        self._tracks = [t for t in self._tracks if not any(t is other for other in gone)]
        if not shown:
            return frame
        result = replace(
            frame,
            mixing=np.column_stack([t.column for t in shown]),
            uncertainty=np.array([t.precision**-0.5 for t in shown]),
            powers=np.array([t.power for t in shown]),
            carrier_offsets=np.array([t.carrier for t in shown]),
            source_ids=np.array([t.id for t in shown]),
        )
        if frame.reliable:
            self._last_columns = result.mixing[:, [not t.missed for t in shown]]
        return result

    def _match(self, frame: Identification) -> dict[int, _Track]:
        """Which track each of the frame's columns continues."""
        if not (self._tracks and frame.num_sources):
            return {}
        columns = np.column_stack([t.column for t in self._tracks])
        distance = np.sqrt(np.maximum(1 - power(hermitian(frame.mixing) @ columns), 0))
        spread = np.hypot(frame.uncertainty[:, None], [t.precision**-0.5 for t in self._tracks])
        absent = np.array([t.missed > 1 + _MISSED_FRAMES for t in self._tracks])
        # A source that left must match closely, or a newcomer from nearby would take its id.
        allowed = distance < np.where(absent, np.minimum(0.05 + 3 * spread, _SAME_SOURCE), _SAME_SOURCE + 3 * spread)
        sources, tracks = linear_sum_assignment(np.where(allowed, distance**2 + 0.01 * absent, 10))
        return {s: self._tracks[t] for s, t in zip(sources, tracks, strict=True) if allowed[s, t]}
