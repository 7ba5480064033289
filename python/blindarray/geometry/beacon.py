"""Calibrate while a flowgraph runs: choose the reference among the sources, and collect the stops of a walk."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..dsp import checks
from ..dsp.matrices import inner_product
from ..dsp.moments import hermitian, power
from .array_fit import principal_column
from .arrivals import Arrival, Tuning, strongest
from .calibrating import Stop, calibration_of
from .locator import Locator

MODES = ("phases", "array")
_SAME_COLUMN = 0.99  # the squared cosine at which a source with a new id is the reference keyed again
_SETTLED = 1e-6  # the squared sine by which the reference must move for the gains to be renewed again
_MOST_KEPT = 64  # estimates of one stop
_SAME_OFFSET = 0.01  # cycles a sample


@dataclass
class _Visit:
    """The beacon at one bearing, from when calibrating was switched on."""

    on_air: set[int]  # the ids of that moment
    reference: Arrival | None = None
    kept: list[Arrival] = field(default_factory=list)  # evenly over the visit
    count: int = 0
    stride: int = 1

    def keep(self, arrival: Arrival) -> None:
        if self.count % self.stride == 0:
            self.kept.append(arrival)
        if len(self.kept) > _MOST_KEPT:
            self.kept, self.stride = self.kept[::2], 2 * self.stride
        self.count += 1

    def typical(self) -> Arrival:
        """The estimate most like the others, which passes over those taken while the beacon was carried."""
        columns = np.column_stack([principal_column(arrival.columns) for arrival in self.kept])
        sines = np.sqrt(np.abs(1 - power(hermitian(columns) @ columns)))
        return self.kept[sines.sum(axis=0).argmin()]


class Calibrator:
    """Keeps a `locator` calibrated.

    In the mode "phases", the reference gives the channels' gains, and whatever else is calibrated stays. In the mode
    "array", each visit adds its bearing to a walk, and the whole array is fitted to them.
    """

    def __init__(self, locator: Locator, mode: str = "phases") -> None:
        self._locator, self._is_on = locator, False
        self._bearing: float | None = None
        self._visit: _Visit | None = None
        self._on_air: set[int] = set()
        self._tuning = Tuning()
        self._mode = ""
        self.set_mode(mode)

    @property
    def is_asked(self) -> bool:
        """Whether it needs to see the next estimate."""
        return self._visit is not None

    @property
    def is_measuring(self) -> bool:
        """Whether the calibration changes with each estimate."""
        return self._is_on and self._mode == "phases"

    def set_mode(self, mode: str) -> None:
        """A change starts a new walk."""
        if checks.one_of("calibration_mode", mode, MODES) != self._mode:
            self._mode, self._stops = mode, list[Stop]()
            self._begin_visit()

    def set_bearing(self, bearing: float | None) -> None:
        """Where the reference is, in degrees; None if it is fed to all channels in phase."""
        bearing = None if bearing is None else checks.number("reference_bearing", bearing)
        if bearing != self._bearing:
            try:
                self.conclude()
            finally:
                self._bearing = bearing
                self._begin_visit()

    def switch(self, is_on: bool) -> None:
        """If no estimate came between on and off, the next may still serve, but only with a source heard before."""
        was_on, self._is_on = self._is_on, is_on
        if is_on and not was_on:
            self._begin_visit()
        elif not is_on and self._visit and (self._visit.count or not self._visit.on_air):
            self.conclude()

    def observe(self, arrivals: Sequence[Arrival], tuning: Tuning) -> None:
        """Take in the sources of one estimate."""
        if tuning != self._tuning:
            self._tuning, self._stops = tuning, []
            self._begin_visit()
        self._on_air = {arrival.id for arrival in arrivals}
        visit = self._visit
        if visit is None:
            return
        try:
            reference = _chosen(arrivals, visit.reference)
            if reference and reference.reliable and (self._is_on or reference.id in visit.on_air):
                self._take(visit, reference)
        finally:
            if not self._is_on:
                self.conclude()

    def conclude(self) -> None:
        """End the visit, and add it to the walk."""
        visit = self._visit
        self._begin_visit()
        if self._mode != "array" or not (visit and visit.kept):
            return
        arrival = visit.typical()
        stops = [(a, b) for a, b in self._stops if b != self._bearing or abs(a.offset - arrival.offset) > _SAME_OFFSET]
        stops.append((arrival, self._bearing))
        walked = calibration_of(stops, self._locator.geometry)
        self._stops, earlier = stops, self._locator.calibration
        if walked.coupling is None and earlier and earlier.coupling is not None:  # one stop must not replace a walk
            self._locator.calibrate_on(arrival, self._bearing)
        else:
            self._locator.adopt(walked, arrival.tuning.num_retunes)

    def _begin_visit(self) -> None:
        self._visit = _Visit(self._on_air) if self._is_on else None

    def _take(self, visit: _Visit, reference: Arrival) -> None:
        visit.keep(reference)
        if self._mode == "array":
            visit.reference = reference
        elif not visit.reference or 1 - _likeness(reference, visit.reference) > _SETTLED:
            self._locator.calibrate_on(reference, self._bearing)
            visit.reference = reference


def _chosen(arrivals: Sequence[Arrival], reference: Arrival | None) -> Arrival | None:
    """The strongest source at first. After that only the same one, so that no stranger takes over when it stops."""
    if reference is None:
        return strongest(arrivals) if arrivals else None
    same = [a for a in arrivals if a.id == reference.id] or [
        a for a in arrivals if _likeness(a, reference) > _SAME_COLUMN
    ]
    return same[0] if same else None


def _likeness(first: Arrival, second: Arrival) -> float:
    return abs(inner_product(principal_column(first.columns), principal_column(second.columns))) ** 2
