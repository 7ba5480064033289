"""Each source's id and averaged column, over the estimates of a stream."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..dsp.matrices import inner_product
from ..dsp.moments import hermitian, power
from ..identification.response import Response
from ..identification.result import Identification
from ..identification.slices import unit_columns

_SAME_SOURCE = 0.25  # how far a column may move between estimates, beyond its uncertainty
_SAME_RETURNING = 0.05  # the same for a source that left, or a newcomer from nearby would take its id
_SAME_BAND = 0.4  # how far a centre may move, and a bandwidth change, as a share of the bandwidth
_MISSED_FRAMES = 1  # that a source may be absent from and still be reported
_MISSED_CARRIERS = 3  # estimates in a row without its cycle frequency, through which a source keeps its carrier
_REMEMBERED_FRAMES = 4096  # after which a source that left gets a new id
_MOST_REMEMBERED = 64
_FAST_ESTIMATES = 4  # the span of the average that notices a column moving


@dataclass
class _Track:
    """One source: its column as a precision-weighted mean over frames, and the rest as it last was."""

    id: int
    column: np.ndarray
    precision: float  # 1 / uncertainty²
    lag: np.ndarray  # the recent mean of (estimate's column - column), in units of its spread
    response: Response
    power: float = 0.0
    carrier: float = np.nan
    frequency: float = np.nan
    bandwidth: float = np.nan
    missed: int = 0  # frames
    carriers_missed: int = 0
    streak: int = 0  # frames since it last came on the air
    is_proven: bool = False  # by a sharp estimate, or by lasting

    @property
    def motion(self) -> float:
        """Above 1, the source moves and is forgotten faster. Noise alone gives about 0.2."""
        return inner_product(self.lag, self.lag).real * (2 * _FAST_ESTIMATES - 1) / 5

    def average(self, column: np.ndarray, uncertainty: float, fading: float) -> None:
        """Add a `column`, keeping the phase. What was known before counts for the share `fading`."""
        change = column * np.exp(1j * np.angle(inner_product(column, self.column))) - self.column
        precision = uncertainty**-2
        self.lag += (change / np.sqrt(uncertainty**2 + 1 / self.precision) - self.lag) / _FAST_ESTIMATES
        self.precision = self.precision * fading / max(self.motion, 1) + precision
        self.column = unit_columns((self.column + change * precision / self.precision)[:, None])[:, 0]

    def shown_response(self, has_delays: bool) -> Response:
        if self.response.varies or has_delays:
            return self.response
        return replace(self.response, columns=np.repeat(self.column[:, None], len(self.response.shares), axis=1))


class Tracks:
    """A source keeps its id, its place among the others and the phase of its column. Ids are not used again."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._next_id = 0

    def clear(self) -> None:
        self._tracks = []

    @property
    def are_moving(self) -> bool:
        return any(track.motion > 1 and not track.missed for track in self._tracks)

    def merge(
        self, estimate: Identification, frames: int, fitted: int, memory: int, *, lenient: bool
    ) -> Identification:
        """Fold in the `estimate` for so many `frames`, of which some were `fitted`, and report the tracks.

        Evidence fades with a time constant of `memory` fitted frames. If `lenient`, a steady source rides out a miss.
        """
        matched = self._match(estimate)
        for track in self._tracks:
            track.streak *= track.missed <= _MISSED_FRAMES
            track.missed += frames
        for source in np.argsort(-estimate.powers, kind="stable"):
            column, uncertainty = estimate.mixing[:, source], estimate.uncertainty[source]
            if source not in matched:
                track = _Track(
                    self._next_id, column, uncertainty**-2, np.zeros_like(column), estimate.responses[source]
                )
                self._tracks.append(track)
                self._next_id += 1
            else:
                track = matched[source]
                track.average(column, uncertainty, (1 - 1 / memory) ** (track.missed - frames + fitted))
            track.missed, track.streak = 0, track.streak + frames
            track.is_proven |= uncertainty < _SAME_RETURNING or estimate.reliable or track.streak > 2
            track.response, track.power = estimate.responses[source], estimate.powers[source]
            track.frequency, track.bandwidth = estimate.frequencies[source], estimate.bandwidths[source]
            track.carriers_missed = 0 if estimate.improper[source] else track.carriers_missed + 1
            if not 0 < track.carriers_missed <= min(_MISSED_CARRIERS, memory - 1):
                track.carrier = estimate.carrier_offsets[source]

        grace = _MISSED_FRAMES if lenient and memory > 1 else 0
        shown = [track for track in self._tracks if track.missed <= (grace if track.streak > 2 else 0)]
        absent = sorted(
            (t for t in self._tracks if t.is_proven and 0 < t.missed <= _REMEMBERED_FRAMES), key=lambda t: t.missed
        )
        remembered = {track.id for track in absent[:_MOST_REMEMBERED]}
        self._tracks = [track for track in self._tracks if not track.missed or track.id in remembered]
        if not shown:
            return estimate
        return replace(
            estimate,
            mixing=np.column_stack([t.column for t in shown]),
            uncertainty=np.array([t.precision**-0.5 for t in shown]),
            powers=np.array([t.power for t in shown]),
            carrier_offsets=np.array([t.carrier for t in shown]),
            source_ids=np.array([t.id for t in shown]),
            frequencies=np.array([t.frequency for t in shown]),
            bandwidths=np.array([t.bandwidth for t in shown]),
            responses=tuple(t.shown_response(bool(estimate.delays.any())) for t in shown),
        )

    def _match(self, estimate: Identification) -> dict[int, _Track]:
        """Which track each of the estimate's sources continues."""
        if not (self._tracks and estimate.num_sources):
            return {}
        columns = np.column_stack([t.column for t in self._tracks])
        distance = np.sqrt(np.maximum(1 - power(hermitian(estimate.mixing) @ columns), 0))  # the sine of their angle
        spread = np.hypot(estimate.uncertainty[:, None], [t.precision**-0.5 for t in self._tracks])
        absent = np.array([t.missed > _MISSED_FRAMES for t in self._tracks])
        centres, widths = np.array([(t.frequency, t.bandwidth) for t in self._tracks]).T
        moved = np.abs((estimate.frequencies[:, None] - centres + 0.5) % 1 - 0.5)
        widened = np.abs(estimate.bandwidths[:, None] - widths)
        same_band = moved + widened / 2 < _SAME_BAND * np.maximum(estimate.bandwidths[:, None], widths)
        # The principal column of a response that varies depends on the part of the band that was lit.
        varies = estimate.varies[:, None] | [t.response.varies for t in self._tracks]
        # A column may turn quickly in a fade, so one that stays in its band may move twice as far.
        reach = np.where(absent & ~varies, _SAME_RETURNING, _SAME_SOURCE) * (1 + same_band) + 3 * spread
        allowed = distance < np.where(absent, np.minimum(reach, _SAME_SOURCE), reach)
        # The column of a source under a far stronger one is hardly known, so its band and its power count too.
        louder = np.abs(np.log10((estimate.powers[:, None] + 1e-300) / [t.power + 1e-300 for t in self._tracks]))
        costs = (
            distance**2 / (1 + (spread / _SAME_SOURCE) ** 2) + 0.01 * absent + 0.05 * (~same_band + louder.clip(max=3))
        )
        sources, tracks = linear_sum_assignment(np.where(allowed, costs, 10))
        return {s: self._tracks[t] for s, t in zip(sources, tracks, strict=True) if allowed[s, t]}
