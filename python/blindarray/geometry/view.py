"""A source as the calibrated array sees it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..dsp.moments import hermitian
from .array_fit import USUAL_MISFIT
from .arrays import Geometry
from .arrivals import Arrival
from .calibration import Calibration
from .manifold import Manifold, shared_manifold


class View:
    """An `arrival` among all the `arrivals` of its estimate. Most are only pooled, so the rest waits for a fit."""

    def __init__(
        self, arrival: Arrival, arrivals: Sequence[Arrival], geometry: Geometry, calibration: Calibration | None
    ) -> None:
        self.arrival, self._arrivals, self._calibration = arrival, arrivals, calibration
        self._positions = arrival.positions(geometry)
        self.uncertainty = arrival.uncertainty
        self.columns = self._corrected(arrival)  # (channels, looks), with a total power of 1
        self.covariance = self.columns @ hermitian(self.columns)

    @cached_property
    def manifold(self) -> Manifold:
        """The array at the source's own wavelength."""
        return self._calibration.manifold(self._positions) if self._calibration else shared_manifold(self._positions)

    def misfit(self, angle: float) -> float:
        """The expected relative error of a column from `angle` radians, through the calibration and noise."""
        misfits = self._calibration.expected_misfits if self._calibration else [USUAL_MISFIT]
        return float(np.hypot(misfits[round(angle / (2 * np.pi) * len(misfits)) % len(misfits)], self.uncertainty))

    def instants(self) -> list[np.ndarray]:
        """The covariances of its first, middle and last column, if those follow each other in time; else its own."""
        looks = self.columns.shape[1]
        if looks == 1 or np.ptp(self.arrival.frequencies):
            return [self.covariance]
        return [np.outer(column, column.conj()) * looks for column in self.columns.T[[0, looks // 2, -1]]]

    def beams(self, covariance: np.ndarray) -> np.ndarray:
        """The power in `covariance` from each angle of the manifold's grid."""
        return (self.manifold.on_grid.conj() @ covariance * self.manifold.on_grid).real.sum(axis=1)

    def leakage(self) -> np.ndarray:
        """The covariance of what a column of norm √channels has taken on from the sources that may share its band.

        Blind estimates err mostly towards each other's columns. Discounting that is what MUSIC's subspace does.
        """
        own, total = self.arrival, np.zeros_like(self.covariance)
        for other in self._arrivals if self.uncertainty else ():
            if other is not own and not abs(other.centre - own.centre) > (other.bandwidth + own.bandwidth) / 2:
                columns = self._corrected(other)
                total += columns @ hermitian(columns)
        return len(total) * self.uncertainty**2 * total

    def _corrected(self, arrival: Arrival) -> np.ndarray:
        return self._calibration.corrected(arrival) if self._calibration else arrival.columns
